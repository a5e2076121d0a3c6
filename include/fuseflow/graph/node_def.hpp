// A node as TensorFlow describes it, and that description as protobuf text.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/graph/arguments.hpp"

namespace fuseflow {

struct NodeDef {
  std::string name = {};
  std::string op = {};
  std::vector<std::string> input = {};  ///< `x` for output 0, `x:1`, or `^x` for a control input.
  std::string device = {};
  AttrMap attr = {};
};

namespace detail {

/// The attributes that a node stores, and those that follow from its dtypes.
FUSEFLOW_API AttrMap all_attrs(const Node& node);
FUSEFLOW_API NodeDef describe_node(const Node& node);

FUSEFLOW_API std::string proto_text(const NodeDef& node);
FUSEFLOW_API std::string proto_text(const AttrValue& value);

/// One element as part of a message, in the fewest digits that read back exactly.
struct ElementText {
  friend void write_text(Sink& sink, const ElementText& self) {
    visit_dtype(self.dtype, [&]<class T>(std::type_identity<T>) {
      const T value = *static_cast<const T*>(self.element);
      if constexpr (std::is_same_v<T, bool>) {
        sink(value ? "true" : "false");
      } else {
        char digits[32];
        sink(std::string_view(digits, std::to_chars(digits, digits + sizeof digits, value).ptr));
      }
    });
  }

  DType dtype;
  const void* element;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API AttrMap all_attrs(const Node& node) {
  AttrMap attrs = node.attrs;
  if (node.type_attrs == TypeAttrs::Absent) return attrs;
  const DType result = node.outputs[0].dtype;
  if (node.type_attrs == TypeAttrs::Result) {
    attrs.set("dtype", result);
    return attrs;
  }
  const std::vector<Port> operands = operands_of(node);
  DType operand = type_of(operands[0]).dtype;
  if (node.type_attrs == TypeAttrs::Conversion) {
    attrs.set("SrcT", operand);
    attrs.set("DstT", result);
    return attrs;
  }
  // Where operands differ, as in Select and OneHot, T is the dtype that passes through.
  for (const Port each : operands) {
    if (type_of(each).dtype == result) operand = result;
  }
  attrs.set("T", operand);
  return attrs;
}

FUSEFLOW_API NodeDef describe_node(const Node& node) {
  NodeDef def{text(node.name), text(node.type), {}, text(node.device), all_attrs(node)};
  for (const Port input : node.inputs)
    def.input.push_back(input.index == 0 ? text(input.node->name) : text(input));
  for (const Node* control : node.control_inputs) def.input.push_back(text("^", control->name));
  return def;
}

/// Writes protobuf's text format.
class ProtoWriter {
 public:
  void field(std::string_view name, std::string_view value) { line(text(name, ": ", value)); }

  void string_field(std::string_view name, std::string_view bytes) {
    std::string quoted = "\"";
    for (const char c : bytes) {
      const auto byte = static_cast<unsigned char>(c);
      if (const std::size_t special = std::string_view("\n\r\t\"'\\").find(c); special != std::string::npos) {
        quoted += {'\\', "nrt\"'\\"[special]};
      } else if (byte < ' ' || byte > '~') {
        quoted += text("\\", byte >> 6, (byte >> 3) & 7, byte & 7);
      } else {
        quoted += c;
      }
    }
    field(name, quoted += '"');
  }

  void open(std::string_view name) {
    line(text(name, " {"));
    ++depth_;
  }

  void close() {
    --depth_;
    line("}");
  }

  void attr(const AttrValue& value) {
    switch (value.kind()) {
      case AttrValue::Kind::Boolean:
        return field("b", value.as_bool() ? "true" : "false");
      case AttrValue::Kind::Integer:
        return field("i", text(value.as_int()));
      case AttrValue::Kind::Real: {
        const float real = value.as_float();
        return field("f", text(ElementText{DType::Float32, &real}));
      }
      case AttrValue::Kind::String:
        return string_field("s", value.as_string());
      case AttrValue::Kind::Type:
        return field("type", info(value.as_dtype()).proto_name);
      case AttrValue::Kind::Shape:
        return shape("shape", value.as_shape());
      case AttrValue::Kind::Tensor:
        return tensor(value.as_tensor());
      case AttrValue::Kind::List:
        open("list");
        for (const AttrValue& item : value.as_list()) attr(item);
        return close();
    }
  }

  std::string result;

 private:
  void line(std::string_view content) { result.append(2 * depth_, ' ').append(content) += '\n'; }

  void shape(std::string_view name, const Dims& dims) {
    open(name);
    if (!dims.has_rank()) field("unknown_rank", "true");
    for (const std::int64_t extent : dims) {
      open("dim");
      if (extent != 0) field("size", text(extent));
      close();
    }
    close();
  }

  static std::string_view element_field(DType dtype) {
    switch (dtype) {
      case DType::Float32:
        return "float_val";
      case DType::Float64:
        return "double_val";
      case DType::Int64:
        return "int64_val";
      case DType::Boolean:
        return "bool_val";
      default:
        return "int_val";
    }
  }

  void tensor(const AnyArray& array) {
    open("tensor");
    field("dtype", info(array.dtype()).proto_name);
    shape("tensor_shape", array.shape());
    if (array.size() == 1)
      field(element_field(array.dtype()), text(ElementText{array.dtype(), array.data()}));
    if (array.size() > 1) {
      const auto bytes = static_cast<std::size_t>(dense_bytes(array.dtype(), array.shape()));
      string_field("tensor_content", {static_cast<const char*>(array.data()), bytes});
    }
    close();
  }

  std::size_t depth_ = 0;
};

FUSEFLOW_API std::string proto_text(const NodeDef& node) {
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

FUSEFLOW_API std::string proto_text(const AttrValue& value) {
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
