// Removes the instructions that do nothing, and those that nothing needs.
#pragma once

#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// Feeds stay, so that they are checked even when unused.
FUSEFLOW_API void sweep(Plan& plan, Arena& scratch, bool keeps_forwards = false);

#if FUSEFLOW_DEFINITIONS

/// Routes around each Forward whose check cannot fail.
inline void bypass_forwards(Plan& plan, Span<int> renamed) {
  for (int index = 0; index < plan.size(); ++index) {
    Instruction& instruction = plan[index];
    rename(instruction.inputs, renamed);
    renamed[index] = index;
    if (instruction.kind != OpKind::Forward) continue;
    Instruction& input = plan[instruction.inputs[0]];
    if (!refines(*input.shape, *instruction.shape)) continue;
    renamed[index] = instruction.inputs[0];
    input.required |= std::exchange(instruction.required, false);
  }
  rename(plan.results, renamed);
}

FUSEFLOW_API void sweep(Plan& plan, Arena& scratch, bool keeps_forwards) {
  const Span<int> renamed = make_indices(scratch, plan.instructions.size());
  if (!keeps_forwards) bypass_forwards(plan, renamed);

  const Span<int> uses = count_uses(plan, scratch);
  const auto is_needed = [&](int index) {
    const Instruction& instruction = plan[index];
    const bool runs =
        instruction.required && instruction.is_computed() && instruction.kind != OpKind::Control;
    return uses[index] > 0 || runs || index < plan.feed_count;
  };
  for (int index = plan.size() - 1; index >= 0; --index) {
    if (is_needed(index)) continue;
    for (const int input : plan[index].inputs) --uses[input];
  }

  int next = 0;
  for (int index = 0; index < plan.size(); ++index) {
    if (!is_needed(index)) continue;
    rename(plan[index].inputs, renamed);
    if (next != index) plan[next] = plan[index];
    renamed[index] = next++;
  }
  plan.instructions = plan.instructions.first(next);
  rename(plan.results, renamed);
}

#endif

}  // namespace fuseflow::detail
