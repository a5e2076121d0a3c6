// Ops chosen by name at run time, from a set that the program has compiled.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/graph/add_node.hpp"

namespace fuseflow {

/// Ops with their shape rules and kernels, each for certain dtypes. `op_set<...>()` makes one.
class OpSet {
 public:
  struct Entry {
    const detail::TypedOp* op;
    detail::Span<const DType> operands;
  };

  OpSet() = default;
  explicit OpSet(std::vector<Entry> entries) : entries_(std::move(entries)) {}

  /// Null unless the set has `type` for these inputs, and for `result` if that is a dtype.
  FUSEFLOW_API const detail::TypedOp* find(std::string_view type, detail::Span<const detail::OpInput> inputs,
                                           DType result) const;

 private:
  std::vector<Entry> entries_;
};

struct CreateOpOptions {
  std::string_view name = {};
  AttrMap attrs = {};

  /// The outputs. By default there is one: of the dtype that the op set gives, or else the first input's.
  std::vector<DType> dtypes = {};
};

namespace detail {

/// Adds a node that has exactly these inputs, parameters among them, and these attributes. If `op` is null,
/// nothing is known of it but what the options say.
FUSEFLOW_API Node* add_wired(GraphState& graph, std::string_view type, const TypedOp* op,
                             Span<const OpInput> inputs, const CreateOpOptions& options);

}  // namespace detail

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API const detail::TypedOp* OpSet::find(std::string_view type,
                                                detail::Span<const detail::OpInput> inputs,
                                                DType result) const {
  for (const auto& [op, operands] : entries_) {
    const detail::OpDef& def = *op->implementation.def;
    bool matches = def.type == type && (result == DType{} || result == op->result) &&
                   inputs.size() == operands.size() + count_parameter_inputs(def);
    for (std::size_t i = 0, operand = 0; matches && i < inputs.size(); ++i) {
      if (parameter_at(def, i, inputs.size()) >= 0) continue;
      matches = type_of(inputs[i].tensor->port).dtype == operands[operand++];
    }
    if (matches) return op;
  }
  return nullptr;
}

namespace detail {

/// A parameter's value, which is unknown if the graph computes it.
inline Dims known_parameter(const Node& node, int parameter) {
  const std::optional<Port> input = parameter_input(node, parameter);
  if (!input) return parameter_attr(node, parameter);
  const auto& [dtype, shape] = type_of(*input);
  const AnyArray* value = constant_value(*input->node);
  if ((dtype != DType::Int32 && dtype != DType::Int64) || shape.rank() > 1) {
    fail(Code::InvalidArgument, node, ": expected '", *input,
         "' to be a scalar or vector of int32 or int64, but got ", dtype, " of shape ", shape);
  }
  return value != nullptr ? to_dims(raw_view(*value)) : Dims::unknown();
}

FUSEFLOW_API Node* add_wired(GraphState& graph, std::string_view type, const TypedOp* op,
                             Span<const OpInput> inputs, const CreateOpOptions& options) {
  Draft draft(graph, {options.name, type}, type);
  Node& node = draft.node;
  node.type = keep(graph.arena, type);
  node.attrs = options.attrs;
  const Span<Port> ports = graph.arena.make<Port>(inputs.size());
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i] = inputs[i].tensor->port;
  node.inputs = ports;

  const std::size_t count = greater_of<std::size_t>(options.dtypes.size(), op != nullptr || !ports.empty());
  if (op != nullptr) {
    node.implementation = op->implementation;
    std::vector<Dims> shapes;
    std::vector<Dims> parameters(op->implementation.def->parameters.size());
    for (const Port operand : operands_of(node)) shapes.push_back(type_of(operand).shape);
    for (std::size_t i = 0; i < parameters.size(); ++i)
      parameters[i] = known_parameter(node, static_cast<int>(i));
    if (count > 1) fail(Code::InvalidArgument, node, ": expected 1 output, but got ", count, " dtypes");
    draft.infer_outputs(*op, {shapes, parameters}, Dims::unknown(), 1);
  } else {
    node.outputs = graph.arena.make<OutputType>(count);
    for (std::size_t i = 0; i < count; ++i) {
      node.outputs[i] = {options.dtypes.empty() ? type_of(ports[0]).dtype : options.dtypes[i],
                         Dims::unknown()};
    }
  }
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i] = draft.port_for(inputs[i], i);
  return draft.finish();
}

}  // namespace detail

#endif

}  // namespace fuseflow
