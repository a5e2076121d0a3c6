// What each thread has open: default graphs, default sessions and scopes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/core/per_thread.hpp"
#include "fuseflow/graph/state.hpp"

namespace fuseflow {

/// Whether `get_variable` creates a variable, finds one, or does whichever is needed.
enum class Reuse : std::uint8_t { No, Yes, Auto };

namespace detail {

class Runner;

/// Keeps a value on top of a stack for as long as it lives. They may end in any order, on their own thread.
template <class T>
class StackFrame {
 public:
  StackFrame(StackFrame*& top, T value)
      : value_(std::move(value)), top_(top), outer_(std::exchange(top, this)) {}
  StackFrame(const StackFrame&) = delete;
  StackFrame& operator=(const StackFrame&) = delete;

  FUSEFLOW_NOINLINE ~StackFrame() {
    StackFrame** link = &top_;
    while (*link != this) link = &(*link)->outer_;
    *link = outer_;
  }

  const T& value() const noexcept { return value_; }
  const StackFrame* outer() const noexcept { return outer_; }

 private:
  T value_;
  StackFrame*& top_;
  StackFrame* outer_;
};

/// A branch of a `cond` or the inside of a `while_loop`, while it is being built.
class Branch {
 public:
  /// What stands inside for a tensor or an op from outside.
  virtual Port capture(Port outside) = 0;

  int id = 0;
  Node* pivot = nullptr;  ///< Runs exactly when the branch does. Every node inside waits for it.

 protected:
  ~Branch() = default;
};

/// What new nodes of one graph inherit. Each scope starts as a copy of the one around it.
struct Scope {
  std::shared_ptr<GraphState> graph;
  std::string prefix;  ///< Empty, or ends in a slash.
  std::string device;
  std::vector<Node*> control_inputs;
  Branch* branch = nullptr;

  bool hidden = false;          ///< Whether they are parts of another node, and so claim no names.
  const Node* whole = nullptr;  ///< If they are, the node whose name and type they go by, if not their own.

  std::string variable_prefix;  ///< Empty, or ends in a slash.
  Reuse reuse = Reuse::No;
  std::shared_ptr<UniqueNames> variable_scopes;  ///< Those opened directly inside; null at the root.
};

struct ThreadContext {
  std::shared_ptr<GraphState> own_graph;  ///< The default when no other is; made on first use.
  StackFrame<std::shared_ptr<GraphState>>* graphs = nullptr;
  StackFrame<Runner*>* sessions = nullptr;
  StackFrame<Scope>* scopes = nullptr;
  Scope root;
};

// A static inside a visible function is the one form of thread_local that shared libraries do not duplicate.
FUSEFLOW_SHARED inline ThreadContext& thread_context() {
  static thread_local constinit PerThread<ThreadContext> context;
  return context.get();
}

FUSEFLOW_API std::shared_ptr<GraphState> new_graph();
FUSEFLOW_API const std::shared_ptr<GraphState>& default_graph();

/// This thread's innermost scope of a graph.
inline const Scope& current_scope(const GraphState& graph) {
  const ThreadContext& context = thread_context();
  for (const StackFrame<Scope>* frame = context.scopes; frame != nullptr; frame = frame->outer()) {
    if (frame->value().graph.get() == &graph) return frame->value();
  }
  return context.root;
}

/// A copy of the current scope, to change and then open.
FUSEFLOW_API Scope inner_scope(const std::shared_ptr<GraphState>& graph);

/// Checks a name, puts it under the current scope and makes it unique. A name that ends in a slash is taken
/// as it stands, less the slash.
FUSEFLOW_API std::string_view claim_name(GraphState& graph, std::string_view name);

/// The prefix of a new name scope. The empty name is the root, and a trailing slash re-enters a scope.
FUSEFLOW_API std::string claim_prefix(GraphState& graph, std::string_view name);

/// The current scope with a new name scope opened in it.
FUSEFLOW_API Scope named_scope(const std::shared_ptr<GraphState>& graph, std::string_view name);

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API std::shared_ptr<GraphState> new_graph() {
  return std::shared_ptr<GraphState>(new GraphState);
}

FUSEFLOW_API const std::shared_ptr<GraphState>& default_graph() {
  ThreadContext& context = thread_context();
  if (context.graphs != nullptr) return context.graphs->value();
  if (context.own_graph == nullptr) context.own_graph = new_graph();
  return context.own_graph;
}

FUSEFLOW_API Scope inner_scope(const std::shared_ptr<GraphState>& graph) {
  Scope scope = current_scope(*graph);
  scope.graph = graph;
  return scope;
}

FUSEFLOW_API std::string_view claim_name(GraphState& graph, std::string_view name) {
  const Scope& scope = current_scope(graph);
  if (scope.hidden) return scope.whole != nullptr ? scope.whole->name : keep(graph.arena, name);
  const std::string& prefix = scope.prefix;
  const bool exact = name.ends_with('/');
  check_name(name, !exact && !prefix.empty());
  const Lock lock(graph.mutex);
  if (exact) return graph.names.claim_exactly(name.substr(0, name.size() - 1));
  return prefix.empty() ? graph.names.claim(name) : graph.names.claim(text(prefix, name));
}

FUSEFLOW_API std::string claim_prefix(GraphState& graph, std::string_view name) {
  if (name.empty()) return {};
  if (!name.ends_with('/')) return text(claim_name(graph, name), "/");
  check_name(name, false);
  return std::string(name);
}

FUSEFLOW_API Scope named_scope(const std::shared_ptr<GraphState>& graph, std::string_view name) {
  Scope scope = inner_scope(graph);
  scope.prefix = claim_prefix(*graph, name);
  return scope;
}

#endif

}  // namespace detail

/// Makes a graph this thread's default while it lives.
class [[nodiscard]] GraphGuard {
 public:
  explicit GraphGuard(std::shared_ptr<detail::GraphState> graph)
      : frame_(detail::thread_context().graphs, std::move(graph)) {}

 private:
  detail::StackFrame<std::shared_ptr<detail::GraphState>> frame_;
};

/// Keeps a scope open while it lives, for one graph and this thread.
class [[nodiscard]] ScopeGuard {
 public:
  FUSEFLOW_NOINLINE explicit ScopeGuard(detail::Scope scope)
      : frame_(detail::thread_context().scopes, std::move(scope)) {}

  /// The name scope, such as "outer/inner/". Pass it to `name_scope` to re-enter it.
  const std::string& name() const noexcept { return frame_.value().prefix; }

 private:
  detail::StackFrame<detail::Scope> frame_;
};

}  // namespace fuseflow
