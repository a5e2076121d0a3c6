// A graph's nodes as a GraphDef that TensorFlow runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "fuseflow/io/messages.hpp"

namespace fuseflow::detail {

/// Whether a node is an imported If, While or function call.
inline bool is_call(const Node& node) {
  return node.expanded && node.implementation.def != nullptr && node.implementation.def->expanded.calls;
}

/// A call may be written open: as its parts, and a node of its name that passes their results on. They all
/// are if a gradient uses a value from inside one.
class Exporter {
 public:
  /// One that is `for_display` lets a gradient name the whole of any other node whose parts it uses.
  explicit Exporter(const GraphState& graph, bool for_display = false)
      : graph_(graph), for_display_(for_display) {}

  GraphDef run() {
    const Lock lock(graph_.mutex);
    const auto uses_part = [](const Node* node) {
      return !node->hidden && std::ranges::any_of(node->inputs, [](Port port) { return port.node->hidden; });
    };
    begin(std::ranges::any_of(graph_.nodes, uses_part));
    for (const Node* node : graph_.nodes) {
      if (is_shown_[node->id]) def_.node.push_back(described(*node));
    }
    return std::move(def_);
  }

  /// Only what `outputs` need, with calls open. `edit(node, def)` may change each. The caller locks the
  /// graph.
  GraphDef run_for(std::vector<const Node*> outputs, const auto& edit) {
    begin(true);
    std::vector<bool> needed(graph_.nodes.size());
    while (!outputs.empty()) {
      const Node& node = *outputs.back();
      outputs.pop_back();
      if (needed[node.id]) continue;
      needed[node.id] = true;
      for (const Port source : sources_of(node)) outputs.push_back(source.node);
    }
    for (Node* node : graph_.nodes) {
      if (!is_shown_[node->id] || !needed[node->id]) continue;
      NodeDef def = described(*node);
      edit(*node, def);
      def_.node.push_back(std::move(def));
    }
    return std::move(def_);
  }

  /// Adds a node that `user` needs and the graph lacks. Returns its name.
  std::string add(const Node& user, std::string type, std::vector<std::string> inputs, AttrMap attrs) {
    std::string name = unused_name(text(name_of(user), "/", type, "_", ++added_));
    def_.node.push_back(
        {name, std::move(type), std::move(inputs), std::string(user.device), std::move(attrs)});
    return name;
  }

  /// Its name in the GraphDef.
  std::string name_of(const Node& node) const {
    if (!node.hidden) return std::string(node.name);
    // Parts share names, and the names of deep ones have lost their start.
    const std::size_t start = lesser(node.name.find_first_not_of("_-/>"), node.name.size());
    return unused_name(text(node.name.substr(start), ".", node.id));
  }

 private:
  void begin(bool opens_calls) {
    constexpr int own_version = 27;  // The oldest that has all the API's ops in their present form.
    def_ = {{}, graph_.library, graph_.producer > 0 ? graph_.producer : own_version};
    opens_calls_ = opens_calls;
    is_shown_.assign(graph_.nodes.size(), false);
    for (int id = static_cast<int>(graph_.nodes.size()) - 1; id >= 0; --id) {
      const Node& node = *graph_.nodes[id];
      if (!node.hidden) is_shown_[id] = true;
      if (!is_shown_[id] || !is_open(node)) continue;
      for (int part = id - 1; part >= id - node.part_count; part -= 1 + graph_.nodes[part]->part_count)
        is_shown_[part] = true;
    }
  }

  bool is_open(const Node& node) const { return opens_calls_ && is_call(node); }

  /// Its inputs in the GraphDef, the control inputs last.
  std::vector<Port> sources_of(const Node& node) const {
    const Span<const Port> data = is_open(node) ? node.parts : node.inputs;
    std::vector<Port> sources(data.begin(), data.end());
    for (Node* control : node.control_inputs) sources.push_back({control, Port::no_output});
    return sources;
  }

  std::string unused_name(std::string name) const {
    while (graph_.find_node(name) != nullptr) name += '_';
    return name;
  }

  NodeDef described(const Node& node) {
    const OpDef* op = node.implementation.def;
    NodeDef def{name_of(node), text(node.hidden && op != nullptr ? op->type : node.type), input_names(node),
                text(node.device), all_attrs(node)};
    if (node.hidden) def.attr.erase("_class");
    if (op == nullptr) return def;
    if (is_open(node)) pass_results_on(node, def);
    if (def.op == "Print") spell_out_message(node, def);
    if (def.op == "Transpose" || op->kind == OpKind::Reduce) spell_out_axes(node, def);
    if (def.op == "ConcatV2" && node.inputs.size() == 2) as_identity(node, def);
    return def;
  }

  std::vector<std::string> input_names(const Node& node) const {
    std::vector<std::string> names;
    std::vector<std::string> controls;
    for (Port source : sources_of(node)) {
      if (!is_shown_[source.node->id]) {
        while (!is_shown_[source.node->id] && std::cmp_less(source.node->id + 1, graph_.nodes.size()))
          source = {graph_.nodes[source.node->id + 1], Port::no_output};
        if (!for_display_)
          fail(Code::Unimplemented, node, " cannot be exported: it uses a value from inside ", *source.node);
      }
      if (source.node->lacks_order && source.index != Port::no_output) {
        if (!for_display_) refuse_to_guess(node, *source.node);
        source.index = Port::no_output;
      }
      const std::string name = name_of(*source.node);
      if (source.index == Port::no_output) {
        controls.push_back("^" + name);
      } else {
        names.push_back(source.index == 0 ? name : text(name, ":", source.index));
      }
    }
    names.insert(names.end(), controls.begin(), controls.end());
    return names;
  }

  [[noreturn]] static void refuse_to_guess(const Node& user, const Node& source) {
    fail(Code::Unimplemented, user, " cannot be written outside its function, which knows an output of ",
         source, " by name: the op set has no ", source.type, " to give its number");
  }

  static void pass_results_on(const Node& call, NodeDef& described) {
    std::vector<AttrValue> dtypes;
    for (const OutputType& output : call.outputs) dtypes.emplace_back(output.dtype);
    described.op = dtypes.empty() ? "NoOp" : "IdentityN";
    described.attr = {};
    if (!dtypes.empty()) described.attr.set("T", AttrValue::list(std::move(dtypes)));
  }

  /// TensorFlow has no shorthand for all the axes of a tensor whose rank is not known, or for them reversed.
  void spell_out_axes(const Node& node, NodeDef& described) {
    const AnyArray* axes = node.inputs.size() == 2 ? constant_value(*node.inputs[1].node) : nullptr;
    if (axes == nullptr) return;
    const bool reverses = described.op == "Transpose";
    const bool is_shorthand = reverses ? axes->size() == 0 && type_of(node.inputs[0]).shape.rank() != 0
                                       : axes->size() == 1 && integer_at(raw_view(*axes), 0) == every_axis;
    if (!is_shorthand) return;
    const std::string rank = add(node, "Rank", {described.input[0]}, {{"T", type_of(node.inputs[0]).dtype}});
    // The constants wait for the rank, which puts them in the node's loop.
    const auto number = [&](std::int32_t value) {
      return add(node, "Const", {"^" + rank}, {{"dtype", DType::Int32}, {"value", scalar_array(value)}});
    };
    const std::string step = number(reverses ? -1 : 1);
    const AttrMap of_ints{{"T", DType::Int32}};
    const std::string first = reverses ? add(node, "AddV2", {rank, step}, of_ints) : number(0);
    described.input[1] = add(node, "Range", {first, reverses ? step : rank, step}, {{"Tidx", DType::Int32}});
    described.attr.set(reverses ? "Tperm" : "Tidx", DType::Int32);
  }

  /// TensorFlow's Print has its message as an attribute, and takes what to print as another input.
  static void spell_out_message(const Node& node, NodeDef& described) {
    const AnyArray& message = *constant_value(*node.inputs[1].node);
    described.input[1] = described.input[0];
    described.attr.set("message", std::string(static_cast<const char*>(message.data()),
                                              static_cast<std::size_t>(message.size())));
    described.attr.set("U", AttrValue::list({node.outputs[0].dtype}));
  }

  /// TensorFlow joins no fewer than two.
  static void as_identity(const Node& node, NodeDef& described) {
    described.op = "Identity";
    described.input.erase(described.input.begin() + 1);
    described.attr = {{"T", node.outputs[0].dtype}};
  }

  const GraphState& graph_;
  bool for_display_;
  bool opens_calls_ = false;
  std::vector<bool> is_shown_;  ///< Whether each node is in the GraphDef.
  GraphDef def_;
  int added_ = 0;
};

}  // namespace fuseflow::detail
