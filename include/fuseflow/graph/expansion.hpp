// A node may stand for other nodes, its parts, which it adds when it is made. They are hidden: nothing lists,
// finds or exports them, and errors name the whole. Plans hold only the parts, so they fuse like any ops.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "fuseflow/graph/wire.hpp"

namespace fuseflow::detail {

/// While it lives, this thread's new nodes are parts of the draft's.
class Expansion {
 public:
  FUSEFLOW_API explicit Expansion(Draft& draft);

  Node& node() const { return draft_.node; }
  const std::shared_ptr<GraphState>& graph() const { return draft_.graph(); }

  /// Gives the next output.
  void yield_port(Port port) { outputs_.push_back(port); }

  /// Makes a part run whenever the whole does.
  void require_node(Node* part) { effects_.push_back({part, Port::no_output}); }

  /// Unless nothing was yielded or required, makes the node stand for its parts.
  FUSEFLOW_API void finish();

 private:
  static Scope hidden_scope(const Draft& draft) {
    Scope scope;
    scope.graph = draft.graph();
    scope.hidden = true;
    scope.device = draft.device();
    scope.whole = &draft.node;
    scope.control_inputs.assign(draft.node.control_inputs.begin(), draft.node.control_inputs.end());
    return scope;
  }

  Draft& draft_;
  GraphGuard default_graph_;
  ScopeGuard scope_;
  std::size_t first_part_;
  std::vector<Port> outputs_;
  std::vector<Port> effects_;
};

/// How an op on 16-bit reals is run in float.
struct Widening {
  DType narrow;
  Implementation in_float;
  Implementation widen;
  Implementation round;
};

FUSEFLOW_API void expand_widened(Draft& draft, const Widening& widening);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Expansion::Expansion(Draft& draft)
    : draft_(draft),
      default_graph_(draft.graph()),
      scope_(hidden_scope(draft)),
      first_part_(draft.graph()->nodes.size()) {}

FUSEFLOW_API void Expansion::finish() {
  Node& whole = node();
  if (outputs_.empty() && effects_.empty() && !whole.is(OpKind::Expanded)) return;
  if (outputs_.size() != whole.outputs.size()) {
    fail(Code::InvalidArgument, whole, ": expected ", whole.outputs.size(), " outputs, but got ",
         outputs_.size());
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const OutputType& part = type_of(outputs_[i]);
    if (part.dtype != whole.outputs[i].dtype || !part.shape.is_compatible_with(whole.outputs[i].shape)) {
      fail(Code::InvalidArgument, whole, ": expected output ", i, " to be ", whole.outputs[i].dtype,
           " of shape ", whole.outputs[i].shape, ", but got ", part.dtype, " of shape ", part.shape);
    }
    whole.outputs[i].shape = merged(whole.outputs[i].shape, part.shape);
  }
  for (const Port effect : effects_) outputs_.push_back(effect);
  whole.parts = graph()->arena.copy(Span<const Port>(outputs_));
  whole.part_count = static_cast<int>(graph()->nodes.size() - first_part_);
  whole.expanded = true;
}

FUSEFLOW_API void expand_widened(Draft& draft, const Widening& widening) {
  Expansion expansion(draft);
  const Node& node = draft.node;
  const auto add = [&](const Implementation& op, Span<const Port> inputs, AttrMap attrs) {
    return add_wired(draft.graph(), {{}, op.def->type, inputs, std::move(attrs), op});
  };
  std::vector<Port> inputs(node.inputs.begin(), node.inputs.end());
  for (Port& input : inputs) {
    if (type_of(input).dtype == widening.narrow)
      input = {add(widening.widen, {&input, 1}, {{"DstT", DType::Float32}}), 0};
  }
  AttrMap attrs = node.attrs;
  add_dtype_attrs(node, attrs);
  for (const auto& [name, value] : attrs) {
    if (value.kind() == AttrValue::Kind::Type && value.as_dtype() == widening.narrow)
      attrs.set(name, DType::Float32);
  }
  Node* wide = add(widening.in_float, inputs, std::move(attrs));
  for (int index = 0; index < static_cast<int>(node.outputs.size()); ++index) {
    Port output{wide, index};
    if (node.outputs[index].dtype == widening.narrow)
      output = {add(widening.round, {&output, 1}, {{"DstT", widening.narrow}}), 0};
    expansion.yield_port(output);
  }
  expansion.finish();
}

#endif

}  // namespace fuseflow::detail
