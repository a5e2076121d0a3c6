// A compiled model as constant data: blocks of steps, and the controls that say when each runs.
//
// Values pass between blocks in numbered slots. The model's inputs are in the first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

/// What a step does. Without a `def` it is an Input or a Constant, or a Forward that checks a shape.
struct Operator {
  OpKind kind;
  DType dtype;
  const OpDef* def = nullptr;
  const Kernel* kernel = nullptr;

  // In straight-line code, as in a TapeStep.
  std::uint64_t key = 0;
  bool fallible = false;
};

/// An op without the pipelines that a slice brings along, which few models need.
template <class Op>
inline constexpr OpDef lean_def = [] {
  OpDef def = describe<Op>();
  def.view.add_pipeline = nullptr;
  def.source = "";
  def.device = {};
  return def;
}();

/// One value of a block. A step without a `def` has its shape, if that matters, as its only parameter.
struct BlockStep {
  /// How many of the last operands are parameters, which have an unknown rank until those are computed.
  constexpr std::size_t late_count() const {
    std::size_t count = 0;
    for (const Dims& parameter : parameters) count += parameter.has_rank() ? 0 : 1;
    return op->def != nullptr ? count : 0;
  }

  constexpr Span<const int> arguments() const { return operands.first(operands.size() - late_count()); }

  const char* name;  ///< Of its node. For a Constant of strings, its text.
  const Operator* op;
  Span<const int> operands = {};
  Span<const Dims> parameters = {};

  /// Which result of its op it is, an Input's slot, or where a Constant starts among the weights.
  std::int64_t number = 0;
};

/// Steps that run as one Job.
struct ModelBlock {
  Span<const BlockStep> steps;
  Span<const int> results;
  Span<const int> targets;  ///< The slot of each result.
  std::size_t bytes = 0;    ///< For its schedule and its temporaries, at the shapes that it was compiled for.

  /// A quicker form for dense inputs of one set of shapes.
  const struct StraightBlock* straight = nullptr;
};

/// The same inputs and results as straight-line code.
struct StraightBlock {
  Span<const BlockStep> inputs;
  Span<const RawView> results;  ///< Without data.
  Result (*run)(std::byte* const* results, const std::byte* const* inputs, const std::byte* weights);
};

/// A tensor at the model's edge: an input, an output, a constant in a slot, or a variable that is written.
struct Terminal {
  const char* name;
  DType dtype;
  const Dims* shape;
  int slot = 0;  ///< A variable's keeps its value from the start of a call, and the next has the latest.
  std::int64_t offset = 0;  ///< Among the weights. Those start with the variables' first values.
};

enum class Does : std::uint8_t {
  Nothing,
  RunBlock,
  Loop,
  Switch,  ///< Sets the next flag if its input is false, and the one after that if it is true.
  Merge,   ///< Copies the input in the place of the first of `needs` that is set.
  Copy,
  Exit,  ///< Likewise, but its flag stays set for the rest of the loop.

  // On lists, with the inputs of TensorFlow's TensorList ops.
  Reserve,
  FromTensor,
  Length,
  GetItem,
  SetItem,  ///< A `number` of 1 lets the list grow, here and in Scatter.
  PushBack,
  Stack,
  Gather,
  Scatter,
  Split,   ///< As Scatter, with the length of each item in place of its index.
  Concat,  ///< A `number` of 1 gives the items' lengths instead.
};

/// It runs, and sets its flag, if the flags that it needs are all set. Flag 0 always is.
struct Control {
  const char* name;
  Does does;
  int flag = 0;
  Span<const int> needs = {};
  Span<const int> inputs = {};
  int output = 0;
  int number = 0;  ///< Of its block or its loop. For a new list, its dtype.
};

/// Its controls run again for as long as they set one of `nexts`.
struct ControlLoop {
  Span<const Control> controls;
  Span<const int> entries = {};  ///< The flags that are set in the first iteration only.
  Span<const int> nexts = {};
  Span<const int> exits = {};
};

struct Listing {
  Span<const Terminal> inputs;
  Span<const Terminal> outputs;
  Span<const Terminal> variables = {};
  Span<const Terminal> constants = {};

  /// The last runs after all the controls, and its first results are the outputs.
  Span<const ModelBlock> blocks = {};

  Span<const ControlLoop> loops = {};  ///< The first is the top level, which runs once.
  Span<const int> needs = {};          ///< The flags that say that the outputs have values.
  int slot_count = 0;
  int flag_count = 1;
};

/// A step or a control as the subject of a message.
struct NodeName {
  friend void write_text(Sink& sink, const NodeName& self) {
    sink({"node '", self.name, "'"});
    if (self.def != nullptr) sink({" (", self.def->type, ")"});
  }

  const char* name;
  const OpDef* def = nullptr;
};

/// Runs a loop's controls on a machine, which has `holds(control)`, `copy(to, from)`, `act(control)`,
/// `run_block(number)` and `goes_on()`. It stops, and returns false, once one of the last three does.
template <class Machine>
bool run_controls(Machine& machine, const Listing& listing, int loop,
                  Span<bool> flags) {  // NOLINT(misc-no-recursion)
  const auto& [controls, entries, nexts, exits] = listing.loops[loop];
  for (const int flag : nexts) flags[flag] = false;
  for (const int flag : exits) flags[flag] = false;
  for (bool repeats = true; repeats;) {
    for (const Control& control : controls) {
      const Span<const int> needs = control.needs;
      const bool merges = control.does == Does::Merge;
      std::size_t odd = 0;
      while (odd < needs.size() && flags[needs[odd]] != merges) ++odd;
      const bool is_live = (odd < needs.size()) == merges;
      if (is_live || control.does != Does::Exit) flags[control.flag] = is_live;
      if (control.does == Does::Switch) {
        flags[control.flag + 2] = is_live && machine.holds(control);
        flags[control.flag + 1] = is_live && !flags[control.flag + 2];
      } else if (!is_live || control.does == Does::Nothing) {
        continue;
      } else if (merges || control.does == Does::Copy || control.does == Does::Exit) {
        machine.copy(control.output, control.inputs[merges ? odd : 0]);
      } else if (!(control.does == Does::RunBlock ? machine.run_block(control.number)
                   : control.does == Does::Loop   ? run_controls(machine, listing, control.number, flags)
                                                  : machine.act(control))) {
        return false;
      }
    }
    for (const int flag : entries) flags[flag] = false;
    repeats = false;
    for (const int flag : nexts) repeats |= flags[flag];
    if (!machine.goes_on()) return false;
  }
  return true;
}

}  // namespace fuseflow::detail
