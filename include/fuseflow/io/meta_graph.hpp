// TensorFlow's MetaGraphDef: a graph, with its collections and its signatures.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/io/graph_def.hpp"
#include "fuseflow/variable/variable.hpp"

namespace fuseflow {

/// One way to call a model: the name of the tensor for each of its inputs and outputs. A sparse one has the
/// keys `KEY.indices`, `KEY.values` and `KEY.dense_shape`, and any other composite one `KEY.0` and so on.
struct SignatureDef {
  std::string method_name = {};
  std::map<std::string, std::string> inputs = {};
  std::map<std::string, std::string> outputs = {};
  std::map<std::string, Dims> shapes = {};  ///< Those that the model declares, by the tensors' names.
};

namespace detail {

inline bool holds_variables(std::string_view collection) { return collection.ends_with("variables"); }

/// The parts of a message, which must outlive this.
struct MetaGraph {
  explicit MetaGraph(std::string_view bytes) {
    for (proto::Reader reader(proto::Type::MetaGraph, bytes); reader.next();) {
      if (reader.is("graph_def")) graph_def = reader.bytes();
      if (reader.is("collection_def")) collections.insert(reader.entry());
      if (reader.is("signature_def")) read_signature(reader.entry());
      if (reader.is("asset_file_def")) read_asset(reader.bytes());
      if (!reader.is("meta_info_def")) continue;
      for (proto::Reader info = reader.message(); info.next();) tags.emplace(info.bytes());
    }
    if (const auto older = collections.find("saved_model_assets"); older != collections.end()) {
      const std::string_view list = proto::field_in({proto::Type::Collection, older->second}, "any_list");
      for (proto::Reader item(proto::Type::Anys, list); item.next();)
        read_asset(proto::field_in(item.message(), "value"));
    }
  }

  /// Adds the nodes and the collections, or if it throws nothing.
  void import_into(const Graph& graph, const OpSet& ops, const GraphDefLimits& limits) const {
    if (graph_def.empty()) fail(Code::InvalidArgument, "it is not a MetaGraph, or has no graph");
    const GraphDef def = proto::decode_graph(graph_def, limits);
    with_functions_of(def, limits,
                      [&](const FunctionLibrary& library) { add_all(graph, def, library, ops, limits); });
  }

  void add_all(const Graph& graph, const GraphDef& def, const FunctionLibrary& library, const OpSet& ops,
               const GraphDefLimits& limits) const {
    GraphState& state = *state_of(graph);
    const Lock lock(state.mutex);
    const ScopeGuard root = graph.name_scope("");
    Additions additions(state);
    import_on_this_stack(graph, def, library, ops, {.limits = limits});
    std::vector<std::pair<std::string_view, Port>> items;
    for (const auto& [name, list] : collections) {
      for (const std::string_view item : items_of(name, list))
        items.emplace_back(name, state.find_element(item, Code::InvalidArgument));
    }
    for (const auto& [name, item] : items) {
      state.add_to_collection(name, item);
      item.node->trainable |= name == GraphKeys::trainable_variables;
    }
    additions.keep();
  }

  std::string_view graph_def;
  std::set<std::string> tags;
  std::map<std::string_view, std::string_view> collections;
  std::map<std::string, SignatureDef> signatures;
  std::map<std::string_view, std::string_view>
      assets;  ///< For each tensor, the file whose path it is to be fed.

 private:
  /// The names in a collection of nodes or of variables. Other kinds have none.
  static std::vector<std::string_view> items_of(std::string_view collection, std::string_view bytes) {
    std::vector<std::string_view> names;
    for (proto::Reader kind(proto::Type::Collection, bytes); kind.next();) {
      const bool are_names = kind.is("node_list");
      if (!are_names && !(kind.is("bytes_list") && holds_variables(collection))) continue;
      for (proto::Reader list = kind.message(); list.next();) {
        const std::string_view name = are_names ? list.bytes() : variable_in(list.bytes());
        if (are_names || !name.empty()) names.push_back(name);
      }
    }
    return names;
  }

  /// The name in a VariableDef. It is empty for any other string, which a collection may hold whatever it is
  /// called.
  static std::string_view variable_in(std::string_view item) {
    try {
      const auto field = [&](const char* name) {
        return proto::field_in({proto::Type::Variable, item}, name);
      };
      return proto::guarded([&] { return field("snapshot_name").empty() ? "" : field("variable_name"); });
    } catch (const Error&) {
      return {};
    }
  }

  void read_signature(std::pair<std::string_view, std::string_view> entry) {
    SignatureDef& signature = signatures[std::string(entry.first)];
    for (proto::Reader reader(proto::Type::SignatureDef, entry.second); reader.next();) {
      if (reader.is("method_name")) {
        signature.method_name = reader.bytes();
        continue;
      }
      auto& tensors = reader.is("inputs") ? signature.inputs : signature.outputs;
      const auto [key, info] = reader.entry();
      read_tensors(std::string(key), {proto::Type::TensorInfo, info}, tensors);
      if (const std::string_view name = proto::field_in({proto::Type::TensorInfo, info}, "name");
          !name.empty()) {
        const std::string_view shape = proto::field_in({proto::Type::TensorInfo, info}, "tensor_shape");
        if (shape.data() != nullptr)
          signature.shapes[std::string(name)] = proto::Decoder::shape({proto::Type::Shape, shape});
      }
    }
  }

  static void read_tensors(const std::string& key, proto::Reader info,
                           std::map<std::string, std::string>& tensors) {
    while (info.next()) {
      if (info.is("name")) tensors[key] = info.bytes();
      if (info.is("name") || info.is("tensor_shape")) continue;
      proto::Reader part = info.message();
      for (int number = 0; part.next(); ++number) {
        const std::string_view field = part.field().name;
        if (part.is("components")) {
          tensors[text(key, ".", number)] = proto::field_in(part.message(), "name");
        } else {
          tensors[text(key, ".", field.substr(0, field.find("_tensor_name")))] = part.bytes();
        }
      }
    }
  }

  void read_asset(std::string_view bytes) {
    const std::string_view info = proto::field_in({proto::Type::Asset, bytes}, "tensor_info");
    assets[proto::field_in({proto::Type::TensorInfo, info}, "name")] =
        proto::field_in({proto::Type::Asset, bytes}, "filename");
  }
};

/// Empty unless it is a variable as TensorFlow's Python knows them.
inline std::string encode_variable(Port port) {
  const Node& node = *port.node;
  if (node.initializer == nullptr || node.snapshot == nullptr) return {};
  proto::Writer variable(proto::Type::Variable);
  variable.bytes("variable_name", text(port)).bytes("initializer_name", node.initializer->name);
  return variable.bytes("snapshot_name", text(Port{node.snapshot, 0}))
      .integer("trainable", node.trainable ? 1 : 0)
      .data;
}

/// It borrows the constants of `def`, which describes `graph`.
inline proto::Writer meta_graph_message(const GraphState& graph, const GraphDef& def) {
  using proto::Type;
  using proto::Writer;
  const Lock lock(graph.mutex);
  Writer meta(Type::MetaGraph);
  meta.message("graph_def", proto::message_of(def));
  for (const auto& [name, items] : graph.collections) {
    Writer list(Type::Strings);
    for (const Port item : items) {
      if (const std::string value = holds_variables(name) ? encode_variable(item) : text(item);
          !value.empty())
        list.bytes("value", value);
    }
    const std::string collection =
        Writer(Type::Collection).bytes(holds_variables(name) ? "bytes_list" : "node_list", list.data).data;
    meta.bytes("collection_def",
               Writer(Type::CollectionEntry).bytes("key", name).bytes("value", collection).data);
  }
  return meta;
}

}  // namespace detail
}  // namespace fuseflow
