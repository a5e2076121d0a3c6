// Variables that are shared by name, and the scopes that name them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fuseflow/graph/initializers.hpp"
#include "fuseflow/graph/placeholder.hpp"
#include "fuseflow/variable/variable.hpp"

namespace fuseflow {

struct VariableScopeOptions {
  Reuse reuse = Reuse::No;             ///< `No` keeps the outer scope's choice.
  std::string_view default_name = {};  ///< Used, and made unique, if the name is empty.
};

template <Element T>
struct GetVariableOptions {
  Dims shape = Dims::unknown();  ///< What is known at run time, beyond the type's shape.
  Initializer<T> initializer = {};
  bool trainable = true;
};

/// Prefixes the names given to `get_variable` with `name` as it stands, and opens a name scope, whose name
/// is made unique. The empty name changes neither; a trailing slash makes a name whole.
FUSEFLOW_LAZY ScopeGuard variable_scope(std::string_view name, const VariableScopeOptions& options = {});

namespace detail {

/// A call of `get_variable`, without its types.
struct VariableRequest {
  std::string_view name;
  DType dtype;
  const Dims& type_shape;
  const Dims& given_shape;
  bool trainable;

  bool initializer_has_shape;
  const void* initializer;
  AnyTensor (*initialize)(const void* initializer, const Dims& shape);
};

FUSEFLOW_LAZY Handle find_or_add_variable(const VariableRequest& request);

}  // namespace detail

/// Creates the default graph's variable of this name in the current variable scope, or with reuse finds it.
/// Name scopes have no effect on it.
template <Element T = float, ShapeType S = AnyShape>
Variable<T, S> get_variable(std::string_view name,
                            const GetVariableOptions<std::type_identity_t<T>>& options = {}) {
  const auto initialize = [](const void* initializer, const Dims& shape) -> AnyTensor {
    return (*static_cast<const Initializer<T>*>(initializer))(shape);
  };
  const detail::VariableRequest request{name,
                                        dtype_of<T>,
                                        S::dims,
                                        options.shape,
                                        options.trainable,
                                        options.initializer.has_shape(),
                                        &options.initializer,
                                        initialize};
  return {detail::Unchecked{}, detail::find_or_add_variable(request)};
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY ScopeGuard variable_scope(std::string_view name, const VariableScopeOptions& options) {
  detail::Scope scope = inner_scope(detail::default_graph());
  if (options.reuse != Reuse::No) scope.reuse = options.reuse;
  const std::string_view chosen = detail::Naming{name, options.default_name}.chosen();
  if (chosen.empty()) return ScopeGuard(std::move(scope));

  detail::GraphState& graph = *scope.graph;
  const detail::Lock lock(graph.mutex);
  scope.prefix = claim_prefix(graph, chosen);
  if (chosen.ends_with('/')) {
    scope.variable_prefix = chosen;
  } else {
    detail::UniqueNames& siblings = scope.variable_scopes ? *scope.variable_scopes : graph.variable_scopes;
    scope.variable_prefix += name.empty() ? siblings.claim(chosen) : siblings.claim_exactly(chosen);
    scope.variable_prefix += '/';
  }
  // Default names start afresh each time a scope is opened, so that reusing it finds the same variables.
  scope.variable_scopes = std::make_shared<detail::UniqueNames>();
  return ScopeGuard(std::move(scope));
}

namespace detail {

inline void check_variable_type(std::string_view name, DType dtype, const Dims& shape, Port found) {
  const OutputType& type = type_of(found);
  if (type.dtype != dtype || !type.shape.is_compatible_with(shape)) {
    fail(Code::InvalidArgument, "variable '", name, "': expected ", dtype, " of shape ", shape, ", but '",
         found, "' is ", type.dtype, " of shape ", type.shape);
  }
}

FUSEFLOW_LAZY Handle add_shared_variable(const std::string& name, const Dims& shape,
                                         const VariableRequest& request) {
  if (request.initializer_has_shape && request.given_shape.has_rank()) {
    fail(Code::InvalidArgument, "variable '", name,
         "' was given both a shape and a tensor as its initializer");
  }
  if (!request.initializer_has_shape) check_full_shape(name, shape, shape);

  const std::shared_ptr<GraphState>& graph = default_graph();
  const ScopeGuard at_root(named_scope(graph, {}));
  const ScopeGuard parts = variable_parts(graph, name);
  const AnyTensor initial_value = [&] {
    const ScopeGuard inside(named_scope(graph, "Initializer"));
    return request.initialize(request.initializer, shape);
  }();
  Graph(graph).as_graph_element(initial_value);
  check_variable_type(name, request.dtype, shape, port_of(initial_value));
  return add_variable(parts, initial_value, request.trainable);
}

FUSEFLOW_LAZY Handle find_or_add_variable(const VariableRequest& request) {
  // A copy, as an initializer may change the default graph.
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization)
  const std::shared_ptr<GraphState> graph = default_graph();
  const Scope& scope = current_scope(*graph);
  check_name(request.name, !scope.variable_prefix.empty());
  const std::string name = text(scope.variable_prefix, request.name);
  const Dims shape = declared_shape(name, request.given_shape, request.type_shape);

  const Lock lock(graph->mutex);
  if (const NameTable::Entry* entry = graph->shared_variables.find(name)) {
    if (scope.reuse == Reuse::No) {
      fail(Code::InvalidArgument, "variable '", name,
           "' already exists; to share it, open a variable scope with Reuse::Yes or Reuse::Auto");
    }
    const Port found{graph->nodes[static_cast<std::size_t>(entry->value)], 0};
    check_variable_type(name, request.dtype, shape, found);
    return {graph, found};
  }
  if (scope.reuse == Reuse::Yes) {
    fail(Code::InvalidArgument, "cannot reuse variable '", name, "': get_variable has not created it");
  }
  Handle added = add_shared_variable(name, shape, request);
  graph->shared_variables.add(keep(graph->arena, name), added.port.node->id);
  return added;
}

}  // namespace detail

#endif

}  // namespace fuseflow
