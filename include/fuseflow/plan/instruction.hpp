// A plan: the flat list of instructions that every pass reads and rewrites.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/core/op.hpp"
#include "fuseflow/graph/hints.hpp"
#include "fuseflow/graph/node.hpp"
#include "fuseflow/kernel/deadline.hpp"
#include "fuseflow/plan/devices.hpp"
#include "fuseflow/plan/ranks.hpp"

namespace fuseflow::detail {

/// In place of an index: there is none.
inline constexpr int absent = -1;

enum class Planning : std::uint8_t {
  Optimized,
  AsWritten,
  Observed,  ///< As written, with an instruction for every tensor, even one that only passes another on.
};

/// What a plan is made for.
struct Request {
  Span<const Port> feeds;
  Span<const Port> fetches;  ///< Tensors and operations.
  Hints hints;
  Planning planning = Planning::Optimized;
  std::int64_t seed = 0;  ///< For random ops that have none.
  Placement placement = {};
  Deadline deadline = {};  ///< Of the run that is waiting for the plan.
};

/// A compiled Pattern that stands for an instruction and some of its ancestors.
struct Match {
  const Kernel* kernel = nullptr;
  Span<const int> arguments;
  Span<const int> covered;  ///< The instructions that it computes, some perhaps twice.

  /// Results of the plan that the kernel also gives, and that only it reads. Each keeps a step of its own,
  /// which runs only if its shape turns out to differ.
  Span<const int> by_products;
};

/// One value, and how to get it. Instructions refer to earlier ones by index.
///
/// An Input is a feed. A Variable is the value at the start of the run. A Forward checks its input against
/// `shape`. Assign and Control are gone by the time a plan is finished.
struct Instruction {
  /// Whether it takes work, rather than being in memory when a run starts.
  bool is_computed() const {
    return kind != OpKind::Input && kind != OpKind::Constant && kind != OpKind::Variable;
  }

  std::size_t parameter_count() const { return def != nullptr ? def->parameters.size() : 0; }

  Span<int> operands() const {
    if (late_parameters == 0) return inputs;
    return inputs.first(inputs.size() - static_cast<std::size_t>(__builtin_popcount(late_parameters)));
  }

  Span<int> late_inputs() const { return inputs.subspan(operands().size()); }

  /// What its kernel reads.
  Span<const int> arguments() const {
    if (kind == OpKind::Shape) return {};
    return match != nullptr ? match->arguments : operands();
  }

  OpKind kind = OpKind::Control;
  DType dtype{};
  bool required = false;  ///< Whether it must run even if nothing uses it.
  bool settled = false;  ///< Whether it follows from shapes and constants, and is computed along with shapes.
  bool is_prepared = false;  ///< Whether it is a step of the plan's `preparation`, and of no segment.
  std::uint32_t late_parameters = 0;  ///< A bit for each parameter that is one of `inputs`.
  int output = 0;                     ///< Which result of its op it is.

  Span<int> inputs = {};       ///< The operands, then the late parameters.
  Span<const int> after = {};  ///< Control inputs, until variables are ordered.

  const Node* node = nullptr;
  const OpDef* def = nullptr;
  const Kernel* kernel = nullptr;
  const Dims* parameters = nullptr;  ///< A late one has an unknown rank.
  const Dims* shape = nullptr;       ///< As much as is known before a run.
  const void* elements = nullptr;    ///< For a Constant: dense and row-major.
  const Match* match = nullptr;
  int carrier = absent;  ///< The instruction whose match has it as a by-product.
  int device = on_host;
  bool read_by_host = false;  ///< Where the plan uses a GPU: whether it is a late parameter.
};

/// Instructions that run as one Job. A new segment starts where a shape depends on a computed value.
struct Segment {
  int end = 0;            ///< The first instruction of the next one.
  Span<const int> steps;  ///< Those that become pieces.
  Span<const int> kept;   ///< Steps that are stored: for later segments, or only so that they run.
};

/// A write that changes part of a variable in place, after the plan has run.
struct Patch {
  const Node* variable = nullptr;
  const Instruction* scatter = nullptr;  ///< It `overwrites` its first operand, and is no longer in the plan.
};

struct Plan {
  /// A copy of `dims` that lives as long as the plan. Neighbours often have one shape, and then share it.
  const Dims* keep(const Dims& dims) {
    if (newest_dims == nullptr || *newest_dims != dims) newest_dims = &(arena.make<Dims>(1)[0] = dims);
    return newest_dims;
  }

  int size() const { return static_cast<int>(instructions.size()); }
  Instruction& operator[](int index) { return instructions[static_cast<std::size_t>(index)]; }
  const Instruction& operator[](int index) const { return instructions[static_cast<std::size_t>(index)]; }

  /// The feeds come first, in order.
  Span<Instruction> instructions;
  int feed_count = 0;

  /// The value of each fetched tensor, and then the last value of each of `written`.
  Span<int> results;
  Span<const Node*> written;
  const VariableCode* variables = nullptr;  ///< Null unless the request needs some variable.

  /// If there are any, only the first `whole_writes` of `written` get new values. The results after those are
  /// the patches' operands but the first, and `written` has the variable of each.
  Span<const Patch> patches;
  std::size_t whole_writes = 0;

  /// Runs before the segments, and again only once a variable may have changed. Its shapes are all known.
  Segment preparation;

  Span<const Segment> segments;
  bool fuses = true;
  bool uses_gpu = false;
  bool is_in_loop = false;
  bool spans_ranks = false;  ///< Whether it is one rank's part of a plan that has placed nodes.

  Arena arena;
  const Dims* newest_dims = nullptr;
};

/// An elementwise op or a reduction runs as a Call if its kernel is one.
inline OpKind kind_with(OpKind kind, const Kernel* kernel) {
  return kernel != nullptr && kernel->call != nullptr ? OpKind::Call : kind;
}

/// Whether a value comes from constants and variables alone.
inline bool is_weight(const Plan& plan, int index) {
  const Instruction* value = &plan[index];
  while (value->kind == OpKind::View || value->kind == OpKind::Forward) value = &plan[value->inputs[0]];
  return value->is_prepared || value->kind == OpKind::Constant || value->kind == OpKind::Variable;
}

/// Replaces each index with its entry in `renamed`.
inline void rename(Span<int> indices, Span<const int> renamed) {
  for (int& index : indices) index = renamed[index];
}

/// Memory for one int per instruction or node.
FUSEFLOW_NOINLINE inline Span<int> make_indices(Arena& arena, std::size_t count, int value = absent) {
  const Span<int> indices = arena.make<int>(count);
  for (int& index : indices) index = value;
  return indices;
}

/// How often each instruction is an input or a result.
FUSEFLOW_NOINLINE inline Span<int> count_uses(const Plan& plan, Arena& scratch) {
  const Span<int> uses = make_indices(scratch, plan.instructions.size(), 0);
  for (const Instruction& instruction : plan.instructions) {
    for (const int input : instruction.inputs) ++uses[input];
  }
  for (const int result : plan.results) ++uses[result];
  return uses;
}

}  // namespace fuseflow::detail
