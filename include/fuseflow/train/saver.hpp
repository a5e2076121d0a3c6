// Saves a session's variables to checkpoints, and restores them.
#pragma once

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <vector>

#include "fuseflow/catalog/parts.hpp"
#include "fuseflow/io/meta_graph.hpp"
#include "fuseflow/session/session.hpp"
#include "fuseflow/train/checkpoint.hpp"

namespace fuseflow {
namespace detail {

/// A folder's file `checkpoint`, which lists its checkpoints from the oldest. A path in it may be relative to
/// the folder.
struct CheckpointList {
  explicit CheckpointList(const std::filesystem::path& folder) : file(folder / "checkpoint") {
    std::error_code error;
    if (!exists(file, error)) return;
    const std::string source = read_file(file, 1 << 24);
    const std::string bytes =
        naming_file(file, [&] { return proto::TextParser(source).message(proto::Type::CheckpointState); });
    for (proto::Reader reader(proto::Type::CheckpointState, bytes); reader.next();) {
      if (reader.is("model_checkpoint_path")) latest = reader.bytes();
      if (reader.is("all_model_checkpoint_paths")) all.emplace_back(reader.bytes());
    }
  }

  void write() const {
    ProtoWriter writer;
    writer.string_field("model_checkpoint_path", latest);
    for (const std::string& path : all) writer.string_field("all_model_checkpoint_paths", path);
    write_file(file, writer.result, true);
  }

  std::filesystem::path file;
  std::string latest;
  std::vector<std::string> all;
};

/// Each variable under its name in a checkpoint, by the graph's own RestoreV2 ops if it has any.
inline std::map<std::string, AnyTensor> saved_variables(const Graph& graph) {
  const auto& state = state_of(graph);
  const Lock lock(state->mutex);
  std::map<std::string, AnyTensor> restored;
  std::map<std::string, AnyTensor> by_name;
  for (Node* node : state->nodes) {
    if (node->is(OpKind::Variable)) by_name.try_emplace(std::string(node->name), Handle{state, {node, 0}});
    if (node->inputs.size() != 2 || (node->type != "Assign" && node->type != "AssignVariableOp")) continue;
    Port source = node->inputs[1];
    while (source.node->is(OpKind::Forward)) source = source.node->inputs[0];
    Node* const variable = variable_behind(node->inputs[0]);
    const AnyArray* names = source.node->type == "RestoreV2" && source.node->inputs.size() == 3
                                ? constant_value(*source.node->inputs[1].node)
                                : nullptr;
    if (variable == nullptr || names == nullptr || source.index >= names->size()) continue;
    restored.try_emplace(std::string(names->as<std::string_view>().data()[source.index]),
                         Handle{state, {variable, 0}});
  }
  if (restored.empty()) return by_name;
  std::set<const Node*> known;
  for (const auto& [name, variable] : restored) known.insert(port_of(variable).node);
  // Those that were added since keep their own names.
  for (const GraphElement& item : graph.get_collection(GraphKeys::global_variables)) {
    Node* const variable = item.is_tensor() ? variable_behind(handle_of(item).port) : nullptr;
    if (variable != nullptr && !known.contains(variable))
      restored.try_emplace(std::string(variable->name), Handle{state, {variable, 0}});
  }
  return restored;
}

/// The caller holds the session's variables. A value that is elsewhere comes to `copy`, which by default
/// lasts for the caller's statement.
inline RawView stored_value(SessionState& session, const Node& variable, Buffer&& copy = {}) {
  return together(session.ranks(), [&] {
    session.check_open();
    return session.read(variable, copy);
  });
}

}  // namespace detail

namespace train {

struct SaverOptions {
  /// By default all that the graph has so far, with the optimizers' own.
  std::vector<AnyTensor> var_list = {};

  /// How many checkpoints of one prefix to keep, whichever Saver wrote them. 0 keeps all.
  int max_to_keep = 5;

  /// More variables, under other names than their own.
  std::map<std::string, AnyTensor> renamed = {};
};

struct SaveOptions {
  std::optional<std::int64_t> global_step = {};  ///< Goes after the prefix and a hyphen.
  bool write_meta_graph = true;
};

/// It adds nothing to the graph.
class Saver {
 public:
  /// For this thread's default graph.
  Saver() : Saver(SaverOptions{}) {}
  explicit Saver(const SaverOptions& options) : Saver(Graph(detail::default_graph()), options) {}

  explicit Saver(const Graph& graph, const SaverOptions& options = {})
      : variables_(options.renamed), max_to_keep_(options.max_to_keep) {
    if (max_to_keep_ < 0)
      detail::fail(Code::InvalidArgument, "max_to_keep must be at least 0, but is ", max_to_keep_);
    for (const AnyTensor& variable : options.var_list) variables_[variable.op().name()] = variable;
    if (variables_.empty()) variables_ = detail::saved_variables(graph);
    for (const auto& [name, variable] : variables_) {
      if (name.empty() || detail::variable_behind(detail::port_of(variable)) == nullptr)
        detail::fail(Code::InvalidArgument, "expected a variable with a name, but got '", variable.name(),
                     "' as '", name, "'");
    }
  }

  /// Returns the checkpoint's prefix. Whenever it fails or is killed, the latest checkpoint is a whole one.
  /// With a communicator every rank calls it, and rank 0 writes.
  std::string save(Session& session, const std::filesystem::path& prefix,
                   const SaveOptions& options = {}) const {
    const std::filesystem::path path =
        options.global_step ? detail::text(prefix.string(), "-", *options.global_step) : prefix.string();
    detail::Ranks* const ranks = detail::session_state(session).ranks();
    detail::together(ranks, [&] {
      write(session, prefix, path, options, ranks == nullptr || ranks->rank() == 0);
      if (ranks != nullptr) ranks->meet(hash_of("save", path), {"the save of '", path.string(), "'"});
    });
    return path.string();
  }

  /// If a name, a dtype, a shape or a checksum is wrong, it changes no variable.
  /// With a communicator every rank calls it, and reads the files.
  void restore(Session& session, const std::filesystem::path& prefix) const {
    detail::together(detail::session_state(session).ranks(), [&] { read(session, prefix); });
  }

 private:
  static std::uint64_t hash_of(const std::string& action, const std::filesystem::path& path) {
    return detail::crc32c(action + path.filename().string());
  }

  void write(Session& session, const std::filesystem::path& prefix, const std::filesystem::path& path,
             const SaveOptions& options, bool is_writer) const {
    using namespace detail;
    if (variables_.empty()) fail(Code::InvalidArgument, "there are no variables to save");
    if (!prefix.has_filename() || (prefix.filename() == "checkpoint" && !options.global_step))
      fail(Code::InvalidArgument, "a checkpoint cannot have the prefix '", prefix.string(), "'");
    CheckpointWriter writer;
    {
      const std::shared_lock between_writes(session_state(session).variables_mutex());
      for (const auto& [name, variable] : variables_) {
        const auto add = [&, &key = name](const RawView& value) {
          is_writer ? writer.add(key, value) : void();
        };
        add(stored_value(session_state(session), node_in(session, variable)));
      }
    }
    if (!is_writer) return;
    CheckpointList list(path.parent_path());
    make_folder(path.parent_path());
    remove_unfinished(path);
    writer.write(path);
    if (options.write_meta_graph) {
      const GraphState& graph = *session_state(session).graph();
      write_file(path.string() + ".meta",
                 encode_meta_graph(graph, proto::encode(Exporter(graph, true).run())));
    }
    record(list, prefix, path);
  }

  void read(Session& session, const std::filesystem::path& prefix) const {
    using namespace detail;
    SessionState& state = session_state(session);
    const CheckpointReader reader(prefix);
    std::vector<std::tuple<NodeState*, Buffer, Dims>> values;
    for (const auto& [name, variable] : variables_) {
      const Node& node = node_in(session, variable);
      const auto& [dtype, shape] = node.outputs[0];
      if (reader.dtype(name) != dtype || !reader.shape(name).is_compatible_with(shape)) {
        fail(Code::InvalidArgument, node, " is ", dtype, " of shape ", shape, ", but '", name, "' in '",
             prefix.string(), "' is ", reader.dtype(name), " of shape ", reader.shape(name));
      }
      const int home = state.home_of(node);
      if (!has_kernel(node) || (home != every_rank && home != state.ranks()->rank())) continue;
      state.check_size(node, dtype, reader.shape(name));
      const AnyArray value = reader.get_tensor(name);
      NodeState& stored = state.state_of(node);
      Buffer memory = stored.allocate(dtype, value.shape());
      stored.copy(memory.data(), value.data(), memory.size());
      values.emplace_back(&stored, std::move(memory), value.shape());
    }
    if (Ranks* ranks = state.ranks())
      ranks->meet(hash_of("restore", prefix), {"the restore of '", prefix.string(), "'"});
    const std::lock_guard alone(state.variables_mutex());
    state.check_open();
    for (auto& [stored, memory, shape] : values) {
      stored->value = std::move(memory);
      stored->shape = shape;
    }
  }

  static const detail::Node& node_in(const Session& session, const AnyTensor& variable) {
    if (variable.graph() != session.graph())
      detail::fail(Code::InvalidArgument, "'", variable.name(), "' is not in the session's graph");
    return *detail::variable_behind(detail::port_of(variable));
  }

  /// What a save to this path left behind when it was killed.
  static void remove_unfinished(const std::filesystem::path& path) {
    std::error_code error;
    const std::string start = path.filename().string() + ".data-";
    for (const auto& file : std::filesystem::directory_iterator(absolute(path).parent_path(), error)) {
      if (file.path().extension() == ".part" && file.path().filename().string().starts_with(start))
        remove(file.path(), error);
    }
  }

  /// Whether a listed checkpoint lies beside `prefix`, and is that alone or with a step.
  static bool is_of(const std::filesystem::path& listed, const std::filesystem::path& prefix) {
    const std::string name = listed.filename().string();
    const std::string start = prefix.filename().string() + "-";
    const bool has_step = name.starts_with(start) && name.size() > start.size() &&
                          name.find_first_not_of("0123456789", start.size()) == name.npos;
    std::error_code error;
    const std::filesystem::path folder = absolute(prefix).parent_path();
    return (has_step || name == prefix.filename()) &&
           equivalent((folder / listed).parent_path(), folder, error);
  }

  /// Old checkpoints go only once the list no longer has them.
  void record(detail::CheckpointList& list, const std::filesystem::path& prefix,
              const std::filesystem::path& path) const {
    list.latest = path.filename().string();
    std::vector<std::string> kept{list.latest};
    std::vector<std::filesystem::path> dropped;
    int count = 1;
    for (auto listed = list.all.rbegin(); listed != list.all.rend(); ++listed) {
      const bool is_own = is_of(*listed, prefix);
      if (is_own && std::filesystem::path(*listed).filename() == list.latest) continue;
      if (is_own && max_to_keep_ > 0 && ++count > max_to_keep_) {
        dropped.push_back(path.parent_path() / *listed);
      } else {
        kept.push_back(*listed);
      }
    }
    list.all.assign(kept.rbegin(), kept.rend());
    list.write();
    for (const std::filesystem::path& old : dropped) {
      detail::CheckpointWriter::remove_shards(old, detail::CheckpointWriter::shards_at(old));
      std::error_code ignored;
      for (const char* ending : {".index", ".meta"}) std::filesystem::remove(old.string() + ending, ignored);
    }
  }

  std::map<std::string, AnyTensor> variables_;
  int max_to_keep_;
};

/// The prefix of the checkpoint that was last saved in a folder, or nothing if none was.
inline std::optional<std::string> latest_checkpoint(const std::filesystem::path& folder) {
  const detail::CheckpointList list(folder);
  if (list.latest.empty()) return std::nullopt;
  // TensorFlow may list a path from which the folder has since been copied.
  for (const std::filesystem::path& prefix :
       {folder / std::filesystem::path(list.latest).filename(), folder / list.latest}) {
    if (std::error_code error; exists(detail::index_path(prefix), error)) return prefix.string();
  }
  detail::fail(Code::NotFound, "'", list.file.string(), "' names the checkpoint '", list.latest,
               "', which is not there");
}

/// Adds the nodes and the collections of a `.meta` file to a graph. Returns a Saver of its variables.
inline Saver import_meta_graph(const Graph& graph, const std::filesystem::path& path, const OpSet& ops,
                               const GraphDefLimits& limits = {}) {
  const std::string bytes = detail::read_file(path, limits.max_file_bytes);
  detail::naming_file(path, [&] {
    detail::proto::guarded([&] { detail::MetaGraph(bytes).import_into(graph, ops, limits); });
  });
  return Saver(graph);
}

}  // namespace train
}  // namespace fuseflow
