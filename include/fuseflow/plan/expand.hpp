// Replaces each Composite with the ops of its Recipe.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

FUSEFLOW_API void expand_composites(Plan& plan, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

/// What the shape rule of `part` knows before a run. What it refuses is left for the run to report.
FUSEFLOW_COLD inline Dims static_shape(const Plan& plan, const Instruction& part, Arena& scratch) {
  const Span<Dims> inputs = scratch.make<Dims>(part.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = *plan[part.inputs[i]].shape;
  return part.def->shape({inputs, {part.parameters, part.parameter_count()}, part.output}).shape;
}

/// Writes the parts of `composite` from `next` on, and then a Forward that stands for the whole.
FUSEFLOW_COLD inline void expand(const Instruction& composite, Plan& plan, int& next, Arena& scratch) {
  const Span<const Term> terms = composite.node->implementation.recipe->terms;
  const Span<int> values = make_indices(scratch, terms.size());
  for (std::size_t at = 0; at < terms.size(); ++at) {
    const Term& term = terms[at];
    if (term.kind == OpKind::Input) {
      values[at] = composite.inputs[term.argument];
      continue;
    }
    values[at] = next;
    Instruction& part = plan[next++];
    part.kind = term.kind;
    part.dtype = term.dtype;
    part.output = term.output;
    part.node = composite.node;
    part.def = term.def;
    part.kernel = term.kernel;
    part.parameters = term.parameters.data();
    part.inputs = make_indices(plan.arena, term.operands.size());
    for (std::size_t i = 0; i < term.operands.size(); ++i) part.inputs[i] = values[term.operands[i]];
    if (term.kind == OpKind::Constant) part.elements = low_bytes(term.bits, term.dtype);
    part.shape = plan.keep(term.kind == OpKind::Constant ? Dims{} : static_shape(plan, part, scratch));
  }
  Instruction& whole = plan[next++] = composite;
  whole.kind = OpKind::Forward;
  whole.def = nullptr;
  whole.inputs = make_indices(plan.arena, 1, values.back());
}

FUSEFLOW_API void expand_composites(Plan& plan, Arena& scratch) {
  std::size_t parts = 0;
  for (const Instruction& instruction : plan.instructions) {
    if (instruction.kind == OpKind::Composite) parts += instruction.node->implementation.recipe->terms.size();
  }
  if (parts == 0) return;

  const Span<Instruction> before = plan.instructions;
  const Span<int> renamed = make_indices(scratch, before.size());
  plan.instructions = plan.arena.make<Instruction>(before.size() + parts);
  int next = 0;
  for (std::size_t index = 0; index < before.size(); ++index) {
    rename(before[index].inputs, renamed);
    if (before[index].kind == OpKind::Composite) {
      expand(before[index], plan, next, scratch);
    } else {
      plan[next++] = before[index];
    }
    renamed[index] = next - 1;
  }
  plan.instructions = plan.instructions.first(next);
  rename(plan.results, renamed);
}

#endif

}  // namespace fuseflow::detail
