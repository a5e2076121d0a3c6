// What part a node plays in control flow.
#pragma once

#include <string_view>

#include "fuseflow/graph/signature.hpp"
#include "fuseflow/session/flow_program.hpp"

namespace fuseflow::detail {

using FlowRole = FlowOp::Role;

/// How deep loops, conditionals and function calls may nest.
inline constexpr int max_nesting = 100;

inline bool has_role(const Node& node, FlowRole role) {
  return node.is(OpKind::Flow) && node.implementation.def->flow->role == role;
}

/// Whether the node's outputs, when live, are simply its first input.
inline bool routes(const Node& node) {
  return has_role(node, FlowRole::Switch) || has_role(node, FlowRole::Enter) ||
         has_role(node, FlowRole::Pass);
}

inline bool is_loop_invariant(const Node& enter) {
  const AttrValue* constant = find_attr(enter, "is_constant", AttrValue::Kind::Boolean);
  return constant != nullptr && constant->as_bool();
}

inline bool reads_latest(const Node& node) {
  return node.is(OpKind::Forward) && node.implementation.def->forward.reads_latest;
}

/// Marks a node that the library adds only to pass liveness on, such as the one that all of a loop's body
/// waits for. It does not put reads of variables after the writes that its input comes from.
inline constexpr std::string_view pivot_attr = "_pivot";

/// The variable that a write's first input refers to, fed or not.
inline Node* target_of(const Node& write) {
  Node* node = write.inputs[0].node;
  while (routes(*node)) node = node->inputs[0].node;
  return node;
}

}  // namespace fuseflow::detail
