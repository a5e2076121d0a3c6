// A graph's nodes, as the planner sees them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/core/op.hpp"
#include "fuseflow/graph/attr.hpp"

namespace fuseflow {
class OpSet;
}

namespace fuseflow::detail {

class Backward;
class Draft;
struct Kernel;
struct Node;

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

/// How to differentiate a node. Without a rule, its results count as constants.
struct Derivative {
  void (*rule)(Backward&) = nullptr;
  void (*add_ops)(OpSet&) = nullptr;  ///< Those that the rule uses besides the common ones.
};

/// How a node runs. A node made from a type name alone may have none of these.
struct Implementation {
  const OpDef* def = nullptr;
  const Kernel* kernel = nullptr;          ///< For a Map, Reduce or Call, and an Assign that combines.
  void (*expand)(Draft&) = nullptr;        ///< Adds the parts that the node stands for, if it needs any.
  const Derivative* derivative = nullptr;  ///< If there is none, gradients go through its parts.
};

/// A node's inputs are older than it is, except for the edge that closes a loop. Its strings and spans live
/// as long as its graph.
struct Node {
  bool is(OpKind kind) const {
    return !expanded && implementation.def != nullptr && implementation.def->kind == kind;
  }

  /// What a plan computes it from. An index of `no_output` is a part that only has to run.
  Span<const Port> sources() const { return expanded ? parts : inputs; }

  /// `node 'sum' (AddV2)`, as errors begin.
  FUSEFLOW_NOINLINE friend void write_text(Sink& sink, const Node& node) {
    sink({"node '", node.name, "' (", node.type, ")"});
  }

  int id = 0;      ///< Its place in creation order.
  int origin = 0;  ///< Its id, or that of the node that it is a copy of. Sessions keep state by this.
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

  bool hidden = false;          ///< Whether it is a part of another node.
  bool is_borrowed = false;     ///< In a block of control flow: whether it only brings a value from another.
  bool is_listed = false;       ///< Only while a list of control inputs is being made.
  bool expanded = false;        ///< Whether it stands for `parts`.
  bool lacks_order = false;     ///< Whether a function named its outputs, and their numbers are not known.
  DType kernel_dtype = {};      ///< The one that its kernel was looked up by, if it was.
  int part_count = 0;           ///< How many of the nodes just before it are its parts.
  int branch = 0;               ///< The branch or loop body that it was made in, or 0.
  Span<const Port> parts = {};  ///< One for each output, and then its effects.
};

/// For lazy code. Naming `op_def<Op>` there would at once instantiate all the code that the op brings.
template <class Op>
const OpDef& def_of() {
  return op_def<Op>;
}

inline OutputType& type_of(Port port) { return port.node->outputs[static_cast<std::size_t>(port.index)]; }

/// The tensor's name, `sum:0`, or the node's.
FUSEFLOW_NOINLINE inline void write_text(Sink& sink, Port port) {
  sink(port.node->name);
  if (port.index == Port::no_output) return;
  sink(":");
  sink(port.index);
}

}  // namespace fuseflow::detail
