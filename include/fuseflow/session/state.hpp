// What a Session shares with its callables, which may outlive it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <string_view>

#include "fuseflow/core/fork_hook.hpp"
#include "fuseflow/core/lean_vector.hpp"
#include "fuseflow/core/unique_ptr.hpp"
#include "fuseflow/engine/thread_pool.hpp"
#include "fuseflow/graph/device_name.hpp"
#include "fuseflow/graph/state.hpp"
#include "fuseflow/kernel/workers.hpp"
#include "fuseflow/session/fair_mutex.hpp"
#include "fuseflow/session/options.hpp"

namespace fuseflow::detail {

class Journal;

/// What a session remembers of a variable or a stateful op.
struct NodeState {
  /// Memory that suits `value`.
  Buffer allocate(DType dtype, const Dims& extents) const {
    return heap != nullptr ? Buffer(static_cast<std::size_t>(dense_bytes(dtype, extents)), *heap)
                           : Buffer(dtype, extents);
  }

  /// Between such memory and the host's.
  void copy(void* to, const void* from, std::size_t bytes) const {
    heap != nullptr ? heap->copy(to, from, bytes) : void(std::memcpy(to, from, bytes));
  }

  Heap* heap = nullptr;  ///< For a variable on a GPU.
  Buffer value;          ///< Dense and row-major. It has no memory until the variable is initialized.
  Buffer spare;          ///< Takes a write that might fail, and then changes places with `value`.
  Dims shape;
  bool is_kept = false;  ///< Whether control flow needs the next write to leave the old value in `spare`.
  Journal* journal = nullptr;  ///< If there is one, a patch may fill it instead, and clear `is_kept`.
  std::atomic<std::uint64_t> draws = 0;
  bool is_half_written = false;  ///< While a run writes to `value` in place.
};

class SessionState {
 public:
  FUSEFLOW_API explicit SessionState(const std::shared_ptr<GraphState>& graph);
  FUSEFLOW_API ~SessionState();

  /// Replaces the default options, before the first run. Only a program that calls it compiles a thread pool.
  FUSEFLOW_LAZY void configure(const SessionOptions& options);

  const std::shared_ptr<GraphState>& graph() const noexcept { return graph_; }
  /// Without the name and the device.
  const SessionOptions& options() const noexcept { return options_; }
  Placement placement() const noexcept {
    return {device_, options_.allow_soft_placement, options_.log_device_placement, ranks()};
  }
  Ranks* ranks() const noexcept { return options_.communicator.get(); }

  /// The rank that a node is placed on, or `every_rank`.
  int home_of(const Node& node) const {
    return ranks() != nullptr ? ranks()->home_of(node, options_.allow_soft_placement) : every_rank;
  }
  std::int64_t seed() const noexcept { return seed_; }
  Workers workers() const noexcept { return workers_; }

  /// Held by each run that reads variables, and held alone by one that writes them.
  FairSharedMutex& variables_mutex() noexcept { return variables_mutex_; }

  /// It stays at one address for the life of the session.
  FUSEFLOW_API NodeState& state_of(const Node& node);

  /// A variable's value in the host's memory: in place, or else in `copy`. Throws if it has none. If it is
  /// placed on one rank, all must ask. The caller holds the variables.
  FUSEFLOW_API RawView read(const Node& variable, Buffer& copy, const NodeState* old_value = nullptr);

  /// Calls `use` with the session's one set of tables, which only it may change meanwhile. It is a template
  /// so that a program without tables compiles none.
  template <class Tables>
  auto with_tables(const auto& use) {
    const std::lock_guard lock(nodes_mutex_);
    if (tables_ == nullptr) tables_ = std::make_shared<Tables>();
    return use(*static_cast<Tables*>(tables_.get()));
  }

  /// Waits for the runs that use variables, and frees the variables.
  FUSEFLOW_API void close();

  /// Throws if a value of `node` would pass the memory limit.
  void check_size(const Node& node, DType dtype, const Dims& shape) const {
    if (const std::int64_t bytes = dense_bytes(dtype, shape); bytes < 0 || bytes > options_.memory_limit)
      refuse_size(node, dtype, shape);
  }

  void check_open() const {
    if (closed_.load(std::memory_order_relaxed)) fail(Code::FailedPrecondition, label_, " is closed");
  }

 private:
  friend ForkHook;

  [[noreturn]] FUSEFLOW_COLD void refuse_size(const Node& node, DType dtype, const Dims& shape) const {
    fail(Code::ResourceExhausted, node, ": ", dtype, " of shape ", shape,
         " is too large for the memory limit of ", options_.memory_limit, " bytes");
  }

  /// A fork takes the locks, so that the child gets the session as it is between writes.
  FUSEFLOW_API void at_fork(ForkStage stage);

  std::shared_ptr<GraphState> graph_;
  std::string label_ = "the session";
  std::string device_;
  SessionOptions options_;
  std::int64_t seed_;
  UniquePtr<ThreadPool> pool_;
  Workers workers_;
  std::atomic<bool> closed_ = false;

  FairSharedMutex variables_mutex_;
  std::mutex nodes_mutex_;
  LeanVector<UniquePtr<NodeState>> nodes_;  ///< By id.
  std::shared_ptr<void> tables_;

  bool fork_holds_variables_ = false;
  ForkHook fork_hook_{*this};
};

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API SessionState::SessionState(const std::shared_ptr<GraphState>& graph)
    : graph_(graph),
      // The address tells apart sessions, and with address randomization processes, that start together.
      seed_(static_cast<std::int64_t>(
          static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count()) ^
          (reinterpret_cast<std::uintptr_t>(this) * std::uint64_t{0x9e3779b97f4a7c15}))) {}

FUSEFLOW_LAZY void SessionState::configure(const SessionOptions& options) {
  if (!options.name.empty()) label_ = text("session '", options.name, "'");
  device_ = options.device;
  options_ = options;
  options_.name = options_.device = {};
  if (!device_.empty() && !names_cpu(device_)) {
    if (installed_devices() == nullptr)
      fail(Code::InvalidArgument, "there is no device '", device_, "': ", without_devices);
    installed_devices()->check(device_);
  }
  if (options.threads < 1) {
    fail(Code::InvalidArgument, "a session needs at least 1 thread, but got ", options.threads);
  }
  workers_ = options.pool.workers;
  if (options.threads == 1) return;
  if (workers_.threads() > 1)
    fail(Code::InvalidArgument, "a session takes either threads or a pool, but got both");
  pool_ = UniquePtr<ThreadPool>(new ThreadPool(options.threads));
  workers_ = Workers(*pool_);
}

[[gnu::cold]] FUSEFLOW_API SessionState::~SessionState() = default;

[[gnu::cold]] FUSEFLOW_API NodeState& SessionState::state_of(const Node& node) {
  const std::lock_guard lock(nodes_mutex_);
  const auto id = static_cast<std::size_t>(node.origin);
  nodes_.grow(id + 1);
  if (nodes_[id] != nullptr) return *nodes_[id];
  Devices* const devices = node.is(OpKind::Variable) ? installed_devices() : nullptr;
  Heap* const heap = devices != nullptr ? devices->heap_of(node, placement()) : nullptr;
  (nodes_[id] = UniquePtr<NodeState>(new NodeState))->heap = heap;
  return *nodes_[id];
}

FUSEFLOW_API RawView SessionState::read(const Node& variable, Buffer& copy, const NodeState* old_value) {
  const int home = home_of(variable);
  if (home != every_rank && home != ranks()->rank()) return ranks()->share(variable, home, {}, copy);
  const NodeState& state = old_value != nullptr ? *old_value : state_of(variable);
  if (state.value.data() == nullptr)
    fail(Code::FailedPrecondition, variable, " is read before it is initialized");
  RawView value = dense_layout(variable.outputs[0].dtype, state.shape);
  value.data = state.heap != nullptr ? (copy = Buffer(state.value.size())).data() : state.value.data();
  if (state.heap != nullptr) state.copy(value.data, state.value.data(), state.value.size());
  return home != every_rank ? ranks()->share(variable, home, value, copy) : value;
}

[[gnu::cold]] FUSEFLOW_API void SessionState::close() {
  const std::lock_guard runs(variables_mutex_);
  const std::lock_guard plans(nodes_mutex_);
  closed_ = true;
  tables_ = nullptr;
  for (const UniquePtr<NodeState>& node : nodes_) {
    if (node == nullptr) continue;
    node->value = {};
    node->spare = {};
  }
}

[[gnu::cold]] FUSEFLOW_API void SessionState::at_fork(ForkStage stage) {
  // A run may last for hours, or may itself be waiting for the thread that forks.
  constexpr std::chrono::seconds patience(1);
  switch (stage) {
    case ForkStage::LockVariables:
      fork_holds_variables_ =
          variables_mutex_.try_lock_shared_until(FairSharedMutex::Clock::now() + patience);
      return;
    case ForkStage::LockGraphs:
      return graph_->mutex.lock();
    case ForkStage::LockTheRest:
      return nodes_mutex_.lock();
    case ForkStage::InParent:
      nodes_mutex_.unlock();
      graph_->mutex.unlock();
      if (fork_holds_variables_) variables_mutex_.unlock_shared();
      return;
    case ForkStage::InChild:
      for (const UniquePtr<NodeState>& node : nodes_) {
        if (node != nullptr && node->is_half_written && !fork_holds_variables_) node->value = {};
      }
      nodes_mutex_.unlock();
      new (&graph_->mutex) std::recursive_mutex();  // Only its owner may unlock it, which has a new id here.
      return variables_mutex_.reset(fork_holds_variables_);
  }
}

#endif

}  // namespace fuseflow::detail
