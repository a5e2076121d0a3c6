// A graph's nodes, as the planner sees them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/core/op.hpp"
#include "fuseflow/graph/attr.hpp"

namespace fuseflow::detail {

struct Kernel;
struct Node;
struct Recipe;

/// One output of a node.
struct Port {
  /// As an index, stands for the node itself.
  static constexpr int no_output = -1;

  friend bool operator==(const Port&, const Port&) = default;

  Node* node = nullptr;
  int index = 0;
};

struct OutputType {
  DType dtype;
  Dims shape;  ///< As much as is known before a run.
};

/// How a node runs. A node made from a type name alone may have none of these.
struct Implementation {
  const OpDef* def = nullptr;
  const Kernel* kernel = nullptr;  ///< For a Map, Reduce or Call, and an Assign that combines.
  const Recipe* recipe = nullptr;  ///< For a Composite.
};

/// The attributes that only repeat a node's dtypes. They are worked out on request, so most nodes store none.
enum class TypeAttrs : std::uint8_t {
  Absent,
  Operand,     ///< T
  Result,      ///< dtype
  Conversion,  ///< SrcT and DstT
};

/// A node's inputs are always older than it is, so creation order is a topological order. Its strings and
/// spans live as long as its graph.
struct Node {
  bool is(OpKind kind) const { return implementation.def != nullptr && implementation.def->kind == kind; }

  /// `node 'sum' (AddV2)`, as errors begin.
  FUSEFLOW_NOINLINE friend void write_text(Sink& sink, const Node& node) {
    sink({"node '", node.name, "' (", node.type, ")"});
  }

  int id = 0;  ///< Its place in creation order.
  TypeAttrs type_attrs = TypeAttrs::Absent;
  std::string_view name = {};
  std::string_view type = {};
  std::string_view device = {};
  Implementation implementation = {};
  Span<const Port> inputs = {};
  Span<Node* const> control_inputs = {};
  Span<OutputType> outputs = {};
  AttrMap attrs = {};

  /// For a Variable: its Assign of the initial value, and the read that ops take in its place.
  Node* initializer = nullptr;
  Node* snapshot = nullptr;
  bool trainable = false;
};

inline OutputType& type_of(Port port) { return port.node->outputs[static_cast<std::size_t>(port.index)]; }

/// The tensor's name, `sum:0`, or the node's.
FUSEFLOW_NOINLINE inline void write_text(Sink& sink, Port port) {
  sink(port.node->name);
  if (port.index == Port::no_output) return;
  sink(":");
  sink(port.index);
}

}  // namespace fuseflow::detail
