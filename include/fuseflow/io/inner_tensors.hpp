// The tensors inside a graph's function calls, where TensorFlow 2 puts all of a model. A Graph does not list
// them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/core/decimal.hpp"
#include "fuseflow/graph/handles.hpp"

namespace fuseflow {
namespace detail {

/// The nodes that a run of `ends` with no feeds needs, from the oldest.
inline std::vector<Node*> nodes_needed_for(const Graph& graph, const std::vector<GraphElement>& ends) {
  const Lock lock(state_of(graph)->mutex);
  std::vector<Node*> needed = state_of(graph)->nodes;
  std::vector<bool> is_needed(needed.size());
  std::vector<const Node*> waiting(ends.size());
  std::ranges::transform(ends, waiting.begin(), [&](const GraphElement& end) {
    return handle_of(graph.as_graph_element(end)).port.node;
  });
  while (!waiting.empty()) {
    const Node& node = *waiting.back();
    waiting.pop_back();
    if (is_needed[node.id]) continue;
    is_needed[node.id] = true;
    for (const Port source : node.sources()) waiting.push_back(source.node);
    waiting.insert(waiting.end(), node.control_inputs.begin(), node.control_inputs.end());
  }
  std::erase_if(needed, [&](const Node* node) { return !is_needed[node->id]; });
  return needed;
}

}  // namespace detail

/// The operations that a run of `ends` needs, from the first. One in a function has the names of the calls
/// that lead to it before its own, as in "StatefulPartitionedCall/model/dense/Relu".
inline std::vector<Operation> operations_for(const Graph& graph, const std::vector<GraphElement>& ends) {
  const std::vector<detail::Node*> needed = detail::nodes_needed_for(graph, ends);
  std::map<std::string_view, const detail::Node*>
      wholes;  // A node's parts have its name, and come before it.
  for (const detail::Node* node : needed) wholes[node->name] = node;
  std::vector<Operation> found;
  for (detail::Node* node : needed) {
    if (wholes[node->name] == node) found.emplace_back(detail::state_of(graph), node);
  }
  return found;
}

/// The tensor `name`, with ":0" or without. If the graph has none, it is the one among `operations_for(graph,
/// ends)` whose name ends so, such as "dense/Relu". Throws unless there is just one.
inline AnyTensor find_tensor(const Graph& graph, std::string_view name,
                             const std::vector<GraphElement>& ends) {
  using namespace detail;
  const std::string_view node_name = name.substr(0, name.find(':'));
  const std::string whole_name = text(name, name == node_name ? ":0" : "");
  const Lock lock(state_of(graph)->mutex);
  if (state_of(graph)->find_node(node_name) != nullptr) return graph.get_tensor_by_name(whole_name);
  std::vector<Operation> matches = operations_for(graph, ends);
  std::erase_if(matches,
                [&](const Operation& op) { return !text("/", op.name()).ends_with(text("/", node_name)); });
  if (matches.empty()) return graph.get_tensor_by_name(whole_name);
  if (matches.size() > 1) {
    fail(Code::InvalidArgument, "the names of ", matches.size(), " operations end in '", node_name,
         "', such as '", matches[0].name(), "' and '", matches[1].name(), "'");
  }
  const std::vector<AnyTensor> outputs = matches[0].outputs();
  const auto index = parse_number<std::size_t>(whole_name.substr(node_name.size() + 1));
  if (!index || *index >= outputs.size())
    fail(Code::NotFound, "the graph has no tensor '", whole_name, "': '", matches[0].name(), "' has ",
         outputs.size(), " outputs");
  return outputs[*index];
}

}  // namespace fuseflow
