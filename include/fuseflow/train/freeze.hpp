// A graph with its variables' values as constants.
#pragma once

#include <map>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/train/saver.hpp"

namespace fuseflow {
namespace detail {

class Freezer {
 public:
  explicit Freezer(SessionState& session) : session_(session), graph_(*session.graph()) {}

  GraphDef run(const std::vector<std::string>& outputs) {
    const std::shared_lock between_writes(session_.variables_mutex());
    const Lock lock(graph_.mutex);
    std::vector<bool> needed(graph_.nodes.size());
    std::vector<const Node*> pending;
    const auto need = [&](const Node* node) {
      if (!needed[node->id]) pending.push_back(node);
      needed[node->id] = true;
    };
    for (const std::string& name : outputs) need(graph_.find_element(name, Code::NotFound).node);
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      for (const Port input : node->inputs) need(input.node);
      for (const Node* control : node->control_inputs) need(control);
    }
    GraphDef def = Exporter(graph_).run(needed);
    for (NodeDef& described : def.node) {
      if (Node* node = graph_.find_node(described.name)) freeze(*node, described);
    }
    def.node.insert(def.node.end(), added_.begin(), added_.end());
    return def;
  }

 private:
  void freeze(Node& node, NodeDef& described) {
    AttrMap attrs;
    for (const auto& [name, value] : described.attr) {
      if (name != "_class" && name != "_output_shapes") attrs.set(name, value);
    }
    described.attr = std::move(attrs);
    if (node.is(OpKind::Variable) || node.type == "VarHandleOp") {
      const AnyArray value = copy_of(stored_value(session_, *variable_behind({&node, 0})));
      described.op = "Const";
      described.attr = {{"dtype", value.dtype()}, {"value", value}};
    } else if (node.type.starts_with("Ref") && node.is(OpKind::Flow)) {
      described.op.erase(0, 3);
    } else if (node.implementation.def != nullptr && node.implementation.def->signature.starts_with('&')) {
      refuse(node);
    }
    for (const Port input : node.inputs) {
      if (type_of(input).dtype == DType::Resource && variable_behind(input) != nullptr)
        use_value(node, described, variable_behind(input)->outputs[0].dtype);
    }
  }

  /// For a node that takes a variable's handle, which is now its value.
  void use_value(const Node& node, NodeDef& described, DType dtype) {
    if (node.type == "ReadVariableOp") {
      described.op = "Identity";
      described.attr = {{"T", dtype}};
    } else if (node.type == "ResourceGather") {
      const AttrValue* batch = node.attrs.find("batch_dims");
      const std::int64_t axis = batch != nullptr ? batch->as_int() : 0;
      if (axis < 0) refuse(node);
      std::string name = described.name + "/axis";
      while (graph_.find_node(name) != nullptr) name += '_';
      added_.push_back({name,
                        "Const",
                        {text("^", node.inputs[1].node->name)},
                        {},
                        {{"dtype", DType::Int64}, {"value", scalar_array(axis)}}});
      described.op = "GatherV2";
      described.input.insert(described.input.begin() + 2, name);
      described.attr = {{"Tparams", dtype},
                        {"Tindices", type_of(node.inputs[1]).dtype},
                        {"Taxis", DType::Int64},
                        {"batch_dims", axis}};
    } else if (routes(node) || node.is(OpKind::Forward) || node.type == "VariableShape") {
      if (node.type == "VariableShape") described.op = "Shape";
      described.attr.set("T", dtype);
    } else {
      refuse(node);
    }
  }

  [[noreturn]] static void refuse(const Node& node) {
    fail(Code::InvalidArgument, "cannot freeze ", node,
         ": it needs a variable itself, and not only its value");
  }

  SessionState& session_;
  const GraphState& graph_;
  std::vector<NodeDef> added_;
};

}  // namespace detail

/// The nodes that the named ops or tensors need, with a constant in place of each variable.
inline GraphDef freeze(Session& session, const std::vector<std::string>& outputs) {
  return detail::Freezer(session_state(session)).run(outputs);
}

}  // namespace fuseflow
