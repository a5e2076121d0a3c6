// Takes scatters into variables out of a plan. A run makes them in place once the rest of it has
// succeeded, so they cost what they change and not what the variable holds.
#pragma once

#include <cstddef>

#include "fuseflow/plan/instruction.hpp"
#include "fuseflow/plan/sweep.hpp"

namespace fuseflow::detail {

/// Makes Patches of the writes to each variable that the run only scatters into, unless it reads the outcome.
FUSEFLOW_API void defer_patches(Plan& plan, const Placement& placement, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

/// Whether `version` comes from the stored variable by ops that overwrite, and that nothing else uses.
inline bool is_patched(const Plan& plan, Span<const int> uses, int version, const Node& variable) {
  const int last = version;
  for (; plan[version].kind == OpKind::Call; version = plan[version].inputs[0]) {
    if (!plan[version].def->call.overwrites || plan[version].late_parameters != 0 || uses[version] != 1)
      return false;
  }
  if (plan[last].dtype == DType::String) return false;  // The variable must get a copy of the new text.
  return version != last && plan[version].kind == OpKind::Variable && plan[version].node == &variable;
}

[[gnu::cold]] FUSEFLOW_API void defer_patches(Plan& plan, const Placement& placement, Arena& scratch) {
  const Span<const int> uses = count_uses(plan, scratch);
  const std::size_t fetched = plan.results.size() - plan.written.size();
  const Span<Patch> patches = scratch.make<Patch>(plan.instructions.size());
  std::size_t first_patch = patches.size();
  std::size_t whole = 0;
  std::size_t operands = 0;
  for (std::size_t i = 0; i < plan.written.size(); ++i) {
    const Node& variable = *plan.written[i];
    int version = plan.results[fetched + i];
    if (!is_patched(plan, uses, version, variable) ||
        (installed_devices() != nullptr && installed_devices()->heap_of(variable, placement) != nullptr)) {
      plan.results[fetched + whole] = version;
      plan.written[whole++] = &variable;
      continue;
    }
    for (; plan[version].kind == OpKind::Call; version = plan[version].inputs[0]) {
      Instruction& scatter = plan[version];
      scatter.required = false;
      patches[--first_patch] = {&variable, &(plan.arena.make<Instruction>(1)[0] = scatter)};
      operands += scatter.inputs.size() - 1;
    }
  }
  if (first_patch == patches.size()) return;

  plan.patches = plan.arena.copy(Span<const Patch>(patches.subspan(first_patch)));
  const Span<int> results = make_indices(plan.arena, fetched + whole + operands);
  const Span<const Node*> written = plan.arena.make<const Node*>(whole + operands);
  for (std::size_t i = 0; i < fetched + whole; ++i) results[i] = plan.results[i];
  for (std::size_t i = 0; i < whole; ++i) written[i] = plan.written[i];
  plan.whole_writes = whole;
  for (std::size_t next = whole; const Patch& patch : plan.patches) {
    for (const int operand : patch.scatter->inputs.subspan(1)) {
      results[fetched + next] = operand;
      written[next++] = patch.variable;
    }
  }
  plan.results = results;
  plan.written = written;
  sweep(plan, scratch);
}

#endif

}  // namespace fuseflow::detail
