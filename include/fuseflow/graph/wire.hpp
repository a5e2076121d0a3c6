// Adding a node as TensorFlow describes it: by its inputs, parameters among them, and its attributes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "fuseflow/graph/add_node.hpp"
#include "fuseflow/graph/op_set.hpp"
#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

struct Wiring {
  Naming naming;
  std::string_view type;
  Span<const Port> inputs = {};
  AttrMap attrs = {};

  // The op, or else where to find it. If neither has it, the node has outputs of `dtypes` and cannot run.
  Implementation implementation = {};
  const OpSet* ops = nullptr;
  Span<const DType> dtypes = {};

  Span<Node* const> control_inputs = {};
  bool verbatim = false;  ///< Whether to use the inputs as given, even variables or from outside a branch.
  void* importer = nullptr;
};

FUSEFLOW_API Node* add_wired(const std::shared_ptr<GraphState>& graph, Wiring wiring);

/// A small tensor's value, if that follows from constants and known shapes in a few steps. Else it is empty.
FUSEFLOW_API AnyArray static_value(Port port);

#if FUSEFLOW_DEFINITIONS

class StaticValues {
 public:
  /// Unknown if the graph computes it.
  Dims parameter(const Node& node, int number) {
    const Parameter& declared = node.implementation.def->parameters[static_cast<std::size_t>(number)];
    const std::optional<Port> input = parameter_input(node, number);
    if (!input) return parameter_attr(node, declared);
    Dims values = Dims::unknown();
    if (const AnyArray value = value_of(*input); value.has_value())
      read_parameter(node, declared, raw_view(value), values).check();
    return values;
  }

  AnyArray value_of(Port port) {
    const Node& node = *port.node;
    const auto& [dtype, shape] = type_of(port);
    if (const std::int64_t count = shape.num_elements(); count < 0 || count > largest || --steps_left_ < 0)
      return {};
    if (node.is(OpKind::Constant)) return *constant_value(node);
    if (node.expanded) return value_of(node.parts[static_cast<std::size_t>(port.index)]);
    if (node.is(OpKind::Forward) && !node.implementation.def->forward.is_placeholder)
      return value_of(node.inputs[0]);
    if (node.is(OpKind::Shape)) {
      const Dims& extents = type_of(node.inputs[0]).shape;
      if (!extents.is_fully_defined()) return {};
      AnyArray value(dtype, shape);
      return write_integers(extents, dtype, value.data()) ? value : AnyArray();
    }
    const bool runs =
        node.is(OpKind::Call) && node.implementation.kernel != nullptr && !node.implementation.def->stateful;
    return runs || node.is(OpKind::View) ? computed(port) : AnyArray();
  }

 private:
  static constexpr std::int64_t largest = 64;

  AnyArray computed(Port port) {
    const Node& node = *port.node;
    const OpDef& def = *node.implementation.def;
    Arena arena;
    const Span<Dims> parameters = arena.make<Dims>(def.parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      parameters[i] = parameter(node, static_cast<int>(i));
      if (!parameters[i].has_rank()) return {};
    }
    const std::size_t count = node.inputs.size() - count_parameter_inputs(def);
    const Span<RawView> views = arena.make<RawView>(count);
    LeanVector<AnyArray> operands;
    operands.grow(count);
    for (std::size_t i = 0, next = 0; i < node.inputs.size(); ++i) {
      if (parameter_at(def, i, node.inputs.size()) >= 0) continue;
      operands[next] = value_of(node.inputs[i]);
      if (!operands[next].has_value()) return {};
      views[next] = raw_view(operands[next]);
      ++next;
    }
    AnyArray result(type_of(port).dtype, type_of(port).shape);
    if (result.size() == 0) return result;
    if (def.kind == OpKind::Call) {
      Remark remark{&node, 0, {}};
      Call call{views, raw_view(result), parameters, 0, {}, nullptr, &remark, port.index};
      if (const std::int64_t bytes = node.implementation.kernel->carried_bytes(call); bytes > 0)
        call.carried = static_cast<std::byte*>(arena.allocate(bytes, buffer_alignment));
      return node.implementation.kernel->call(call) == nullptr ? result : AnyArray();
    }
    Layout layout{0, views[0].strides};
    def.view.restride({{&views[0].shape, 1}, parameters, port.index}, layout);
    return copy_of({result.dtype(), views[0].data + layout.offset * dtype_size(result.dtype()),
                    result.shape(), layout.strides});
  }

  int steps_left_ = 48;
};

FUSEFLOW_API AnyArray static_value(Port port) { return StaticValues().value_of(port); }

/// For the ops that have no shape rule, or a "shape" attribute besides one.
inline void apply_declared_shape(Node& node) {
  if (node.outputs.empty()) return;
  OutputType& output = node.outputs[0];
  if (node.is(OpKind::Constant)) {
    if (dtype_size(output.dtype) == 0 || output.dtype == DType::Resource) {
      if (const AttrValue* value = node.attrs.find("value");
          value != nullptr && value->kind() == AttrValue::Kind::Opaque) {
        node.implementation = {};
        return;
      }
    }
    const AnyArray& value = required_attr(node, "value", AttrValue::Kind::Tensor).as_tensor();
    if (value.dtype() != output.dtype) {
      fail(Code::InvalidArgument, node, ": expected a value of ", output.dtype, ", but got ", value.dtype());
    }
    output.shape = value.shape();
  } else if (node.is(OpKind::Input) || node.is(OpKind::Variable) || node.is(OpKind::Forward)) {
    const AttrValue* declared = find_attr(node, "shape", AttrValue::Kind::Shape);
    const Dims shape = declared != nullptr ? declared->as_shape() : Dims::unknown();
    if (!shape.is_compatible_with(output.shape)) {
      fail(Code::InvalidArgument, node, ": expected shape ", shape, ", but got ", output.shape);
    }
    output.shape = node.implementation.def->forward.is_placeholder ? shape : merged(shape, output.shape);
  }
}

inline void infer_wired_shapes(Draft& draft) {
  Node& node = draft.node;
  const OpDef& def = *node.implementation.def;
  if (def.shape != nullptr) {
    LeanVector<Dims> shapes;
    LeanVector<Dims> parameters;
    parameters.grow(def.parameters.size());
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (parameter_at(def, i, node.inputs.size()) < 0) shapes.push_back(type_of(node.inputs[i]).shape);
    }
    for (std::size_t i = 0; i < parameters.size(); ++i)
      parameters[i] = StaticValues().parameter(node, static_cast<int>(i));
    draft.infer_shapes({shapes, parameters}, Dims::unknown());
  }
  apply_declared_shape(node);
}

/// Gives the node its op and its outputs' dtypes. An op that `ops` has only for other dtypes gets no kernel.
inline void choose_op(Node& node, const Wiring& wiring, Arena& arena) {
  node.implementation = wiring.implementation;
  const OpEntry* any = wiring.ops != nullptr ? wiring.ops->find(wiring.type) : nullptr;
  if (any != nullptr) node.implementation = {any->implementation.def};
  if (node.implementation.def == nullptr) {
    node.outputs = arena.make<OutputType>(wiring.dtypes.size());
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      node.outputs[i] = {wiring.dtypes[i], Dims::unknown()};
    return;
  }
  node.kernel_dtype = bind_signature(node, arena);
  if (any == nullptr) return;
  if (any->arity >= 0 && static_cast<std::size_t>(any->arity) != node.inputs.size()) {
    fail(Code::InvalidArgument, node, ": expected ", any->arity, " inputs, but got ", node.inputs.size());
  }
  const DType result = node.outputs.empty() ? DType{} : node.outputs[0].dtype;
  if (const OpEntry* entry = wiring.ops->find(wiring.type, node.kernel_dtype, result))
    node.implementation = entry->implementation;
}

FUSEFLOW_API Node* add_wired(const std::shared_ptr<GraphState>& graph, Wiring wiring) {
  Draft draft(graph, wiring.naming, wiring.type);
  Node& node = draft.node;
  if (current_scope(*graph).whole == nullptr) node.type = keep(graph->arena, wiring.type);
  node.attrs = std::move(wiring.attrs);
  const Span<Port> inputs = graph->arena.copy(wiring.inputs);
  node.inputs = inputs;
  choose_op(node, wiring, graph->arena);
  const OpDef* def = node.implementation.def;
  if (def != nullptr) infer_wired_shapes(draft);

  std::string_view words = def != nullptr ? input_words(def->signature) : "";
  for (std::size_t i = 0; i < inputs.size() && !wiring.verbatim; ++i) {
    inputs[i] = draft.reach(inputs[i], take_word(words).starts_with('&'));
  }
  draft.verbatim = wiring.verbatim;
  draft.importer = wiring.importer;
  return draft.finish(wiring.control_inputs);
}

#endif

}  // namespace fuseflow::detail
