// TensorFlow's GraphDef, in and out. This header needs protozero.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/io/calls.hpp"
#include "fuseflow/io/export.hpp"
#include "fuseflow/io/inner_tensors.hpp"
#include "fuseflow/io/text_format.hpp"
#include "fuseflow/plan/prune.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")

namespace fuseflow {

enum class GraphDefFormat : std::uint8_t { Binary, Text };

/// From either format.
inline GraphDef parse_graph_def(std::string_view bytes, const GraphDefLimits& limits = {}) {
  namespace proto = detail::proto;
  if (bytes.starts_with("\x08\x01\x12"))
    detail::fail(Code::InvalidArgument,
                 "it is part of a SavedModel; give a folder that has it as saved_model.pb");
  if (bytes.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb"))
    detail::fail(Code::InvalidArgument,
                 "it is a checkpoint, which has no graph; give the .meta file or the SavedModel beside it");
  return proto::with_wire_format(proto::Type::Graph, bytes, [&](std::string_view message) {
    return proto::decode_graph(message, limits);
  });
}

/// From a file of either format, whatever its name.
inline GraphDef read_graph_def(const std::filesystem::path& path, const GraphDefLimits& limits = {}) {
  const std::string bytes = detail::read_file(path, limits.max_file_bytes);
  return detail::naming_file(path, [&] {
    if (bytes.empty()) detail::fail(Code::InvalidArgument, "the file is empty");
    return parse_graph_def(bytes, limits);
  });
}

inline std::string serialize_graph_def(const GraphDef& def, GraphDefFormat format = GraphDefFormat::Binary) {
  std::string bytes = detail::proto::encode(def);
  if (format == GraphDefFormat::Binary) return bytes;
  detail::ProtoWriter writer;
  detail::proto::guarded([&] { detail::proto::print_message({detail::proto::Type::Graph, bytes}, writer); });
  return std::move(writer.result);
}

/// As text if the name ends in ".pbtxt".
inline void write_graph_def(const GraphDef& def, const std::filesystem::path& path) {
  detail::write_file(path, serialize_graph_def(def, path.extension() == ".pbtxt" ? GraphDefFormat::Text
                                                                                 : GraphDefFormat::Binary));
}

inline GraphDef as_graph_def(const Graph& graph) { return detail::Exporter(*detail::state_of(graph)).run(); }

struct ImportOptions {
  std::string_view name = {};  ///< A name scope for the new nodes. By default they keep their names.

  /// Tensors of the graph to use in place of some of the GraphDef's: `{{"x:0", images}}`.
  std::map<std::string, AnyTensor> input_map = {};

  GraphDefLimits limits = {};
};

namespace detail {

inline void import_on_this_stack(const Graph& graph, const GraphDef& def, const FunctionLibrary& library,
                                 const OpSet& ops, const ImportOptions& options) {
  const auto& state = state_of(graph);
  const Lock lock(state->mutex);
  Importer::Given replaced;
  for (const auto& [name, tensor] : options.input_map) {
    const InputName input(name);
    replaced[{input.node, input.index}] = handle_of(graph.as_graph_element(tensor)).port;
  }
  const std::string prefix =
      options.name.empty() ? current_scope(*state).prefix : claim_prefix(*state, options.name);
  Additions additions(*state);
  proto::guarded([&] {
    const OpSet offered = basic_ops() + ops;
    Importer importer(state, offered, def, library, options.limits);
    importer.direct_call = catalogued<FunctionCallOp<Callee::Direct>>;
    importer.run(prefix, replaced);
  });
  additions.keep();
}

inline std::vector<std::string> missing_kernels_of(const std::vector<Node*>& nodes) {
  std::set<std::string> missing;
  for (const Node* node : nodes) {
    if (!has_kernel(*node)) missing.insert(missing_kernel(*node));
  }
  return {missing.begin(), missing.end()};
}

/// Calls `import` with the GraphDef's functions, on a stack that has room to write out their calls. A new
/// thread is slow to get memory, so the few levels of a usual model stay on this one.
inline void with_functions_of(const GraphDef& def, const GraphDefLimits& limits, const auto& import) {
  constexpr int shallow = 3;
  const FunctionLibrary library = proto::guarded([&] { return FunctionLibrary(def, limits); });
  library.nesting() <= shallow ? import(library) : on_large_stack([&] { import(library); });
}

}  // namespace detail

/// Adds the nodes to `graph`, or if it throws adds none. A node that `ops` has no kernel for is an error only
/// when a run needs it.
inline void import_graph_def(const Graph& graph, const GraphDef& def, const OpSet& ops,
                             const ImportOptions& options = {}) {
  detail::with_functions_of(def, options.limits, [&](const detail::FunctionLibrary& library) {
    detail::import_on_this_stack(graph, def, library, ops, options);
  });
}

/// What the graph lacks kernels for, sorted: "Conv2D for float64".
inline std::vector<std::string> missing_kernels(const Graph& graph) {
  const detail::GraphState& state = *detail::state_of(graph);
  const detail::Lock lock(state.mutex);
  return detail::missing_kernels_of(state.nodes);
}

/// Only those that a run of `ends` needs.
inline std::vector<std::string> missing_kernels(const Graph& graph, const std::vector<GraphElement>& ends) {
  return detail::missing_kernels_of(detail::nodes_needed_for(graph, ends));
}

}  // namespace fuseflow
