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
#include "fuseflow/ops/axes.hpp"
#include "fuseflow/session/flow_program.hpp"

namespace fuseflow::detail {

/// A value between plans. It never changes while anything else shares its memory.
struct FlowValue {
  RawView view;
  std::shared_ptr<const void> memory;  ///< Null if the value outlives the run.
};

/// Zeros that take no memory.
inline FlowValue zeros_value(DType dtype, const Dims& shape) {
  alignas(16) static constexpr std::byte zeros[16] = {};
  return {{dtype, zeros, shape, Dims::filled(shape.rank(), 0)}, nullptr};
}

/// `count` rows from `first` on, or with no count one row without its axis.
template <class = void>
FlowValue rows_of(FlowValue whole, std::int64_t first, std::int64_t count = dyn) {
  RawView& view = whole.view;
  view.data += first * view.strides[0] * dtype_size(view.dtype);
  view.shape[0] = count;
  if (count == dyn)
    view = {view.dtype, view.data, without_axes(view.shape, 1), without_axes(view.strides, 1)};
  return whole;
}

/// Gives a dense value of strings a copy of their text, which may belong to something that ends sooner.
template <class = void>
void keep_text(FlowValue& value) {
  if (value.view.dtype != DType::String) return;
  auto memory = std::make_shared<Buffer>(with_own_text(value.view.data, value.view.shape.num_elements()));
  value.view.data = memory->data();
  value.memory = std::move(memory);
}

/// Where a step finds a value: in a slot of the run, or else in a variable.
struct FlowInput {
  int slot = absent;
  const Node* variable = nullptr;
  NodeState* state = nullptr;
  int version = absent;      ///< If it may have to be an old value.
  bool may_change = false;   ///< Whether a write may come while the value is in use.
  bool is_last_use = false;  ///< Whether nothing else reads the slot before it gets its next value.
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
    keep_text(value);
    return value;
  }

  FlowValue sum(const Node& node, const RawView& a, const RawView& b) const {
    if (a.shape != b.shape)
      fail(Code::InvalidArgument, node, ": cannot add gradients of shapes ", a.shape, " and ", b.shape);
    FlowValue total = copy(node, a);
    visit_dtype(a.dtype, [&]<class T>(std::type_identity<T>) {
      if constexpr (Real<Widened<T>> || ComplexNumber<T>) {
        T* next = total.view.as<T>();
        for_each_offset(b.shape, b.strides, [&](std::int64_t at) {
          *next = static_cast<T>(*next + b.as<T>()[at]);
          ++next;
        });
      } else {
        fail(Code::InvalidArgument, node, ": gradients cannot be ", a.dtype);
      }
    });
    return total;
  }

  /// `item(i)` for each `i` below `count`, along a new first axis. Each must have `shape`.
  FlowValue stack(const Node& node, DType dtype, std::int64_t count, const Dims& shape,
                  const auto& item) const {
    FlowValue all = allocate(node, dtype, with_inserted(shape, 0, count));
    for (std::int64_t row = 0; row < count; ++row) {
      const RawView view = item(row).view;
      if (view.shape != shape)
        fail(Code::InvalidArgument, node, ": the items have different shapes: ", shape, " and ", view.shape);
      if (shape.num_elements() > 0) copy_elements(view, rows_of(all, row).view);
    }
    keep_text(all);
    return all;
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
  Deadline deadline = {};
};

template <class Lazy>
class FlowCall {
 public:
  FlowCall(const Node& called, FlowMemory<Lazy>& run, Span<const FlowInput> inputs, int first_output)
      : node(called), memory(run), inputs_(inputs), first_output_(static_cast<std::size_t>(first_output)) {}

  const FlowValue& input(std::size_t number) const { return memory.read(inputs_[number]); }
  FlowInput source(std::size_t number) const { return memory.located(inputs_[number]); }
  FlowValue& output(std::size_t number) const { return memory.slot_values[first_output_ + number]; }

  /// Whether an input's memory is the op's to change.
  bool owns(std::size_t number) const {
    return inputs_[number].is_last_use && input(number).memory.use_count() == 1;
  }

  /// Gives an input as the first output.
  const FlowValue& pass_on(std::size_t number) const {
    if (!inputs_[number].is_last_use) return output(0) = input(number);
    return output(0) = std::move(memory.slot_values[static_cast<std::size_t>(inputs_[number].slot)]);
  }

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

  /// Gives `item(i)` for each `i` below `count`, joined along their first axis, and then the length of each.
  /// The shape of a row must fit `row`.
  void yield_joined(std::int64_t count, Dims row, const auto& item) const {
    const FlowValue lengths = memory.allocate(node, DType::Int64, {count});
    std::int64_t rows = 0;
    for (std::int64_t index = 0; index < count; ++index) {
      const Dims shape = item(index).view.shape;
      if (shape.rank() == 0 || !row.is_compatible_with(without_axes(shape, 1)) ||
          sum_overflows(rows, shape[0], &rows)) {
        refuse("an item of shape ", shape, " cannot be joined to rows of shape ", row);
      }
      row = without_axes(shape, 1);
      lengths.view.as<std::int64_t>()[index] = shape[0];
    }
    if (!row.is_fully_defined()) refuse("to join nothing, the shape of a row must be known, but it is ", row);
    FlowValue all = memory.allocate(node, node.outputs[0].dtype, with_inserted(row, 0, rows));
    for (std::int64_t index = 0, first = 0; index < count; ++index) {
      const RawView view = item(index).view;
      if (view.shape.num_elements() > 0) copy_elements(view, rows_of(all, first, view.shape[0]).view);
      first += view.shape[0];
    }
    keep_text(all);
    output(0) = all;
    output(1) = lengths;
  }

  /// Calls `take(index, rows)` with the next `lengths[index]` rows of `whole`.
  void for_each_part(const FlowValue& whole, Span<const std::int64_t> lengths, const auto& take) const {
    std::int64_t left = whole.view.shape.rank() > 0 ? whole.view.shape[0] : -1;
    for (const std::int64_t length : lengths) left = length < 0 || length > left ? -1 : left - length;
    if (left != 0) refuse("the lengths do not add up to the rows of shape ", whole.view.shape);
    for (std::int64_t index = 0, first = 0; const std::int64_t length : lengths)
      take(index++, rows_of(whole, std::exchange(first, first + length), length));
  }

  /// Calls `take(index, row)` with each of `indices` and the row of `whole` in the same place.
  void for_each_row(const FlowValue& whole, Span<const std::int64_t> indices, const auto& take) const {
    if (whole.view.shape.rank() == 0 || whole.view.shape[0] != std::ssize(indices))
      refuse("expected a row for each of ", indices.size(), " indices, but got shape ", whole.view.shape);
    for (std::int64_t row = 0; const std::int64_t index : indices) take(index, rows_of(whole, row++));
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
