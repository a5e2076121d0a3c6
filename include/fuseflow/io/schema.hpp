// The fields of TensorFlow's protobuf messages, and how to read them from the wire format.
#pragma once

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <protozero/varint.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/core/error.hpp"

namespace fuseflow::detail::proto {

/// How deep messages may nest: protobuf's own limit.
inline constexpr int max_depth = 100;

/// A field's type. Those from `Graph` on are messages.
enum class Type : std::uint8_t {
  Signed,
  Unsigned,
  Boolean,
  Float,
  Double,
  DType,
  Bytes,
  Graph,
  Versions,
  Node,
  AttrEntry,
  Attr,
  List,
  Function,
  Shape,
  Dim,
  Tensor,
  Handle,
  HandleData,
  Variant,
  Library,
  Gradient,
  RegisteredGradient,
  FunctionDef,
  TextEntry,
  ArgEntry,
  ArgAttrs,
  IdEntry,
  Signature,
  Arg,
  AttrDef,
  Deprecation,
  CheckpointState,
  BundleHeader,  ///< Of this and those that follow, the schema has only the fields that fuseflow uses.
  BundleEntry,
  Slice,
  Extent,
  Draws,
  SavedSlices,
  SavedTensors,
  SavedTensor,
  SavedSlice,
  SavedModel,
  MetaGraph,
  MetaInfo,
  CollectionEntry,
  Collection,
  Strings,
  Anys,
  Any,
  Asset,
  Variable,
  SignatureEntry,
  SignatureDef,
  TensorEntry,
  TensorInfo,
  SparseInfo,
  CompositeInfo,
  Event,
  Summary,
  SummaryValue,
  SummaryMetadata,
  PluginData,
  Image,
  Histogram,
  Example,
  Features,
  FeatureEntry,
  Feature,
  Floats,
  Integers,
  Notes,  ///< Debugging information and inferred types, which are not kept.
};

struct Field {
  Type owner;
  protozero::pbf_tag_type number;
  std::string_view name;
  Type type;
};

/// Those of one message are together.
// clang-format off
inline constexpr Field fields[] = {
    {Type::Graph, 1, "node", Type::Node}, {Type::Graph, 2, "library", Type::Library},
    {Type::Graph, 3, "version", Type::Signed}, {Type::Graph, 4, "versions", Type::Versions},
    {Type::Graph, 5, "debug_info", Type::Notes},
    {Type::Versions, 1, "producer", Type::Signed}, {Type::Versions, 2, "min_consumer", Type::Signed},
    {Type::Versions, 3, "bad_consumers", Type::Signed},
    {Type::Node, 1, "name", Type::Bytes}, {Type::Node, 2, "op", Type::Bytes},
    {Type::Node, 3, "input", Type::Bytes}, {Type::Node, 4, "device", Type::Bytes},
    {Type::Node, 5, "attr", Type::AttrEntry}, {Type::Node, 6, "experimental_debug_info", Type::Notes},
    {Type::Node, 7, "experimental_type", Type::Notes},
    {Type::AttrEntry, 1, "key", Type::Bytes}, {Type::AttrEntry, 2, "value", Type::Attr},
    {Type::Attr, 1, "list", Type::List}, {Type::Attr, 2, "s", Type::Bytes},
    {Type::Attr, 3, "i", Type::Signed}, {Type::Attr, 4, "f", Type::Float},
    {Type::Attr, 5, "b", Type::Boolean}, {Type::Attr, 6, "type", Type::DType},
    {Type::Attr, 7, "shape", Type::Shape}, {Type::Attr, 8, "tensor", Type::Tensor},
    {Type::Attr, 9, "placeholder", Type::Bytes}, {Type::Attr, 10, "func", Type::Function},
    {Type::List, 2, "s", Type::Bytes}, {Type::List, 3, "i", Type::Signed}, {Type::List, 4, "f", Type::Float},
    {Type::List, 5, "b", Type::Boolean}, {Type::List, 6, "type", Type::DType},
    {Type::List, 7, "shape", Type::Shape}, {Type::List, 8, "tensor", Type::Tensor},
    {Type::List, 9, "func", Type::Function},
    {Type::Function, 1, "name", Type::Bytes}, {Type::Function, 2, "attr", Type::AttrEntry},
    {Type::Shape, 2, "dim", Type::Dim}, {Type::Shape, 3, "unknown_rank", Type::Boolean},
    {Type::Dim, 1, "size", Type::Signed}, {Type::Dim, 2, "name", Type::Bytes},
    {Type::Tensor, 1, "dtype", Type::DType}, {Type::Tensor, 2, "tensor_shape", Type::Shape},
    {Type::Tensor, 3, "version_number", Type::Signed}, {Type::Tensor, 4, "tensor_content", Type::Bytes},
    {Type::Tensor, 5, "float_val", Type::Float}, {Type::Tensor, 6, "double_val", Type::Double},
    {Type::Tensor, 7, "int_val", Type::Signed}, {Type::Tensor, 8, "string_val", Type::Bytes},
    {Type::Tensor, 9, "scomplex_val", Type::Float}, {Type::Tensor, 10, "int64_val", Type::Signed},
    {Type::Tensor, 11, "bool_val", Type::Boolean}, {Type::Tensor, 12, "dcomplex_val", Type::Double},
    {Type::Tensor, 13, "half_val", Type::Signed}, {Type::Tensor, 14, "resource_handle_val", Type::Handle},
    {Type::Tensor, 15, "variant_val", Type::Variant}, {Type::Tensor, 16, "uint32_val", Type::Unsigned},
    {Type::Tensor, 17, "uint64_val", Type::Unsigned}, {Type::Tensor, 18, "float8_val", Type::Bytes},
    {Type::Handle, 1, "device", Type::Bytes}, {Type::Handle, 2, "container", Type::Bytes},
    {Type::Handle, 3, "name", Type::Bytes}, {Type::Handle, 4, "hash_code", Type::Unsigned},
    {Type::Handle, 5, "maybe_type_name", Type::Bytes},
    {Type::Handle, 6, "dtypes_and_shapes", Type::HandleData},
    {Type::HandleData, 1, "dtype", Type::DType}, {Type::HandleData, 2, "shape", Type::Shape},
    {Type::Variant, 1, "type_name", Type::Bytes}, {Type::Variant, 2, "metadata", Type::Bytes},
    {Type::Variant, 3, "tensors", Type::Tensor},
    {Type::Library, 1, "function", Type::FunctionDef}, {Type::Library, 2, "gradient", Type::Gradient},
    {Type::Library, 3, "registered_gradients", Type::RegisteredGradient},
    {Type::Gradient, 1, "function_name", Type::Bytes}, {Type::Gradient, 2, "gradient_func", Type::Bytes},
    {Type::RegisteredGradient, 1, "gradient_func", Type::Bytes},
    {Type::RegisteredGradient, 2, "registered_op_type", Type::Bytes},
    {Type::FunctionDef, 1, "signature", Type::Signature}, {Type::FunctionDef, 3, "node_def", Type::Node},
    {Type::FunctionDef, 4, "ret", Type::TextEntry}, {Type::FunctionDef, 5, "attr", Type::AttrEntry},
    {Type::FunctionDef, 6, "control_ret", Type::TextEntry},
    {Type::FunctionDef, 7, "arg_attr", Type::ArgEntry},
    {Type::FunctionDef, 8, "resource_arg_unique_id", Type::IdEntry},
    {Type::TextEntry, 1, "key", Type::Bytes}, {Type::TextEntry, 2, "value", Type::Bytes},
    {Type::ArgEntry, 1, "key", Type::Unsigned}, {Type::ArgEntry, 2, "value", Type::ArgAttrs},
    {Type::ArgAttrs, 1, "attr", Type::AttrEntry},
    {Type::IdEntry, 1, "key", Type::Unsigned}, {Type::IdEntry, 2, "value", Type::Unsigned},
    {Type::Signature, 1, "name", Type::Bytes}, {Type::Signature, 2, "input_arg", Type::Arg},
    {Type::Signature, 3, "output_arg", Type::Arg}, {Type::Signature, 4, "attr", Type::AttrDef},
    {Type::Signature, 5, "summary", Type::Bytes}, {Type::Signature, 6, "description", Type::Bytes},
    {Type::Signature, 8, "deprecation", Type::Deprecation},
    {Type::Signature, 16, "is_aggregate", Type::Boolean}, {Type::Signature, 17, "is_stateful", Type::Boolean},
    {Type::Signature, 18, "is_commutative", Type::Boolean},
    {Type::Signature, 19, "allows_uninitialized_input", Type::Boolean},
    {Type::Signature, 20, "control_output", Type::Bytes},
    {Type::Signature, 21, "is_distributed_communication", Type::Boolean},
    {Type::Arg, 1, "name", Type::Bytes}, {Type::Arg, 2, "description", Type::Bytes},
    {Type::Arg, 3, "type", Type::DType}, {Type::Arg, 4, "type_attr", Type::Bytes},
    {Type::Arg, 5, "number_attr", Type::Bytes}, {Type::Arg, 6, "type_list_attr", Type::Bytes},
    {Type::Arg, 7, "handle_data", Type::HandleData}, {Type::Arg, 16, "is_ref", Type::Boolean},
    {Type::Arg, 17, "experimental_full_type", Type::Notes},
    {Type::AttrDef, 1, "name", Type::Bytes}, {Type::AttrDef, 2, "type", Type::Bytes},
    {Type::AttrDef, 3, "default_value", Type::Attr}, {Type::AttrDef, 4, "description", Type::Bytes},
    {Type::AttrDef, 5, "has_minimum", Type::Boolean}, {Type::AttrDef, 6, "minimum", Type::Signed},
    {Type::AttrDef, 7, "allowed_values", Type::Attr},
    {Type::Deprecation, 1, "version", Type::Signed}, {Type::Deprecation, 2, "explanation", Type::Bytes},
    {Type::CheckpointState, 1, "model_checkpoint_path", Type::Bytes},
    {Type::CheckpointState, 2, "all_model_checkpoint_paths", Type::Bytes},
    {Type::CheckpointState, 3, "all_model_checkpoint_timestamps", Type::Double},
    {Type::CheckpointState, 4, "last_preserved_timestamp", Type::Double},

    {Type::BundleHeader, 1, "num_shards", Type::Signed}, {Type::BundleHeader, 2, "endianness", Type::Signed},
    {Type::BundleHeader, 3, "version", Type::Versions},
    {Type::BundleHeader, 26214, "draws", Type::Draws},  // fuseflow's own, which TensorFlow skips.
    {Type::BundleEntry, 1, "dtype", Type::DType}, {Type::BundleEntry, 2, "shape", Type::Shape},
    {Type::BundleEntry, 3, "shard_id", Type::Signed}, {Type::BundleEntry, 4, "offset", Type::Signed},
    {Type::BundleEntry, 5, "size", Type::Signed}, {Type::BundleEntry, 6, "crc32c", Type::Unsigned},
    {Type::BundleEntry, 7, "slices", Type::Slice},
    {Type::Slice, 1, "extent", Type::Extent},
    {Type::Extent, 1, "start", Type::Signed}, {Type::Extent, 2, "length", Type::Signed},
    {Type::Draws, 1, "node", Type::Bytes}, {Type::Draws, 2, "count", Type::Signed},
    {Type::SavedSlices, 1, "meta", Type::SavedTensors}, {Type::SavedSlices, 2, "data", Type::SavedSlice},
    {Type::SavedTensors, 1, "tensor", Type::SavedTensor}, {Type::SavedTensors, 2, "versions", Type::Versions},
    {Type::SavedTensor, 1, "name", Type::Bytes}, {Type::SavedTensor, 2, "shape", Type::Shape},
    {Type::SavedTensor, 3, "type", Type::DType}, {Type::SavedTensor, 4, "slice", Type::Slice},
    {Type::SavedSlice, 3, "data", Type::Tensor},
    {Type::SavedModel, 2, "meta_graphs", Type::MetaGraph},
    {Type::MetaGraph, 1, "meta_info_def", Type::MetaInfo}, {Type::MetaGraph, 2, "graph_def", Type::Graph},
    {Type::MetaGraph, 4, "collection_def", Type::CollectionEntry},
    {Type::MetaGraph, 5, "signature_def", Type::SignatureEntry},
    {Type::MetaGraph, 6, "asset_file_def", Type::Asset}, {Type::MetaInfo, 4, "tags", Type::Bytes},
    {Type::CollectionEntry, 1, "key", Type::Bytes}, {Type::CollectionEntry, 2, "value", Type::Collection},
    {Type::Collection, 1, "node_list", Type::Strings}, {Type::Collection, 2, "bytes_list", Type::Strings},
    {Type::Collection, 5, "any_list", Type::Anys},
    {Type::Strings, 1, "value", Type::Bytes},
    {Type::Anys, 1, "value", Type::Any}, {Type::Any, 2, "value", Type::Bytes},
    {Type::Asset, 1, "tensor_info", Type::TensorInfo}, {Type::Asset, 2, "filename", Type::Bytes},
    {Type::Variable, 1, "variable_name", Type::Bytes}, {Type::Variable, 2, "initializer_name", Type::Bytes},
    {Type::Variable, 3, "snapshot_name", Type::Bytes}, {Type::Variable, 7, "trainable", Type::Boolean},
    {Type::SignatureEntry, 1, "key", Type::Bytes}, {Type::SignatureEntry, 2, "value", Type::SignatureDef},
    {Type::SignatureDef, 1, "inputs", Type::TensorEntry}, {Type::SignatureDef, 2, "outputs", Type::TensorEntry},
    {Type::SignatureDef, 3, "method_name", Type::Bytes},
    {Type::TensorEntry, 1, "key", Type::Bytes}, {Type::TensorEntry, 2, "value", Type::TensorInfo},
    {Type::TensorInfo, 1, "name", Type::Bytes}, {Type::TensorInfo, 3, "tensor_shape", Type::Shape},
    {Type::TensorInfo, 4, "coo_sparse", Type::SparseInfo},
    {Type::TensorInfo, 5, "composite_tensor", Type::CompositeInfo},
    {Type::SparseInfo, 1, "values_tensor_name", Type::Bytes},
    {Type::SparseInfo, 2, "indices_tensor_name", Type::Bytes},
    {Type::SparseInfo, 3, "dense_shape_tensor_name", Type::Bytes},
    {Type::CompositeInfo, 2, "components", Type::TensorInfo},
    {Type::Event, 1, "wall_time", Type::Double}, {Type::Event, 2, "step", Type::Signed},
    {Type::Event, 3, "file_version", Type::Bytes}, {Type::Event, 4, "graph_def", Type::Bytes},
    {Type::Event, 5, "summary", Type::Summary}, {Type::Event, 9, "meta_graph_def", Type::Bytes},
    {Type::Summary, 1, "value", Type::SummaryValue},
    {Type::SummaryValue, 1, "tag", Type::Bytes}, {Type::SummaryValue, 2, "simple_value", Type::Float},
    {Type::SummaryValue, 4, "image", Type::Image}, {Type::SummaryValue, 5, "histo", Type::Histogram},
    {Type::SummaryValue, 8, "tensor", Type::Tensor}, {Type::SummaryValue, 9, "metadata", Type::SummaryMetadata},
    {Type::SummaryMetadata, 1, "plugin_data", Type::PluginData}, {Type::PluginData, 1, "plugin_name", Type::Bytes},
    {Type::Image, 1, "height", Type::Signed}, {Type::Image, 2, "width", Type::Signed},
    {Type::Image, 3, "colorspace", Type::Signed}, {Type::Image, 4, "encoded_image_string", Type::Bytes},
    {Type::Histogram, 1, "min", Type::Double}, {Type::Histogram, 2, "max", Type::Double},
    {Type::Histogram, 3, "num", Type::Double}, {Type::Histogram, 4, "sum", Type::Double},
    {Type::Histogram, 5, "sum_squares", Type::Double}, {Type::Histogram, 6, "bucket_limit", Type::Double},
    {Type::Histogram, 7, "bucket", Type::Double},
    {Type::Example, 1, "features", Type::Features}, {Type::Features, 1, "feature", Type::FeatureEntry},
    {Type::FeatureEntry, 1, "key", Type::Bytes}, {Type::FeatureEntry, 2, "value", Type::Feature},
    {Type::Feature, 1, "bytes_list", Type::Strings}, {Type::Feature, 2, "float_list", Type::Floats},
    {Type::Feature, 3, "int64_list", Type::Integers},
    {Type::Floats, 1, "value", Type::Float}, {Type::Integers, 1, "value", Type::Signed},
};
// clang-format on

/// Where the fields of each type start, and where they end.
inline constexpr auto field_ranges = [] {
  std::array<std::pair<const Field*, const Field*>, static_cast<std::size_t>(Type::Notes) + 1> ranges{};
  for (const Field& field : fields) {
    auto& [first, end] = ranges[static_cast<std::size_t>(field.owner)];
    first = first != nullptr ? first : &field;
    end = &field + 1;
  }
  return ranges;
}();

/// Finds a field by number or by name. Returns null if the message has none.
inline const Field* find_field(Type owner, protozero::pbf_tag_type number, std::string_view name = {}) {
  for (auto [field, end] = field_ranges[static_cast<std::size_t>(owner)]; field != end; ++field) {
    if (field->number == number || field->name == name) return field;
  }
  return nullptr;
}

inline std::uint64_t take_varint(std::string_view& bytes) {
  const char* next = std::to_address(bytes.begin());
  const std::uint64_t number = protozero::decode_varint(&next, next + bytes.size());
  bytes.remove_prefix(static_cast<std::size_t>(next - bytes.data()));
  return number;
}

inline void append_varint(std::string& to, std::uint64_t number) {
  protozero::add_varint_to_buffer(&to, number);
}

/// Goes through a message's fields, and leaves out those that the schema lacks.
class Reader {
 public:
  Reader(Type type, std::string_view bytes) : type_(type), reader_(bytes.data(), bytes.size()) {}

  /// Moves to the next field, whether or not the current one was read.
  bool next() {
    do {
      if (is_unread_) reader_.skip();
      is_unread_ = reader_.next();
      if (!is_unread_) return false;
    } while ((field_ = find_field(type_, reader_.tag())) == nullptr);
    return true;
  }

  const Field& field() const { return *field_; }
  bool is(std::string_view name) const { return field_->name == name; }

  std::string_view bytes() {
    expect(protozero::pbf_wire_type::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  Reader message() { return {field_->type, bytes()}; }

  /// Calls `visit` with each float, double or int64 of the field, packed or not.
  template <class T>
  void numbers(const auto& visit) {
    using Wire = protozero::pbf_wire_type;
    const bool is_packed = reader_.wire_type() == Wire::length_delimited;
    expect(is_packed                   ? Wire::length_delimited
           : std::is_same_v<T, float>  ? Wire::fixed32
           : std::is_same_v<T, double> ? Wire::fixed64
                                       : Wire::varint);
    const auto visit_all = [&](const auto& range) {
      for (const T value : range) visit(value);
    };
    if constexpr (std::is_same_v<T, float>) {
      is_packed ? visit_all(reader_.get_packed_float()) : void(visit(reader_.get_float()));
    } else if constexpr (std::is_same_v<T, double>) {
      is_packed ? visit_all(reader_.get_packed_double()) : void(visit(reader_.get_double()));
    } else {
      is_packed ? visit_all(reader_.get_packed_int64()) : void(visit(reader_.get_int64()));
    }
  }

  std::int64_t integer() {
    expect(protozero::pbf_wire_type::varint);
    return reader_.get_int64();
  }

  std::uint32_t fixed32() {
    expect(protozero::pbf_wire_type::fixed32);
    return reader_.get_fixed32();
  }

  /// The key and the value of a map's entry.
  std::pair<std::string_view, std::string_view> entry() {
    std::pair<std::string_view, std::string_view> both;
    for (Reader inner = message(); inner.next();)
      (inner.is("key") ? both.first : both.second) = inner.bytes();
    return both;
  }

 private:
  void expect(protozero::pbf_wire_type wire) {
    if (reader_.wire_type() != wire)
      fail(Code::InvalidArgument, "the data is corrupt, or of another kind: field '", field_->name,
           "' has the wrong wire type");
    is_unread_ = false;
  }

  Type type_;
  protozero::pbf_reader reader_;
  const Field* field_ = nullptr;
  bool is_unread_ = false;
};

/// The bytes of a field that does not repeat, which are empty if it is absent.
inline std::string_view field_in(Reader reader, std::string_view name) {
  std::string_view found;
  while (reader.next()) found = reader.is(name) ? reader.bytes() : found;
  return found;
}

/// Builds a message, by the names of its fields.
class Writer {
 public:
  explicit Writer(Type type) : type_(type) {}

  /// This also writes a nested message, which is kept even if it is empty.
  Writer& bytes(std::string_view name, std::string_view value) {
    open(name, value.size());
    data += value;
    return *this;
  }

  /// The same without a copy: `value` must outlive this, and any Writer that this becomes a `message` of.
  Writer& borrowed(std::string_view name, std::string_view value) {
    open(name, value.size());
    loans_.push_back({data.size(), value});
    return *this;
  }

  Writer& message(std::string_view name, const Writer& inner) {
    open(name, inner.size());
    for (const Loan& loan : inner.loans_) loans_.push_back({data.size() + loan.place, loan.bytes});
    data += inner.data;
    return *this;
  }

  Writer& integer(std::string_view name, std::int64_t value) {
    protozero::pbf_writer(data).add_int64(number(name), value);
    return *this;
  }

  Writer& fixed32(std::string_view name, std::uint32_t value) {
    protozero::pbf_writer(data).add_fixed32(number(name), value);
    return *this;
  }

  Writer& real(std::string_view name, float value) {
    protozero::pbf_writer(data).add_float(number(name), value);
    return *this;
  }

  Writer& real(std::string_view name, double value) {
    protozero::pbf_writer(data).add_double(number(name), value);
    return *this;
  }

  /// Calls `visit` with all its bytes, in order.
  void for_each_piece(const auto& visit) const {
    std::size_t done = 0;
    for (const Loan& loan : loans_) {
      visit(std::string_view(data).substr(done, loan.place - done));
      visit(loan.bytes);
      done = loan.place;
    }
    visit(std::string_view(data).substr(done));
  }

  std::size_t size() const {
    std::size_t total = 0;
    for_each_piece([&](std::string_view piece) { total += piece.size(); });
    return total;
  }

  std::string joined() const {
    std::string all;
    all.reserve(size());
    for_each_piece([&](std::string_view piece) { all += piece; });
    return all;
  }

  std::string data;  ///< All but what it has borrowed.

 private:
  struct Loan {
    std::size_t place;  ///< In `data`.
    std::string_view bytes;
  };

  /// Starts a field that has a length.
  void open(std::string_view name, std::size_t length) {
    if (length >> 31 != 0) fail(Code::ResourceExhausted, "a protobuf message may have at most 2 GiB");
    constexpr auto wire_type = static_cast<std::uint32_t>(protozero::pbf_wire_type::length_delimited);
    append_varint(data, number(name) << 3U | wire_type);
    append_varint(data, length);
  }

  protozero::pbf_tag_type number(std::string_view name) const { return find_field(type_, 0, name)->number; }

  Type type_;
  std::vector<Loan> loans_;
};

/// Turns protozero's exceptions into Errors.
auto guarded(const auto& action) {
  try {
    return action();
  } catch (const protozero::end_of_buffer_exception&) {
    fail(Code::InvalidArgument, "the data is truncated or corrupt: a field runs past the end of its message");
  } catch (const protozero::exception& error) {
    fail(Code::InvalidArgument, "the data is corrupt, or of another kind: ", error.what());
  }
}

}  // namespace fuseflow::detail::proto
