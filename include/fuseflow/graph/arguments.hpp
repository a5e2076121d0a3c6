// A node has TensorFlow's inputs and attributes; its op has operands and parameters. This reads one as the
// other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "fuseflow/core/read_parameter.hpp"
#include "fuseflow/graph/signature.hpp"

namespace fuseflow::detail {

/// Where a parameter is among `input_count` inputs, or -1 if it is an attribute.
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

/// The first parameter that an input holds, or -1 if it is an operand.
constexpr int parameter_at(const OpDef& def, std::size_t input, std::size_t input_count) {
  for (std::size_t i = 0; i < def.parameters.size(); ++i) {
    if (input_position(def, i, input_count) == static_cast<int>(input)) return static_cast<int>(i);
  }
  return -1;
}

constexpr std::size_t count_parameter_inputs(const OpDef& def) {
  std::size_t count = 0;
  for (const Parameter& parameter : def.parameters)
    count += parameter.form < Parameter::Form::AfterInput ? 1 : 0;
  return count;
}

/// The input that holds a parameter, unless it is an attribute.
inline std::optional<Port> parameter_input(const Node& node, int parameter) {
  const int position =
      input_position(*node.implementation.def, static_cast<std::size_t>(parameter), node.inputs.size());
  if (position < 0) return std::nullopt;
  return node.inputs[static_cast<std::size_t>(position)];
}

/// A list attribute of these integers.
FUSEFLOW_API AttrValue integer_list(const Dims& values);

/// A parameter that is an attribute, as the node stores it.
AttrValue to_attr(const Parameter& parameter, const Dims& values);

/// The value of a parameter that is an attribute.
FUSEFLOW_API Dims parameter_attr(const Node& node, const Parameter& declared);

/// Null unless the node is a Const.
inline const AnyArray* constant_value(const Node& node) {
  return node.is(OpKind::Constant) ? &node.attrs.find("value")->as_tensor() : nullptr;
}

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API AttrValue integer_list(const Dims& values) {
  return AttrValue::list(std::vector<AttrValue>(values.begin(), values.end()));
}

FUSEFLOW_COLD FUSEFLOW_API AttrValue to_attr(const Parameter& parameter, const Dims& values) {
  if (parameter.form == Parameter::Form::BoolAttr) return values[0] != 0;
  if (parameter.form == Parameter::Form::IntAttr) return values[0];
  if (parameter.form == Parameter::Form::RealAttr) return real_value(values[0]);
  if (parameter.form == Parameter::Form::ChoiceAttr) return std::string(parameter.choice(values[0]));
  if (parameter.form == Parameter::Form::TextAttr) return std::string(ShortText(values).view());
  return integer_list(values);
}

[[gnu::cold]] FUSEFLOW_API Dims parameter_attr(const Node& node, const Parameter& declared) {
  using Kind = AttrValue::Kind;
  if (declared.form == Parameter::Form::ListAttr) {
    const Span<const AttrValue> items = list_attr(node, declared.name, Kind::Integer);
    if (items.size() > max_rank)
      fail(Code::InvalidArgument, node, ": '", declared.name, "' has over 12 entries");
    Dims values;
    for (const AttrValue& item : items) values.push_back(item.as_int());
    return values;
  }
  if (declared.fallback != Parameter::no_default && node.attrs.find(declared.name) == nullptr)
    return {declared.fallback};
  if (declared.form == Parameter::Form::BoolAttr)
    return {required_attr(node, declared.name, Kind::Boolean).as_bool()};
  if (declared.form == Parameter::Form::IntAttr)
    return {required_attr(node, declared.name, Kind::Integer).as_int()};
  if (declared.form == Parameter::Form::RealAttr)
    return {real_bits(required_attr(node, declared.name, Kind::Real).as_float())};
  const std::string& chosen = required_attr(node, declared.name, Kind::String).as_string();
  if (declared.form == Parameter::Form::TextAttr) {
    if (chosen.size() > ShortText::capacity || chosen.find('\0') != std::string::npos)
      fail(Code::InvalidArgument, node, ": '", declared.name, "' must be a text of at most 96 letters");
    return (ShortText() += chosen).packed();
  }
  for (std::int64_t place = 0; place == 0 || !declared.choice(place).empty(); ++place) {
    if (declared.choice(place) == chosen) return {place};
  }
  fail(Code::InvalidArgument, node, ": expected '", declared.name, "' to be one of ", declared.choices,
       ", but got '", chosen, "'");
}

#endif

}  // namespace fuseflow::detail
