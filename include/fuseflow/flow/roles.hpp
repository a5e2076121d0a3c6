// What part a node plays in control flow.
#pragma once

#include <cstdint>
#include <string_view>

#include "fuseflow/graph/signature.hpp"
#include "fuseflow/session/flow_program.hpp"

namespace fuseflow::detail {

using FlowRole = FlowOp::Role;

/// The work of the ops on TensorArrays and stacks, and of the one that asks about a variable.
enum class FlowAction : std::uint8_t {
  CreateArray,
  Differentiate,
  Write,
  Scatter,
  Split,
  Size,
  Read,
  Gather,
  Concat,
  CloseArray,
  CreateStack,
  Push,
  Pop,
  CloseStack,
  IsInitialized,
};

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

inline bool gives_tensor_list(const Node& node) {
  for (const OutputType& output : node.outputs) {
    if (output.dtype == DType::Variant) return true;
  }
  return false;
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
