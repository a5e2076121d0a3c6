// Saves a session's variables to checkpoints, and restores them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/io/meta_graph.hpp"
#include "fuseflow/plan/prune.hpp"
#include "fuseflow/session/session.hpp"
#include "fuseflow/train/checkpoint_history.hpp"
#include "fuseflow/train/checkpoint_list.hpp"
#include "fuseflow/train/checkpoint_writer.hpp"
#include "fuseflow/train/draws.hpp"
#include "fuseflow/train/saveables.hpp"
#include "fuseflow/train/slab.hpp"

namespace fuseflow {
namespace detail {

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
  /// By default all that the graph has so far, with the optimizers' own, and its mutable tables.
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

  explicit Saver(const Graph& graph, const SaverOptions& options = {}) : max_to_keep_(options.max_to_keep) {
    if (max_to_keep_ < 0)
      detail::fail(Code::InvalidArgument, "max_to_keep must be at least 0, but is ", max_to_keep_);
    for (const auto& [name, variable] : options.renamed) add(name, variable);
    for (const AnyTensor& variable : options.var_list) add(variable.op().name(), variable);
    if (items_.empty()) items_ = detail::saveables_of(graph);
  }

  explicit Saver(detail::Saveables items) : items_(std::move(items)) {}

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
  void add(const std::string& name, const AnyTensor& variable) {
    if (name.empty() || detail::variable_behind(detail::port_of(variable)) == nullptr)
      detail::fail(Code::InvalidArgument, "expected a variable with a name, but got '", variable.name(),
                   "' as '", name, "'");
    const auto listed = items_.find(name);
    if (listed == items_.end()) {
      items_.emplace(name, detail::Saveable{variable});
    } else if (detail::port_of(listed->second.handle) != detail::port_of(variable)) {
      detail::fail(Code::InvalidArgument, "'", listed->second.handle.name(), "' and '", variable.name(),
                   "' would both be saved as '", name, "'");
    }
  }

  static std::uint64_t hash_of(const std::string& action, const std::filesystem::path& path) {
    return detail::crc32c(action + path.filename().string());
  }

  void check_can_save(const std::filesystem::path& prefix, const SaveOptions& options) const {
    if (items_.empty()) detail::fail(Code::InvalidArgument, "there are no variables to save");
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
    for (const auto& [name, item] : items_) {
      const Node& node = node_in(session, item);
      if (!Table::is_table(node)) {
        Buffer copy;
        const RawView value = stored_value(state, node, copy);
        if (writer != nullptr) writer->add(name, value, item.slice);
      } else if (writer != nullptr) {
        const auto [keys, values] = Tables::of(state, node).contents();
        writer->add(name, raw_view(keys));
        writer->add(item.values_name, raw_view(values));
      }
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

  struct Restored {
    std::string_view name;
    DType dtype;
    detail::TensorSlice slice;
    detail::NodeState* stored;
    detail::Buffer memory = {};
  };

  /// Gives memory to those that are a variable's first value. So a variable keeps at most one slab alive.
  static void place_side_by_side(detail::SessionState& state, std::vector<Restored>& values) {
    std::vector<Restored*> firsts;
    std::vector<std::size_t> sizes;
    const std::shared_lock between_writes(state.variables_mutex());
    for (Restored& value : values) {
      if (value.stored->value.data() != nullptr || value.stored->heap != nullptr ||
          value.dtype == DType::String)
        continue;
      firsts.push_back(&value);
      sizes.push_back(static_cast<std::size_t>(detail::dense_bytes(value.dtype, value.slice.shape())));
    }
    std::vector<detail::Buffer> buffers = detail::Slab::cut(sizes);
    for (std::size_t i = 0; i < buffers.size(); ++i) firsts[i]->memory = std::move(buffers[i]);
  }

  void read(Session& session, const std::filesystem::path& prefix) const {
    using namespace detail;
    SessionState& state = session_state(session);
    const CheckpointReader reader(prefix);
    std::vector<Restored> values;
    std::vector<std::pair<Table*, Table>> tables;
    for (const auto& [name, item] : items_) {
      const Node& node = node_in(session, item);
      if (Table::is_table(node)) {
        tables.emplace_back(&Tables::of(state, node), Table(node))
            .second.fill(node, raw_view(reader.get_tensor(name)),
                         raw_view(reader.get_tensor(item.values_name)));
        continue;
      }
      const TensorSlice slice = item.slice.value_or(TensorSlice::all_of(reader.shape(name)));
      const auto& [dtype, shape] = node.outputs[0];
      if (reader.dtype(name) != dtype || reader.shape(name) != slice.whole ||
          !slice.shape().is_compatible_with(shape)) {
        fail(Code::InvalidArgument, node, " is ", item.slice ? "a part of " : "", dtype, " of shape ",
             item.slice ? slice.whole : shape, ", but '", name, "' in '", prefix.string(), "' is ",
             reader.dtype(name), " of shape ", reader.shape(name));
      }
      const int home = state.home_of(node);
      if (!has_kernel(node) || (home != every_rank && home != state.ranks()->rank())) continue;
      state.check_size(node, dtype, slice.shape());
      reader.check_sizes(name, reader.find(name));
      values.push_back({name, dtype, slice, &state.state_of(node)});
    }
    place_side_by_side(state, values);
    for (Restored& value : values)
      value.memory =
          memory_for(*value.stored, reader.get_slice(value.name, value.slice, std::move(value.memory)));
    const DrawCounters counters(state);
    if (Ranks* ranks = state.ranks())
      ranks->meet(hash_of("restore", prefix), {"the restore of '", prefix.string(), "'"});
    const std::lock_guard alone(state.variables_mutex());
    state.check_open();
    counters.resume(reader.index_.draws, items_.size() - tables.size());
    for (Restored& value : values) {
      value.stored->value = std::move(value.memory);
      value.stored->shape = value.slice.shape();
    }
    for (auto& [stored, table] : tables) *stored = std::move(table);
  }

  /// A value's elements, in memory that suits a variable.
  static detail::Buffer memory_for(const detail::NodeState& variable, AnyArray value) {
    if (variable.heap == nullptr) return std::move(value).release();
    detail::Buffer on_device = variable.allocate(value.dtype(), value.shape());
    variable.copy(on_device.data(), value.data(),
                  static_cast<std::size_t>(detail::dense_bytes(value.dtype(), value.shape())));
    return on_device;
  }

  static const detail::Node& node_in(const Session& session, const detail::Saveable& item) {
    if (item.handle.graph() != session.graph())
      detail::fail(Code::InvalidArgument, "'", item.handle.name(), "' is not in the session's graph");
    return item.node();
  }

  detail::Saveables items_;
  int max_to_keep_ = 0;
  std::shared_ptr<detail::CheckpointHistory> history_ = std::make_shared<detail::CheckpointHistory>();
};

/// Adds the nodes and the collections of a `.meta` file, binary or text, to a graph. Returns a Saver of its
/// variables.
inline Saver import_meta_graph(const Graph& graph, const std::filesystem::path& path, const OpSet& ops,
                               const GraphDefLimits& limits = {}) {
  const std::string bytes = detail::read_file(path, limits.max_file_bytes);
  detail::naming_file(path, [&] {
    detail::proto::with_wire_format(detail::proto::Type::MetaGraph, bytes, [&](std::string_view message) {
      detail::MetaGraph(message).import_into(graph, ops, limits);
    });
  });
  return Saver(graph);
}

}  // namespace train
}  // namespace fuseflow
