// Where the backward nodes of each branch and loop go, and how the forward values get there.
//
// The mirror of a branch waits for a pivot on the same predicate. That of a loop is another loop, which runs
// as often as the first did. Each forward value that it needs is pushed on a stack in every iteration, and
// popped in reverse.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/grad/contexts.hpp"
#include "fuseflow/plan/prune.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow::detail {

template <class Lazy>
class Mirrors final : Branch {
  using Context = Postponed<Lazy, detail::Context>;

 public:
  /// The current scope is the mirror of its own context, and of those around it.
  Mirrors(const std::shared_ptr<GraphState>& graph, OpSet& ops)
      : contexts(*graph),
        graph_(graph),
        ops_(ops),
        root_scope_(inner_scope(graph)),
        around_(root_scope_.branch) {
    if (around_ != nullptr) {
      id = around_->id;
      pivot = around_->pivot;
      root_scope_.branch = this;
    }
    root_ = around_ != nullptr ? contexts.of(*pivot) : contexts.top();
  }

  const std::shared_ptr<GraphState>& graph() const { return graph_; }
  const Scope& root_scope() const { return root_scope_; }
  bool is_root(const Context* context) const { return root_->is_within(context); }

  /// The innermost loop that has a mirror of its own, or null.
  Context* loop_of(Context* context) const {
    Context* loop = Contexts<Lazy>::loop_around(context);
    return loop != nullptr && !is_root(loop) ? loop : nullptr;
  }

  /// Adds an op to the current scope. Throws if it has no kernel.
  Port add(std::string_view type, Span<const Port> inputs, AttrMap attrs = {}) const {
    return checked(
        {.naming = {{}, type}, .type = type, .inputs = inputs, .attrs = std::move(attrs), .ops = &ops_});
  }

  /// TensorFlow adds lists only with AddN.
  Port sum(Port a, Port b) const {
    return add(type_of(a).dtype == DType::Variant ? "AddN" : "AddV2", {a, b});
  }

  /// Lets `add` choose from more kernels.
  void bring(void (*add_ops)(OpSet&)) {
    if (brought_.insert(add_ops).second) add_ops(ops_);
  }

  Port constant(AnyArray value) const { return add_constant(graph_, {{}, "Const"}, std::move(value)).port; }

  const Scope& scope_of(Context* context) {
    if (is_root(context)) return root_scope_;
    Scopes& known = scopes_[loop_of(context)];
    if (const auto found = known.find(context); found != known.end()) return found->second;
    if (context->is_loop())
      fail(Code::InvalidArgument, "a gradient cannot start or end inside the loop of ", *context->enter);
    Scope scope = scope_of(context->parent);
    const ScopeGuard outside(scope);
    const Port predicate = saved(context->predicate);
    const Port chosen{add("Switch", {predicate, predicate}).node, context->side};
    scope.control_inputs.push_back(add("Identity", {chosen}).node);
    return known[context] = std::move(scope);
  }

  /// Makes the current scope the mirror of a loop.
  void open(Context* loop) { scopes_[loop][loop] = inner_scope(graph_); }

  /// Forgets the scopes inside a loop's mirror, which refer to its builder.
  void close(Context* loop) { scopes_.erase(loop); }

  /// What stands for a forward tensor in the mirror of its context.
  Port saved(Port port) {
    // A constant among an op's parts has no edge that shows its loop, yet exists only where the op runs.
    if (port.node->hidden && port.node->is(OpKind::Constant) && port.node->control_inputs.empty())
      return constant(*constant_value(*port.node));
    Context* const context = contexts.of(port);
    if (loop_of(context) == nullptr) return port;
    Port source = port;
    while (passes_through(*source.node)) source = source.node->inputs[0];
    if (source.node->is(OpKind::Constant))
      return loop_of(contexts.of(source)) != nullptr ? constant(*constant_value(*source.node)) : source;
    if (source != port && !is_written_in_loop(*source.node)) return saved(source);
    const auto [place, is_new] = saved_.try_emplace({port.node->id, port.index});
    return is_new ? place->second = stacked(port, context) : place->second;
  }

  /// Adds a variable to a forward loop that counts its iterations, and returns the total.
  Port start_counting(Context* loop) {
    if (loop->predicate.node == nullptr || is_loop_invariant(*loop->enter))
      fail(Code::Unimplemented, "the loop of ", *loop->enter, " is not a while loop");
    Counter& counter = counters_[loop];
    std::vector<Node*> after(loop->enter->control_inputs.begin(), loop->enter->control_inputs.end());
    if (Context* outer = loop_of(loop->parent)) after.push_back(counter_of(outer).pivot);
    counter.anchor = forward("Identity", loop->enter->inputs, {{std::string(pivot_attr), true}}, after).node;
    const Port first = enter(integer(0, counter.anchor), loop, false);
    counter.merge = forward("Merge", {first, first}).node;
    Node* const chooser = forward("Switch", {Port{counter.merge, 0}, loop->predicate}).node;
    counter.pivot = forward("Identity", {Port{chooser, 1}}).node;
    return forward("Exit", {Port{chooser, 0}});
  }

  /// Once every push has been added, makes each iteration wait for them.
  void finish_counting(Context* loop) {
    const Counter& counter = counter_of(loop);
    const Port next = forward("AddV2", {Port{counter.pivot, 0}, integer(1, counter.pivot)});
    std::vector<Node*> after;
    if (!counter.pushes.empty())
      after.push_back(forward("ControlTrigger", {}, {{std::string(pivot_attr), true}}, counter.pushes).node);
    graph_->close_loop(*counter.merge, 1, forward("NextIteration", {next}, {}, after));
  }

  /// Adds a node to the forward graph, wherever its inputs put it.
  Port forward(std::string_view type, Span<const Port> inputs, AttrMap attrs = {},
               Span<Node* const> after = {}) const {
    Scope scope = root_scope_;
    scope.branch = nullptr;
    scope.control_inputs.clear();
    const ScopeGuard anywhere(std::move(scope));
    return checked({{{}, type}, type, inputs, std::move(attrs), {}, &ops_, {}, after, /*verbatim=*/true});
  }

  Contexts<Lazy> contexts;

 private:
  using Scopes = std::map<Context*, Scope>;

  struct Counter {
    Node* anchor = nullptr;  ///< Runs once each time that the loop does.
    Node* merge = nullptr;
    Node* pivot = nullptr;  ///< Runs once in each iteration.
    std::vector<Node*> pushes;
  };

  /// A loop has none until it is reached, so a value that is wanted from it sooner did not leave by an Exit.
  Counter& counter_of(Context* loop) {
    const auto found = counters_.find(loop);
    if (found == counters_.end()) refuse_use_outside(*loop);
    return found->second;
  }

  /// The caller's branch takes everything that it did not make for something from outside.
  Port capture(Port outside) override {
    return contexts.of(outside)->is_within(root_) ? outside : around_->capture(outside);
  }

  Port checked(Wiring wiring) const {
    Node* node = add_wired(graph_, std::move(wiring));
    if (has_kernel(*node)) return {node, 0};
    fail(Code::Unimplemented, *node, " needs a kernel of ", missing_kernel(*node),
         "; name its dtypes, as in gradients<float, double>(...)");
  }

  Port integer(std::int32_t value, Node* after) const {
    return forward("Const", {}, {{"dtype", DType::Int32}, {"value", scalar_array(value)}}, {&after, 1});
  }

  Port enter(Port outside, const Context* loop, bool is_constant) const {
    AttrMap attrs{{"frame_name", *loop->enter->attrs.find("frame_name")}, {"is_constant", is_constant}};
    if (const AttrValue* parallel = loop->enter->attrs.find("parallel_iterations"))
      attrs.set("parallel_iterations", *parallel);
    return forward("Enter", {outside}, std::move(attrs));
  }

  static bool passes_through(const Node& node) {
    return has_role(node, FlowRole::Enter) ? is_loop_invariant(node)
                                           : has_role(node, FlowRole::Switch) && !is_loop_switch(node);
  }

  bool is_written_in_loop(const Node& variable) {
    for (; variable.is(OpKind::Variable) && scanned_ < graph_->nodes.size(); ++scanned_) {
      const Node& node = *graph_->nodes[scanned_];
      if (node.is(OpKind::Assign) && loop_of(contexts.of(node)) != nullptr)
        written_in_loops_.insert(target_of(node));
    }
    return written_in_loops_.contains(&variable);
  }

  Port stacked(Port port, Context* context) {
    std::vector<Context*> loops;
    for (Context* loop = loop_of(context); loop != nullptr; loop = loop_of(loop->parent))
      loops.insert(loops.begin(), loop);
    const AttrMap of_dtype{{"elem_type", type_of(port).dtype}};
    const Port stack = forward("StackV2", {integer(-1, counter_of(loops.front()).anchor)}, of_dtype);
    Port inside = stack;
    for (const Context* loop : loops) inside = enter(inside, loop, true);
    Counter& counter = counter_of(loops.back());
    counter.pushes.push_back(forward("StackPushV2", {inside, port}, {}, {&counter.pivot, 1}).node);

    const ScopeGuard mirror(scope_of(context));
    const Port popped = add("StackPopV2", {stack}, of_dtype);
    type_of(popped).shape = type_of(port).shape;
    return popped;
  }

  const std::shared_ptr<GraphState>& graph_;
  OpSet& ops_;
  Postponed<Lazy, std::set<void (*)(OpSet&)>> brought_;
  Scope root_scope_;
  Branch* around_;
  Context* root_ = nullptr;
  std::map<Context*, Scopes> scopes_;  ///< By `loop_of` their contexts.
  std::map<Context*, Counter> counters_;
  Postponed<Lazy, std::map<std::pair<int, int>, Port>> saved_;
  Postponed<Lazy, std::set<const Node*>> written_in_loops_;  ///< By the first `scanned_` nodes.
  std::size_t scanned_ = 0;
};

}  // namespace fuseflow::detail
