// Adding nodes to a graph. Every op function ends here, in code that is not a template.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#include "fuseflow/core/build.hpp"
#include "fuseflow/graph/arguments.hpp"
#include "fuseflow/graph/context.hpp"

namespace fuseflow::detail {

inline constexpr OpDef const_def{.type = "Const", .kind = OpKind::Constant};

/// An op with its dtypes chosen, as data.
struct TypedOp {
  Implementation implementation;
  DType result;
  TypeAttrs type_attrs;
};

/// An operand: a tensor, or else a literal that becomes a Const named after the op.
struct OpInput {
  const Handle* tensor = nullptr;
  bool by_reference = false;  ///< Whether a variable stands for itself, and not for its value.

  const void* literal = nullptr;  ///< Dense and row-major.
  DType literal_dtype = {};
  const Dims* literal_shape = &Shape<>::dims;
  std::string_view literal_name = {};  ///< By default x, y or z, after its position.
};

struct OpRequest {
  const TypedOp& op;
  Naming naming;
  Span<const OpInput> operands;
  Span<const Dims> parameters = {};
  const Dims& static_shape = AnyShape::dims;  ///< What the result's type promises.
  int output_count = 1;
  const AttrMap* attrs = nullptr;  ///< Besides the parameters.
};

/// Adds an op and the Consts of its literals and parameters to the graph of its operands, or to the default
/// graph if none is a tensor. Returns its first output. If it fails, it adds nothing but uses its name up.
FUSEFLOW_API Handle add_op(const OpRequest& request);

/// Adds an op that has no inputs and one output.
FUSEFLOW_API Handle add_source(const std::shared_ptr<GraphState>& graph, const OpDef& def, Naming naming,
                               OutputType type, AttrMap attrs);

FUSEFLOW_API Handle add_constant(const std::shared_ptr<GraphState>& graph, Naming naming, AnyArray value);

/// A dense copy.
FUSEFLOW_API AnyArray copy_of(const RawView& values);

/// A parameter's value as a scalar or a vector: int32 where that holds it, or else int64.
FUSEFLOW_API AnyArray parameter_array(const Dims& values, bool scalar);

/// The graph that all the tensors among `inputs` are in; the default graph if there are none.
FUSEFLOW_API const std::shared_ptr<GraphState>& common_graph(Span<const OpInput> inputs);

/// A node in the making. It holds the graph's lock, and the graph has the node only after `finish`.
class Draft {
 public:
  /// Claims the name.
  FUSEFLOW_API Draft(GraphState& graph, Naming naming, std::string_view type);

  /// Sets the outputs from the op's shape rule, or throws if the arguments break it.
  FUSEFLOW_API void infer_outputs(const TypedOp& op, OpArguments arguments, const Dims& static_shape,
                                  int count);

  /// The port to wire an input to: its tensor's, or that of a Const or a read that is added for it.
  FUSEFLOW_API Port port_for(const OpInput& input, std::size_t position);

  /// Adds the Const for a parameter of an op whose first operand has the given shape.
  FUSEFLOW_API Port port_for(const Parameter& parameter, const Dims& values, const Dims& operand);

  /// Adds the node, under the current scope's device and control inputs and any `also_after`.
  FUSEFLOW_API Node* finish(Span<Node* const> also_after = {});

  Node node;

 private:
  /// A Const that only this node uses. It needs no control inputs, as the node has them.
  FUSEFLOW_API Port add_own_constant(std::string_view name, AnyArray value);
  FUSEFLOW_API std::string_view claim_part_name(std::string_view part);
  FUSEFLOW_API Node* append(Node&& added);

  Lock lock_;
  GraphState& graph_;
  const Scope& scope_;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API AnyArray copy_of(const RawView& values) {
  AnyArray copy(Uninitialized{}, values.dtype, values.shape);
  const std::int64_t width = dtype_size(values.dtype);
  const std::int64_t run = is_row_major(values.shape, values.strides) ? copy.size() : 1;
  const auto bytes = static_cast<std::size_t>(run * width);
  auto* next = static_cast<std::byte*>(copy.data());
  if (copy.size() == 0) return copy;
  for_each_offset(run == 1 ? values.shape : Dims{}, values.strides, [&](std::int64_t at) {
    std::memcpy(std::exchange(next, next + bytes), values.data + at * width, bytes);
  });
  return copy;
}

FUSEFLOW_API AnyArray parameter_array(const Dims& values, bool scalar) {
  bool narrow = true;
  std::int32_t narrowed[max_rank] = {};
  for (int i = 0; i < values.rank(); ++i) {
    narrow &= fits<std::int32_t>(values[i]);
    narrowed[i] = static_cast<std::int32_t>(values[i]);
  }
  const Dims shape = scalar ? Dims{} : Dims{values.rank()};
  const void* data = narrow ? static_cast<const void*>(narrowed) : values.begin();
  return copy_of({narrow ? DType::Int32 : DType::Int64, data, shape, row_major_strides(shape)});
}

FUSEFLOW_API const std::shared_ptr<GraphState>& common_graph(Span<const OpInput> inputs) {
  const Handle* first = nullptr;
  for (const OpInput& input : inputs) {
    if (input.tensor == nullptr) continue;
    const Handle& tensor = input.tensor->checked();
    if (first == nullptr) first = &tensor;
    if (tensor.graph != first->graph) {
      fail(Code::InvalidArgument, "'", tensor.port, "' and '", first->port, "' are in different graphs");
    }
  }
  return first != nullptr ? first->graph : default_graph();
}

FUSEFLOW_API Draft::Draft(GraphState& graph, Naming naming, std::string_view type)
    : lock_(graph.mutex), graph_(graph), scope_(current_scope(graph)) {
  const std::string_view wanted = naming.chosen();
  graph.check_open(wanted);
  node.name = claim_name(graph, wanted);
  node.type = type;
  if (!wanted.ends_with('/')) return;
  if (const Node* other = graph.find_node(node.name)) {
    fail(Code::InvalidArgument, "duplicate name: the graph already has ", *other);
  }
}

FUSEFLOW_API void Draft::infer_outputs(const TypedOp& op, OpArguments arguments, const Dims& static_shape,
                                       int count) {
  const OpDef* def = op.implementation.def;
  node.implementation = op.implementation;
  node.type_attrs = op.type_attrs;
  for (arguments.output = 0; arguments.output < greater_of(count, 1); ++arguments.output) {
    const Inferred inferred = def->shape(arguments);
    if (!inferred.ok())
      fail(Code::InvalidArgument, node, ": ", ShapeProblem{def, inferred.problem, arguments});
    if (!inferred.shape.is_compatible_with(static_shape)) {
      fail(Code::InvalidArgument, node, ": expected shape ", static_shape, ", but got ", inferred.shape);
    }
    if (count < 1) fail(Code::InvalidArgument, node, ": expected at least one output, but got ", count);
    if (arguments.output == 0) node.outputs = graph_.arena.make<OutputType>(static_cast<std::size_t>(count));
    type_of({&node, arguments.output}) = {op.result, merged(inferred.shape, static_shape)};
  }
}

FUSEFLOW_API Port Draft::port_for(const OpInput& input, std::size_t position) {
  if (input.tensor == nullptr) {
    const std::string_view by_position = std::string_view("xyz").substr(lesser<std::size_t>(position, 2), 1);
    const std::string_view name =
        claim_part_name(input.literal_name.empty() ? by_position : input.literal_name);
    const Dims& shape = *input.literal_shape;
    return add_own_constant(name,
                            copy_of({input.literal_dtype, input.literal, shape, row_major_strides(shape)}));
  }
  const Port port = input.tensor->port;
  Node* snapshot = port.node->snapshot;
  if (snapshot == nullptr || input.by_reference) return port;
  return {snapshot, 0};
}

FUSEFLOW_API Port Draft::port_for(const Parameter& parameter, const Dims& values, const Dims& operand) {
  if (!node.is(OpKind::Reduce) || values != Dims{every_axis}) {
    const bool scalar = parameter.form == Parameter::Form::ScalarInput;
    return add_own_constant(claim_part_name(parameter.name), parameter_array(values, scalar));
  }
  Dims axes = operand.has_rank() ? Dims{} : values;
  for (int axis = 0; axis < operand.rank(); ++axis) axes.push_back(axis);
  return add_own_constant(claim_name(graph_, const_def.type), parameter_array(axes, false));
}

FUSEFLOW_API std::string_view Draft::claim_part_name(std::string_view part) {
  return graph_.names.claim(text(node.name, "/", part));
}

FUSEFLOW_API Port Draft::add_own_constant(std::string_view name, AnyArray value) {
  Node constant{.type_attrs = TypeAttrs::Result,
                .name = name,
                .type = const_def.type,
                .implementation = {&const_def},
                .outputs = graph_.arena.make<OutputType>(1)};
  constant.outputs[0] = {value.dtype(), value.shape()};
  constant.attrs.set("value", std::move(value));
  return {append(std::move(constant)), 0};
}

FUSEFLOW_API Node* Draft::append(Node&& added) {
  added.id = static_cast<int>(graph_.nodes.size());
  added.device = keep(graph_.arena, scope_.device);
  std::byte* memory = graph_.arena.try_allocate(sizeof(Node), alignof(Node));
  if (memory == nullptr) fail(Code::ResourceExhausted, "out of memory");
  graph_.nodes.push_back(reinterpret_cast<Node*>(memory));
  return new (memory) Node(std::move(added));
}

FUSEFLOW_API Node* Draft::finish(Span<Node* const> also_after) {
  if (const std::size_t most = also_after.size() + scope_.control_inputs.size(); most > 0) {
    const Span<Node*> controls = graph_.arena.make<Node*>(most);
    NameTable listed;
    std::size_t count = 0;
    for (const Span<Node* const> list : {also_after, Span<Node* const>(scope_.control_inputs)}) {
      for (Node* control : list) {
        if (listed.find(control->name) != nullptr) continue;
        if (most > 1) listed.add(control->name, 0);
        controls[count++] = control;
      }
    }
    node.control_inputs = controls.first(count);
  }
  return append(std::move(node));
}

FUSEFLOW_API Handle add_op(const OpRequest& request) {
  const OpDef& def = *request.op.implementation.def;
  const std::shared_ptr<GraphState>& graph = common_graph(request.operands);
  Draft draft(*graph, request.naming, def.type);

  alignas(Dims) std::byte block[4 * sizeof(Dims)];
  Arena scratch(block);
  const Span<Dims> shapes = scratch.make<Dims>(request.operands.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const OpInput& operand = request.operands[i];
    shapes[i] = operand.tensor != nullptr ? type_of(operand.tensor->port).shape : *operand.literal_shape;
  }
  draft.infer_outputs(request.op, {shapes, request.parameters}, request.static_shape, request.output_count);

  const Span<Port> inputs = graph->arena.make<Port>(shapes.size() + count_parameter_inputs(def));
  for (std::size_t i = 0, operand = 0; i < inputs.size(); ++i) {
    if (const int found = parameter_at(def, i, inputs.size()); found >= 0) {
      const auto parameter = static_cast<std::size_t>(found);
      inputs[i] = draft.port_for(def.parameters[parameter], request.parameters[parameter],
                                 shapes.empty() ? Dims{} : shapes[0]);
    } else {
      inputs[i] = draft.port_for(request.operands[operand], operand);
      ++operand;
    }
  }
  draft.node.inputs = inputs;

  if (request.attrs != nullptr) draft.node.attrs = *request.attrs;
  for (std::size_t i = 0; i < def.parameters.size(); ++i) {
    const Parameter& parameter = def.parameters[i];
    if (!parameter.is_input())
      draft.node.attrs.set(parameter.name, to_attr(parameter, request.parameters[i]));
  }
  return {graph, {draft.finish(), 0}};
}

FUSEFLOW_API Handle add_source(const std::shared_ptr<GraphState>& graph, const OpDef& def, Naming naming,
                               OutputType type, AttrMap attrs) {
  Draft draft(*graph, naming, def.type);
  draft.node.implementation = {&def};
  draft.node.type_attrs = TypeAttrs::Result;
  draft.node.outputs = graph->arena.make<OutputType>(1);
  draft.node.outputs[0] = type;
  draft.node.attrs = std::move(attrs);
  return {graph, {draft.finish(), 0}};
}

FUSEFLOW_API Handle add_constant(const std::shared_ptr<GraphState>& graph, Naming naming, AnyArray value) {
  if (!value.has_value()) fail(Code::InvalidArgument, "constant '", naming.chosen(), "' was given no value");
  const OutputType type{value.dtype(), value.shape()};
  AttrMap attrs;
  attrs.set("value", std::move(value));
  return add_source(graph, const_def, naming, type, std::move(attrs));
}

#endif

}  // namespace fuseflow::detail
