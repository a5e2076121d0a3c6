// Schedules an op that has loops of its own, and the elementwise work that a contraction can take with it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/epilogue.hpp"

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
    EpiloguePlanner epilogue(out_, piece_);
    const bool has_epilogue =
        job_.fuses && piece_.kernel->depth != nullptr && elements > 0 && epilogue.plan();
    const int last = has_epilogue ? epilogue.cluster() : out_.now;
    if (has_epilogue) epilogue.add_views();
    const Span<Place> operands = out_.arena.make<Place>(count);
    bool copies = false;
    bool waits = piece_.def->stateful;
    for (std::size_t i = 0; i < count; ++i) {
      operands[i] = out_.places[piece_.inputs[i]];
      const bool reads_a_part =
          traits.picks && i == 0 && elements < job_.values[piece_.inputs[0]].shape.num_elements();
      const int input = piece_.inputs[i];
      const bool is_spaced =
          traits.dense && !reads_a_part && !is_row_major(job_.values[input].shape, operands[i].strides);
      const bool is_overwritten = traits.overwrites && i > 0 &&
                                  out_.lives.root(input) == out_.lives.root(piece_.inputs[0]) &&
                                  can_update_from(job_, out_.lives, piece_, input);
      if (is_idle || !(is_spaced || is_overwritten)) continue;
      out_.set_aside(input, operands[i], last);
      copies |= is_spaced;
      waits = true;
    }
    Launch& launch = out_.open_clusters(last - out_.now + 1);
    launch.waits_for_all = waits;
    launch.piece = out_.clusters[out_.now].pieces[0];
    if (has_epilogue) {
      epilogue.add(launch);
    } else {
      if (!copies && out_.may_update_in_place(piece_, out_.now, output)) {
        out_.store(output, true);
      } else if (!traits.overwrites || !out_.take_over(piece_)) {
        for (const int each : piece_.outputs) out_.place(each, Frame::Full);
      }
      // Others may still be reading an operand that is already in the output.
      launch.waits_for_all |=
          traits.overwrites && operands[0].base == out_.places[output].base && out_.is_in_output(output);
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
  ScheduleBuilder& out_;
  const Job& job_;
  const Piece& piece_;
};

FUSEFLOW_API void add_call(ScheduleBuilder& out) { CallPlanner(out).add(); }

#endif

}  // namespace fuseflow::detail
