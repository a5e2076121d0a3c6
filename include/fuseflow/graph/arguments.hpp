// A node has TensorFlow's inputs and attributes; its op has operands and parameters. This reads one as the
// other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "fuseflow/graph/node.hpp"

namespace fuseflow::detail {

/// Where a parameter lies among `input_count` inputs, or -1 if it is an attribute.
constexpr int input_position(const OpDef& def, std::size_t parameter, std::size_t input_count) {
  if (!def.parameters[parameter].is_input()) return -1;
  if (def.parameters[parameter].position != Parameter::after_operands)
    return def.parameters[parameter].position;
  auto position = static_cast<int>(input_count);
  for (const Parameter& later : def.parameters.subspan(parameter)) {
    if (later.is_input() && later.position == Parameter::after_operands) --position;
  }
  return position;
}

/// The parameter that an input holds, or -1 if it is an operand.
constexpr int parameter_at(const OpDef& def, std::size_t input, std::size_t input_count) {
  for (std::size_t i = 0; i < def.parameters.size(); ++i) {
    if (input_position(def, i, input_count) == static_cast<int>(input)) return static_cast<int>(i);
  }
  return -1;
}

constexpr std::size_t count_parameter_inputs(const OpDef& def) {
  std::size_t count = 0;
  for (const Parameter& parameter : def.parameters) count += parameter.is_input() ? 1 : 0;
  return count;
}

/// The inputs that are not parameters.
inline std::vector<Port> operands_of(const Node& node) {
  const OpDef* def = node.implementation.def;
  std::vector<Port> operands;
  operands.reserve(node.inputs.size());
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (def == nullptr || parameter_at(*def, i, node.inputs.size()) < 0) operands.push_back(node.inputs[i]);
  }
  return operands;
}

/// The input that holds a parameter, unless it is an attribute.
inline std::optional<Port> parameter_input(const Node& node, int parameter) {
  const int position =
      input_position(*node.implementation.def, static_cast<std::size_t>(parameter), node.inputs.size());
  if (position < 0) return std::nullopt;
  return node.inputs[static_cast<std::size_t>(position)];
}

/// A parameter that is an attribute, as the node stores it.
inline AttrValue to_attr(const Parameter& parameter, const Dims& values) {
  if (parameter.form == Parameter::Form::BoolAttr) return values[0] != 0;
  if (parameter.form == Parameter::Form::IntAttr) return values[0];
  std::vector<AttrValue> items;
  items.reserve(max_rank);
  for (const std::int64_t value : values) items.emplace_back(value);
  return AttrValue::list(std::move(items));
}

/// The value of a parameter that is an attribute: false, 0 or empty if the node lacks it.
inline Dims parameter_attr(const Node& node, int parameter) {
  const Parameter& declared = node.implementation.def->parameters[static_cast<std::size_t>(parameter)];
  const AttrValue* value = node.attrs.find(declared.name);
  const bool list = declared.form == Parameter::Form::ListAttr;
  if (value == nullptr) return list ? Dims{} : Dims{0};
  if (!list) return {declared.form == Parameter::Form::BoolAttr ? value->as_bool() : value->as_int()};
  Dims values;
  for (const AttrValue& item : value->as_list()) values.push_back(item.as_int());
  return values;
}

/// Null unless the node is a Const.
inline const AnyArray* constant_value(const Node& node) {
  return node.is(OpKind::Constant) ? &node.attrs.find("value")->as_tensor() : nullptr;
}

/// The value of a parameter, from an int32 or int64 scalar or vector. Throws for anything else.
inline Dims to_dims(const RawView& value) {
  const bool narrow = value.dtype == DType::Int32;
  if ((!narrow && value.dtype != DType::Int64) || value.shape.rank() > 1) {
    fail(Code::InvalidArgument, "expected a scalar or vector of int32 or int64, but got ", value.dtype,
         " of shape ", value.shape);
  }
  Dims dims;
  for_each_offset(value.shape, value.strides, [&](std::int64_t at) {
    dims.push_back(narrow ? value.as<std::int32_t>()[at] : value.as<std::int64_t>()[at]);
  });
  return dims;
}

}  // namespace fuseflow::detail
