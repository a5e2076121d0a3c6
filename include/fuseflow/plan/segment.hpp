// The last pass: lists the instructions that become pieces, and splits them where a shape has to wait
// for a value, as when a reshape takes a computed shape.
#pragma once

#include <cstddef>

#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// Settles each Shape, and each late parameter that comes only from those and from constants.
FUSEFLOW_API void settle(Plan& plan, Arena& scratch);

FUSEFLOW_API void split_into_segments(Plan& plan, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

/// For each instruction, the last step that reads it: `plan.size()` for a result, one more for an op that
/// must run though nothing uses it, and `absent` if it is only ever computed inside matches.
inline Span<int> find_last_readers(const Plan& plan, Arena& scratch) {
  const Span<int> uses = count_uses(plan, scratch);
  for (const Instruction& instruction : plan.instructions) {
    if (instruction.kind != OpKind::Shape) continue;
    for (const int input : instruction.inputs) uses[input] -= plan[input].required ? 1 : 0;
  }
  const Span<int> readers = make_indices(scratch, plan.instructions.size());
  for (const int result : plan.results) readers[result] = plan.size();
  for (int index = plan.size() - 1; index >= 0; --index) {
    const Instruction& instruction = plan[index];
    if (uses[index] == 0) readers[index] = plan.size() + 1;
    // Even an op that does not run has its shape worked out.
    for (const int input : instruction.late_inputs()) readers[input] = greater_of(readers[input], index);
    if (readers[index] == absent) continue;
    for (const int input : instruction.arguments()) readers[input] = greater_of(readers[input], index);
  }
  return readers;
}

FUSEFLOW_API void settle(Plan& plan, Arena& scratch) {
  const Span<bool> is_static = scratch.make<bool>(plan.instructions.size());
  for (int index = 0; index < plan.size(); ++index) {
    Instruction& instruction = plan[index];
    bool follows = instruction.is_computed() && (instruction.def == nullptr || !instruction.def->stateful);
    for (const int input : instruction.inputs) follows &= is_static[input];
    instruction.settled |= instruction.kind == OpKind::Shape;
    is_static[index] = follows || instruction.settled || instruction.kind == OpKind::Constant;
  }
  for (int index = plan.size() - 1; index >= 0; --index) {
    const Instruction& instruction = plan[index];
    if (instruction.kind == OpKind::Shape) continue;
    for (const int input : instruction.settled ? instruction.inputs : instruction.late_inputs()) {
      plan[input].settled |= is_static[input] && plan[input].is_computed();
    }
  }
}

FUSEFLOW_API void split_into_segments(Plan& plan, Arena& scratch) {
  settle(plan, scratch);
  const Span<int> ends = make_indices(scratch, plan.instructions.size() + 1);
  std::size_t count = 0;
  for (int index = 0; index < plan.size(); ++index) {
    for (const int input : plan[index].late_inputs()) {
      if (plan[input].is_computed() && !plan[input].settled && !plan[input].is_prepared &&
          (count == 0 || input >= ends[count - 1]))
        ends[count++] = index;
    }
  }
  ends[count++] = plan.size();

  const Span<const int> readers = find_last_readers(plan, scratch);
  const Span<Segment> segments = plan.arena.make<Segment>(count);
  int index = 0;
  for (std::size_t at = 0; at < count; ++at) {
    const Span<int> steps = make_indices(plan.arena, ends[at] - index);
    const Span<int> kept = make_indices(plan.arena, ends[at] - index);
    std::size_t step_count = 0;
    std::size_t kept_count = 0;
    const int first_later_reader = at + 1 < count ? ends[at] : plan.size() + 1;
    for (; index < ends[at]; ++index) {
      if (readers[index] == absent || !plan[index].is_computed() || plan[index].settled ||
          plan[index].is_prepared)
        continue;
      steps[step_count++] = index;
      if (readers[index] >= first_later_reader) kept[kept_count++] = index;
    }
    segments[at] = {ends[at], steps.first(step_count), kept.first(kept_count)};
  }
  plan.segments = segments;
}

#endif

}  // namespace fuseflow::detail
