// Which branch or loop each node of a graph runs in, as its Switches, Merges, Enters and Exits say.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/flow/roles.hpp"

namespace fuseflow::detail {

/// The top level, one side of a conditional, or a loop.
struct Context {
  bool is_within(const Context* outer) const {
    const Context* next = this;
    while (next != nullptr && next != outer) next = next->parent;
    return next != nullptr;
  }

  int depth() const { return parent != nullptr ? parent->depth() + 1 : 0; }
  bool is_loop() const { return enter != nullptr; }

  Context* parent = nullptr;

  // For a side.
  Port predicate = {};
  int side = 0;
  Context* other_side = nullptr;

  // For a loop, whose condition is `predicate`.
  Node* enter = nullptr;  ///< That of one of its variables, if it has any.
  std::vector<Node*> switches = {};
};

[[noreturn]] inline void refuse_use_outside(const Context& loop) {
  fail(Code::InvalidArgument, "a tensor is used outside the loop of ", *loop.enter);
}

inline bool is_loop_switch(const Node& node) {
  return has_role(node, FlowRole::Switch) && node.inputs[1].node->is(OpKind::Flow) &&
         node.inputs[1].node->implementation.def->type == "LoopCond";
}

/// The Enter of the loop's variable that this is the Merge of, or null.
inline Node* entry_of(const Node& node) {
  for (const Port input : has_role(node, FlowRole::Merge) ? node.inputs : Span<const Port>()) {
    if (has_role(*input.node, FlowRole::Enter) && !is_loop_invariant(*input.node)) return input.node;
  }
  return nullptr;
}

/// It follows the graph as that grows. Enters and Exits count as inside their loops.
template <class Lazy>
class Contexts {
  using Context = Postponed<Lazy, detail::Context>;

 public:
  explicit Contexts(const GraphState& graph) : graph_(graph) {}

  Context* top() { return &all_.front(); }

  Context* of(const Node& node) {
    while (std::cmp_less_equal(nodes_.size(), node.id)) nodes_.push_back(find(*graph_.nodes[nodes_.size()]));
    return nodes_[static_cast<std::size_t>(node.id)];
  }

  Context* of(Port port) {
    Context* own = of(*port.node);
    if (has_role(*port.node, FlowRole::Exit))
      return loop_around(own) != nullptr ? loop_around(own)->parent : own;
    const bool is_side =
        has_role(*port.node, FlowRole::Switch) && !is_loop_switch(*port.node) && port.index >= 0;
    return is_side ? side_of(*port.node, own, port.index) : own;
  }

  /// The innermost, which may be the context itself, or null.
  static Context* loop_around(Context* context) {
    while (context != nullptr && !context->is_loop()) context = context->parent;
    return context;
  }

 private:
  Context* find(Node& node) {
    if (has_role(node, FlowRole::Merge) && entry_of(node) == nullptr) return shared_by_inputs(node);
    Context* deepest = top();
    const auto follow = [&](Port source) {
      if (source.node->id < node.id && of(source)->depth() > deepest->depth()) deepest = of(source);
    };
    for (const Port input : node.inputs) follow(input);
    for (Node* control : node.control_inputs) follow({control, Port::no_output});
    if (deepest->depth() > 2 * max_nesting)
      fail(Code::InvalidArgument, node, ": control flow may nest at most ", max_nesting, " deep");
    if (has_role(node, FlowRole::Enter)) return entered(node, deepest);
    if (is_loop_switch(node) && deepest->is_loop()) {
      deepest->predicate = node.inputs[1];
      deepest->switches.push_back(&node);
    }
    return deepest;
  }

  Context* shared_by_inputs(const Node& merge) {
    Context* shared = nullptr;
    for (const Port input : merge.inputs) {
      if (input.node->id >= merge.id) continue;
      if (shared == nullptr) shared = of(input);
      while (!of(input)->is_within(shared)) shared = shared->parent;
    }
    return shared != nullptr ? shared : top();
  }

  Context* entered(Node& enter, Context* from) {
    const std::string_view frame = required_attr(enter, "frame_name", AttrValue::Kind::String).as_string();
    Context*& loop = loops_[{loop_around(from), frame}];
    if (loop == nullptr) loop = &all_.emplace_back(Context{.parent = from, .enter = &enter});
    if (from->depth() > loop->parent->depth()) loop->parent = from;
    if (is_loop_invariant(*loop->enter)) loop->enter = &enter;
    return loop;
  }

  Context* side_of(const Node& chooser, Context* parent, int side) {
    const Port predicate = chooser.inputs[1];
    Context*& first = sides_[{parent, predicate.node->id, predicate.index}];
    if (first == nullptr) {
      first = &all_.emplace_back(Context{parent, predicate, 0});
      first->other_side = &all_.emplace_back(Context{parent, predicate, 1, first});
    }
    return side == 0 ? first : first->other_side;
  }

  const GraphState& graph_;
  std::deque<Context> all_ = {Context{}};
  std::vector<Context*> nodes_;  ///< By id.
  std::map<std::pair<Context*, std::string_view>, Context*> loops_;
  std::map<std::tuple<Context*, int, int>, Context*> sides_;
};

}  // namespace fuseflow::detail
