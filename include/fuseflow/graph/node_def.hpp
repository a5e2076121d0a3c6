// A node as TensorFlow describes it, and that description as protobuf text.
#pragma once

#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

#include "fuseflow/graph/arguments.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/graph/proto_writer.hpp"
#endif

namespace fuseflow {

/// A node as TensorFlow's message of that name describes it.
struct NodeDef {
  std::string name = {};
  std::string op = {};
  std::vector<std::string> input = {};  ///< `x` for output 0, `x:1`, or `^x` for a control input.
  std::string device = {};
  AttrMap attr = {};
};

namespace detail {

/// The attributes that a node stores, and those that follow from its dtypes.
FUSEFLOW_LAZY AttrMap all_attrs(const Node& node);
FUSEFLOW_LAZY NodeDef describe_node(const Node& node);

FUSEFLOW_LAZY std::string proto_text(const NodeDef& node);
FUSEFLOW_LAZY std::string proto_text(const AttrValue& value);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY AttrMap all_attrs(const Node& node) {
  AttrMap attrs = node.attrs;
  add_dtype_attrs(node, attrs);
  return attrs;
}

FUSEFLOW_LAZY NodeDef describe_node(const Node& node) {
  NodeDef def{text(node.name), text(node.type), {}, text(node.device), all_attrs(node)};
  for (const Port input : node.inputs)
    def.input.push_back(input.index == 0 ? text(input.node->name) : text(input));
  for (const Node* control : node.control_inputs) def.input.push_back(text("^", control->name));
  return def;
}

FUSEFLOW_LAZY std::string proto_text(const NodeDef& node) {
  ProtoWriter writer;
  writer.string_field("name", node.name);
  writer.string_field("op", node.op);
  for (const std::string& input : node.input) writer.string_field("input", input);
  if (!node.device.empty()) writer.string_field("device", node.device);
  for (const auto& [name, value] : node.attr) {
    writer.open("attr");
    writer.string_field("key", name);
    writer.open("value");
    writer.attr(value);
    writer.close();
    writer.close();
  }
  return std::move(writer.result);
}

FUSEFLOW_LAZY std::string proto_text(const AttrValue& value) {
  ProtoWriter writer;
  writer.attr(value);
  writer.result.pop_back();
  return std::move(writer.result);
}

#endif

}  // namespace detail

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const NodeDef& node) {
  return out << detail::proto_text(node);
}

/// As in a node_def: `type: DT_FLOAT`, `b: true`.
template <class Traits, std::same_as<AttrValue> Value>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Value& value) {
  return out << detail::proto_text(value);
}

}  // namespace fuseflow
