// What a checkpoint holds of a graph, and under which names.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "fuseflow/flow/table.hpp"
#include "fuseflow/tf/parts.hpp"
#include "fuseflow/train/tensor_slice.hpp"

namespace fuseflow::detail {

/// A variable, or a mutable table.
struct Saveable {
  const Node& node() const { return *origin_of_handle(port_of(handle)); }

  AnyTensor handle;
  std::optional<TensorSlice> slice = {};  ///< If the variable is one part of a partitioned one.
  std::string values_name = {};           ///< A table's own name is that of its keys.
};

/// Only the parts of a partitioned variable share a name.
using Saveables = std::multimap<std::string, Saveable>;

/// An output of RestoreV2, or of the ops that came before it.
struct RestoredValue {
  static std::optional<RestoredValue> at(Port source) {
    while (source.node->is(OpKind::Forward)) source = source.node->inputs[0];
    const Node& op = *source.node;
    if (op.type != "RestoreV2" && op.type != "RestoreSlice" && op.type != "Restore") return std::nullopt;
    const auto word = [&](std::size_t input) -> std::string_view {
      const AnyArray* words = input < op.inputs.size() ? constant_value(*op.inputs[input].node) : nullptr;
      return words != nullptr && source.index < words->size()
                 ? words->as<std::string_view>().data()[source.index]
                 : "";
    };
    return word(1).empty() ? std::nullopt : std::optional(RestoredValue{std::string(word(1)), word(2)});
  }

  std::string name;
  std::string_view slice;
};

/// What the graph's own ops restore.
inline Saveables restored_by(const Graph& graph) {
  const auto& state = state_of(graph);
  const Lock lock(state->mutex);
  Saveables found;
  std::set<std::pair<std::string, std::string_view>> seen;  // Each Saver of the graph has ops of its own.
  for (const Node* node : state->nodes) {
    const bool assigns =
        node->inputs.size() == 2 && (node->type == "Assign" || node->type == "AssignVariableOp");
    const bool imports = node->inputs.size() == 3 && node->type.starts_with("LookupTableImport");
    if (!assigns && !imports) continue;
    Node* const target = origin_of_handle(node->inputs[0]);
    const auto first = RestoredValue::at(node->inputs[1]), last = RestoredValue::at(node->inputs.back());
    if (!first || !last || !(assigns ? target->is(OpKind::Variable) : Table::is_table(*target))) continue;
    if (!seen.emplace(first->name, first->slice).second) continue;
    found.emplace(
        first->name,
        Saveable{AnyTensor(Handle{state, {target, 0}}),
                 first->slice.empty() ? std::nullopt : std::optional(TensorSlice::parse(first->slice)),
                 imports ? last->name : ""});
  }
  return found;
}

/// What the graph's own ops restore, and the global variables that were added since. If it has no such ops,
/// all its variables and mutable tables, by their nodes' names.
inline Saveables saveables_of(const Graph& graph) {
  const auto& state = state_of(graph);
  const Lock lock(state->mutex);
  Saveables all = restored_by(graph);
  std::set<const Node*> known;
  for (const auto& [name, item] : all) known.insert(&item.node());
  const auto add = [&](Node* node, const std::string& name, const std::string& values_name = {}) {
    if (!known.contains(node) && !all.contains(name))
      all.emplace(name, Saveable{AnyTensor(Handle{state, {node, 0}}), {}, values_name});
  };
  if (all.empty()) {
    for (Node* node : state->nodes) {
      if (node->is(OpKind::Variable)) add(node, text(node->name));
      if (Table::is_mutable_table(*node)) add(node, text(node->name, "-keys"), text(node->name, "-values"));
    }
  }
  for (const Port item : state->collection(GraphKeys::global_variables)) {
    if (Node* const variable = item.index != Port::no_output ? variable_behind(item) : nullptr)
      add(variable, text(variable->name));
  }
  return all;
}

}  // namespace fuseflow::detail
