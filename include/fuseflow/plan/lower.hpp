// From nodes to instructions. No later pass reads anything of a node that can change.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/graph/arguments.hpp"
#include "fuseflow/plan/instruction.hpp"
#include "fuseflow/plan/prune.hpp"

namespace fuseflow::detail {

/// Fills an empty plan with an instruction for each feed, and for each output of each node that runs.
FUSEFLOW_API void lower(const Request& request, const Subgraph& subgraph, Plan& plan, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

class Lowering {
 public:
  Lowering(const Request& request, const Subgraph& subgraph, Plan& plan, Arena& scratch)
      : request_(request),
        subgraph_(subgraph),
        plan_(plan),
        first_(make_indices(scratch, subgraph.entries.size())) {}

  void run() {
    std::size_t count = request_.feeds.size();
    for (const Subgraph::Entry& entry : subgraph_.entries) {
      if (entry.node == nullptr) continue;
      count += entry.node->is(OpKind::Assign) ? 2 : greater_of<std::size_t>(entry.node->outputs.size(), 1);
    }
    plan_.instructions = plan_.arena.make<Instruction>(count);

    for (const Port port : request_.feeds) add(*port.node, port.index).kind = OpKind::Input;
    plan_.feed_count = next_;
    for (const Subgraph::Entry& entry : subgraph_.entries) {
      if (entry.node == nullptr) continue;
      entry.node->expanded ? add_whole(*entry.node, entry.required) : add_node(*entry.node, entry.required);
    }

    const Span<int> results = make_indices(plan_.arena, request_.fetches.size());
    std::size_t tensors = 0;
    for (const Port port : request_.fetches) {
      if (port.index != Port::no_output) results[tensors++] = value_of(port);
    }
    plan_.results = results.first(tensors);
  }

 private:
  int value_of(Port port) const {
    const int feed = subgraph_.feed_of(port);
    return feed != absent ? feed : first_[port.node->id] + port.index;
  }

  FUSEFLOW_NOINLINE Instruction& add(const Node& node, int output) {
    Instruction& instruction = plan_[next_++];
    instruction.node = &node;
    instruction.output = output;
    if (!node.outputs.empty()) {
      instruction.dtype = node.outputs[output].dtype;
      instruction.shape = plan_.keep(node.outputs[output].shape);
    }
    return instruction;
  }

  /// A node that stands for its parts passes their results on.
  FUSEFLOW_COLD void add_whole(const Node& node, bool required) {
    const Span<const int> after = controls_of(node);
    first_[node.id] = next_;
    std::size_t output = 0;
    do {
      Instruction& instruction = add(node, static_cast<int>(output));
      instruction.required = required;
      instruction.after = after;
      if (node.outputs.empty()) return;
      instruction.kind = OpKind::Forward;
      instruction.inputs = make_indices(plan_.arena, 1, value_of(node.parts[output]));
    } while (++output < node.outputs.size());
    // What waits for the whole waits for its first output, which so has to follow the others' writes too.
    const Span<int> all = make_indices(plan_.arena, after.size() + output);
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i] = i < output ? value_of(node.parts[i]) : after[i - output];
    plan_[first_[node.id]].after = all;
  }

  void add_node(const Node& node, bool required) {
    const OpDef& def = *node.implementation.def;
    Instruction model{.inputs = make_indices(plan_.arena, node.inputs.size() + def.parameters.size()),
                      .after = controls_of(node)};
    std::size_t operands = 0;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (parameter_at(def, i, node.inputs.size()) < 0) model.inputs[operands++] = value_of(node.inputs[i]);
    }
    if (!def.parameters.empty()) add_parameters(node, operands, model);
    if (def.kind == OpKind::Assign) aim_write(node, model);
    if (def.kind == OpKind::Variable) plan_.variables = def.variable;

    first_[node.id] = next_;
    int output = 0;
    do {
      Instruction& instruction = add(node, output);
      instruction.kind =
          def.kind != OpKind::Assign ? kind_with(def.kind, node.implementation.kernel) : def.kind;
      instruction.def = def.kind != OpKind::Constant ? &def : nullptr;
      instruction.kernel = node.implementation.kernel;
      instruction.required = required;
      instruction.after = model.after;
      instruction.parameters = model.parameters;
      instruction.late_parameters = model.late_parameters;
      instruction.inputs = output == 0 ? model.inputs : copy_of(model.inputs);
      if (def.kind == OpKind::Constant) instruction.elements = constant_value(node)->data();
    } while (++output < static_cast<int>(node.outputs.size()));
  }

  Span<const int> controls_of(const Node& node) {
    const Span<const Port> effects = node.parts.subspan(node.expanded ? node.outputs.size() : 0);
    if (node.control_inputs.empty() && effects.empty()) return {};
    const Span<int> after = make_indices(plan_.arena, node.control_inputs.size() + effects.size());
    std::size_t count = 0;
    for (const Port effect : effects) after[count++] = first_[effect.node->id];
    for (const Node* control : node.control_inputs) {
      if (first_[control->id] != absent) after[count++] = first_[control->id];
    }
    return after.first(count);
  }

  Span<int> copy_of(Span<const int> indices) {
    const Span<int> copy = make_indices(plan_.arena, indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i) copy[i] = indices[i];
    return copy;
  }

  FUSEFLOW_COLD void add_parameters(const Node& node, std::size_t inputs, Instruction& model) {
    const Span<const Parameter> parameters = node.implementation.def->parameters;
    const Span<Dims> values = plan_.arena.make<Dims>(parameters.size());
    for (int i = 0; i < static_cast<int>(parameters.size()); ++i) {
      const auto port = parameter_input(node, i);
      if (!port) {
        values[i] = parameter_attr(node, parameters[i]);
      } else if (const Instruction& source = plan_[value_of(*port)]; source.kind == OpKind::Constant) {
        read_parameter(node, parameters[i], raw_view(*constant_value(*source.node)), values[i]).check();
      } else {
        values[i] = Dims::unknown();
        model.late_parameters |= 1U << i;
        model.inputs[inputs++] = value_of(*port);
      }
      if (parameters[i].is_op_seed && values[i - 1][0] == 0 && values[i][0] == 0) {
        values[i - 1][0] = request_.seed;
        values[i][0] = node.origin;
      }
    }
    model.parameters = values.data();
    model.inputs = model.inputs.first(inputs);
  }

  /// Makes a write's inputs the stored variable, and the value once it is checked: writes do not broadcast.
  FUSEFLOW_COLD void aim_write(const Node& node, Instruction& model) {
    const Node& variable = *node.inputs[0].node;
    if (!variable.is(OpKind::Variable)) {
      fail(Code::InvalidArgument, node, " must write to a variable, not to ", variable);
    }
    Instruction& check = add(node, 0);
    check.kind = OpKind::Forward;
    check.shape = plan_[first_[variable.id]].shape;
    check.inputs = copy_of(model.inputs.subspan(1));
    check.after = model.after;
    model.inputs[0] = first_[variable.id];
    model.inputs[1] = next_ - 1;
  }

  const Request& request_;
  const Subgraph& subgraph_;
  Plan& plan_;
  Span<int> first_;  ///< For each node, the instruction of its first output.
  int next_ = 0;
};

FUSEFLOW_API void lower(const Request& request, const Subgraph& subgraph, Plan& plan, Arena& scratch) {
  Lowering(request, subgraph, plan, scratch).run();
}

#endif

}  // namespace fuseflow::detail
