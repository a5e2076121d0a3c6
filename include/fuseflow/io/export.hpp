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

class Exporter {
 public:
  /// One that is `for_display` lets a gradient name the whole of the node whose parts it uses.
  explicit Exporter(const GraphState& graph, bool for_display = false)
      : graph_(graph), for_display_(for_display) {}

  /// Of the nodes whose ids are `needed`, or with none given of all.
  GraphDef run(const std::vector<bool>& needed = {}) {
    constexpr int own_version =
        27;  // The oldest that has all the ops which the API builds in their present form.
    const Lock lock(graph_.mutex);
    def_ = {{}, graph_.library, graph_.producer > 0 ? graph_.producer : own_version};
    for (const Node* node : graph_.nodes) {
      if (node->hidden || (!needed.empty() && !needed[node->id])) continue;
      NodeDef described = describe_node(*node);
      name_wholes(*node, described);
      if (node->type == "Print" && node->implementation.def != nullptr) spell_out_message(*node, described);
      if (node->type == "Transpose" ||
          (node->implementation.def != nullptr && node->implementation.def->kind == OpKind::Reduce))
        spell_out_axes(*node, described);
      if (node->type == "ConcatV2" && node->inputs.size() == 2) as_identity(*node, described);
      def_.node.push_back(std::move(described));
    }
    return std::move(def_);
  }

 private:
  /// TensorFlow has no shorthand for all the axes of a tensor whose rank is not known, or for them reversed.
  void spell_out_axes(const Node& node, NodeDef& described) {
    const AnyArray* axes = node.inputs.size() == 2 ? constant_value(*node.inputs[1].node) : nullptr;
    if (axes == nullptr || node.implementation.def == nullptr) return;
    const bool reverses = node.type == "Transpose";
    const bool is_shorthand = reverses ? axes->size() == 0 && type_of(node.inputs[0]).shape.rank() != 0
                                       : axes->size() == 1 && integer_at(raw_view(*axes), 0) == every_axis;
    if (!is_shorthand) return;
    const std::string rank = add(node, "Rank", {described.input[0]}, {{"T", type_of(node.inputs[0]).dtype}});
    // The constants wait for the rank, which puts them in the node's loop.
    const auto number = [&](std::int32_t value) {
      return add(node, "Const", {"^" + rank}, {{"dtype", DType::Int32}, {"value", scalar_array(value)}});
    };
    const std::string step = number(reverses ? -1 : 1);
    const std::string first = reverses ? add(node, "AddV2", {rank, step}, {{"T", DType::Int32}}) : number(0);
    described.input[1] = add(node, "Range", {first, reverses ? step : rank, step}, {{"Tidx", DType::Int32}});
    described.attr.set(reverses ? "Tperm" : "Tidx", DType::Int32);
  }

  void name_wholes(const Node& node, NodeDef& described) const {
    for (std::size_t i = 0; i < described.input.size(); ++i) {
      const bool is_control = i >= node.inputs.size();
      const Node* source = is_control ? node.control_inputs[i - node.inputs.size()] : node.inputs[i].node;
      if (!source->hidden) continue;
      while (source->hidden && std::cmp_less(source->id + 1, graph_.nodes.size()))
        source = graph_.nodes[source->id + 1];
      if (!for_display_)
        fail(Code::Unimplemented, node, " cannot be exported: it uses a value from inside ", *source);
      described.input[i] = text("^", source->name);
    }
    std::stable_partition(described.input.begin(), described.input.end(),
                          [](const std::string& input) { return input[0] != '^'; });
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

  std::string add(const Node& user, std::string type, std::vector<std::string> inputs, AttrMap attrs) {
    std::string name;
    do {
      name = text(user.name, "/", type, "_", ++added_);
    } while (graph_.find_node(name) != nullptr);
    def_.node.push_back(
        {name, std::move(type), std::move(inputs), std::string(user.device), std::move(attrs)});
    return name;
  }

  const GraphState& graph_;
  bool for_display_;
  GraphDef def_;
  int added_ = 0;
};

}  // namespace fuseflow::detail
