// The default graph, and the scopes that decide what new operations are called and wait for.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/graph/device_name.hpp"
#include "fuseflow/graph/handles.hpp"

namespace fuseflow {

/// Where an op goes if it has no inputs. Each thread has its own.
inline Graph get_default_graph() { return Graph(detail::default_graph()); }

/// Replaces this thread's default graph with an empty one. Throws inside any graph's `as_default`.
inline void reset_default_graph() {
  detail::ThreadContext& context = detail::thread_context();
  if (context.graphs != nullptr) {
    detail::fail(Code::FailedPrecondition, "cannot reset the default graph inside a graph's as_default()");
  }
  context.own_graph = nullptr;
}

/// Appends an item to a collection of the default graph.
inline void add_to_collection(std::string_view name, const GraphElement& item) {
  get_default_graph().add_to_collection(name, item);
}

/// The items of a collection of the default graph, in the order of adding.
FUSEFLOW_LAZY std::vector<GraphElement> get_collection(std::string_view name);

/// Prefixes the names of the default graph's new ops with `name`, made unique. A name that ends in a slash
/// is whole, and re-enters that scope; the empty name returns to the root.
inline ScopeGuard name_scope(std::string_view name) { return get_default_graph().name_scope(name); }

/// The default graph's current name scope, without its trailing slash.
inline std::string get_name_scope() { return get_default_graph().get_name_scope(); }

/// Places the default graph's new ops: on "/cpu:0", with cuda.hpp on "/gpu:0", or with dist.hpp on
/// "/job:worker/task:1". A name that lacks the task or the device keeps that of the enclosing scope, and the
/// empty name clears both.
FUSEFLOW_LAZY ScopeGuard device(std::string_view name);

namespace detail {

inline constexpr OpDef no_op_def{.type = "NoOp", .kind = OpKind::Control, .signature = "->"};

/// The graph that all of `elements` are in; the default graph if there are none.
FUSEFLOW_LAZY const std::shared_ptr<GraphState>& graph_of_all(const std::vector<GraphElement>& elements);

FUSEFLOW_LAZY Operation add_no_op(const std::vector<GraphElement>& after, Naming naming);

/// A braced list, or any run-time list, of tensors and operations.
struct Elements {
  FUSEFLOW_LAZY Elements(std::initializer_list<GraphElement> elements);

  template <class List>
    requires std::convertible_to<decltype(*std::declval<const List&>().begin()), GraphElement>
  Elements(const List& elements) : items(elements.begin(), elements.end()) {}

  std::vector<GraphElement> items;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY Elements::Elements(std::initializer_list<GraphElement> elements) : items(elements) {}

FUSEFLOW_LAZY const std::shared_ptr<GraphState>& graph_of_all(const std::vector<GraphElement>& elements) {
  std::vector<OpInput> inputs(elements.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].tensor = &handle_of(elements[i]);
  return common_graph(inputs);
}

FUSEFLOW_LAZY Operation add_no_op(const std::vector<GraphElement>& after, Naming naming) {
  const std::shared_ptr<GraphState>& graph = graph_of_all(after);
  std::vector<Node*> nodes(after.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = handle_of(after[i]).port.node;
  Draft draft(graph, naming, no_op_def.type);
  draft.node.implementation = {&no_op_def};
  return {graph, draft.finish(nodes)};
}

#endif

}  // namespace detail

/// New ops in the graph of `inputs` run only after those have, and after those of any outer scope.
FUSEFLOW_LAZY ScopeGuard control_dependencies(const detail::Elements& inputs);

/// Frees the default graph's new ops from the control dependencies of outer scopes.
FUSEFLOW_LAZY ScopeGuard control_dependencies(std::nullopt_t);

/// An op that does nothing but wait for the current control dependencies.
FUSEFLOW_LAZY Operation no_op(OpOptions options = {});

/// An op that runs all of `inputs`.
FUSEFLOW_LAZY Operation group(const detail::Elements& inputs, OpOptions options = {});

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY std::vector<GraphElement> get_collection(std::string_view name) {
  return get_default_graph().get_collection(name);
}

FUSEFLOW_LAZY ScopeGuard device(std::string_view name) {
  detail::Scope scope = inner_scope(detail::default_graph());
  const detail::DeviceName outer = detail::split_device_name(name.empty() ? name : scope.device);
  const detail::DeviceName own = detail::split_device_name(name);
  const std::string_view task = (own.task.empty() ? outer : own).task;
  const std::string_view local = (own.local.empty() ? outer : own).local;
  scope.device = detail::text(task, task.empty() || local.empty() || local[0] == '/' ? "" : "/", local);
  return ScopeGuard(std::move(scope));
}

FUSEFLOW_LAZY ScopeGuard control_dependencies(const detail::Elements& inputs) {
  detail::Scope scope = inner_scope(detail::graph_of_all(inputs.items));
  for (const GraphElement& input : inputs.items)
    scope.control_inputs.push_back(detail::handle_of(input).port.node);
  return ScopeGuard(std::move(scope));
}

FUSEFLOW_LAZY ScopeGuard control_dependencies(std::nullopt_t) {
  detail::Scope scope = inner_scope(detail::default_graph());
  scope.control_inputs.clear();
  return ScopeGuard(std::move(scope));
}

FUSEFLOW_LAZY Operation no_op(OpOptions options) { return detail::add_no_op({}, {options.name, "NoOp"}); }

FUSEFLOW_LAZY Operation group(const detail::Elements& inputs, OpOptions options) {
  return detail::add_no_op(inputs.items, {options.name, "group_deps"});
}

#endif

}  // namespace fuseflow
