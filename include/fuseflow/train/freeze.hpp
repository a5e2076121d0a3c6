// A graph with its variables' values as constants.
#pragma once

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

  GraphDef run(const std::vector<GraphElement>& outputs) {
    const std::shared_lock between_writes(session_.variables_mutex());
    const Lock lock(graph_.mutex);
    std::vector<const Node*> nodes;
    nodes.reserve(outputs.size());
    for (const GraphElement& output : outputs) nodes.push_back(handle_of(output).port.node);
    return exporter_.run_for(std::move(nodes), [this](Node& node, NodeDef& def) { freeze(node, def); });
  }

  /// Its name in the frozen graph.
  std::string name_of(const AnyTensor& tensor) const {
    return text(exporter_.name_of(*port_of(tensor).node), ":", port_of(tensor).index);
  }

 private:
  void freeze(Node& node, NodeDef& described) {
    described.attr.erase("_class");
    described.attr.erase("_output_shapes");
    if (described.op == "IdentityN") return pass_values_on(node, described);
    if (Table::is_table(node)) return fill_in_each_run(node, described);
    if (described.op.starts_with("LookupTableInsert") || described.op.starts_with("LookupTableRemove"))
      refuse(node);
    if (node.is(OpKind::Variable) || described.op == "VarHandleOp") {
      Buffer copy;
      const AnyArray value = copy_of(stored_value(session_, *variable_behind({&node, 0}), copy));
      described.op = "Const";
      described.attr = {{"dtype", value.dtype()}, {"value", value}};
    } else if (described.op.starts_with("Ref") && node.is(OpKind::Flow)) {
      described.op.erase(0, 3);
    } else if (node.implementation.def != nullptr && node.implementation.def->signature.starts_with('&')) {
      refuse(node);
    }
    for (const Port input : is_call(node) ? Span<const Port>() : node.inputs) {
      if (const DType dtype = frozen_dtype(input); dtype != type_of(input).dtype)
        return use_value(node, described, dtype);
    }
  }

  /// A table's node becomes one that passes on its handle, once it has its entries.
  void fill_in_each_run(const Node& node, NodeDef& described) {
    const Table& table = Tables::of(session_, node);
    if (!table.is_ready())
      fail(Code::FailedPrecondition, "cannot freeze ", node, ": the table is not initialized");
    const auto constant = [&](const AnyArray& value) {
      return exporter_.add(node, "Const", {}, {{"dtype", value.dtype()}, {"value", value}});
    };
    const auto [keys, values] = table.contents();
    const std::string handle = exporter_.add(node, described.op, described.input, described.attr);
    const std::string filled = exporter_.add(
        node, described.op.ends_with("V2") ? "LookupTableImportV2" : "LookupTableImport",
        {handle, constant(keys), constant(values)}, {{"Tin", keys.dtype()}, {"Tout", values.dtype()}});
    described.op = described.op.ends_with("V2") ? "Identity" : "RefIdentity";
    described.input = {handle, text("^", filled)};
    described.attr = {{"T", node.outputs[0].dtype}};
  }

  /// A variable's handle becomes its value.
  static DType frozen_dtype(Port port) {
    const Node* variable = type_of(port).dtype == DType::Resource ? variable_behind(port) : nullptr;
    return variable != nullptr ? variable->outputs[0].dtype : type_of(port).dtype;
  }

  static void pass_values_on(Node& node, NodeDef& described) {
    std::vector<AttrValue> dtypes;
    dtypes.reserve(node.outputs.size());
    for (int index = 0; index < std::ssize(node.outputs); ++index)
      dtypes.emplace_back(frozen_dtype({&node, index}));
    described.attr.set("T", AttrValue::list(std::move(dtypes)));
  }

  /// Rewrites a node that takes a variable's handle, so that it takes the value.
  void use_value(const Node& node, NodeDef& described, DType dtype) {
    if (described.op == "ReadVariableOp") {
      described.op = "Identity";
      described.attr = {{"T", dtype}};
    } else if (described.op == "ResourceGather") {
      const AttrValue* batch = node.attrs.find("batch_dims");
      const std::int64_t axis = batch != nullptr ? batch->as_int() : 0;
      if (axis < 0) refuse(node);
      const std::string name =
          exporter_.add(node, "Const", {text("^", exporter_.name_of(*node.inputs[1].node))},
                        {{"dtype", DType::Int64}, {"value", scalar_array(axis)}});
      described.op = "GatherV2";
      described.input.insert(described.input.begin() + 2, name);
      described.attr = {{"Tparams", dtype},
                        {"Tindices", type_of(node.inputs[1]).dtype},
                        {"Taxis", DType::Int64},
                        {"batch_dims", axis}};
    } else if (described.op == "ResourceGatherNd") {
      described.op = "GatherNd";
      described.attr = {{"Tparams", dtype}, {"Tindices", type_of(node.inputs[1]).dtype}};
    } else if ((node.is(OpKind::Flow) && !has_role(node, FlowRole::Action)) || node.is(OpKind::Forward) ||
               described.op == "VariableShape") {
      if (described.op == "VariableShape") described.op = "Shape";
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
  Exporter exporter_{graph_};
};

}  // namespace detail

/// Returns a GraphDef of the nodes that the named ops or tensors need, with a constant in place of each
/// variable, with the entries of its tables, and with functions inlined.
inline GraphDef freeze(Session& session, const std::vector<std::string>& outputs) {
  std::vector<GraphElement> ends;
  ends.reserve(outputs.size());
  for (const std::string& name : outputs) ends.push_back(session.graph().as_graph_element(name));
  return detail::Freezer(detail::session_state(session)).run(ends);
}

}  // namespace fuseflow
