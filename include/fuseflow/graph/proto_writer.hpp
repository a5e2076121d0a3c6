// Writes protobuf's text format.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/core/element_text.hpp"
#include "fuseflow/graph/attr.hpp"

namespace fuseflow::detail {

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
        return dtype("type", value.as_dtype());
      case AttrValue::Kind::Opaque:
        return line(text("# ", value.as_opaque().size(), " bytes that only write_graph_def spells out"));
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

  void dtype(std::string_view name, DType type) {
    field(name, info(type).proto_name.empty() ? text(static_cast<int>(type)) : text(info(type).proto_name));
  }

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
      case DType::Int32:
      case DType::UInt8:
        return "int_val";
      default:
        return {};
    }
  }

  void tensor(const AnyArray& array) {
    open("tensor");
    dtype("dtype", array.dtype());
    shape("tensor_shape", array.shape());
    if (array.dtype() == DType::String) {
      for (std::int64_t i = 0; i < array.size(); ++i)
        string_field("string_val", static_cast<const std::string_view*>(array.data())[i]);
    } else if (array.size() == 1 && !element_field(array.dtype()).empty()) {
      field(element_field(array.dtype()), text(ElementText{array.dtype(), array.data()}));
    } else if (array.size() > 0) {
      const auto bytes = static_cast<std::size_t>(dense_bytes(array.dtype(), array.shape()));
      string_field("tensor_content", {static_cast<const char*>(array.data()), bytes});
    }
    close();
  }

  std::size_t depth_ = 0;
};

}  // namespace fuseflow::detail
