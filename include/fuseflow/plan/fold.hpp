// Computes now what depends only on constants.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/schedule.hpp"
#include "fuseflow/plan/binding.hpp"

namespace fuseflow::detail {

/// Turns such instructions into Constants. Whatever would fail is left for the run to report, but passing
/// the deadline throws.
FUSEFLOW_API void fold_constants(Plan& plan, Deadline deadline, Arena& scratch);

/// A result this small is always worth keeping.
inline constexpr std::int64_t small_fold_elements = 256;

#if FUSEFLOW_DEFINITIONS

class Folding {
 public:
  Folding(Plan& plan, Arena& scratch)
      : plan_(plan),
        scratch_(scratch),
        binding_(plan, Binding::Mode::Real, scratch),
        states_(scratch.make<State>(plan.instructions.size())) {}

  void run(Deadline deadline) {
    bool any = false;
    for (int index = 0; index < plan_.size(); ++index) {
      states_[index].constant = is_constant(index);
      any |= states_[index].constant && plan_[index].is_computed();
    }
    if (any) evaluate(choose_steps(), deadline);
  }

 private:
  struct State {
    bool constant = false;
    bool wanted = false;  ///< Whether runs use its value.
    bool needed = false;  ///< Whether folding does.
  };

  bool is_constant(int index) {
    const Instruction& instruction = plan_[index];
    if (!instruction.is_computed() && instruction.kind != OpKind::Constant) return false;
    if (instruction.kind == OpKind::Shape) return false;
    if (instruction.def != nullptr && instruction.def->stateful) return false;
    std::int64_t room = small_fold_elements;
    for (const int input : instruction.inputs) {
      if (!states_[input].constant) return false;
      room = lesser(room + 2 * binding_.shape(input).num_elements(), max_buffer_bytes);
    }
    for (const int input : instruction.late_inputs()) {
      if (plan_[input].is_computed()) return false;
    }
    return binding_.infer(index) &&
           (!instruction.is_computed() || binding_.shape(index).num_elements() <= room);
  }

  /// Only the last constants on the way to the results are kept, so that the rest fuse and share memory.
  FUSEFLOW_COLD Segment choose_steps() {
    const Span<int> steps = make_indices(scratch_, states_.size());
    const Span<int> kept = make_indices(scratch_, states_.size());
    std::size_t first_step = steps.size();
    std::size_t first_kept = kept.size();
    for (const int result : plan_.results) states_[result].wanted = true;
    for (int index = plan_.size() - 1; index >= 0; --index) {
      const Instruction& instruction = plan_[index];
      if (!instruction.is_computed()) continue;
      State& state = states_[index];
      state.wanted |= instruction.required;
      // A view costs a run nothing, while its fold would be a second copy of a large constant.
      const bool folds =
          state.wanted && state.constant &&
          (instruction.kind != OpKind::View || binding_.shape(index).num_elements() <= small_fold_elements);
      state.needed |= folds;
      if (folds) kept[--first_kept] = index;
      if (state.needed) steps[--first_step] = index;
      for (const int input : instruction.inputs) {
        states_[input].wanted |= state.wanted && !folds;
        states_[input].needed |= state.needed;
      }
    }
    return {plan_.size(), steps.subspan(first_step), kept.subspan(first_kept)};
  }

  FUSEFLOW_COLD void evaluate(const Segment& segment, Deadline deadline) {
    if (segment.kept.empty()) return;
    const Stage stage = binding_.stage(segment, {}, scratch_, plan_.arena);
    Schedule schedule;
    if (!schedule.prepare(stage.job, scratch_)) return;
    const Outcome outcome = schedule.run(deadline);
    if (outcome.fault != nullptr && outcome.piece == Piece::unused)
      fail(Code::DeadlineExceeded, outcome.fault);
    if (outcome.fault != nullptr) return;
    for (const int index : segment.kept) {
      plan_[index] = {.kind = OpKind::Constant,
                      .dtype = plan_[index].dtype,
                      .node = plan_[index].node,
                      .shape = plan_.keep(binding_.shape(index)),
                      .elements = binding_.data(index)};
    }
  }

  Plan& plan_;
  Arena& scratch_;
  Binding binding_;
  Span<State> states_;
};

FUSEFLOW_API void fold_constants(Plan& plan, Deadline deadline, Arena& scratch) {
  Folding(plan, scratch).run(deadline);
}

#endif

}  // namespace fuseflow::detail
