// A graph's nodes, as the planner sees them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fuseflow/core/op.hpp"
#include "fuseflow/graph/attr.hpp"

namespace fuseflow::detail {

struct Kernel;
struct Node;
struct Recipe;

/// One output of a node.
struct Port {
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

/// A node's inputs are always older than it is, so creation order is a topological order.
struct Node {
  int id = 0;  ///< Its place in creation order.
  std::string name;
  std::string type;
  std::string device;
  Implementation implementation;
  std::vector<Port> inputs;
  std::vector<Node*> control_inputs;
  std::vector<OutputType> outputs;
  AttrMap attrs;

  /// For a Variable: its Assign of the initial value, and the read that ops take in its place.
  Node* initializer = nullptr;
  Node* snapshot = nullptr;
};

}  // namespace fuseflow::detail
