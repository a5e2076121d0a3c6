// Sparse gradients, which gathers give, and the updates that touch only their rows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/tf/reduce.hpp"
#include "fuseflow/tf/state.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

inline AnyTensor input_of(const AnyTensor& output, std::size_t number) {
  return AnyTensor(Handle{state_of(output), port_of(output).node->inputs[number]});
}

/// What a gradient that `is_sparse` is made of: zeros, with each row of `values` added at its entry of the
/// vector `indices`. Using these leaves the gradient itself uncomputed.
template <class T>
struct SparseGradient {
  explicit SparseGradient(const AnyTensor& gradient)
      : values(input_of(gradient, 0).as<T>()), indices(input_of(gradient, 1)), whole_(gradient) {}

  /// The sparse gradient of the same shape that these make now.
  AnyTensor tensor() const {
    const AnyTensor made = wire<UnsortedSegmentOp<Segments::Sum>, T>({values, indices, input_of(whole_, 2)},
                                                                     {{sparse_attr, true}});
    made.set_shape(whole_.shape());
    return made;
  }

  Tensor<std::int64_t> wide_indices() const {
    if (indices.dtype() == DType::Int64) return indices.as<std::int64_t>();
    return cast<std::int64_t>(indices.as<std::int32_t>());
  }

  /// The distinct indices, whose sibling numbers each of `indices` among them. No GPU has a kernel for that.
  AnyTensor distinct() const {
    const ScopeGuard anywhere = device("");
    return wire<UniqueOp<false>, std::int64_t>({wide_indices()});
  }

  /// The total of each distinct index, and then zeros, in as many rows as `counted` has elements.
  Tensor<T> totals(const AnyTensor& unique, const AnyTensor& counted) const {
    return typed<T>(
        wire<UnsortedSegmentOp<Segments::Sum>, T>({values, sibling(unique, 1), wire<AnySizeOp>({counted})}));
  }

  Tensor<T> values;
  AnyTensor indices;

 private:
  AnyTensor whole_;
};

/// TensorFlow's SparseApply op, for the `totals` of a gradient at its `distinct` indices.
///
/// How many of those there are changes from step to step, which would plan each step anew. So the parts use
/// the indices as they came: each repeat of one gets the same total, and writes the same row.
template <class Rule>
struct ApplyTotalsOp : ApplyOp<VariableKind::Reference, Rule, true> {
  template <class T>
  FUSEFLOW_COLD static void expand(Parts<T>& parts) {
    constexpr std::size_t gradient = Rule::variables + Rule::gradient;
    const AnyTensor indices = input_of(parts.any(gradient + 1), 0);
    const AnyTensor places = sibling(parts.any(gradient + 1), 1);
    const AnyTensor totals = wire<UnsortedSegmentOp<Segments::Sum>, T>(
        {input_of(parts.any(gradient), 0), places, size_of(indices)});

    std::array<AnyTensor, Rule::variables> tables;
    std::array<Tensor<T>, Rule::variables + Rule::operands> all;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (i < Rule::variables) {
        tables[i] = latest_value(parts.variable(i, dtype_of<T>));
        all[i] = typed<T>(wire<GatherOp>({tables[i], indices}));
      } else if (i == gradient) {
        all[i] = shaped_like(typed<T>(wire<GatherOp>({totals, places})), all[0]);
      } else {
        all[i] = shaped(parts[i > gradient ? i + 1 : i], {});
      }
    }
    std::apply([&](auto&... each) { Rule::step(parts.parameter(Rule::flag) != 0, each...); }, all);
    for (std::size_t i = 0; i < Rule::variables; ++i)
      commit(parts, i, wire<ScatterRowsOp<Combine::Update>, T>({tables[i], indices, all[i]}));
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
