// A graph with control flow as steps: straight-line blocks, each an ordinary plan, and the nodes between
// them.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "fuseflow/core/unique_ptr.hpp"
#include "fuseflow/flow/call.hpp"
#include "fuseflow/flow/roles.hpp"
#include "fuseflow/session/execution.hpp"

namespace fuseflow::detail {

/// Values are stored in a run's slots, and whether something is live in its flags. Flag 0 is always set.
template <class Lazy>
struct FlowStep {
  const Node* node = nullptr;   ///< If it is a control-flow node.
  FlowRole role = {};           ///< That node's.
  bool tells_side = false;      ///< For a Merge: whether anything reads its second output.
  int loop = absent;            ///< If it is a loop: the frame to run.
  std::vector<int> needs = {};  ///< The flags that must be set. For a Merge, one for each input.
  int flag = 0;                 ///< A Switch has two more, for its outputs.
  std::vector<FlowInput> inputs = {};
  int first_output = 0;
  int turn = 0;  ///< Its place among all the steps, with those of each loop in line.

  // If it is a block that has work to do.
  UniquePtr<GraphState> block = nullptr;
  UniquePtr<Executable> plan = nullptr;
  std::vector<Port> outputs = {};
  std::vector<typename VersionPlan<Lazy>::Write> writes = {};
  std::vector<int> versions = {};  ///< If it may read old values: that of each node of `block`, or `absent`.
  bool ranks_meet = false;  ///< Whether they do after it, as later steps wait for one rank's ops in it.
};

template <class Lazy>
struct FlowFrame {
  std::string_view name;
  std::vector<FlowStep<Lazy>> steps = {};
  std::vector<int> entries = {};  ///< The flags of the Enters that are live in the first iteration only.
  std::vector<int> nexts = {};    ///< Of the NextIterations.
  std::vector<int> exits = {};
  std::vector<int> versions = {};  ///< Those that are read inside it.
};

template <class Lazy>
struct FlowSteps {
  struct Fetch {
    Port port;
    int flag;
    FlowInput input;
  };

  std::vector<FlowFrame<Lazy>> frames;
  std::vector<Fetch> results;          ///< The fetched tensors that are not fed, each once.
  std::vector<FlowValue> slot_values;  ///< As a run starts: the feeds are first, and constants are filled in.
  VersionPlan<Lazy> variables;
  int flags = 1;
  VariableUse access = VariableUse::Nothing;
};

/// Finds where a value can be moved on, and so where a list can change in place.
template <class Lazy>
void mark_last_uses(FlowSteps<Lazy>& all) {
  struct Slot {
    const FlowFrame<Lazy>* maker = nullptr;  ///< Null if its value must last.
    const FlowFrame<Lazy>* reader = nullptr;
    FlowInput* last_use = nullptr;  ///< Null if one step has several.
    int turn = -1;
  };
  std::vector<Slot> uses(all.slot_values.size());
  for (FlowFrame<Lazy>& frame : all.frames) {
    for (FlowStep<Lazy>& step : frame.steps) {
      for (std::size_t i = 0; i < step.outputs.size(); ++i) uses[step.first_output + i].maker = &frame;
      for (FlowInput& input : step.inputs) {
        if (input.slot == absent || step.turn < uses[input.slot].turn) continue;
        Slot& slot = uses[input.slot];
        slot = {slot.maker, &frame, step.turn > slot.turn ? &input : nullptr, step.turn};
      }
    }
  }
  for (const auto& result : all.results) {
    if (result.input.slot != absent) uses[result.input.slot].maker = nullptr;
  }
  // A reader in an inner loop comes back for the same value.
  for (const Slot& slot : uses) {
    if (slot.last_use != nullptr) slot.last_use->is_last_use = slot.reader == slot.maker;
  }
}

}  // namespace fuseflow::detail
