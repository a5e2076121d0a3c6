// Training in which each rank has a copy of the variables and a share of the batch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "fuseflow/dist/collectives.hpp"
#include "fuseflow/train/optimizers.hpp"

namespace fuseflow {
namespace detail::mpi {

/// Replaces the gradients of a bucket with their means over the ranks.
template <class T>
void average_bucket(const std::vector<train::GradientAndVariable*>& bucket, int ranks) {
  std::vector<AnyTensor> terms;
  std::int64_t length = 0;
  for (const train::GradientAndVariable* pair : bucket) {
    terms.push_back(*pair->gradient);
    length += pair->variable.shape().num_elements();
  }
  const AnyTensor started = wire<StartSumOp>(terms, {{"ranks", ranks}});
  const auto sums =
      typed<T, Shape<dyn>>(wire<FinishSumOp>({started}, {{"dtype", dtype_of<T>}, {"length", length}}));
  for (std::int64_t first = 0; train::GradientAndVariable * pair : bucket) {
    const Dims shape = pair->variable.shape();
    const Slice own{.start = first, .stop = first + shape.num_elements()};
    pair->gradient = reshape(sums(own), shape) / ranks;
    first += shape.num_elements();
  }
}

/// The mean of the ranks' sparse gradients, which has the rows of them all. Ranks may have different numbers
/// of rows, so each pads its own with zeros, at an index that some rank has anyway.
template <class T>
AnyTensor average_rows(const AnyTensor& gradient, const dist::Communicator& communicator) {
  using Index = std::int64_t;
  SparseGradient<T> sparse(gradient);
  const Tensor<Index> own = sparse.wide_indices();
  const auto count = typed<Index>(wire<AnySizeOp>({own}, {{"out_type", dtype_of<Index>}}));
  const Tensor<Index> most = reduce_max(dist::all_gather(reshape(count, {1}), communicator));
  const Tensor<Index> places = range(count);
  const Tensor<Index> padded = unsorted_segment_sum(own + 1, places, most) - 1;
  const Tensor<Index> indices = dist::all_gather(padded, communicator);
  sparse.indices = where(indices < 0, reduce_max(indices), indices);
  sparse.values =
      dist::all_gather(unsorted_segment_sum(sparse.values / communicator.size(), places, most), communicator);
  return sparse.tensor();
}

/// Buckets are filled in the order that the backward pass makes their gradients.
template <class T>
void average(std::vector<train::GradientAndVariable>& pairs, const dist::Communicator& communicator,
             std::int64_t bucket_bytes) {
  std::vector<train::GradientAndVariable*> waiting;
  for (train::GradientAndVariable& pair : pairs) {
    if (!pair.gradient || pair.variable.dtype() != dtype_of<T> || is_placed(variable_node(pair.variable)))
      continue;
    if (!pair.variable.shape().is_fully_defined())
      fail(Code::InvalidArgument, "to train '", pair.variable.name(), "', the graph must know its shape");
    if (is_sparse(port_of(*pair.gradient))) {
      pair.gradient = average_rows<T>(*pair.gradient, communicator);
    } else {
      waiting.push_back(&pair);
    }
  }
  std::ranges::sort(waiting, {},
                    [](const auto* pair) { return std::pair(port_of(*pair->gradient).node->id, pair); });
  std::vector<train::GradientAndVariable*> bucket;
  std::int64_t bytes = 0;
  for (train::GradientAndVariable* pair : waiting) {
    bucket.push_back(pair);
    bytes += dense_bytes(dtype_of<T>, pair->variable.shape());
    if (bytes < bucket_bytes && pair != waiting.back()) continue;
    average_bucket<T>(std::exchange(bucket, {}), communicator.size());
    bytes = 0;
  }
}

}  // namespace detail::mpi

namespace dist {

struct DataParallelOptions {
  /// Gradients are sent once they add up to this much, while the backward pass goes on.
  std::int64_t bucket_bytes = 4 << 20;
};

/// An optimizer whose gradients are the means of the ranks', so that their variables stay equal. Variables
/// that are placed on one rank are left to the optimizer as they are.
template <class Optimizer>
class DataParallel {
 public:
  DataParallel(Optimizer optimizer, const Communicator& communicator, DataParallelOptions options = {})
      : optimizer_(std::move(optimizer)), communicator_(communicator), options_(options) {}

  template <Element... Others, std::derived_from<AnyTensor> Loss>
  std::vector<train::GradientAndVariable> compute_gradients(const Loss& loss,
                                                            std::vector<AnyTensor> var_list = {}) const {
    auto pairs = optimizer_.template compute_gradients<Others...>(loss, std::move(var_list));
    const GraphGuard in_graph = loss.graph().as_default();
    const ScopeGuard scope = name_scope("average_gradients");
    detail::mpi::average<float>(pairs, communicator_, options_.bucket_bytes);
    detail::mpi::average<double>(pairs, communicator_, options_.bucket_bytes);
    return pairs;
  }

  /// For gradients that are the same on every rank.
  Operation apply_gradients(const std::vector<train::GradientAndVariable>& pairs,
                            const train::ApplyOptions& options = {}) {
    return optimizer_.apply_gradients(pairs, options);
  }

  template <Element... Others, std::derived_from<AnyTensor> Loss>
  Operation minimize(const Loss& loss, const train::MinimizeOptions& options = {}) {
    return apply_gradients(compute_gradients<Others...>(loss, options.var_list),
                           {options.name, options.global_step});
  }

  const std::vector<AnyTensor>& variables() const { return optimizer_.variables(); }

  /// In place of `global_variables_initializer`: it also gives every rank the values of rank 0.
  Operation initializer() const {
    const ScopeGuard scope = name_scope("broadcast_variables");
    std::vector<GraphElement> writes;
    for (const GraphElement& item : get_collection(GraphKeys::global_variables)) {
      const AnyTensor variable = item.tensor();
      const Operation own = detail::initializer_of(variable);
      writes.emplace_back(own);
      if (detail::mpi::is_placed(detail::variable_node(variable))) continue;
      const AnyTensor shared = detail::mpi::collective<detail::mpi::BroadcastOp>(
          own.outputs()[0], communicator_, 0, {{}, "broadcast"});
      writes.emplace_back(AnyTensor(detail::add_write(detail::op_def<detail::AssignOp>, nullptr, variable,
                                                      detail::op_input(shared), {}))
                              .op());
    }
    return group(writes);
  }

 private:
  Optimizer optimizer_;
  Communicator communicator_;
  DataParallelOptions options_;
};

}  // namespace dist
}  // namespace fuseflow
