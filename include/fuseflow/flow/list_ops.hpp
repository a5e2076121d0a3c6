// The ops of TensorArray, and of the stacks that the gradients of loops use. Items share memory with what was
// written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fuseflow/flow/program.hpp"
#include "fuseflow/graph/builder.hpp"
#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/ops/axes.hpp"

namespace fuseflow::detail {

struct ListActions {
  FUSEFLOW_API static void create(FlowCall& call);
  FUSEFLOW_API static void differentiate(FlowCall& call);
  FUSEFLOW_API static void write(FlowCall& call);
  FUSEFLOW_API static void scatter(FlowCall& call);
  FUSEFLOW_API static void split(FlowCall& call);
  FUSEFLOW_API static void read(FlowCall& call);
  FUSEFLOW_API static void gather(FlowCall& call);
  FUSEFLOW_API static void concat(FlowCall& call);
  FUSEFLOW_API static void create_stack(FlowCall& call);
  FUSEFLOW_API static void push(FlowCall& call);
  FUSEFLOW_API static void pop(FlowCall& call);

  static void size(FlowCall& call) { call.yield_scalar(0, static_cast<std::int32_t>(call.list(false).size)); }
  static void close(FlowCall& call) {
    call.list(call.node.implementation.def->type.starts_with("Stack")).items.clear();
  }
};

/// A float32 "flow" only orders the ops on an array.
template <void (*Run)(FlowCall&)>
struct ListOp : FlowOpBase<FlowRole::Action, Run> {
  /// Adds an op on the array of gradients. Its first output is the gradient of a flow, or else `flow` is one.
  static auto on_gradients(auto& b, auto flow, std::string_view op, auto... operands) {
    const auto array = b.op("TensorArrayGradV3", {b.input(), flow}, {{"source", std::string(b.source())}});
    if constexpr (sizeof...(operands) == 2) {
      return b.op(op, {array, operands..., flow});
    } else {
      return b.op(op, {array, operands..., flow}, {{"dtype", b.dtype(b.input(sizeof...(operands) + 1))}});
    }
  }

  /// For an op that writes. Adding its flow makes the array of gradients wait until the array has grown.
  static void read_back(auto& b, std::string_view op, auto... operands) {
    b.set(sizeof...(operands) + 1, on_gradients(b, b.dy() + b.output(), op, operands...));
    b.set(3, b.dy());
  }
};

template <void (*Run)(FlowCall&)>
struct ListMakingOp : ListOp<Run> {
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& args) { return args.output == 0 ? Dims{2} : Dims{}; }
};

template <void (*Run)(FlowCall&)>
struct ListScalarOp : ListOp<Run> {
  static constexpr std::string_view signature = "resource int32 T float32 -> float32";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }
};

struct TensorArrayV3Op : ListMakingOp<&ListActions::create> {
  static constexpr std::string_view type = "TensorArrayV3";
  static constexpr std::string_view signature = "int32 -> handle:resource flow:float32";
};

struct TensorArrayGradV3Op : ListMakingOp<&ListActions::differentiate> {
  static constexpr std::string_view type = "TensorArrayGradV3";
  static constexpr std::string_view signature = "resource float32 -> grad_handle:resource flow_out:float32";
};

struct TensorArrayWriteV3Op : ListScalarOp<&ListActions::write> {
  static constexpr std::string_view type = "TensorArrayWriteV3";
  static void backward(auto& b) { read_back(b, "TensorArrayReadV3", b.input(1)); }
};

struct TensorArrayScatterV3Op : ListScalarOp<&ListActions::scatter> {
  static constexpr std::string_view type = "TensorArrayScatterV3";
  static void backward(auto& b) { read_back(b, "TensorArrayGatherV3", b.input(1)); }
};

struct TensorArraySplitV3Op : ListScalarOp<&ListActions::split> {
  static constexpr std::string_view type = "TensorArraySplitV3";
  static constexpr std::string_view signature = "resource T int64 float32 -> float32";
  static void backward(auto& b) { read_back(b, "TensorArrayConcatV3"); }
};

struct TensorArraySizeV3Op : ListScalarOp<&ListActions::size> {
  static constexpr std::string_view type = "TensorArraySizeV3";
  static constexpr std::string_view signature = "resource float32 -> int32";
};

struct TensorArrayReadV3Op : ListOp<&ListActions::read> {
  static constexpr std::string_view type = "TensorArrayReadV3";
  static constexpr std::string_view signature = "resource int32 float32 -> dtype";
  static void backward(auto& b) {
    b.set(2, on_gradients(b, b.input(2), "TensorArrayWriteV3", b.input(1), b.dy()));
  }
};

struct TensorArrayGatherV3Op : ListOp<&ListActions::gather> {
  static constexpr std::string_view type = "TensorArrayGatherV3";
  static constexpr std::string_view signature = "resource int32 float32 -> dtype";
  static void backward(auto& b) {
    b.set(2, on_gradients(b, b.input(2), "TensorArrayScatterV3", b.input(1), b.dy()));
  }
};

struct TensorArrayConcatV3Op : ListOp<&ListActions::concat> {
  static constexpr std::string_view type = "TensorArrayConcatV3";
  static constexpr std::string_view signature = "resource float32 -> value:dtype lengths:int64";
  static void backward(auto& b) {
    b.set(1, on_gradients(b, b.input(1), "TensorArraySplitV3", b.dy(), b.output(1)));
  }
};

struct TensorArrayCloseV3Op : ListOp<&ListActions::close> {
  static constexpr std::string_view type = "TensorArrayCloseV3";
  static constexpr std::string_view signature = "resource ->";
};

struct StackV2Op : ListMakingOp<&ListActions::create_stack> {
  static constexpr std::string_view type = "StackV2";
  static constexpr std::string_view signature = "int32 -> resource";
};

struct StackPushV2Op : ListOp<&ListActions::push> {
  static constexpr std::string_view type = "StackPushV2";
  static constexpr std::string_view signature = "resource T -> T";
};

struct StackPopV2Op : ListOp<&ListActions::pop> {
  static constexpr std::string_view type = "StackPopV2";
  static constexpr std::string_view signature = "resource -> elem_type";
};

struct StackCloseV2Op : TensorArrayCloseV3Op {
  static constexpr std::string_view type = "StackCloseV2";
};

using TensorArrayOps = OpList<TensorArrayV3Op, TensorArrayGradV3Op, TensorArrayWriteV3Op,
                              TensorArrayScatterV3Op, TensorArraySplitV3Op, TensorArraySizeV3Op,
                              TensorArrayReadV3Op, TensorArrayGatherV3Op, TensorArrayConcatV3Op,
                              TensorArrayCloseV3Op, StackV2Op, StackPushV2Op, StackPopV2Op, StackCloseV2Op>;

/// Adds one of those ops, and returns its first output, which is known to fit `shape`.
FUSEFLOW_API Handle add_list_op(const Implementation& op, std::initializer_list<AnyTensor> inputs,
                                AttrMap attrs, const Dims& shape, std::string_view name = {});

#if FUSEFLOW_DEFINITIONS

inline Dims shape_attr(const Node& node, std::string_view name) {
  const AttrValue* value = find_attr(node, name, AttrValue::Kind::Shape);
  return value != nullptr ? value->as_shape() : Dims::unknown();
}

inline bool flag_attr(const Node& node, std::string_view name) {
  const AttrValue* value = find_attr(node, name, AttrValue::Kind::Boolean);
  return value != nullptr && value->as_bool();
}

inline void check_item(const FlowCall& call, const ValueList& list, DType dtype, const Dims& shape) {
  if (dtype == list.dtype && shape.is_compatible_with(list.element_shape)) return;
  call.refuse("the items are ", list.dtype, " of shape ", list.element_shape, ", not ", dtype, " of shape ",
              shape);
}

inline void count_bytes(const FlowCall& call, ValueList& list, const FlowValue& item, int sign) {
  list.bytes += sign * (dense_bytes(item.view.dtype, item.view.shape) + std::int64_t{sizeof item});
  if (list.bytes > call.memory.session.options().memory_limit) {
    fail(Code::ResourceExhausted, call.node, ": the items pass the memory limit of ",
         call.memory.session.options().memory_limit, " bytes");
  }
}

inline FlowValue sum_of(const FlowCall& call, const RawView& a, const RawView& b) {
  if (a.shape != b.shape) call.refuse("cannot add gradients of shapes ", a.shape, " and ", b.shape);
  FlowValue sum = call.memory.copy(call.node, a);
  visit_dtype(a.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (Real<Widened<T>> || ComplexNumber<T>) {
      T* next = sum.view.as<T>();
      for_each_offset(b.shape, b.strides, [&](std::int64_t at) {
        *next = static_cast<T>(*next + b.as<T>()[at]);
        ++next;
      });
    } else {
      call.refuse("gradients cannot be ", a.dtype);
    }
  });
  return sum;
}

inline void store_item(const FlowCall& call, ValueList& list, std::int64_t index, const FlowValue& item) {
  check_item(call, list, item.view.dtype, item.view.shape);
  if (index < 0 || (index >= list.size && !list.grows))
    call.refuse("index ", index, " is out of range for size ", list.size);
  list.size = greater_of(list.size, index + 1);
  if (list.has_one_shape) list.element_shape = item.view.shape;
  const auto [place, is_new] = list.items.try_emplace(index, item);
  if (is_new) return count_bytes(call, list, item, 1);
  if (list.differentiates == nullptr) call.refuse("index ", index, " has been written already");
  place->second = sum_of(call, place->second.view, item.view);
}

/// An item that was never written is zeros, if its shape is known.
inline FlowValue load_item(const FlowCall& call, const ValueList& list, std::int64_t index) {
  check_item(call, list, call.node.outputs[0].dtype, Dims::unknown());
  if (index < 0 || index >= list.size) call.refuse("index ", index, " is out of range for size ", list.size);
  if (const auto found = list.items.find(index); found != list.items.end()) return found->second;
  Dims shape = list.element_shape;
  for (const ValueList* source = list.differentiates; source != nullptr; source = source->differentiates) {
    if (const auto found = source->items.find(index); found != source->items.end())
      shape = found->second.view.shape;
  }
  if (shape.num_elements() < 0)
    call.refuse("index ", index, " has not been written, and the items' shape is not known");
  alignas(16) static constexpr std::byte zeros[16] = {};
  return {{list.dtype, zeros, shape, Dims::filled(shape.rank(), 0)}, nullptr};
}

/// `count` rows from `first` on, or with no count one row without its axis.
inline FlowValue rows_of(FlowValue whole, std::int64_t first, std::int64_t count = dyn) {
  RawView& view = whole.view;
  view.data += first * view.strides[0] * dtype_size(view.dtype);
  view.shape[0] = count;
  if (count == dyn)
    view = {view.dtype, view.data, without_axes(view.shape, 1), without_axes(view.strides, 1)};
  return whole;
}

inline void yield_flow(const FlowCall& call, std::size_t output) {
  static constexpr float flow = 0;
  call.output(output) = {{DType::Float32, &flow, {}, {}}, nullptr};
}

FUSEFLOW_API void ListActions::create(FlowCall& call) {
  const std::int64_t size = call.integer(0);
  if (size < 0) call.refuse("the size must be at least 0, but is ", size);
  call.output(0) =
      call.add_list({.dtype = required_attr(call.node, "dtype", AttrValue::Kind::Type).as_dtype(),
                     .size = size,
                     .element_shape = shape_attr(call.node, "element_shape"),
                     .grows = flag_attr(call.node, "dynamic_size"),
                     .has_one_shape = flag_attr(call.node, "identical_element_shapes")});
  yield_flow(call, 1);
}

FUSEFLOW_API void ListActions::differentiate(FlowCall& call) {
  ValueList& list = call.list(false);
  const std::string& source = required_attr(call.node, "source", AttrValue::Kind::String).as_string();
  auto known = list.gradients.begin();
  while (known != list.gradients.end() && known->first != source) ++known;
  if (known == list.gradients.end()) {
    list.grows = false;
    known = list.gradients.emplace(known, source,
                                   call.add_list({.dtype = list.dtype,
                                                  .size = list.size,
                                                  .element_shape = list.element_shape,
                                                  .differentiates = &list}));
  }
  call.output(0) = known->second;
  yield_flow(call, 1);
}

FUSEFLOW_API void ListActions::write(FlowCall& call) {
  ValueList& list = call.list(false);
  const std::int64_t index = call.integer(1);
  store_item(call, list, index, call.input(2));
  yield_flow(call, 0);
}

FUSEFLOW_API void ListActions::scatter(FlowCall& call) {
  ValueList& list = call.list(false);
  const std::vector<std::int64_t> indices = call.integers(1);
  const FlowValue& rows = call.input(2);
  if (rows.view.shape.rank() == 0 || rows.view.shape[0] != std::ssize(indices)) {
    call.refuse("expected a row for each of ", indices.size(), " indices, but got shape ", rows.view.shape);
  }
  for (std::int64_t row = 0; const std::int64_t index : indices)
    store_item(call, list, index, rows_of(rows, row++));
  yield_flow(call, 0);
}

FUSEFLOW_API void ListActions::split(FlowCall& call) {
  ValueList& list = call.list(false);
  const std::vector<std::int64_t> lengths = call.integers(2);
  const FlowValue& rows = call.input(1);
  if (!list.grows && std::ssize(lengths) != list.size)
    call.refuse("expected ", list.size, " lengths, but got ", lengths.size());
  std::int64_t left = rows.view.shape.rank() > 0 ? rows.view.shape[0] : -1;
  for (const std::int64_t length : lengths) left = length < 0 || length > left ? -1 : left - length;
  if (left != 0) call.refuse("the lengths do not add up to the rows of shape ", rows.view.shape);
  for (std::int64_t index = 0, first = 0; const std::int64_t length : lengths) {
    store_item(call, list, index++, rows_of(rows, std::exchange(first, first + length), length));
  }
  yield_flow(call, 0);
}

FUSEFLOW_API void ListActions::read(FlowCall& call) {
  const ValueList& list = call.list(false);
  call.output(0) = load_item(call, list, call.integer(1));
}

FUSEFLOW_API void ListActions::gather(FlowCall& call) {
  const ValueList& list = call.list(false);
  const std::vector<std::int64_t> indices = call.integers(1);
  const Dims declared = shape_attr(call.node, "element_shape");
  check_item(call, list, call.node.outputs[0].dtype, declared);
  const Dims shape =
      indices.empty() ? merged(declared, list.element_shape) : load_item(call, list, indices[0]).view.shape;
  if (!shape.is_fully_defined())
    call.refuse("to gather nothing, the items' shape must be known, but it is ", shape);
  const FlowValue all =
      call.memory.allocate(call.node, list.dtype, with_inserted(shape, 0, std::ssize(indices)));
  for (std::int64_t row = 0; const std::int64_t index : indices) {
    const RawView item = load_item(call, list, index).view;
    if (item.shape != shape) call.refuse("the items have different shapes: ", shape, " and ", item.shape);
    if (shape.num_elements() > 0) copy_elements(item, rows_of(all, row++).view);
  }
  call.output(0) = all;
}

FUSEFLOW_API void ListActions::concat(FlowCall& call) {
  const ValueList& list = call.list(false);
  check_item(call, list, call.node.outputs[0].dtype, Dims::unknown());
  const FlowValue lengths = call.memory.allocate(call.node, DType::Int64, {list.size});
  Dims rest = shape_attr(call.node, "element_shape_except0");
  std::int64_t rows = 0;
  for (std::int64_t index = 0; index < list.size; ++index) {
    const Dims shape = load_item(call, list, index).view.shape;
    if (shape.rank() == 0 || !rest.is_compatible_with(without_axes(shape, 1)) ||
        sum_overflows(rows, shape[0], &rows)) {
      call.refuse("an item of shape ", shape, " cannot be joined to rows of shape ", rest);
    }
    rest = without_axes(shape, 1);
    lengths.view.as<std::int64_t>()[index] = shape[0];
  }
  if (!rest.is_fully_defined())
    call.refuse("to join nothing, the shape of a row must be known, but it is ", rest);
  const FlowValue all = call.memory.allocate(call.node, list.dtype, with_inserted(rest, 0, rows));
  for (std::int64_t index = 0, first = 0; index < list.size; ++index) {
    const RawView item = load_item(call, list, index).view;
    if (item.shape.num_elements() > 0) copy_elements(item, rows_of(all, first, item.shape[0]).view);
    first += item.shape[0];
  }
  call.output(0) = all;
  call.output(1) = lengths;
}

FUSEFLOW_API void ListActions::create_stack(FlowCall& call) {
  const DType dtype = required_attr(call.node, "elem_type", AttrValue::Kind::Type).as_dtype();
  call.output(0) = call.add_list({.is_stack = true, .dtype = dtype, .size = call.integer(0)});
}

FUSEFLOW_API void ListActions::push(FlowCall& call) {
  ValueList& stack = call.list(true);
  const FlowValue& item = call.output(0) = call.input(1);
  check_item(call, stack, item.view.dtype, item.view.shape);
  if (std::ssize(stack.items) == stack.size) call.refuse("the stack is full, with ", stack.size, " items");
  count_bytes(call, stack, item, 1);
  stack.items.try_emplace(std::ssize(stack.items), item);
}

FUSEFLOW_API void ListActions::pop(FlowCall& call) {
  ValueList& stack = call.list(true);
  check_item(call, stack, call.node.outputs[0].dtype, Dims::unknown());
  if (stack.items.empty()) call.refuse("the stack is empty");
  count_bytes(call, stack,
              call.output(0) = std::move(stack.items.extract(std::ssize(stack.items) - 1).mapped()), -1);
}

FUSEFLOW_API Handle add_list_op(const Implementation& op, std::initializer_list<AnyTensor> inputs,
                                AttrMap attrs, const Dims& shape, std::string_view name) {
  Handle added = wire_op(op, {name, {}}, inputs, std::move(attrs));
  const Lock lock(added.graph->mutex);
  Dims& known = added.port.node->outputs[0].shape;
  known = merged(known, shape);
  return added;
}

#endif

}  // namespace fuseflow::detail
