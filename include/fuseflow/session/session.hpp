// Runs a graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/graph/handles.hpp"
#include "fuseflow/graph/runner.hpp"
#include "fuseflow/session/callable.hpp"
#include "fuseflow/session/plan_cache.hpp"

namespace fuseflow {
namespace detail {
inline SessionState& session_state(Session& session);
}

/// Holds the values of a graph's variables, and plans for the sets of feeds and fetches that it ran last.
/// Any number of threads may use it at once.
class Session final : public detail::Runner {
 public:
  /// On this thread's default graph.
  FUSEFLOW_API Session();
  FUSEFLOW_LAZY explicit Session(const SessionOptions& options);

  /// On the given graph.
  FUSEFLOW_API explicit Session(const Graph& graph);
  FUSEFLOW_LAZY explicit Session(const Graph& graph, const SessionOptions& options);

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  FUSEFLOW_API ~Session();

  Graph graph() const { return Graph(state_->graph()); }

  /// Makes this the session of `eval()` and `Operation::run()`, on this thread.
  SessionGuard as_default() { return SessionGuard(*this); }

  /// Frees the variables and the plans. Later runs fail, those of callables too.
  FUSEFLOW_API void close();

  /// Runs what `fetches` need, and gives their values in the same structure: see session/fetch.hpp.
  template <class Fetches>
  auto run(const Fetches& fetches, const Feeds& feeds = {}, RunOptions options = {}) {
    return detail::together(state_->ranks(), [&] {
      if constexpr (detail::SingleFetch<Fetches>) {
        const detail::Port port = detail::port_in(open_graph(), fetches);
        return run_ports(fetches, {&port, 1}, feeds, options);
      } else if constexpr (detail::check_fetchable<Fetches>()) {
        return run_ports(fetches, detail::ports_of(open_graph(), fetches), feeds, options);
      }
    });
  }

  // The forms for braces are templates only so that a program that lacks them does not compile them.
  template <std::same_as<Fetch> Item = Fetch>
  std::vector<AnyArray> run(std::initializer_list<Fetch> fetches, const Feeds& feeds = {},
                            RunOptions options = {}) {
    return run(detail::Span<const Item>(fetches), feeds, options);
  }

  /// Plans `fetches` as a function of `feeds`: a tuple or a run-time list of tensors or their names.
  template <class Fetches, class FeedList = std::tuple<>>
  auto make_callable(const Fetches& fetches, const FeedList& feeds = {}) {
    if constexpr (detail::check_fetchable<Fetches>() && detail::check_fetchable<FeedList>()) {
      const std::vector<detail::Port> ports = detail::ports_of(open_graph(), fetches);
      auto executable =
          plan(detail::ports_of(open_graph(), feeds), ports, detail::hints_for<Fetches>(), false);
      return Callable<decltype(detail::keep_fetches(fetches)), decltype(detail::keep_fetches(feeds))>(
          std::move(executable), detail::keep_fetches(fetches), ports.size());
    }
  }

  template <class Fetches>
  auto make_callable(const Fetches& fetches, std::initializer_list<Fetch> feeds) {
    return make_callable(fetches, detail::Span<const Fetch>(feeds));
  }

  template <class FeedList = detail::Span<const Fetch>>
  auto make_callable(std::initializer_list<Fetch> fetches, const FeedList& feeds = {}) {
    return make_callable(detail::Span<const Fetch>(fetches), feeds);
  }

  template <std::same_as<Fetch> Item = Fetch>
  auto make_callable(std::initializer_list<Fetch> fetches, std::initializer_list<Fetch> feeds) {
    return make_callable(detail::Span<const Item>(fetches), detail::Span<const Item>(feeds));
  }

 private:
  friend detail::SessionState& detail::session_state(Session& session);

  const std::shared_ptr<detail::GraphState>& graph_state() const override { return state_->graph(); }
  FUSEFLOW_API AnyArray evaluate(detail::Port fetch, const Feeds& feeds, detail::Hints hints) override;
  FUSEFLOW_API void execute(detail::Node* target, const Feeds& feeds) override;

  const detail::GraphState& open_graph() const {
    state_->check_open();
    return *state_->graph();
  }

  template <class Fetches>
  detail::Fetched<Fetches> run_ports(const Fetches& fetches, detail::Span<const detail::Port> ports,
                                     const Feeds& feeds, RunOptions options) {
    return detail::assemble_values(fetches, ports.size(), [&](AnyArray* arrays) {
      fetch_into(arrays, ports, feeds, detail::hints_for<Fetches>(), options);
    });
  }

  FUSEFLOW_API void fetch_into(AnyArray* arrays, detail::Span<const detail::Port> fetches, const Feeds& feeds,
                               detail::Hints hints, RunOptions options = {});
  FUSEFLOW_API std::shared_ptr<detail::Executable> cached_plan(detail::Span<const detail::Port> fetches,
                                                               const Feeds& feeds, detail::Hints hints,
                                                               bool is_watched, detail::Deadline deadline);
  FUSEFLOW_API std::shared_ptr<detail::Executable> add_plan(detail::Span<const detail::Port> fetches,
                                                            const Feeds& feeds, detail::Hints hints,
                                                            bool is_watched, detail::Deadline deadline);
  FUSEFLOW_API std::shared_ptr<detail::Executable> plan(detail::Span<const detail::Port> feeds,
                                                        detail::Span<const detail::Port> fetches,
                                                        detail::Hints hints, bool is_watched,
                                                        detail::Deadline deadline = {}) const;

  std::shared_ptr<detail::SessionState> state_;

  // The graph's mutex guards these, as planning needs it anyway.
  detail::PlanCache plans_;
  std::uint64_t shape_epoch_ = 0;  ///< The graph's, when those were made.
  detail::PlanCache::Key key_;     ///< Kept for its memory.
};

inline detail::SessionState& detail::session_state(Session& session) { return *session.state_; }

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API Session::Session(const Graph& graph)
    : state_(new detail::SessionState(detail::state_of(graph))) {}

[[gnu::cold]] FUSEFLOW_API Session::Session() : Session(Graph(detail::default_graph())) {}

FUSEFLOW_LAZY Session::Session(const Graph& graph, const SessionOptions& options) : Session(graph) {
  state_->configure(options);
}

FUSEFLOW_LAZY Session::Session(const SessionOptions& options) : Session() { state_->configure(options); }

[[gnu::cold]] FUSEFLOW_API Session::~Session() = default;

FUSEFLOW_API void Session::close() {
  state_->close();
  const detail::Lock lock(state_->graph()->mutex);
  plans_.clear();
}

FUSEFLOW_API AnyArray Session::evaluate(detail::Port fetch, const Feeds& feeds, detail::Hints hints) {
  AnyArray array;
  detail::together(state_->ranks(), [&] {
    state_->check_open();
    fetch_into(&array, {&fetch, 1}, feeds, hints);
  });
  return array;
}

FUSEFLOW_API void Session::execute(detail::Node* target, const Feeds& feeds) {
  evaluate({target, detail::Port::no_output}, feeds, {});
}

FUSEFLOW_API void Session::fetch_into(AnyArray* arrays, detail::Span<const detail::Port> fetches,
                                      const Feeds& feeds, detail::Hints hints, RunOptions options) {
  const auto deadline =
      detail::Deadline::after(options.timeout.count() != 0 ? options.timeout : state_->options().timeout);
  const bool is_watched = options.observer != nullptr && options.observer->sees_values();
  const std::shared_ptr<detail::Executable> executable =
      cached_plan(fetches, feeds, hints, is_watched, deadline);
  const detail::Execution::Lease execution(*executable);
  execution->limit_time(deadline);
  execution->observe(options.observer);
  for (const Feed& item : feeds) execution->feed_item(item);
  execution->collect(arrays);
}

FUSEFLOW_API std::shared_ptr<detail::Executable> Session::cached_plan(
    detail::Span<const detail::Port> fetches, const Feeds& feeds, detail::Hints hints, bool is_watched,
    detail::Deadline deadline) {
  const detail::GraphState& graph = *state_->graph();
  const detail::Lock lock(graph.mutex);
  if (std::exchange(shape_epoch_, graph.shape_epoch) != graph.shape_epoch) plans_.clear();

  const auto word_for = [](detail::Port port) {
    return static_cast<std::uint64_t>(port.node->id) << 32U | static_cast<std::uint32_t>(port.index);
  };
  const std::size_t words = 2 + feeds.size() + fetches.size();
  key_.shrink(words);
  key_.grow(words);
  std::uint64_t* next = key_.data();
  *next++ = reinterpret_cast<std::uintptr_t>(hints.data());
  *next++ = 2 * feeds.size() + (is_watched ? 1 : 0);
  for (const Feed& item : feeds) *next++ = word_for(item.port(graph));
  for (const detail::Port fetch : fetches) *next++ = word_for(fetch);
  if (const std::shared_ptr<detail::Executable>* found = plans_.find(key_)) return *found;
  return add_plan(fetches, feeds, hints, is_watched, deadline);
}

/// Under the key that `cached_plan` has just made.
[[gnu::cold]] FUSEFLOW_API std::shared_ptr<detail::Executable> Session::add_plan(
    detail::Span<const detail::Port> fetches, const Feeds& feeds, detail::Hints hints, bool is_watched,
    detail::Deadline deadline) {
  detail::LeanVector<detail::Port> fed;
  for (const Feed& item : feeds) fed.push_back(item.port(*state_->graph()));
  const detail::PlanCache::Key key = key_;  // Folding may call a custom op that runs this session.
  std::shared_ptr<detail::Executable> executable = plan(fed, fetches, hints, is_watched, deadline);
  plans_.add(key, executable);
  return executable;
}

[[gnu::cold]] FUSEFLOW_API std::shared_ptr<detail::Executable> Session::plan(
    detail::Span<const detail::Port> feeds, detail::Span<const detail::Port> fetches, detail::Hints hints,
    bool is_watched, detail::Deadline deadline) const {
  detail::check_not_empty(*state_->graph());
  for (const detail::Port feed : feeds) {
    if (feed.index == detail::Port::no_output) {
      detail::fail(Code::InvalidArgument, "cannot feed '", feed, "': it is an operation, not a tensor");
    }
  }
  using enum detail::Planning;
  const detail::Planning planning = is_watched                   ? Observed
                                    : state_->options().optimize ? Optimized
                                                                 : AsWritten;
  return std::shared_ptr<detail::Executable>(
      new detail::Executable(state_, feeds, fetches, hints, planning, deadline));
}

#endif

}  // namespace fuseflow
