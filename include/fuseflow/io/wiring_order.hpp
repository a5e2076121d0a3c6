// Reads the inputs of some NodeDefs, which may come in any order, and sorts them topologically.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fuseflow/graph/node_def.hpp"
#include "fuseflow/graph/state.hpp"

namespace fuseflow::detail {

/// One of a NodeDef's inputs: `x`, `x:1` or `^x`, and in a function `x:output_name:1` or an argument's name.
struct InputName {
  explicit InputName(std::string_view spelt) {
    if (spelt.starts_with('^')) {
      node = spelt.substr(1);
      index = Port::no_output;
      return;
    }
    node = spelt.substr(0, spelt.find(':'));
    if (node.size() == spelt.size()) return;
    const std::size_t last = spelt.rfind(':');
    if (last > node.size()) output = spelt.substr(node.size() + 1, last - node.size() - 1);
    index = parse_output_index(spelt.substr(last + 1));
    if (index < 0 || index >= max_outputs)
      fail(Code::InvalidArgument, "'", spelt, "' is not the name of a tensor");
  }

  std::string_view node;
  std::string_view output = {};
  int index = 0;
};

/// The outputs of a node that a function uses, by name and index, and numbered as they were met.
using NamedOutputs = std::map<std::pair<std::string_view, int>, int>;

class WiringOrder {
 public:
  /// `is_given(name)` says whether an input that names no node is known all the same.
  WiringOrder(const std::vector<NodeDef>& nodes, const auto& is_given)
      : outputs_used(nodes.size()), named_outputs(nodes.size()), nodes_(nodes), marks_(nodes.size()) {
    for (const NodeDef& node : nodes) {
      if (!places_.try_emplace(node.name, places_.size()).second)
        fail(Code::InvalidArgument, "two nodes are named '", node.name, "'");
    }
    for (const NodeDef& node : nodes) {
      for (const std::string& input : node.input) {
        if (!note_use(input) && !is_given(input)) {
          fail(Code::InvalidArgument, "node '", node.name, "' (", node.op, ") has the input '", input,
               "', but no node is named so");
        }
      }
    }
    for (std::size_t place = 0; place < nodes.size(); ++place) visit(place);
  }

  /// Returns a position past the last node if no node has this name.
  std::size_t place_of(std::string_view name) const {
    const auto found = places_.find(name);
    return found != places_.end() ? found->second : nodes_.size();
  }

  /// Returns false if the input names no node.
  bool note_use(std::string_view input) {
    const InputName name(input);
    const std::size_t place = place_of(name.node);
    if (place == nodes_.size()) return false;
    outputs_used[place] = greater_of(outputs_used[place], name.index + 1);
    if (name.output.empty()) return true;
    NamedOutputs& named = named_outputs[place];
    named.try_emplace({name.output, name.index}, static_cast<int>(named.size()));
    outputs_used[place] = greater_of(outputs_used[place], static_cast<int>(named.size()));
    return true;
  }

  /// Whether an input is the edge that closes a loop, which is the only kind of cycle allowed.
  bool goes_back(const NodeDef& node, const InputName& input) const {
    const std::size_t source = node.op == "Merge" && input.index >= 0 ? place_of(input.node) : nodes_.size();
    return source < nodes_.size() && nodes_[source].op == "NextIteration";
  }

  std::vector<std::size_t> order;  ///< The given one, but with each node's inputs moved before it.
  std::vector<int> outputs_used;   ///< For each node, how many outputs it must have.
  std::vector<NamedOutputs> named_outputs;

 private:
  enum class Mark : std::uint8_t { New, Open, Done };

  void visit(std::size_t root) {
    if (marks_[root] != Mark::New) return;
    std::vector<std::pair<std::size_t, std::size_t>> path{{root, 0}};
    while (!path.empty()) {
      const auto [place, next] = path.back();
      const NodeDef& node = nodes_[place];
      marks_[place] = ++path.back().second > node.input.size() ? Mark::Done : Mark::Open;
      if (marks_[place] == Mark::Done) {
        order.push_back(place);
        path.pop_back();
        continue;
      }
      const InputName input(node.input[next]);
      const std::size_t source = place_of(input.node);
      if (source == nodes_.size() || marks_[source] == Mark::Done || goes_back(node, input)) continue;
      if (marks_[source] == Mark::Open)
        fail(Code::InvalidArgument, "the graph has a cycle: node '", node.name, "' needs '", input.node,
             "', which needs it");
      path.emplace_back(source, 0);
    }
  }

  const std::vector<NodeDef>& nodes_;
  std::unordered_map<std::string_view, std::size_t> places_;
  std::vector<Mark> marks_;
};

}  // namespace fuseflow::detail
