// What the ops that run between plans, such as those of TensorArrays, have to work with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fuseflow/flow/versions.hpp"
#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/session/flow_program.hpp"

namespace fuseflow::detail {

/// A value between plans. It never changes while anything else shares its memory.
struct FlowValue {
  RawView view;
  std::shared_ptr<Buffer> memory;  ///< Null if the value outlives the run.
};

/// Where a step finds a value: in a slot of the run, or else in a variable.
struct FlowInput {
  int slot = absent;
  const Node* variable = nullptr;
  NodeState* state = nullptr;
  int version = absent;     ///< If it may have to be an old value.
  bool may_change = false;  ///< Whether a write may come while the value is in use.
};

/// A TensorArray or a stack. It lasts for one run.
template <class Lazy>
struct ValueList {
  bool is_stack = false;
  DType dtype = {};
  std::int64_t size = 0;  ///< For a stack, the most that it may hold, if not negative.
  Dims element_shape = Dims::unknown();
  bool grows = false;
  bool has_one_shape = false;
  const ValueList* differentiates = nullptr;  ///< The array whose gradients it adds up, if there is one.
  std::int64_t bytes = 0;
  Postponed<Lazy, std::unordered_map<std::int64_t, FlowValue>> items = {};
  Postponed<Lazy, std::vector<std::pair<std::string, FlowValue>>> gradients =
      {};  ///< Their handles, by source.
};

/// The values of one run.
template <class Lazy>
struct FlowMemory {
  /// Uninitialised and dense.
  FlowValue allocate(const Node& node, DType dtype, const Dims& shape) const {
    session.check_size(node, dtype, shape);
    auto memory = std::make_shared<Buffer>(dtype, shape);
    return {{dtype, memory->data(), shape, row_major_strides(shape)}, std::move(memory)};
  }

  FlowValue copy(const Node& node, const RawView& view) const {
    FlowValue value = allocate(node, view.dtype, view.shape);
    if (view.shape.num_elements() > 0) copy_elements(view, value.view);
    return value;
  }

  /// With the state that has the value now, if it is a variable's.
  FlowInput located(FlowInput input) const {
    if (NodeState* const old = versions.find(input.version)) input.state = old;
    return input;
  }

  /// It lasts until the next call for a variable.
  const FlowValue& read(const FlowInput& input) {
    if (input.state == nullptr) return slot_values[static_cast<std::size_t>(input.slot)];
    Buffer elsewhere;
    const RawView view = session.read(*input.variable, elsewhere, versions.find(input.version));
    if (elsewhere.data() != nullptr)
      return variable_value = {view, std::make_shared<Buffer>(std::move(elsewhere))};
    return variable_value = input.may_change ? copy(*input.variable, view) : FlowValue{view, nullptr};
  }

  SessionState& session;
  VersionKeeper<Lazy> versions;
  std::vector<FlowValue> slot_values;
  std::deque<ValueList<Lazy>> lists = {};
  FlowValue variable_value = {};
};

template <class Lazy>
class FlowCall {
 public:
  FlowCall(const Node& called, FlowMemory<Lazy>& run, Span<const FlowInput> inputs, int first_output)
      : node(called), memory(run), inputs_(inputs), first_output_(static_cast<std::size_t>(first_output)) {}

  const FlowValue& input(std::size_t number) const { return memory.read(inputs_[number]); }
  FlowInput source(std::size_t number) const { return memory.located(inputs_[number]); }
  FlowValue& output(std::size_t number) const { return memory.slot_values[first_output_ + number]; }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Code::InvalidArgument, node, ": ", parts...);
  }

  std::int64_t integer(std::size_t number) const {
    const RawView& view = input(number).view;
    if (view.shape.rank() != 0)
      refuse("expected input ", number, " to be a scalar, but got shape ", view.shape);
    return integer_at(view, 0);
  }

  std::vector<std::int64_t> integers(std::size_t number) const {
    const RawView& view = input(number).view;
    if (view.shape.rank() != 1)
      refuse("expected input ", number, " to be a vector, but got shape ", view.shape);
    std::vector<std::int64_t> values;
    for_each_offset(view.shape, view.strides,
                    [&](std::int64_t at) { values.push_back(integer_at(view, at)); });
    return values;
  }

  template <class T>
  void yield_scalar(std::size_t number, T value) const {
    *(output(number) = memory.allocate(node, dtype_of<T>, {})).view.template as<T>() = value;
  }

  /// Adds a list to the run, and returns its handle: its place, counted from 1.
  FlowValue add_list(ValueList<Lazy> list) const {
    memory.lists.push_back(std::move(list));
    FlowValue handle = memory.allocate(node, DType::Resource, {2});
    handle.view.as<std::size_t>()[0] = handle.view.as<std::size_t>()[1] = memory.lists.size();
    return handle;
  }

  /// The list whose handle is the first input.
  ValueList<Lazy>& list(bool stack) const {
    const RawView& handle = input(0).view;
    const std::size_t place = handle.shape == Dims{2} ? *handle.as<std::size_t>() - 1 : memory.lists.size();
    if (place >= memory.lists.size() || memory.lists[place].is_stack != stack) {
      refuse("the handle is not that of a ", stack ? "stack" : "TensorArray", " of this run");
    }
    return memory.lists[place];
  }

  const Node& node;
  FlowMemory<Lazy>& memory;

 private:
  Span<const FlowInput> inputs_;
  std::size_t first_output_;
};

}  // namespace fuseflow::detail
