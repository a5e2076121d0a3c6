// Saves a session's variables to checkpoints, and restores them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/io/meta_graph.hpp"
#include "fuseflow/plan/prune.hpp"
#include "fuseflow/session/session.hpp"
#include "fuseflow/tf/parts.hpp"
#include "fuseflow/train/checkpoint_history.hpp"
#include "fuseflow/train/checkpoint_list.hpp"
#include "fuseflow/train/checkpoint_writer.hpp"
#include "fuseflow/train/draws.hpp"

namespace fuseflow {
namespace detail {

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

/// The caller holds the session's variables. A value that is elsewhere comes to `copy`.
inline RawView stored_value(SessionState& session, const Node& variable, Buffer& copy) {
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

  /// How many of its own checkpoints of one prefix to keep. 0 keeps all.
  int max_to_keep = 5;

  /// More variables, under other names than their own.
  std::map<std::string, AnyTensor> renamed = {};
};

struct SaveOptions {
  std::optional<std::int64_t> global_step = {};  ///< Goes after the prefix and a hyphen.
  bool write_meta_graph = true;
};

/// It adds nothing to the graph. It deletes only checkpoints that it, or a copy of it, wrote or adopted.
class Saver {
 public:
  /// For this thread's default graph.
  Saver() : Saver(SaverOptions{}) {}
  explicit Saver(const SaverOptions& options) : Saver(Graph(detail::default_graph()), options) {}

  explicit Saver(const Graph& graph, const SaverOptions& options = {})
      : variables_(options.renamed), max_to_keep_(options.max_to_keep) {
    if (max_to_keep_ < 0)
      detail::fail(Code::InvalidArgument, "max_to_keep must be at least 0, but is ", max_to_keep_);
    for (const AnyTensor& variable : options.var_list) {
      const auto& [name, listed] = *variables_.try_emplace(variable.op().name(), variable).first;
      if (detail::port_of(listed) != detail::port_of(variable))
        detail::fail(Code::InvalidArgument, "'", listed.name(), "' and '", variable.name(),
                     "' would both be saved as '", name, "'");
    }
    if (variables_.empty()) variables_ = detail::saved_variables(graph);
    for (const auto& [name, variable] : variables_) {
      if (name.empty() || detail::variable_behind(detail::port_of(variable)) == nullptr)
        detail::fail(Code::InvalidArgument, "expected a variable with a name, but got '", variable.name(),
                     "' as '", name, "'");
    }
  }

  /// Returns the checkpoint's prefix. Whenever it fails or is killed, the latest checkpoint is a whole one.
  /// Saves to one folder take turns. With a communicator every rank calls it, and rank 0 writes.
  std::string save(Session& session, const std::filesystem::path& prefix,
                   const SaveOptions& options = {}) const {
    const std::filesystem::path path =
        options.global_step ? detail::text(prefix.string(), "-", *options.global_step) : prefix.string();
    detail::Ranks* const ranks = detail::session_state(session).ranks();
    detail::together(ranks, [&] {
      check_can_save(prefix, options);
      if (ranks == nullptr || ranks->rank() == 0) {
        write(session, prefix, path, options);
      } else {
        copy_state(session, nullptr);
      }
      if (ranks != nullptr) ranks->meet(hash_of("save", path), {"the save of '", path.string(), "'"});
    });
    return path.string();
  }

  /// If a name, a dtype, a shape or a checksum is wrong, it changes no variable.
  /// With a communicator every rank calls it, and reads the files.
  void restore(Session& session, const std::filesystem::path& prefix) const {
    detail::together(detail::session_state(session).ranks(), [&] { read(session, prefix); });
  }

  /// Adopts checkpoints, such as `all_checkpoints(folder)` after a restart, which come from the oldest. Later
  /// saves count them towards `max_to_keep`, and delete them in their turn.
  void recover_last_checkpoints(const std::vector<std::string>& prefixes) { history_->adopt(prefixes); }

 private:
  static std::uint64_t hash_of(const std::string& action, const std::filesystem::path& path) {
    return detail::crc32c(action + path.filename().string());
  }

  void check_can_save(const std::filesystem::path& prefix, const SaveOptions& options) const {
    if (variables_.empty()) detail::fail(Code::InvalidArgument, "there are no variables to save");
    if (!prefix.has_filename() || (prefix.filename() == "checkpoint" && !options.global_step))
      detail::fail(Code::InvalidArgument, "a checkpoint cannot have the prefix '", prefix.string(), "'");
  }

  /// A rank that has no writer only shares what is placed on it.
  void copy_state(Session& session, detail::CheckpointWriter* writer) const {
    using namespace detail;
    SessionState& state = session_state(session);
    const DrawCounters counters(state);
    const std::shared_lock between_writes(state.variables_mutex());
    const DrawCounts draws = counters.counts();
    if (writer != nullptr) writer->add_draws(draws);
    for (const auto& [name, variable] : variables_) {
      Buffer copy;
      const RawView value = stored_value(state, node_in(session, variable), copy);
      if (writer != nullptr) writer->add(name, value);
    }
  }

  void write(Session& session, const std::filesystem::path& prefix, const std::filesystem::path& path,
             const SaveOptions& options) const {
    using namespace detail;
    const CheckpointFolder folder(folder_of(path));
    CheckpointList list(path.parent_path());
    CheckpointWriter writer(folder, path);
    copy_state(session, &writer);
    if (options.write_meta_graph) {
      const GraphState& graph = *session_state(session).graph();
      writer.add_meta_graph(meta_graph_message(graph, Exporter(graph, true).run()));
    }
    writer.commit();
    list.add(path.filename().string());
    list.write();
    folder.sync();
    if (max_to_keep_ == 0) return;

    // Old checkpoints stay listed until they are gone, so that a restart can still adopt them.
    history_->add_newest(path);
    const std::vector<std::string> surplus =
        history_->take_surplus(prefix, static_cast<std::size_t>(max_to_keep_));
    for (const std::string& name : surplus) {
      list.forget(name);
      folder.remove_checkpoint(name);
    }
    if (!surplus.empty()) list.write();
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
      NodeState& stored = state.state_of(node);
      values.emplace_back(&stored, load(reader, name, stored), reader.shape(name));
    }
    const DrawCounters counters(state);
    if (Ranks* ranks = state.ranks())
      ranks->meet(hash_of("restore", prefix), {"the restore of '", prefix.string(), "'"});
    const std::lock_guard alone(state.variables_mutex());
    state.check_open();
    counters.resume(reader.index_.draws, variables_.size());
    for (auto& [stored, memory, shape] : values) {
      stored->value = std::move(memory);
      stored->shape = shape;
    }
  }

  /// A tensor in memory that suits a variable.
  static detail::Buffer load(const CheckpointReader& reader, const std::string& name,
                             const detail::NodeState& variable) {
    const CheckpointReader::Stored stored = reader.open(name);
    detail::Buffer on_host(stored.entry.dtype, stored.entry.shape);
    stored.read_numbers(on_host.data());
    if (variable.heap == nullptr) return on_host;
    detail::Buffer on_device = variable.allocate(stored.entry.dtype, stored.entry.shape);
    variable.copy(on_device.data(), on_host.data(), on_host.size());
    return on_device;
  }

  static const detail::Node& node_in(const Session& session, const AnyTensor& variable) {
    if (variable.graph() != session.graph())
      detail::fail(Code::InvalidArgument, "'", variable.name(), "' is not in the session's graph");
    return *detail::variable_behind(detail::port_of(variable));
  }

  std::map<std::string, AnyTensor> variables_;
  int max_to_keep_;
  std::shared_ptr<detail::CheckpointHistory> history_ = std::make_shared<detail::CheckpointHistory>();
};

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
