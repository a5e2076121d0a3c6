// Graph, Operation and AnyTensor: handles that are cheap to copy and keep their graph alive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/core/build.hpp"
#include "fuseflow/graph/node_def.hpp"
#include "fuseflow/graph/runner.hpp"
#include "fuseflow/graph/wire.hpp"

namespace fuseflow {

template <Element T, ShapeType S = AnyShape>
class Tensor;

/// One output of an operation, with its dtype and shape known only at run time.
class AnyTensor {
 public:
  /// Empty: using it throws until a tensor is assigned to it.
  AnyTensor() = default;
  explicit AnyTensor(detail::Handle handle) noexcept : handle_(std::move(handle)) {}

  AnyTensor(const AnyTensor&) = default;
  AnyTensor(AnyTensor&&) noexcept = default;
  AnyTensor& operator=(const AnyTensor&) & = default;
  AnyTensor& operator=(AnyTensor&&) & noexcept = default;

  template <class Y>
  void operator=(const Y& /*value*/) const&& {
    detail::refuse_assignment_to_temporary<Y>();
  }

  FUSEFLOW_API Graph graph() const;
  FUSEFLOW_API Operation op() const;
  int value_index() const { return port().index; }

  /// `<op name>:<value_index>`.
  std::string name() const { return detail::text(port()); }
  std::string device() const { return std::string(port().node->device); }
  DType dtype() const { return type_of(port()).dtype; }

  /// All that the graph knows, which may be more than a Tensor's type does.
  FUSEFLOW_API Dims shape() const;
  Dims get_shape() const { return shape(); }

  /// Adds to what the graph knows, for later ops and runs. Throws, and changes nothing, on a conflict.
  FUSEFLOW_API void set_shape(const Dims& shape) const;

  /// The operations that take this tensor, in creation order, once for each such input.
  FUSEFLOW_LAZY std::vector<Operation> consumers() const;

  /// The same for two handles exactly if they are to the same tensor.
  std::uintptr_t id() const { return reinterpret_cast<std::uintptr_t>(&type_of(port())); }

  /// Throws unless the dtype is T and the graph knows that the shape fits S.
  template <Element T, ShapeType S = AnyShape>
  Tensor<T, S> as() const {
    check_type(dtype_of<T>, S::dims);
    return Tensor<T, S>(detail::Unchecked{}, handle_);
  }

  /// Runs the default session, or the one given.
  AnyArray eval(const Feeds& feeds = {}) const { return evaluate(nullptr, feeds, {}); }
  AnyArray eval(detail::Runner& session, const Feeds& feeds = {}) const {
    return evaluate(&session, feeds, {});
  }

  /// `<Tensor 'divi:0' shape=() dtype=float32>`.
  std::string repr() const { return short_form("Tensor"); }

  /// `Tensor("add:0", shape=(2,), dtype=float32)`.
  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const AnyTensor& tensor) {
    return out << tensor.long_form();
  }

  /// Use `equal(a, b)` to compare values, and `a.id() == b.id()` to compare handles.
  friend bool operator==(const AnyTensor&, const AnyTensor&) = delete;

  template <std::same_as<bool> B>
  explicit operator B() const {
    static_assert(detail::never<B>,
                  "fuseflow: a tensor has no value until it is run, so it is not a condition");
    return false;
  }

  friend const detail::Handle& detail::handle_of(const AnyTensor& tensor) noexcept;

 protected:
  AnyArray evaluate(detail::Runner* session, const Feeds& feeds,
                    detail::Span<const detail::Pattern* const> hints) const {
    return runner_for(handle_, session).evaluate(handle_.port, feeds, hints);
  }

  FUSEFLOW_API std::string short_form(std::string_view kind) const;

 private:
  detail::Port port() const { return handle_.checked().port; }
  FUSEFLOW_API void check_type(DType wanted, const Dims& wanted_shape) const;
  FUSEFLOW_API std::string long_form() const;

  detail::Handle handle_;
};

/// A node of a graph.
class Operation {
 public:
  /// Empty: using it throws until an operation is assigned to it.
  Operation() = default;

  Operation(std::shared_ptr<detail::GraphState> graph, detail::Node* node) noexcept
      : handle_{std::move(graph), {node, detail::Port::no_output}} {}

  Operation(const Operation&) = default;
  Operation(Operation&&) noexcept = default;
  Operation& operator=(const Operation&) & = default;
  Operation& operator=(Operation&&) & noexcept = default;

  FUSEFLOW_API Graph graph() const;
  std::string name() const { return std::string(node().name); }
  std::string type() const { return std::string(node().type); }
  std::string device() const { return std::string(node().device); }

  FUSEFLOW_LAZY std::vector<AnyTensor> inputs() const;
  FUSEFLOW_LAZY std::vector<Operation> control_inputs() const;
  FUSEFLOW_LAZY std::vector<AnyTensor> outputs() const;
  FUSEFLOW_LAZY std::vector<AnyTensor> values() const;

  FUSEFLOW_LAZY NodeDef node_def() const;

  /// Throws if there is no such attribute.
  FUSEFLOW_LAZY AttrValue get_attr(std::string_view name) const;

  /// Runs the default session, or the one given.
  void run(const Feeds& feeds = {}) const { runner_for(handle_, nullptr).execute(handle_.port.node, feeds); }

  void run(detail::Runner& session, const Feeds& feeds = {}) const {
    runner_for(handle_, &session).execute(handle_.port.node, feeds);
  }

  /// `<Operation 'divi' type=RealDiv>`.
  std::string repr() const { return detail::text("<Operation '", node().name, "' type=", node().type, ">"); }

  /// Its node_def.
  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const Operation& op) {
    return out << op.node_def();
  }

  friend bool operator==(const Operation& a, const Operation& b) { return a.handle_.port == b.handle_.port; }
  friend const detail::Handle& detail::handle_of(const Operation& op) noexcept;

 private:
  const detail::Node& node() const { return *handle_.checked().port.node; }

  detail::Handle handle_;
};

/// A tensor or an operation.
class GraphElement {
 public:
  GraphElement(const AnyTensor& tensor) : handle_(detail::handle_of(tensor).checked()) {}
  GraphElement(const Operation& op) : handle_(detail::handle_of(op).checked()) {}
  explicit GraphElement(detail::Handle handle) noexcept : handle_(std::move(handle)) {}

  bool is_tensor() const noexcept { return handle_.port.index != detail::Port::no_output; }
  std::string name() const { return detail::text(handle_.checked().port); }

  /// Throws if this is an operation.
  FUSEFLOW_API AnyTensor tensor() const;

  /// The operation, or the one that makes the tensor.
  Operation op() const { return {handle_.graph, handle_.port.node}; }

  friend const detail::Handle& detail::handle_of(const GraphElement& element) noexcept;

 private:
  detail::Handle handle_;
};

struct CreateOpOptions {
  std::string_view name = {};
  AttrMap attrs = {};

  /// The outputs of an op that the op set lacks. By default there is one, of the first input's dtype.
  std::vector<DType> dtypes = {};
};

struct GraphElementOptions {
  bool allow_tensor = true;
  bool allow_operation = true;
};

/// Copies refer to the same graph, which several threads may build at once.
class Graph {
 public:
  /// A new, empty graph.
  Graph() : state_(detail::new_graph()) {}
  explicit Graph(std::shared_ptr<detail::GraphState> state) noexcept : state_(std::move(state)) {}

  // Moves copy, so that no Graph is ever empty.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) & = default;

  GraphGuard as_default() const { return GraphGuard(state_); }

  /// Makes it an error to add an operation or a collection item.
  FUSEFLOW_API void finalize() const;
  FUSEFLOW_API bool finalized() const;

  /// In creation order.
  FUSEFLOW_LAZY std::vector<Operation> get_operations() const;

  // Names are whole and case-sensitive. One that is well formed but absent throws NotFound.
  FUSEFLOW_API Operation get_operation_by_name(std::string_view name) const;
  FUSEFLOW_API AnyTensor get_tensor_by_name(std::string_view name) const;
  FUSEFLOW_API GraphElement as_graph_element(std::string_view name, GraphElementOptions options = {}) const;

  /// `element`, once it is known to be in this graph and of a kind that is allowed.
  FUSEFLOW_API GraphElement as_graph_element(const GraphElement& element,
                                             GraphElementOptions options = {}) const;

  /// The full name that an op asking for `name` would get now.
  FUSEFLOW_API std::string unique_name(std::string_view name, bool mark_as_used = true) const;

  /// The free function `name_scope`, for this graph.
  ScopeGuard name_scope(std::string_view name) const { return ScopeGuard(named_scope(state_, name)); }

  /// Without its trailing slash: "outer/inner".
  FUSEFLOW_API std::string get_name_scope() const;

  FUSEFLOW_API void add_to_collection(std::string_view name, const GraphElement& item) const;

  /// In the order of adding; empty for a name that was never used.
  FUSEFLOW_LAZY std::vector<GraphElement> get_collection(std::string_view name) const;

  /// Adds a node by its type's name, with TensorFlow's inputs and attributes. If `ops` lacks that type for
  /// these dtypes, it is an error for a run to need it.
  FUSEFLOW_LAZY Operation create_op(std::string_view type, const std::vector<AnyTensor>& inputs,
                                    const OpSet& ops, const CreateOpOptions& options = {}) const;

  friend bool operator==(const Graph& a, const Graph& b) noexcept { return a.state_ == b.state_; }
  friend const std::shared_ptr<detail::GraphState>& detail::state_of(const Graph& graph);

 private:
  std::shared_ptr<detail::GraphState> state_;
};

namespace detail {

inline const Handle& handle_of(const AnyTensor& tensor) noexcept { return tensor.handle_; }
inline const Handle& handle_of(const Operation& op) noexcept { return op.handle_; }
inline const Handle& handle_of(const GraphElement& element) noexcept { return element.handle_; }

inline const std::shared_ptr<GraphState>& state_of(const Graph& graph) { return graph.state_; }
inline const std::shared_ptr<GraphState>& state_of(const AnyTensor& x) {
  return handle_of(x).checked().graph;
}
inline const std::shared_ptr<GraphState>& state_of(const Operation& op) {
  return handle_of(op).checked().graph;
}
inline Port port_of(const AnyTensor& tensor) { return handle_of(tensor).checked().port; }
inline Node* node_of(const Operation& op) { return handle_of(op).checked().port.node; }

/// Throws unless each extent is `dyn` or at least 0.
inline void check_extents(std::string_view owner, const Dims& shape) {
  for (const std::int64_t extent : shape) {
    if (extent < dyn) fail(Code::InvalidArgument, "'", owner, "' cannot have the shape ", shape);
  }
}

}  // namespace detail

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Graph AnyTensor::graph() const { return Graph(handle_.checked().graph); }
FUSEFLOW_API Operation AnyTensor::op() const { return {handle_.graph, port().node}; }

FUSEFLOW_API Dims AnyTensor::shape() const {
  const detail::Lock lock(handle_.checked().graph->mutex);
  return type_of(handle_.port).shape;
}

FUSEFLOW_API void AnyTensor::set_shape(const Dims& shape) const {
  const detail::Lock lock(handle_.checked().graph->mutex);
  detail::check_extents(name(), shape);
  Dims& known = type_of(handle_.port).shape;
  if (!known.is_compatible_with(shape)) {
    detail::fail(Code::InvalidArgument, "cannot give '", port(), "' the shape ", shape, ": it has ", known);
  }
  if (detail::refines(known, shape)) return;
  known = detail::merged(known, shape);
  ++handle_.graph->shape_epoch;
}

FUSEFLOW_LAZY std::vector<Operation> AnyTensor::consumers() const {
  const std::vector<detail::Node*> nodes = handle_.checked().graph->consumers(handle_.port);
  std::vector<Operation> ops;
  ops.reserve(nodes.size());
  for (detail::Node* node : nodes) ops.emplace_back(handle_.graph, node);
  return ops;
}

FUSEFLOW_API void AnyTensor::check_type(DType wanted, const Dims& wanted_shape) const {
  const Dims known = shape();
  if (dtype() != wanted || !detail::refines(known, wanted_shape)) {
    const bool may_fit = dtype() == wanted && known.is_compatible_with(wanted_shape);
    detail::fail(Code::InvalidArgument, "expected ", wanted, " of shape ", wanted_shape, ", but '", port(),
                 "' is ", dtype(), " of shape ", known,
                 may_fit ? "; ensure_shape checks when it is run" : "");
  }
}

FUSEFLOW_API std::string AnyTensor::short_form(std::string_view kind) const {
  return detail::text("<", kind, " '", port(), "' shape=", shape(), " dtype=", dtype(), ">");
}

FUSEFLOW_API std::string AnyTensor::long_form() const {
  const Dims known = shape();
  return detail::text("Tensor(\"", port(), "\", ",
                      known.has_rank() ? detail::text("shape=", known, ", ") : "", "dtype=", dtype(),
                      device().empty() ? "" : ", device=", device(), ")");
}

FUSEFLOW_API Graph Operation::graph() const { return Graph(handle_.checked().graph); }

FUSEFLOW_LAZY std::vector<AnyTensor> Operation::inputs() const {
  std::vector<AnyTensor> tensors;
  tensors.reserve(node().inputs.size());
  for (const detail::Port port : node().inputs) tensors.emplace_back(detail::Handle{handle_.graph, port});
  return tensors;
}

FUSEFLOW_LAZY std::vector<Operation> Operation::control_inputs() const {
  std::vector<Operation> ops;
  ops.reserve(node().control_inputs.size());
  for (detail::Node* control : node().control_inputs) ops.emplace_back(handle_.graph, control);
  return ops;
}

FUSEFLOW_LAZY std::vector<AnyTensor> Operation::outputs() const {
  std::vector<AnyTensor> tensors;
  tensors.reserve(node().outputs.size());
  for (int index = 0; index < static_cast<int>(node().outputs.size()); ++index) {
    tensors.emplace_back(detail::Handle{handle_.graph, {handle_.port.node, index}});
  }
  return tensors;
}

FUSEFLOW_LAZY std::vector<AnyTensor> Operation::values() const { return outputs(); }
FUSEFLOW_LAZY NodeDef Operation::node_def() const { return describe_node(node()); }

FUSEFLOW_LAZY AttrValue Operation::get_attr(std::string_view name) const {
  const AttrMap attrs = all_attrs(node());
  const AttrValue* value = attrs.find(name);
  if (value == nullptr) detail::fail(Code::InvalidArgument, node(), " has no attribute '", name, "'");
  return *value;
}

FUSEFLOW_API AnyTensor GraphElement::tensor() const {
  if (!is_tensor()) {
    detail::fail(Code::InvalidArgument, "expected a tensor, but '", handle_.port, "' is an operation");
  }
  return AnyTensor(handle_);
}

FUSEFLOW_API void Graph::finalize() const {
  const detail::Lock lock(state_->mutex);
  state_->finalized = true;
}

FUSEFLOW_API bool Graph::finalized() const {
  const detail::Lock lock(state_->mutex);
  return state_->finalized;
}

FUSEFLOW_LAZY std::vector<Operation> Graph::get_operations() const {
  const detail::Lock lock(state_->mutex);
  std::vector<Operation> ops;
  ops.reserve(state_->nodes.size());
  for (detail::Node* node : state_->nodes) {
    if (!node->hidden) ops.emplace_back(state_, node);
  }
  return ops;
}

FUSEFLOW_API Operation Graph::get_operation_by_name(std::string_view name) const {
  return as_graph_element(name, {.allow_tensor = false}).op();
}

FUSEFLOW_API AnyTensor Graph::get_tensor_by_name(std::string_view name) const {
  return as_graph_element(name, {.allow_operation = false}).tensor();
}

FUSEFLOW_API GraphElement Graph::as_graph_element(std::string_view name, GraphElementOptions options) const {
  const bool names_tensor = name.find(':') != std::string_view::npos;
  if (names_tensor && !options.allow_tensor) {
    detail::fail(Code::InvalidArgument, "expected an operation's name, which has no colon, but got '", name,
                 "'");
  }
  if (!names_tensor && !options.allow_operation) {
    detail::fail(Code::InvalidArgument, "expected a tensor's name, <op name>:<index>, but got '", name, "'");
  }
  return GraphElement({state_, state_->find_element(name, Code::NotFound)});
}

FUSEFLOW_API GraphElement Graph::as_graph_element(const GraphElement& element,
                                                  GraphElementOptions options) const {
  const auto& [graph, port] = detail::handle_of(element).checked();
  if (graph != state_) detail::fail(Code::InvalidArgument, "'", port, "' is in another graph");
  if (element.is_tensor() ? !options.allow_tensor : !options.allow_operation) {
    detail::fail(Code::InvalidArgument, "'", port, "' is ", element.is_tensor() ? "a tensor" : "an operation",
                 ", which is not allowed here");
  }
  return element;
}

FUSEFLOW_API std::string Graph::unique_name(std::string_view name, bool mark_as_used) const {
  const std::string& prefix = current_scope(*state_).prefix;
  detail::check_name(name, !prefix.empty());
  const detail::Lock lock(state_->mutex);
  std::string unique = state_->names.next(detail::text(prefix, name));
  if (mark_as_used) state_->names.claim_exactly(unique);
  return unique;
}

FUSEFLOW_API std::string Graph::get_name_scope() const {
  std::string prefix = current_scope(*state_).prefix;
  if (!prefix.empty()) prefix.pop_back();
  return prefix;
}

FUSEFLOW_API void Graph::add_to_collection(std::string_view name, const GraphElement& item) const {
  state_->add_to_collection(name, detail::handle_of(as_graph_element(item)).port);
}

FUSEFLOW_LAZY std::vector<GraphElement> Graph::get_collection(std::string_view name) const {
  const std::vector<detail::Port> ports = state_->collection(name);
  std::vector<GraphElement> items;
  items.reserve(ports.size());
  for (const detail::Port port : ports) items.emplace_back(detail::Handle{state_, port});
  return items;
}

FUSEFLOW_LAZY Operation Graph::create_op(std::string_view type, const std::vector<AnyTensor>& inputs,
                                         const OpSet& ops, const CreateOpOptions& options) const {
  detail::check_name(type, false);
  std::vector<detail::Port> ports(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    ports[i] = detail::handle_of(as_graph_element(inputs[i])).port;
  detail::Span<const DType> dtypes = options.dtypes;
  if (dtypes.empty() && !ports.empty()) dtypes = {&type_of(ports[0]).dtype, 1};
  return {state_, add_wired(state_, {{options.name, type}, type, ports, options.attrs, {}, &ops, dtypes})};
}

#endif

}  // namespace fuseflow
