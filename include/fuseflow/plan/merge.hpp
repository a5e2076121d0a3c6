// Merges common subexpressions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// Makes the users of equal instructions use the first of them. `sweep` removes the others.
FUSEFLOW_API void merge_common(Plan& plan, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

/// Larger constants are seldom equal, and take long to compare.
inline constexpr std::int64_t max_merged_bytes = 256;

inline std::int64_t constant_bytes(const Instruction& instruction) {
  return instruction.kind == OpKind::Constant ? dense_bytes(instruction.dtype, *instruction.shape) : 0;
}

inline bool is_mergeable(const Instruction& instruction) {
  if (instruction.kind == OpKind::Constant) return constant_bytes(instruction) <= max_merged_bytes;
  return instruction.is_computed() &&
         (instruction.def == nullptr || !(instruction.def->stateful || instruction.def->call.is_custom));
}

inline std::uint64_t hash_of(const Instruction& instruction) {
  std::uint64_t hash = reinterpret_cast<std::uintptr_t>(instruction.def);
  const auto mix = [&](std::int64_t value) {
    hash = (hash ^ (hash >> 32) ^ static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15;
  };
  mix(instruction.output);
  for (const int input : instruction.inputs) mix(input);
  for (const Dims& parameter : Span(instruction.parameters, instruction.parameter_count())) {
    for (const std::int64_t value : parameter) mix(value);
  }
  const auto* bytes = static_cast<const unsigned char*>(instruction.elements);
  for (std::int64_t i = constant_bytes(instruction); i > 0; --i) mix(bytes[i - 1]);
  return hash >> 32;
}

inline bool are_equal(const Instruction& a, const Instruction& b) {
  if (a.kind != b.kind || a.def != b.def || a.kernel != b.kernel || a.dtype != b.dtype ||
      a.output != b.output || a.late_parameters != b.late_parameters || a.inputs.size() != b.inputs.size() ||
      *a.shape != *b.shape) {
    return false;
  }
  for (std::size_t i = 0; i < a.inputs.size(); ++i) {
    if (a.inputs[i] != b.inputs[i]) return false;
  }
  for (std::size_t i = 0; i < a.parameter_count(); ++i) {
    if (a.parameters[i] != b.parameters[i]) return false;
  }
  // Bits, not values: 0.0 and -0.0 differ.
  const auto bytes = static_cast<std::size_t>(constant_bytes(a));
  return bytes == 0 || std::memcmp(a.elements, b.elements, bytes) == 0;
}

[[gnu::cold]] FUSEFLOW_API void merge_common(Plan& plan, Arena& scratch) {
  std::size_t slot_count = 2;
  while (slot_count < 2 * plan.instructions.size()) slot_count *= 2;
  const Span<int> table = make_indices(scratch, slot_count);
  const Span<int> renamed = make_indices(scratch, plan.instructions.size());

  for (int index = 0; index < plan.size(); ++index) {
    Instruction& instruction = plan[index];
    rename(instruction.inputs, renamed);
    renamed[index] = index;
    if (!is_mergeable(instruction)) continue;

    std::size_t slot = hash_of(instruction) & (slot_count - 1);
    while (table[slot] != absent && !are_equal(plan[table[slot]], instruction))
      slot = (slot + 1) & (slot_count - 1);
    if (table[slot] == absent) {
      table[slot] = index;
    } else {
      renamed[index] = table[slot];
      plan[table[slot]].required |= std::exchange(instruction.required, false);
    }
  }
  rename(plan.results, renamed);
}

#endif

}  // namespace fuseflow::detail
