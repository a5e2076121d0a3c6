// Schedules an op that has loops of its own, and the elementwise work that a contraction can take with it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/builder.hpp"

namespace fuseflow::detail {

/// Adds the current cluster, which is a Call, and the next one too if that is its epilogue.
FUSEFLOW_API void add_call(ScheduleBuilder& out);

#if FUSEFLOW_DEFINITIONS

class CallPlanner {
 public:
  explicit CallPlanner(ScheduleBuilder& out)
      : out_(out), job_(out.job), piece_(job_.pieces[out.clusters[out.now].pieces[0]]) {}

  void add() {
    const CallTraits& traits = piece_.def->call;
    const int output = piece_.outputs[0];
    const std::size_t count = piece_.inputs.size();
    std::int64_t elements = 0;
    for (const int each : piece_.outputs)
      elements = greater_of(elements, job_.values[each].shape.num_elements());
    const bool is_idle = elements == 0 && !traits.communicates;
    const bool has_epilogue = job_.fuses && piece_.kernel->depth != nullptr && elements > 0 &&
                              out_.now + 1 < out_.cluster_count() && is_epilogue(out_.clusters[out_.now + 1]);
    const Span<Place> operands = out_.arena.make<Place>(count);
    bool copies = false;
    for (std::size_t i = 0; i < count; ++i) {
      operands[i] = out_.places[piece_.inputs[i]];
      const bool reads_a_part =
          traits.picks && i == 0 && elements < job_.values[piece_.inputs[0]].shape.num_elements();
      if (!traits.dense || is_idle || reads_a_part) continue;
      copies |= out_.make_dense(piece_.inputs[i], operands[i], has_epilogue ? out_.now + 1 : out_.now);
    }
    Launch& launch = out_.open_clusters(has_epilogue ? 2 : 1);
    launch.waits_for_all = piece_.def->stateful || copies;
    launch.piece = out_.clusters[out_.now].pieces[0];
    if (has_epilogue) {
      add_epilogue(out_.clusters[++out_.now]);
    } else {
      if (!copies && out_.may_update_in_place(piece_, out_.now)) {
        out_.store(output, true);
      } else if (!traits.overwrites || !out_.take_over(piece_)) {
        for (const int each : piece_.outputs) out_.place(each, Frame::Full);
      }
      launch.places = out_.arena.make<Place>(count + piece_.outputs.size());
    }
    if (is_idle || out_.too_large != nullptr) return;

    launch.call = &piece_;
    launch.views = out_.arena.make<RawView>(count + piece_.outputs.size());
    for (std::size_t i = 0; i < count; ++i) out_.set_view(i, piece_.inputs[i], operands[i]);
    for (std::size_t next = count; const int each : piece_.outputs)
      out_.set_view(next++, each, out_.places[each]);
    const Call call{launch.views, launch.views.back(), piece_.parameters, 0, {}};
    const Kernel& kernel = *piece_.kernel;
    launch.carried = out_.scratch(kernel.carried_bytes(call), output);
    const auto cost = kernel.depth != nullptr ? kernel.depth(call) / 2 + 1 : kernel.cost;
    out_.set_cycles(static_cast<double>(elements) * static_cast<double>(cost) / typical_lanes);
  }

 private:
  /// Whether a value is one row of a product's width, or else has a row for each of the product's.
  static bool is_one_row(const Dims& shape) {
    return shape.rank() <= 0 || shape.num_elements() == shape[shape.rank() - 1];
  }

  /// Whether a cluster is a chain of kernels on the contraction's result, which can read their operands in
  /// place. All the result's axes but the last count as its rows.
  bool is_epilogue(const Cluster& cluster) const {
    int chain = piece_.outputs[0];
    const Value& product = job_.values[chain];
    if (cluster.kind != OpKind::Map || cluster.reductions > 0 || product.shape.rank() < 2) return false;
    for (const int index : cluster.pieces) {
      const Piece& piece = job_.pieces[index];
      if (out_.is_output(chain) || out_.lives.last_use(chain) != out_.now + 1 || piece.kernel->fallible ||
          piece.outputs.size() != 1)
        return false;
      for (std::size_t i = 0; i < piece.inputs.size(); ++i) {
        const int input = piece.inputs[i];
        if (input == chain) continue;
        const Place& place = out_.places[input];
        if (place.base == nullptr) return false;
        const Dims& shape = job_.values[input].shape;
        const int last = shape.rank() - 1;
        const bool has_rows = last >= 0 && shape[last] == product.shape[product.shape.rank() - 1] &&
                              place.strides[last] == 1 &&
                              (product.shape.rank() == 2 || is_one_row(shape) ||
                               (shape == product.shape && is_row_major(shape, place.strides)));
        if (!has_rows && (piece.kernel->uniform >> i & 1) == 0) return false;
      }
      chain = piece.outputs[0];
      const Value& result = job_.values[chain];
      if (result.shape != product.shape || dtype_size(result.dtype) != dtype_size(product.dtype))
        return false;
    }
    for (const int overwritten : out_.lives.overwritten_by(chain)) {
      for (const int factor : piece_.inputs) {
        if (out_.lives.root(factor) == overwritten) return false;
      }
    }
    return !out_.is_output(chain) || is_row_major(product.shape, job_.values[chain].strides);
  }

  /// The product is made where the chain's result belongs, unless that holds an input. All else is in place.
  void add_epilogue(const Cluster& cluster) {
    const Span<Place> places = out_.places;
    Launch& launch = *out_.launch;
    const int product = piece_.outputs[0];
    const int result = job_.pieces[cluster.pieces.back()].outputs[0];
    out_.place(result, Frame::Full);
    places[product] =
        places[result].last_old_reader < 0 ? places[result] : out_.temporary(product, product, out_.now);

    std::size_t next = piece_.inputs.size() + 1;
    launch.places = out_.arena.make<Place>(next + ScheduleBuilder::weight_of(job_, cluster));
    launch.epilogue.steps = out_.arena.make<Epilogue::Step>(cluster.pieces.size());
    for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
      const Piece& piece = job_.pieces[cluster.pieces[member]];
      if (piece.outputs[0] != result) places[piece.outputs[0]] = places[product];
      const Span<Grid> operands = out_.arena.make<Grid>(piece.inputs.size() + 1);
      launch.epilogue.steps[member] = {piece.kernel, operands};
      for (std::size_t i = 0; i < operands.size(); ++i) {
        const int index = i < piece.inputs.size() ? piece.inputs[i] : piece.outputs[0];
        const Value& value = job_.values[index];
        const Place& place = launch.places[next++] = places[index];
        const std::int64_t size = dtype_size(value.dtype);
        const int rank = value.shape.rank();
        const std::int64_t row = is_one_row(value.shape) ? 0
                                 : rank == 2             ? place.strides[0]
                                                         : value.shape[rank - 1];
        operands[i] = {nullptr, row * size, rank > 0 ? size : 0};
      }
    }
  }

  ScheduleBuilder& out_;
  const Job& job_;
  const Piece& piece_;
};

FUSEFLOW_API void add_call(ScheduleBuilder& out) { CallPlanner(out).add(); }

#endif

}  // namespace fuseflow::detail
