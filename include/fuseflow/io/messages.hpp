// GraphDef, and how it and its parts are decoded and encoded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fuseflow/graph/add_node.hpp"
#include "fuseflow/graph/node_def.hpp"
#include "fuseflow/io/file.hpp"
#include "fuseflow/io/schema.hpp"

namespace fuseflow {

/// A graph as TensorFlow stores it.
struct GraphDef {
  std::vector<NodeDef> node = {};
  std::string library = {};  ///< The functions that nodes call, as a serialized FunctionDefLibrary.
  int producer = 0;          ///< The version of the format that it was made for.
};

/// Limits on the size of a GraphDef. Each is checked before the memory is allocated.
struct GraphDefLimits {
  std::int64_t max_file_bytes = (std::int64_t{1} << 31) - 1;

  /// The limit on all the constants together. A file may give one value for a tensor of any size.
  std::int64_t max_constant_bytes = std::int64_t{1} << 32;

  /// The limit on the count of nodes, their outputs, their attributes and the items of those, once every
  /// function call is inlined.
  std::int64_t max_nodes = std::int64_t{1} << 23;
};

namespace detail::proto {

struct FunctionDef {
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<DType> output_dtypes;
  std::vector<NodeDef> nodes;
  std::map<std::string, std::string> results;  ///< The tensor of each output.
  std::vector<std::string> effects;            ///< The nodes that must run.
};

/// Throws if a `versions` message asks for a newer reader than `consumer`, or rules that one out. Returns its
/// producer.
inline int check_versions(Reader reader, std::int64_t consumer, const char* what) {
  int producer = 0;
  while (reader.next()) {
    reader.numbers<std::int64_t>([&](std::int64_t version) {
      if (reader.is("producer")) producer = static_cast<int>(version);
      if (reader.is("min_consumer") && version > consumer) {
        fail(Code::Unimplemented, what, " is too new: it needs a reader of version ", version,
             " or later, and this is of version ", consumer);
      }
      if (reader.is("bad_consumers") && version == consumer)
        fail(Code::Unimplemented, what, " must not be read by version ", consumer, ", which this is");
    });
  }
  return producer;
}

/// It makes tensors of any size, so a message must first pass a ConstantBudget. The messages must outlive it.
class Decoder {
 public:
  explicit Decoder(const GraphDefLimits& limits) : max_nodes_(limits.max_nodes) {}

  GraphDef graph(Reader reader) {
    constexpr int own_version = 2129;  // That of TensorFlow 2.19.
    GraphDef def;
    while (reader.next()) {
      if (reader.is("node")) def.node.push_back(node(reader.message()));
      if (reader.is("library")) def.library += reader.bytes();
      if (reader.is("versions")) def.producer = check_versions(reader.message(), own_version, "the graph");
    }
    return def;
  }

  FunctionDef function(Reader reader) {
    FunctionDef def;
    while (reader.next()) {
      if (reader.is("node_def")) def.nodes.push_back(node(reader.message()));
      if (reader.is("ret")) def.results.insert(reader.entry());
      if (reader.is("control_ret")) def.effects.emplace_back(reader.entry().second);
      if (reader.is("signature")) read_signature(reader.message(), def);
    }
    return def;
  }

  /// The name of a function or of an argument.
  static std::string_view name_in(Reader reader) {
    while (reader.next()) {
      if (reader.is("name")) return reader.bytes();
      if (reader.is("func") || reader.is("signature")) return name_in(reader.message());
    }
    return {};
  }

  static DType dtype(std::int64_t number) {
    if (number < 0 || number > 255) fail(Code::InvalidArgument, "no dtype has the number ", number);
    return static_cast<DType>(number);
  }

  static Dims shape(Reader reader) {
    Dims extents;
    while (reader.next()) {
      if (reader.is("unknown_rank") && reader.integer() != 0) return Dims::unknown();
      if (!reader.is("dim")) continue;
      std::int64_t extent = 0;
      for (Reader dim = reader.message(); dim.next();) extent = dim.is("size") ? dim.integer() : extent;
      if (extent < dyn) fail(Code::InvalidArgument, "a shape cannot have the extent ", extent);
      extents.push_back(extent);
    }
    return extents;
  }

  /// Returns an empty AnyArray if the dtype is not supported. If it lists too few values, the last one
  /// repeats.
  static AnyArray tensor(std::string_view bytes) {
    DType type = {};
    Dims extents;
    std::string_view content;
    for (Reader reader(Type::Tensor, bytes); reader.next();) {
      if (reader.is("dtype")) type = dtype(reader.integer());
      if (reader.is("tensor_shape")) extents = shape(reader.message());
      if (reader.is("tensor_content")) content = reader.bytes();
    }
    const auto size = static_cast<std::size_t>(dtype_size(type));
    if (size == 0 || type == DType::Resource) return {};
    if (!extents.is_fully_defined()) fail(Code::InvalidArgument, "a tensor cannot have the shape ", extents);
    const std::int64_t wanted = dense_bytes(type, extents);

    const std::string listed = content.empty()         ? listed_values(bytes, type)
                               : type == DType::String ? packed_strings(content, extents.num_elements())
                                                       : "";
    const std::string_view given = content.empty() || type == DType::String ? listed : content;
    if (content.empty() ? (std::ssize(given) > wanted && wanted > 0) || given.size() % size != 0
                        : std::ssize(given) != wanted) {
      fail(Code::InvalidArgument, given.size(), " bytes of values do not fit ", type, " of shape ", extents);
    }
    if (given.empty() || wanted == 0) return {type, extents};
    AnyArray array(Uninitialized{}, type, extents);
    auto* const data = static_cast<char*>(array.data());
    for (std::size_t at = given.copy(data, given.size()); std::cmp_less(at, wanted); at += size)
      std::memcpy(data + at, data + at - size, size);
    for (std::int64_t i = 0; type == DType::Boolean && i < wanted; ++i) data[i] = data[i] != 0 ? 1 : 0;
    array.own_text();
    return array;
  }

  /// The elements in a tensor's field for their dtype, as an array holds them. Strings point into the
  /// message.
  static std::string listed_values(std::string_view tensor, DType type) {
    std::string listed;
    for (Reader reader(Type::Tensor, tensor); reader.next();) {
      if (reader.is(values_field(type))) add_values(reader, type, listed);
    }
    return listed;
  }

 private:
  /// The same for `count` strings that are stored as their lengths, and then their text.
  static std::string packed_strings(std::string_view content, std::int64_t count) {
    std::string_view letters = content;
    for (std::int64_t i = 0; i < count; ++i) take_varint(letters);
    std::string views;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint64_t length = take_varint(content);
      if (length > letters.size()) fail(Code::InvalidArgument, "a string runs past the end of its tensor");
      append_fixed(views, letters.substr(0, length));
      letters.remove_prefix(length);
    }
    if (!letters.empty())
      fail(Code::InvalidArgument, "a tensor has ", letters.size(), " bytes after its strings");
    return views;
  }

  void count_one() {
    if (++nodes_ > max_nodes_)
      fail(Code::ResourceExhausted, "the graph has more nodes and attributes than the limit of ", max_nodes_);
  }

  void read_signature(Reader reader, FunctionDef& def) {
    while (reader.next()) {
      count_one();
      if (reader.is("name")) def.name = reader.bytes();
      if (reader.is("input_arg")) def.inputs.emplace_back(name_in(reader.message()));
      if (!reader.is("output_arg")) continue;
      def.outputs.emplace_back();
      def.output_dtypes.emplace_back();
      for (Reader argument = reader.message(); argument.next();) {
        if (argument.is("name")) def.outputs.back() = argument.bytes();
        if (argument.is("type")) def.output_dtypes.back() = dtype(argument.integer());
      }
    }
  }

  NodeDef node(Reader reader) {
    NodeDef def;
    std::map<std::string_view, std::string_view> attrs;
    for (count_one(); reader.next();) {
      if (reader.is("name")) def.name = reader.bytes();
      if (reader.is("op")) def.op = reader.bytes();
      if (reader.is("input")) def.input.emplace_back(reader.bytes());
      if (reader.is("device")) def.device = reader.bytes();
      if (!reader.is("attr")) continue;
      const auto [name, value] = reader.entry();
      attrs[name] = value;
    }
    for (const auto& [name, value] : attrs) {
      try {
        def.attr.set(name, shared_attr(value));
      } catch (const Error& error) {
        fail(error.code(), "node '", def.name, "' (", def.op, "), attribute '", name, "': ", error.what());
      }
    }
    return def;
  }

  /// A model has few different short values, such as shapes and strides, so each is decoded and stored once.
  AttrValue shared_attr(std::string_view bytes) {
    constexpr std::size_t longest = 64;
    count_one();
    if (bytes.size() > longest) return attr(bytes);
    const auto found = short_attrs_.find(bytes);
    return (found != short_attrs_.end() ? found : short_attrs_.emplace(bytes, attr(bytes)).first)->second;
  }

  AttrValue attr(std::string_view bytes) {
    std::vector<AttrValue> items;
    Reader reader(Type::Attr, bytes);
    if (!reader.next()) return AttrValue::opaque({});
    if (!reader.is("list"))
      return add_items(reader, items) && items.size() == 1 ? items[0] : AttrValue::opaque(std::string(bytes));
    for (Reader list = reader.message(); list.next();) {
      if (!add_items(list, items)) return AttrValue::opaque(std::string(bytes));
    }
    return AttrValue::list(std::move(items));
  }

  /// Returns false if no kind of AttrValue holds them.
  bool add_items(Reader& reader, std::vector<AttrValue>& items) {
    const auto add = [&](AttrValue item) {
      count_one();
      items.push_back(std::move(item));
    };
    if (reader.is("s")) add(std::string(reader.bytes()));
    if (reader.is("i")) reader.numbers<std::int64_t>(add);
    if (reader.is("f")) reader.numbers<float>(add);
    if (reader.is("b")) reader.numbers<std::int64_t>([&](std::int64_t value) { add(value != 0); });
    if (reader.is("type")) reader.numbers<std::int64_t>([&](std::int64_t value) { add(dtype(value)); });
    if (reader.is("shape")) add(shape(reader.message()));
    if (!reader.is("tensor")) return !reader.is("func") && !reader.is("placeholder");
    AnyArray value = tensor(reader.bytes());
    if (!value.has_value()) return false;
    add(std::move(value));
    return true;
  }

  static std::string_view values_field(DType type) {
    if (type == DType::Float16 || type == DType::BFloat16) return "half_val";
    if (type == DType::Complex64 || type == DType::Complex128)
      return type == DType::Complex64 ? "scomplex_val" : "dcomplex_val";
    if (type == DType::Float32 || type == DType::Float64)
      return type == DType::Float32 ? "float_val" : "double_val";
    if (type == DType::UInt32 || type == DType::UInt64)
      return type == DType::UInt32 ? "uint32_val" : "uint64_val";
    return type == DType::String    ? "string_val"
           : type == DType::Boolean ? "bool_val"
           : type == DType::Int64   ? "int64_val"
                                    : "int_val";
  }

  /// Appends the bytes of each element in the current field.
  static void add_values(Reader& reader, DType type, std::string& to) {
    const auto add = [&](auto value) { append_fixed(to, value); };
    if (type == DType::String) return add(reader.bytes());
    if (reader.field().type == Type::Float) return reader.numbers<float>(add);
    if (reader.field().type == Type::Double) return reader.numbers<double>(add);
    reader.numbers<std::int64_t>([&](std::int64_t value) {
      const int size = dtype_size(type);
      if (type == DType::Boolean) return add(value != 0);
      size == 8   ? add(value)
      : size == 4 ? add(static_cast<std::int32_t>(value))
      : size == 2 ? add(static_cast<std::int16_t>(value))
                  : add(static_cast<std::int8_t>(value));
    });
  }

  std::int64_t max_nodes_;
  std::int64_t nodes_ = 0;
  std::unordered_map<std::string_view, AttrValue> short_attrs_;
};

/// Adds up the memory that the tensors in messages would take, without taking any.
class ConstantBudget {
 public:
  explicit ConstantBudget(const GraphDefLimits& limits) : limit_(limits.max_constant_bytes), left_(limit_) {}

  /// Counts a graph, a library or an event. Throws once the messages so far pass the limit.
  void count(Reader reader) {
    constexpr Type holders[] = {Type::Library, Type::FunctionDef, Type::AttrEntry,   Type::Attr,
                                Type::List,    Type::Summary,     Type::SummaryValue};
    while (reader.next()) {
      const Type type = reader.field().type;
      if (type == Type::Tensor) count_tensor(reader.message());
      if (type == Type::Node) count({type, node_ = reader.bytes()});
      for (const Type holder : holders) {
        if (type == holder) count(reader.message());
      }
    }
  }

 private:
  void count_tensor(Reader reader) {
    DType type = {};
    Dims extents;
    std::int64_t strings = 0;
    std::int64_t letters = 0;
    std::int64_t last_length = 0;
    while (reader.next()) {
      if (reader.is("dtype")) type = Decoder::dtype(reader.integer());
      if (reader.is("tensor_shape")) extents = Decoder::shape(reader.message());
      if (reader.is("tensor_content")) letters += std::ssize(reader.bytes());
      if (!reader.is("string_val")) continue;
      letters += last_length = std::ssize(reader.bytes());
      ++strings;
    }
    if (dtype_size(type) == 0 || type == DType::Resource || !extents.is_fully_defined()) return;
    const auto take = [&](std::int64_t count, std::int64_t bytes) {
      if (bytes < 0 || product_overflows(count, bytes, &bytes) || bytes > left_) refuse(type, extents);
      left_ -= bytes;
    };
    take(1, dense_bytes(type, extents));
    if (type != DType::String) return;
    take(1, letters);
    take(greater_of<std::int64_t>(extents.num_elements() - strings, 0), last_length);
  }

  [[noreturn]] void refuse(DType type, const Dims& extents) const {
    const std::string_view name = Decoder::name_in({Type::Node, node_});
    fail(Code::ResourceExhausted, name.empty() ? "" : text("node '", name, "': "), type, " of shape ",
         extents, " takes the constants past the limit of ", limit_, " bytes");
  }

  std::int64_t limit_;
  std::int64_t left_;
  std::string_view node_;  ///< The message of the one that is being counted.
};

inline GraphDef decode_graph(std::string_view bytes, const GraphDefLimits& limits) {
  ConstantBudget(limits).count({Type::Graph, bytes});
  return Decoder(limits).graph({Type::Graph, bytes});
}

inline std::string encode(const Dims& shape) {
  Writer writer(Type::Shape);
  if (!shape.has_rank()) writer.integer("unknown_rank", 1);
  for (const std::int64_t extent : shape) writer.bytes("dim", Writer(Type::Dim).integer("size", extent).data);
  return std::move(writer.data);
}

/// The message borrows the array's elements.
inline Writer message_of(const AnyArray& array) {
  Writer writer(Type::Tensor);
  writer.integer("dtype", static_cast<int>(array.dtype())).bytes("tensor_shape", encode(array.shape()));
  const RawView view = raw_view(array);
  if (array.dtype() == DType::String) {
    for (std::int64_t i = 0; i < array.size(); ++i)
      writer.bytes("string_val", view.as<std::string_view>()[i]);
  } else if (array.size() == 1 && array.dtype() == DType::Float32) {
    writer.real("float_val", *view.as<float>());
  } else if (array.size() == 1 && array.dtype() == DType::Int32) {
    writer.integer("int_val", *view.as<std::int32_t>());
  } else if (array.size() > 0) {
    writer.borrowed("tensor_content",
                    {view.as<char>(), static_cast<std::size_t>(dense_bytes(view.dtype, view.shape))});
  }
  return writer;
}

inline std::string encode(const AnyArray& array) { return message_of(array).joined(); }

/// Writes into an AttrValue message, or into the list within one.
inline void add_value(Writer& writer, const AttrValue& value) {
  using Kind = AttrValue::Kind;
  if (value.kind() == Kind::Boolean) writer.integer("b", value.as_bool() ? 1 : 0);
  if (value.kind() == Kind::Integer) writer.integer("i", value.as_int());
  if (value.kind() == Kind::Real) writer.real("f", value.as_float());
  if (value.kind() == Kind::String) writer.bytes("s", value.as_string());
  if (value.kind() == Kind::Type) writer.integer("type", static_cast<int>(value.as_dtype()));
  if (value.kind() == Kind::Shape) writer.bytes("shape", encode(value.as_shape()));
  if (value.kind() == Kind::Tensor) writer.message("tensor", message_of(value.as_tensor()));
  if (value.kind() == Kind::Opaque) writer.data += value.as_opaque();
  if (value.kind() != Kind::List) return;
  Writer list(Type::List);
  for (const AttrValue& item : value.as_list()) add_value(list, item);
  writer.message("list", list);
}

/// The message borrows the graph's constants.
inline Writer message_of(const GraphDef& def) {
  Writer graph(Type::Graph);
  for (const NodeDef& node : def.node) {
    Writer writer(Type::Node);
    writer.bytes("name", node.name).bytes("op", node.op);
    for (const std::string& input : node.input) writer.bytes("input", input);
    if (!node.device.empty()) writer.bytes("device", node.device);
    for (const auto& [name, value] : node.attr) {
      Writer attr(Type::Attr);
      add_value(attr, value);
      writer.message("attr", Writer(Type::AttrEntry).bytes("key", name).message("value", attr));
    }
    graph.message("node", writer);
  }
  if (!def.library.empty()) graph.bytes("library", def.library);
  graph.bytes("versions", Writer(Type::Versions).integer("producer", def.producer).data);
  if (graph.size() >> 31 != 0) fail(Code::ResourceExhausted, "a GraphDef may have at most 2 GiB");
  return graph;
}

inline std::string encode(const GraphDef& def) { return message_of(def).joined(); }

}  // namespace detail::proto
}  // namespace fuseflow
