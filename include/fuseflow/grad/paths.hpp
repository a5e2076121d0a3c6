// The nodes that lie on a path of differentiable edges from some `xs` to some `ys`.
#pragma once

#include <cstddef>
#include <set>
#include <utility>
#include <vector>

#include "fuseflow/grad/mirrors.hpp"

namespace fuseflow::detail {

template <class Lazy>
class Paths {
 public:
  /// No path passes one of `stops`.
  Paths(Mirrors<Lazy>& mirrors, Span<const Port> ys, Span<const Port> xs, Span<const Port> stops)
      : mirrors_(mirrors), depends_(mirrors.graph()->nodes.size()) {
    for (const Port x : xs) xs_.insert(key_of(x));
    for (const Port stop : stops) stops_.insert(key_of(stop));
    const std::vector<std::vector<Node*>> users = trace_back(ys);
    while (!nodes.empty()) {
      const Node* node = nodes.back();
      nodes.pop_back();
      for (Node* user : users[node->id]) mark(*user);
    }
    for (std::size_t id = 0; id < depends_.size(); ++id) {
      if (depends_[id]) nodes.push_back(mirrors.graph()->nodes[id]);
    }
  }

  static std::pair<int, int> key_of(Port port) { return {port.node->id, port.index}; }

  /// Whether its gradients go straight to its parts.
  static bool is_transparent(const Node& node) {
    return node.expanded && node.implementation.derivative == nullptr;
  }

  /// What a node's gradients go to. For a transparent one, there is one for each output.
  Span<const Port> edges(const Node& node) const {
    const Derivative* derivative = node.implementation.derivative;
    if ((derivative != nullptr && derivative->rule == nullptr) || node.is(OpKind::Assign)) return {};
    if (entry_of(node) != nullptr && mirrors_.is_root(mirrors_.contexts.of(node))) return {};
    return is_transparent(node) ? node.parts.first(node.outputs.size()) : node.inputs;
  }

  bool is_stopped(Port port) const { return stops_.contains(key_of(port)); }

  /// Whether some `x` needs its gradient.
  bool is_active(Port port) const {
    return can_carry(port) && (xs_.contains(key_of(port)) || (depends_[port.node->id] && !is_stopped(port)));
  }

  std::vector<Node*> nodes;  ///< In creation order.

 private:
  static bool can_carry(Port port) {
    const DType dtype = type_of(port).dtype;
    return dtype != DType::Boolean && dtype != DType::String && !is_integer(dtype);
  }

  void mark(Node& node) {
    if (!depends_[node.id]) nodes.push_back(&node);
    depends_[node.id] = true;
  }

  /// For each node that leads to a `y`, those that use it on the way. It marks those that use an `x`.
  std::vector<std::vector<Node*>> trace_back(Span<const Port> ys) {
    std::vector<std::vector<Node*>> users(depends_.size());
    std::vector<bool> leads(depends_.size());
    std::vector<Node*> pending;
    const auto follow = [&](Port port) {
      if (!can_carry(port) || is_stopped(port)) return false;
      if (!leads[port.node->id]) pending.push_back(port.node);
      leads[port.node->id] = true;
      return true;
    };
    for (const Port y : ys) follow(y);
    while (!pending.empty()) {
      Node& node = *pending.back();
      pending.pop_back();
      if (node.type == "StackPopV2")
        fail(Code::Unimplemented, node, " is part of a loop's gradient, which has no gradient of its own");
      for (const Port edge : edges(node)) {
        if (follow(edge)) users[edge.node->id].push_back(&node);
        if (can_carry(edge) && xs_.contains(key_of(edge))) mark(node);
      }
    }
    return users;
  }

  Mirrors<Lazy>& mirrors_;
  Postponed<Lazy, std::set<std::pair<int, int>>> xs_;
  Postponed<Lazy, std::set<std::pair<int, int>>> stops_;
  Postponed<Lazy, std::vector<bool>> depends_;  ///< By id.
};

}  // namespace fuseflow::detail
