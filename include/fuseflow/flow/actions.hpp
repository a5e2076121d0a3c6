// What the ops of TensorArrays and stacks do when they run. Items share memory with what was written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/flow/call.hpp"
#include "fuseflow/flow/roles.hpp"

namespace fuseflow::detail {

template <class Lazy>
class Actions {
  using ListCall = FlowCall<Lazy>;
  using List = ValueList<Lazy>;

 public:
  static void run(FlowAction action, ListCall& call) {
    switch (action) {
      case FlowAction::CreateArray:
        return create(call);
      case FlowAction::Differentiate:
        return differentiate(call);
      case FlowAction::Write:
        return write(call);
      case FlowAction::Scatter:
        return scatter(call);
      case FlowAction::Split:
        return split(call);
      case FlowAction::Read:
        return read(call);
      case FlowAction::Gather:
        return gather(call);
      case FlowAction::Concat:
        return concat(call);
      case FlowAction::CreateStack:
        return create_stack(call);
      case FlowAction::Push:
        return push(call);
      case FlowAction::Pop:
        return pop(call);
      case FlowAction::Size:
        return call.yield_scalar(0, static_cast<std::int32_t>(call.list(false).size));
      case FlowAction::CloseArray:
      case FlowAction::CloseStack:
        return call.list(action == FlowAction::CloseStack).items.clear();
      case FlowAction::IsInitialized:
        return report_initialized(call);
    }
  }

 private:
  static Dims shape_attr(const Node& node, std::string_view name) {
    const AttrValue* value = find_attr(node, name, AttrValue::Kind::Shape);
    return value != nullptr ? value->as_shape() : Dims::unknown();
  }

  static bool flag_attr(const Node& node, std::string_view name) {
    const AttrValue* value = find_attr(node, name, AttrValue::Kind::Boolean);
    return value != nullptr && value->as_bool();
  }

  static void check_item(const ListCall& call, const List& list, DType dtype, const Dims& shape) {
    if (dtype == list.dtype && shape.is_compatible_with(list.element_shape)) return;
    call.refuse("the items are ", list.dtype, " of shape ", list.element_shape, ", not ", dtype, " of shape ",
                shape);
  }

  static void count_bytes(const ListCall& call, List& list, const FlowValue& item, int sign) {
    list.bytes += sign * (dense_bytes(item.view.dtype, item.view.shape) + std::int64_t{sizeof item});
    if (list.bytes > call.memory.session.options().memory_limit) {
      fail(Code::ResourceExhausted, call.node, ": the items pass the memory limit of ",
           call.memory.session.options().memory_limit, " bytes");
    }
  }

  static void store_item(const ListCall& call, List& list, std::int64_t index, const FlowValue& item) {
    check_item(call, list, item.view.dtype, item.view.shape);
    if (index < 0 || (index >= list.size && !list.grows))
      call.refuse("index ", index, " is out of range for size ", list.size);
    list.size = greater_of(list.size, index + 1);
    if (list.has_one_shape) list.element_shape = item.view.shape;
    const auto [place, is_new] = list.items.try_emplace(index, item);
    if (is_new) return count_bytes(call, list, item, 1);
    if (list.differentiates == nullptr) call.refuse("index ", index, " has been written already");
    place->second = call.memory.sum(call.node, place->second.view, item.view);
  }

  /// An item that was never written is zeros, if its shape is known.
  static FlowValue load_item(const ListCall& call, const List& list, std::int64_t index) {
    check_item(call, list, call.node.outputs[0].dtype, Dims::unknown());
    if (index < 0 || index >= list.size)
      call.refuse("index ", index, " is out of range for size ", list.size);
    if (const auto found = list.items.find(index); found != list.items.end()) return found->second;
    Dims shape = list.element_shape;
    for (const List* source = list.differentiates; source != nullptr; source = source->differentiates) {
      if (const auto found = source->items.find(index); found != source->items.end())
        shape = found->second.view.shape;
    }
    if (shape.num_elements() < 0)
      call.refuse("index ", index, " has not been written, and the items' shape is not known");
    return zeros_value(list.dtype, shape);
  }

  static void yield_flow(const ListCall& call, std::size_t output) {
    static constexpr float flow = 0;
    call.output(output) = {{DType::Float32, &flow, {}, {}}, nullptr};
  }

  static void create(ListCall& call) {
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

  static void differentiate(ListCall& call) {
    List& list = call.list(false);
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

  static void write(ListCall& call) {
    List& list = call.list(false);
    const std::int64_t index = call.integer(1);
    store_item(call, list, index, call.input(2));
    yield_flow(call, 0);
  }

  static void scatter(ListCall& call) {
    List& list = call.list(false);
    const std::vector<std::int64_t> indices = call.integers(1);
    call.for_each_row(call.input(2), indices,
                      [&](std::int64_t index, const FlowValue& row) { store_item(call, list, index, row); });
    yield_flow(call, 0);
  }

  static void split(ListCall& call) {
    List& list = call.list(false);
    const std::vector<std::int64_t> lengths = call.integers(2);
    if (!list.grows && std::ssize(lengths) != list.size)
      call.refuse("expected ", list.size, " lengths, but got ", lengths.size());
    call.for_each_part(call.input(1), lengths, [&](std::int64_t index, const FlowValue& rows) {
      store_item(call, list, index, rows);
    });
    yield_flow(call, 0);
  }

  static void read(ListCall& call) {
    const List& list = call.list(false);
    call.output(0) = load_item(call, list, call.integer(1));
  }

  static void gather(ListCall& call) {
    const List& list = call.list(false);
    const std::vector<std::int64_t> indices = call.integers(1);
    const Dims declared = shape_attr(call.node, "element_shape");
    check_item(call, list, call.node.outputs[0].dtype, declared);
    const Dims shape =
        indices.empty() ? merged(declared, list.element_shape) : load_item(call, list, indices[0]).view.shape;
    if (!shape.is_fully_defined())
      call.refuse("to gather nothing, the items' shape must be known, but it is ", shape);
    call.output(0) = call.memory.stack(call.node, list.dtype, std::ssize(indices), shape,
                                       [&](std::int64_t row) { return load_item(call, list, indices[row]); });
  }

  static void concat(ListCall& call) {
    const List& list = call.list(false);
    check_item(call, list, call.node.outputs[0].dtype, Dims::unknown());
    call.yield_joined(list.size, shape_attr(call.node, "element_shape_except0"),
                      [&](std::int64_t index) { return load_item(call, list, index); });
  }

  static void create_stack(ListCall& call) {
    const DType dtype = required_attr(call.node, "elem_type", AttrValue::Kind::Type).as_dtype();
    call.output(0) = call.add_list({.is_stack = true, .dtype = dtype, .size = call.integer(0)});
  }

  static void push(ListCall& call) {
    List& stack = call.list(true);
    const FlowValue& item = call.output(0) = call.input(1);
    check_item(call, stack, item.view.dtype, item.view.shape);
    if (std::ssize(stack.items) == stack.size) call.refuse("the stack is full, with ", stack.size, " items");
    count_bytes(call, stack, item, 1);
    stack.items.try_emplace(std::ssize(stack.items), item);
  }

  static void pop(ListCall& call) {
    List& stack = call.list(true);
    check_item(call, stack, call.node.outputs[0].dtype, Dims::unknown());
    if (stack.items.empty()) call.refuse("the stack is empty");
    count_bytes(call, stack,
                call.output(0) = std::move(stack.items.extract(std::ssize(stack.items) - 1).mapped()), -1);
  }

  static void report_initialized(ListCall& call) {
    const NodeState* state = call.source(0).state;
    if (state != nullptr && call.memory.session.home_of(*call.source(0).variable) != every_rank)
      fail(Code::Unimplemented, call.node, " cannot ask about a variable that is placed on one rank");
    call.yield_scalar(0, state == nullptr || state->value.data() != nullptr);
  }
};

}  // namespace fuseflow::detail
