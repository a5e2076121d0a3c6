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

inline constexpr OpDef const_def{.type = "Const", .kind = OpKind::Constant, .signature = "-> dtype"};

/// An op with its dtypes chosen, as data.
struct TypedOp {
  Implementation implementation;
  DType result;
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

  /// Empty, or for each parameter null or the tensor that computes it.
  Span<const Handle* const> computed = {};

  Span<const DType> dtypes = {};  ///< One for each output, if they are not all the result's.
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

/// The input that holds the first of `values`, or the first two if they are pairs: int64 if `wide`, else
/// int32.
FUSEFLOW_API AnyArray parameter_array(Parameter::Form form, const Dims* values, bool wide);

/// The graph that all the tensors among `inputs` are in; the default graph if there are none.
FUSEFLOW_API const std::shared_ptr<GraphState>& common_graph(Span<const OpInput> inputs);

/// A node in the making. It holds the graph's lock, and the graph has the node only after `finish`.
class Draft {
 public:
  /// Claims the name.
  FUSEFLOW_API Draft(const std::shared_ptr<GraphState>& graph, Naming naming, std::string_view type);

  const std::shared_ptr<GraphState>& graph() const { return shared_graph_; }
  std::string_view device() const { return scope_.device; }

  /// Sets the outputs' shapes from the op's shape rule, or throws if the arguments break it.
  FUSEFLOW_API void infer_shapes(OpArguments arguments, const Dims& static_shape);

  /// What stands for `port` here: a variable's snapshot, or its capture in the current branch.
  FUSEFLOW_API Port reach(Port port, bool by_reference);

  /// The port to wire an input to: its tensor's, or that of a Const or a read that is added for it.
  FUSEFLOW_API Port port_for(const OpInput& input, std::size_t position);

  /// Adds the Const for a parameter of an op whose first operand has the given shape.
  FUSEFLOW_API Port port_for(const Parameter& parameter, const Dims* values, const Dims& operand, bool wide);

  /// Adds the node, under the current scope's device and control inputs and any `also_after`.
  FUSEFLOW_API Node* finish(Span<Node* const> also_after = {});

  Node node;
  bool verbatim = false;     ///< Whether to leave its control inputs as they are, even inside a branch.
  void* importer = nullptr;  ///< For the ops that call functions.

 private:
  /// A Const that only this node uses. It needs no control inputs, as the node has them.
  FUSEFLOW_API Port add_own_constant(std::string_view name, AnyArray value);
  FUSEFLOW_API std::string_view claim_part_name(std::string_view part);
  FUSEFLOW_API Node* append(Node&& added);

  Lock lock_;
  const std::shared_ptr<GraphState>& shared_graph_;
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
  copy.own_text();
  return copy;
}

FUSEFLOW_API AnyArray parameter_array(Parameter::Form form, const Dims* values, bool wide) {
  const bool is_pairs = form == Parameter::Form::BeforeInput;
  const int count = values[0].rank();
  AnyArray array(wide ? DType::Int64 : DType::Int32, is_pairs                             ? Dims{count, 2}
                                                     : form == Parameter::Form::ListInput ? Dims{count}
                                                                                          : Dims{});
  auto* next = static_cast<std::byte*>(array.data());
  for (int i = 0; i < count; ++i) {
    const Dims row = is_pairs ? Dims{values[0][i], values[1][i]} : Dims{values[0][i]};
    write_integers(row, array.dtype(), std::exchange(next, next + row.rank() * dtype_size(array.dtype())));
  }
  return array;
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

FUSEFLOW_API Draft::Draft(const std::shared_ptr<GraphState>& graph, Naming naming, std::string_view type)
    : lock_(graph->mutex), shared_graph_(graph), graph_(*graph), scope_(current_scope(*graph)) {
  const std::string_view wanted = naming.chosen();
  graph_.check_open(wanted);
  node.name = claim_name(graph_, wanted);
  node.type = scope_.whole != nullptr ? scope_.whole->type : type;
  if (scope_.hidden || !wanted.ends_with('/')) return;
  if (const Node* other = graph_.find_node(node.name)) {
    fail(Code::InvalidArgument, "duplicate name: the graph already has ", *other);
  }
}

FUSEFLOW_API void Draft::infer_shapes(OpArguments arguments, const Dims& static_shape) {
  const OpDef* def = node.implementation.def;
  for (OutputType& output : node.outputs) {
    const Inferred inferred = def->shape(arguments);
    if (!inferred.ok())
      fail(Code::InvalidArgument, node, ": ", ShapeProblem{def, inferred.problem, arguments});
    if (!inferred.shape.is_compatible_with(static_shape)) {
      fail(Code::InvalidArgument, node, ": expected shape ", static_shape, ", but got ", inferred.shape);
    }
    output.shape = merged(inferred.shape, static_shape);
    ++arguments.output;
  }
}

FUSEFLOW_API Port Draft::reach(Port port, bool by_reference) {
  // A branch takes the variable itself, so that a loop sees its own writes.
  if (scope_.branch != nullptr)
    return port.node->branch == scope_.branch->id ? port : scope_.branch->capture(port);
  Node* snapshot = port.node->snapshot;
  return snapshot == nullptr || by_reference || scope_.hidden ? port : Port{snapshot, 0};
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
  return reach(input.tensor->port, input.by_reference);
}

FUSEFLOW_API Port Draft::port_for(const Parameter& parameter, const Dims* values, const Dims& operand,
                                  bool wide) {
  if (!node.is(OpKind::Reduce) || *values != Dims{every_axis}) {
    return add_own_constant(claim_part_name(parameter.name), parameter_array(parameter.form, values, wide));
  }
  Dims axes = operand.has_rank() ? Dims{} : *values;
  for (int axis = 0; axis < operand.rank(); ++axis) axes.push_back(axis);
  return add_own_constant(claim_name(graph_, const_def.type),
                          parameter_array(parameter.form, &axes, !operand.has_rank()));
}

FUSEFLOW_API std::string_view Draft::claim_part_name(std::string_view part) {
  return scope_.hidden ? node.name : graph_.names.claim(text(node.name, "/", part));
}

FUSEFLOW_API Port Draft::add_own_constant(std::string_view name, AnyArray value) {
  Node constant{.name = name,
                .type = const_def.type,
                .implementation = {&const_def},
                .outputs = graph_.arena.make<OutputType>(1)};
  constant.outputs[0] = {value.dtype(), value.shape()};
  constant.attrs.set("value", std::move(value));
  if (scope_.branch != nullptr)
    constant.control_inputs = graph_.arena.copy(Span<Node* const>(&scope_.branch->pivot, 1));
  return {append(std::move(constant)), 0};
}

FUSEFLOW_API Node* Draft::append(Node&& added) {
  added.origin = added.id = static_cast<int>(graph_.nodes.size());
  added.hidden = scope_.hidden;
  added.branch = scope_.branch != nullptr ? scope_.branch->id : 0;
  added.device = keep(graph_.arena, scope_.device);
  std::byte* memory = graph_.arena.try_allocate(sizeof(Node), alignof(Node));
  if (memory == nullptr) fail(Code::ResourceExhausted, "out of memory");
  graph_.nodes.push_back(reinterpret_cast<Node*>(memory));
  return new (memory) Node(std::move(added));
}

FUSEFLOW_API Node* Draft::finish(Span<Node* const> also_after) {
  const bool in_branch = scope_.branch != nullptr && !verbatim;
  const Span<Node* const> pivot(in_branch ? &scope_.branch->pivot : nullptr, in_branch ? 1 : 0);
  if (const std::size_t most = also_after.size() + scope_.control_inputs.size() + pivot.size(); most > 0) {
    const Span<Node*> controls = graph_.arena.make<Node*>(most);
    std::size_t count = 0;
    for (const Span<Node* const>& list : {also_after, Span<Node* const>(scope_.control_inputs), pivot}) {
      for (Node* control : list)
        controls[count++] = in_branch ? reach({control, Port::no_output}, true).node : control;
    }
    count = 0;
    for (Node* control : controls) {
      if (!std::exchange(control->is_listed, true)) controls[count++] = control;
    }
    for (Node* control : controls.first(count)) control->is_listed = false;
    node.control_inputs = controls.first(count);
  }
  if (graph_.overrides != nullptr) graph_.overrides->apply(*this);
  if (node.implementation.expand != nullptr && !node.expanded) node.implementation.expand(*this);
  return append(std::move(node));
}

/// Inputs that share a dtype attribute must agree, so one parameter that needs int64 makes them all so.
inline bool needs_int64(const OpDef& def, const OpRequest& request) {
  const Span<const Dims> parameters = request.parameters;
  for (const Handle* tensor : request.computed) {
    if (tensor != nullptr && type_of(tensor->port).dtype == DType::Int64) return true;
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    for (const std::int64_t value : parameters[i]) {
      if (def.parameters[i].is_input() && !fits<std::int32_t>(value)) return true;
    }
  }
  return false;
}

FUSEFLOW_API Handle add_op(const OpRequest& request) {
  const OpDef& def = *request.op.implementation.def;
  const std::shared_ptr<GraphState>& graph = common_graph(request.operands);
  Draft draft(graph, request.naming, def.type);

  alignas(Dims) std::byte block[4 * sizeof(Dims)];
  Arena scratch(block);
  const Span<Dims> shapes = scratch.make<Dims>(request.operands.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const OpInput& operand = request.operands[i];
    shapes[i] = operand.tensor != nullptr ? type_of(operand.tensor->port).shape : *operand.literal_shape;
  }
  draft.node.implementation = request.op.implementation;
  draft.node.outputs = graph->arena.make<OutputType>(static_cast<std::size_t>(request.output_count));
  for (OutputType& output : draft.node.outputs) output.dtype = request.op.result;
  for (std::size_t i = 0; i < request.dtypes.size(); ++i) draft.node.outputs[i].dtype = request.dtypes[i];
  draft.infer_shapes({shapes, request.parameters}, request.static_shape);

  const Span<Port> inputs = graph->arena.make<Port>(shapes.size() + count_parameter_inputs(def));
  for (std::size_t i = 0, operand = 0; i < inputs.size(); ++i) {
    if (const int found = parameter_at(def, i, inputs.size()); found >= 0) {
      const auto parameter = static_cast<std::size_t>(found);
      if (!request.computed.empty() && request.computed[parameter] != nullptr) {
        inputs[i] = draft.reach(request.computed[parameter]->port, false);
        continue;
      }
      inputs[i] = draft.port_for(def.parameters[parameter], &request.parameters[parameter],
                                 shapes.empty() ? Dims{} : shapes[0], needs_int64(def, request));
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
  Draft draft(graph, naming, def.type);
  draft.node.implementation = {&def};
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
