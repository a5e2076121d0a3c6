// Two passes for the plans that apply a trained network.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// Lets an op with a window pad its images itself, in place of the Pad before it. Returns whether any does.
FUSEFLOW_API bool absorb_pads(Plan& plan);

/// Moves what follows from variables and constants alone, such as the scales of a batch normalisation, to the
/// plan's `preparation`. It does so only if the plan has a contraction, and writes no variable.
FUSEFLOW_LAZY void prepare_weights(Plan& plan, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API bool absorb_pads(Plan& plan) {
  bool absorbs = false;
  for (Instruction& user : plan.instructions) {
    if (user.kind != OpKind::Call || user.kernel->take_padding == nullptr || user.late_parameters != 0)
      continue;
    const Instruction& pad = plan[user.inputs[0]];
    if (pad.kind != OpKind::Call || !pad.kernel->pads_with_zeros || pad.late_parameters != 0) continue;
    const Span<Dims> parameters = plan.arena.copy(Span(user.parameters, user.parameter_count()));
    if (!user.kernel->take_padding(parameters, pad.parameters[0], pad.parameters[1])) continue;
    user.parameters = parameters.data();
    user.inputs[0] = pad.inputs[0];
    absorbs = true;
  }
  return absorbs;
}

FUSEFLOW_LAZY void prepare_weights(Plan& plan, Arena& scratch) {
  // A bound on the elements of each steady value, so that no large broadcast is kept.
  const Span<std::int64_t> sizes = scratch.make<std::int64_t>(plan.instructions.size());
  bool contracts = false;
  for (int index = 0; index < plan.size(); ++index) {
    const Instruction& instruction = plan[index];
    const std::int64_t size = instruction.shape != nullptr ? instruction.shape->num_elements() : -1;
    bool is_steady =
        size > 0 && instruction.kind != OpKind::Input && instruction.dtype != DType::String &&
        !instruction.settled && !instruction.required && instruction.late_parameters == 0 &&
        (instruction.def == nullptr ||
         !(instruction.def->stateful || instruction.def->call.is_custom || instruction.def->map.may_throw));
    std::int64_t room = 0;
    for (const int input : instruction.inputs) {
      is_steady &= sizes[input] > 0;
      room = lesser(room + 2 * sizes[input], max_buffer_bytes);
    }
    if (!instruction.is_computed() ? instruction.kind != OpKind::Input : is_steady && size <= room)
      sizes[index] = size;
    contracts |= sizes[index] <= 0 && instruction.kernel != nullptr && instruction.kernel->depth != nullptr;
  }
  if (!contracts) return;

  // A view costs a run nothing, so it stays there, and what it shows is kept.
  enum Use : std::uint8_t { ByRuns = 1, ByPreparation = 2 };
  const Span<unsigned> uses = scratch.make<unsigned>(sizes.size());
  const auto steps = make_indices(plan.arena, sizes.size()), kept = make_indices(plan.arena, sizes.size());
  std::size_t first_step = steps.size(), first_kept = kept.size();
  for (const int result : plan.results) sizes[result] = 0;
  for (int index = plan.size() - 1; index >= 0; --index) {
    Instruction& instruction = plan[index];
    if (!instruction.is_computed()) continue;
    const bool only_shows = instruction.kind == OpKind::View || instruction.kind == OpKind::Forward;
    instruction.is_prepared =
        (uses[index] & ByPreparation) != 0 || (uses[index] != 0 && sizes[index] > 0 && !only_shows);
    if (instruction.is_prepared) steps[--first_step] = index;
    if (instruction.is_prepared && (uses[index] != ByPreparation || sizes[index] <= 0))
      kept[--first_kept] = index;
    for (const int input : instruction.inputs)
      uses[input] |= instruction.is_prepared ? ByPreparation : ByRuns;
  }
  plan.preparation = {plan.size(), steps.subspan(first_step), kept.subspan(first_kept)};
}

#endif

}  // namespace fuseflow::detail
