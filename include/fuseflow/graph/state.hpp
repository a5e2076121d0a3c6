// All that a graph holds. Graph, Operation and the tensors are handles to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/core/lean_vector.hpp"
#include "fuseflow/core/memory.hpp"
#include "fuseflow/core/unique_ptr.hpp"
#include "fuseflow/graph/names.hpp"
#include "fuseflow/graph/node.hpp"

namespace fuseflow {
class AnyTensor;
class Graph;
class GraphElement;
class Operation;
}  // namespace fuseflow

namespace fuseflow::detail {

struct Pattern;

/// Replaces the kernels of new nodes with those that the user registered.
struct KernelOverrides {
  virtual ~KernelOverrides() = default;
  virtual void apply(Draft& draft) = 0;
};

struct Collection {
  std::string name;
  LeanVector<Port> items;
};

/// `mutex` guards every field. The member functions take it themselves.
struct GraphState {
  GraphState() = default;
  FUSEFLOW_API ~GraphState();

  /// Null if there is none.
  FUSEFLOW_API Node* find_node(std::string_view name) const;

  /// The tensor `x:0`, or the op `x` with the index `no_output`. If there is none, throws with the code
  /// `missing`; a malformed name is always an InvalidArgument.
  FUSEFLOW_API Port find_element(std::string_view name, Code missing) const;

  /// The nodes that take `port`, in creation order, once for each such input.
  FUSEFLOW_LAZY std::vector<Node*> consumers(Port port) const;

  FUSEFLOW_API void add_to_collection(std::string_view name, Port item);
  FUSEFLOW_LAZY std::vector<Port> collection(std::string_view name) const;

  /// Removes the nodes from number `first` on, to which no handle may refer. Their names stay used up.
  FUSEFLOW_API void truncate(std::size_t first);

  /// Gives a loop's Merge its input from the end of the loop, which could not exist when it was made.
  FUSEFLOW_API void close_loop(Node& merge, std::size_t input, Port next_iteration);

  /// Throws if the graph is finalized.
  FUSEFLOW_API void check_open(std::string_view what_to_add) const;

  mutable std::recursive_mutex mutex;
  Arena arena;                          ///< Holds the nodes and their spans.
  std::vector<Node*> nodes;             ///< In creation order.
  std::uint64_t shape_epoch = 0;        ///< Grows whenever `set_shape` refines a shape.
  LeanVector<const Pattern*> patterns;  ///< Of the fused functions that were called on its tensors.
  bool finalized = false;
  std::optional<std::int64_t> seed;
  int branches = 0;  ///< How many there have been.
  UniquePtr<KernelOverrides> overrides;

  // From the GraphDefs that were imported, for export.
  std::string library;
  int producer = 0;

  UniqueNames names;            ///< Of ops and name scopes.
  UniqueNames variable_scopes;  ///< Those opened at the root.
  NameTable shared_variables;   ///< The node id for each name given to `get_variable`.
  NameTable shared_resources;   ///< The same for each shared_name of a resource variable. Ids may be stale.
  LeanVector<Collection> collections;

 private:
  // These catch up with `nodes` when they are asked, so that building does not pay for them.
  mutable NameTable ids_;
  mutable std::size_t named_ = 0;
  mutable LeanVector<LeanVector<Node*>> readers_;
};

using Lock = std::lock_guard<std::recursive_mutex>;

/// Removes the nodes that were added while it lived, unless it was told to keep them. The graph must be
/// locked.
class Additions {
 public:
  explicit Additions(GraphState& graph) : graph_(&graph), first_(graph.nodes.size()) {}
  Additions(const Additions&) = delete;
  Additions& operator=(const Additions&) = delete;

  ~Additions() {
    if (graph_ != nullptr) graph_->truncate(first_);
  }

  void keep() { graph_ = nullptr; }

 private:
  GraphState* graph_;
  std::size_t first_;
};

/// An element of a graph, which it keeps alive.
struct Handle {
  Handle() = default;
  Handle(const Handle&) = default;
  Handle(Handle&&) noexcept = default;
  Handle(std::shared_ptr<GraphState> owner, Port element) noexcept : graph(std::move(owner)), port(element) {}

  // Inline, these would be most of the code that builds a graph.
  Handle& operator=(const Handle&);
  Handle& operator=(Handle&&) noexcept;
  ~Handle();

  /// Throws if this refers to nothing.
  const Handle& checked() const {
    if (graph == nullptr) {
      fail(Code::FailedPrecondition,
           "this tensor or operation is empty: it was never set, or was moved from");
    }
    return *this;
  }

  std::shared_ptr<GraphState> graph;
  Port port;
};

// What the public handles hold. handles.hpp defines these.
inline const Handle& handle_of(const AnyTensor& tensor) noexcept;
inline const Handle& handle_of(const Operation& op) noexcept;
inline const Handle& handle_of(const GraphElement& element) noexcept;
inline const std::shared_ptr<GraphState>& state_of(const Graph& graph);

/// The number after the colon in a tensor's name, or -1 unless it is written plainly.
inline int parse_output_index(std::string_view digits) {
  if (digits.empty() || digits.size() > 9 || (digits[0] == '0' && digits.size() > 1)) return -1;
  int index = 0;
  for (const char digit : digits) {
    if (digit < '0' || digit > '9') return -1;
    index = 10 * index + (digit - '0');
  }
  return index;
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_NOINLINE FUSEFLOW_API Handle& Handle::operator=(const Handle& other) {
  return *this = Handle(other);
}

FUSEFLOW_NOINLINE FUSEFLOW_API Handle& Handle::operator=(Handle&& other) noexcept {
  port = other.port;
  graph = std::move(other.graph);
  return *this;
}

FUSEFLOW_NOINLINE FUSEFLOW_API Handle::~Handle() {}

[[gnu::cold]] FUSEFLOW_API GraphState::~GraphState() {
  for (Node* node : nodes) node->~Node();
}

FUSEFLOW_API Node* GraphState::find_node(std::string_view name) const {
  const Lock lock(mutex);
  for (; named_ < nodes.size(); ++named_) {
    if (!nodes[named_]->hidden) ids_.add(nodes[named_]->name, nodes[named_]->id);
  }
  const NameTable::Entry* entry = ids_.find(name);
  return entry != nullptr ? nodes[static_cast<std::size_t>(entry->value)] : nullptr;
}

FUSEFLOW_API Port GraphState::find_element(std::string_view name, Code missing) const {
  const std::size_t colon = name.find(':');
  int index = Port::no_output;
  if (colon != std::string_view::npos) {
    index = parse_output_index(name.substr(colon + 1));
    if (index < 0) {
      fail(Code::InvalidArgument, "'", name,
           "' is not a tensor's name, which has the form <op name>:<index>");
    }
  }
  Node* node = find_node(name.substr(0, colon));
  if (node == nullptr) fail(missing, "the graph has no operation named '", name.substr(0, colon), "'");
  if (const auto count = static_cast<int>(node->outputs.size()); index >= count) {
    fail(missing, "the graph has no tensor '", name, "': ", *node, " exists, but has ", count,
         count == 1 ? " output" : " outputs");
  }
  return {node, index};
}

FUSEFLOW_LAZY std::vector<Node*> GraphState::consumers(Port port) const {
  const Lock lock(mutex);
  std::size_t next = readers_.size();
  for (readers_.grow(nodes.size()); next < nodes.size(); ++next) {
    Node* node = nodes[next];
    if (node->hidden) continue;
    for (const Port input : node->inputs) {
      LeanVector<Node*>& readers = readers_[static_cast<std::size_t>(input.node->id)];
      if (readers.empty() || readers[readers.size() - 1] != node) readers.push_back(node);
    }
  }
  std::vector<Node*> found;
  for (Node* reader : readers_[static_cast<std::size_t>(port.node->id)]) {
    for (const Port input : reader->inputs) {
      if (input == port) found.push_back(reader);
    }
  }
  return found;
}

FUSEFLOW_API void GraphState::truncate(std::size_t first) {
  const Lock lock(mutex);
  for (; nodes.size() > first; nodes.pop_back()) nodes.back()->~Node();
  ids_ = NameTable();
  named_ = 0;
  readers_.shrink(0);
}

FUSEFLOW_API void GraphState::close_loop(Node& merge, std::size_t input, Port next_iteration) {
  const Lock lock(mutex);
  const_cast<Port&>(merge.inputs[input]) = next_iteration;
  readers_.shrink(0);
}

FUSEFLOW_API void GraphState::add_to_collection(std::string_view name, Port item) {
  const Lock lock(mutex);
  check_open(name);
  for (Collection& each : collections) {
    if (each.name == name) return each.items.push_back(item);
  }
  Collection added{std::string(name), {}};
  added.items.push_back(item);
  collections.push_back(std::move(added));
}

FUSEFLOW_LAZY std::vector<Port> GraphState::collection(std::string_view name) const {
  const Lock lock(mutex);
  for (const Collection& each : collections) {
    if (each.name == name) return {each.items.begin(), each.items.end()};
  }
  return {};
}

FUSEFLOW_API void GraphState::check_open(std::string_view what_to_add) const {
  const Lock lock(mutex);
  if (finalized) fail(Code::FailedPrecondition, "cannot add '", what_to_add, "': the graph is finalized");
}

#endif

}  // namespace fuseflow::detail
