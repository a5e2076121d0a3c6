// The ops of TensorFlow 1's control flow, and how conditionals and loops are made of them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fuseflow/flow/op.hpp"
#include "fuseflow/graph/builder.hpp"
#include "fuseflow/ops/axes.hpp"

#if FUSEFLOW_DEFINITIONS
#include <map>
#endif

namespace fuseflow::detail {

template <FlowRole Kind>
struct PassingOp : FlowOpBase<Kind> {
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }
  static constexpr bool has_gradient_of_parts = true;
};

struct SwitchOp : FlowOpBase<FlowRole::Switch> {
  static constexpr std::string_view type = "Switch";
  static constexpr std::string_view signature = "T bool -> output_false:T output_true:T";

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[1].rank() > 0 ? "the predicate must be a scalar" : Inferred(args.inputs[0]);
  }

  static constexpr bool has_gradient_of_parts = true;
};

struct MergeOp : FlowOpBase<FlowRole::Merge> {
  static constexpr std::string_view type = "Merge";
  static constexpr std::string_view signature = "T*N -> output:T value_index:int32";

  static constexpr Inferred shape(const OpArguments& args) {
    Dims common = args.inputs[0];
    for (const Dims& input : args.inputs) common = common_shape(common, input);
    return args.output == 0 ? common : Dims{};
  }

  static constexpr bool has_gradient_of_parts = true;
};

struct EnterOp : PassingOp<FlowRole::Enter> {
  static constexpr std::string_view type = "Enter";
};

struct ExitOp : PassingOp<FlowRole::Exit> {
  static constexpr std::string_view type = "Exit";
};

struct NextIterationOp : PassingOp<FlowRole::NextIteration> {
  static constexpr std::string_view type = "NextIteration";
};

struct LoopCondOp : PassingOp<FlowRole::Pass> {
  static constexpr std::string_view type = "LoopCond";
  static constexpr std::string_view signature = "bool -> bool";
};

struct ControlTriggerOp : FlowOpBase<FlowRole::Trigger> {
  static constexpr std::string_view type = "ControlTrigger";
  static constexpr std::string_view signature = "->";
};

/// In TensorFlow only these keep a variable writable. Here all routing does.
template <class Op>
struct ByReference : Op {
  static constexpr FlowOp flow{.role = Op::flow.role, .plan = Op::flow.plan, .keeps_reference = true};
};

struct RefSwitchOp : ByReference<SwitchOp> {
  static constexpr std::string_view type = "RefSwitch";
};

struct RefEnterOp : ByReference<EnterOp> {
  static constexpr std::string_view type = "RefEnter";
};

struct RefIdentityOp : ByReference<PassingOp<FlowRole::Pass>> {
  static constexpr std::string_view type = "RefIdentity";
};

using RoutingOps = OpList<SwitchOp, MergeOp, EnterOp, ExitOp, NextIterationOp, LoopCondOp, ControlTriggerOp,
                          RefSwitchOp, RefEnterOp, RefIdentityOp>;

/// Whether a port stands for a variable itself.
inline bool is_reference(Port port) {
  return port.node->is(OpKind::Variable) ||
         (routes(*port.node) && port.node->implementation.def->flow->keeps_reference);
}

/// What conditionals and loops share. Each opens a name scope, which lasts until it is destroyed.
class Construct : protected Branch {
 protected:
  /// What `capture` calls. An override would be compiled even by a program that has no such construct.
  using Capture = Port (*)(Construct& self, Port outside);

  FUSEFLOW_LAZY Construct(const std::shared_ptr<GraphState>& graph, Naming naming, Capture captures);
  ~Construct() = default;

  Port capture(Port outside) final { return capture_(*this, outside); }

  /// Where to remember what stands for `outside` in this branch. Its node is null at first.
  FUSEFLOW_LAZY Port& captured(Port outside);

  /// Adds a node around the construct, or if `inside` at its edge, with exactly these inputs.
  FUSEFLOW_LAZY Node* add(const OpDef& def, std::initializer_list<Port> inputs, bool inside,
                          AttrMap attrs = {}, std::string_view name = {});

  /// What stands for a port in the scope around the construct.
  FUSEFLOW_LAZY Port around(Port port) const;

  /// A bool constant of the current scope that waits for `after`.
  FUSEFLOW_LAZY static Port token(const std::shared_ptr<GraphState>& graph, Span<Node* const> after);

  /// Makes new nodes those of a new branch.
  FUSEFLOW_LAZY void open();
  Port within(Port port) { return port.node->branch == id ? port : capture(port); }

  std::shared_ptr<GraphState> graph_;
  Scope outer_;
  UniquePtr<ScopeGuard> inner_;

 private:
  struct Captures;

  Capture capture_;
  UniquePtr<Captures> captures_;
};

/// Call `begin` and `end` for each side, and then `merge` for each result.
class Conditional final : Construct {
 public:
  FUSEFLOW_LAZY Conditional(const Handle& predicate, Naming naming);

  FUSEFLOW_LAZY void begin(bool side);

  /// A result of the current side that stands for these ops having run.
  FUSEFLOW_LAZY Port done(Span<Node* const> effects) const;

  FUSEFLOW_LAZY void end(Span<const Port> results);
  FUSEFLOW_LAZY Handle merge(std::size_t number);

 private:
  FUSEFLOW_LAZY Port bring_in(Port outside);

  Port predicate_;
  Node* pivots_[2] = {};
  int side_ = 0;
  std::vector<Port> results_[2];
};

/// Call `carry` for each variable, build the condition, call `begin_body`, build the body, and call `end`.
class WhileLoop final : Construct {
 public:
  FUSEFLOW_LAZY WhileLoop(const std::shared_ptr<GraphState>& graph, Naming naming);

  /// Adds a variable whose shape always fits `invariant`. Returns its value for the condition.
  FUSEFLOW_LAZY Handle carry(Port initial, const Dims& invariant);

  /// Returns the variables' values for the body.
  FUSEFLOW_LAZY std::vector<Handle> begin_body(Port condition);

  /// Each iteration also runs `effects`.
  FUSEFLOW_LAZY std::vector<Handle> end(Span<const Port> next, Span<Node* const> effects = {});

 private:
  FUSEFLOW_LAZY Port bring_in(Port outside);
  FUSEFLOW_LAZY Port enter(Port outside, bool is_constant);

  /// Makes new nodes run whenever `variable` is live, but not come after the writes that it comes from.
  FUSEFLOW_LAZY void pivot_on(Port variable);

  std::string frame_;
  std::vector<Node*> merges_;
  std::vector<Node*> switches_;
};

#if FUSEFLOW_DEFINITIONS

struct Construct::Captures : std::map<std::pair<int, int>, Port> {};

FUSEFLOW_LAZY Construct::Construct(const std::shared_ptr<GraphState>& graph, Naming naming, Capture captures)
    : graph_(graph), outer_(named_scope(graph, naming.chosen())), capture_(captures) {}

FUSEFLOW_LAZY Port& Construct::captured(Port outside) {
  return (*captures_)[{outside.node->id, outside.index}];
}

FUSEFLOW_LAZY void Construct::open() {
  const Lock lock(graph_->mutex);
  id = ++graph_->branches;
  captures_ = UniquePtr<Captures>(new Captures);
  Scope scope = outer_;
  scope.branch = this;
  scope.control_inputs.clear();
  inner_ = nullptr;
  inner_ = UniquePtr<ScopeGuard>(new ScopeGuard(std::move(scope)));
}

FUSEFLOW_LAZY Port Construct::around(Port port) const {
  return outer_.branch == nullptr || port.node->branch == outer_.branch->id ? port
                                                                            : outer_.branch->capture(port);
}

FUSEFLOW_LAZY Node* Construct::add(const OpDef& def, std::initializer_list<Port> inputs, bool inside,
                                   AttrMap attrs, std::string_view name) {
  // Only what comes in from around waits for the pivot and the control inputs there.
  const bool comes_in = inputs.begin()->node->branch != id && &def != &def_of<MergeOp>();
  std::vector<Node*> controls;
  if (comes_in) {
    for (Node* control : outer_.control_inputs) controls.push_back(around({control, Port::no_output}).node);
    if (outer_.branch != nullptr) controls.push_back(outer_.branch->pivot);
  }
  Scope scope = outer_;
  scope.control_inputs.clear();
  if (inside) scope.branch = this;
  const ScopeGuard edge(std::move(scope));
  return add_wired(graph_, {.naming = {name, def.type},
                            .type = def.type,
                            .inputs = inputs,
                            .attrs = std::move(attrs),
                            .implementation = {&def},
                            .control_inputs = controls,
                            .verbatim = true});
}

FUSEFLOW_LAZY Port Construct::token(const std::shared_ptr<GraphState>& graph, Span<Node* const> after) {
  return {add_wired(graph, {.naming = {{}, "Const"},
                            .type = "Const",
                            .attrs = {{"dtype", DType::Boolean}, {"value", scalar_array(true)}},
                            .implementation = {&const_def},
                            .control_inputs = after}),
          0};
}

FUSEFLOW_LAZY Conditional::Conditional(const Handle& predicate, Naming naming)
    : Construct(predicate.checked().graph, naming, [](Construct& self, Port outside) {
        return static_cast<Conditional&>(self).bring_in(outside);
      }) {
  id = absent;
  predicate_ = around(predicate.port);
  // A variable must be read once, or a branch that writes it would change the other Switches.
  predicate_ = {add(def_of<IdentityOp>(), {predicate_}, false, {}, "pred_id"), 0};
  Node* both = add(def_of<SwitchOp>(), {predicate_, predicate_}, false);
  pivots_[0] = add(def_of<IdentityOp>(), {{both, 0}}, false, {}, "switch_f");
  pivots_[1] = add(def_of<IdentityOp>(), {{both, 1}}, false, {}, "switch_t");
}

FUSEFLOW_LAZY void Conditional::begin(bool side) {
  open();
  pivot = pivots_[side_ = side ? 1 : 0];
  pivot->branch = id;
}

FUSEFLOW_LAZY Port Conditional::bring_in(Port outside) {
  const Port reached = around(outside);
  if (outside.index == Port::no_output) return reached;
  Port& inside = captured(outside);
  if (inside.node == nullptr)
    inside = {
        add(is_reference(reached) ? def_of<RefSwitchOp>() : def_of<SwitchOp>(), {reached, predicate_}, true),
        side_};
  return inside;
}

FUSEFLOW_LAZY Port Conditional::done(Span<Node* const> effects) const { return token(graph_, effects); }

FUSEFLOW_LAZY void Conditional::end(Span<const Port> results) {
  for (const Port result : results) results_[side_].push_back(within(result));
  inner_ = nullptr;
}

FUSEFLOW_LAZY Handle Conditional::merge(std::size_t number) {
  if (results_[0].size() != results_[1].size()) {
    fail(Code::InvalidArgument, "the branches of '", outer_.prefix, "' give ", results_[1].size(), " and ",
         results_[0].size(), " results");
  }
  return {graph_, {add(def_of<MergeOp>(), {results_[0][number], results_[1][number]}, false), 0}};
}

FUSEFLOW_LAZY WhileLoop::WhileLoop(const std::shared_ptr<GraphState>& graph, Naming naming)
    : Construct(
          graph, naming,
          [](Construct& self, Port outside) { return static_cast<WhileLoop&>(self).bring_in(outside); }),
      frame_(outer_.hidden ? text(outer_.whole->name, "/", graph_->branches)
                           : text(outer_.prefix, "while_context")) {
  open();
}

FUSEFLOW_LAZY void WhileLoop::pivot_on(Port variable) {
  pivot = add(def_of<IdentityOp>(), {variable}, true, {{std::string(pivot_attr), true}}, "pivot");
}

FUSEFLOW_LAZY Port WhileLoop::enter(Port outside, bool is_constant) {
  const Port reached = around(outside);
  const OpDef& def = is_constant && is_reference(reached) ? def_of<RefEnterOp>() : def_of<EnterOp>();
  return {add(def, {reached}, true,
              {{"frame_name", frame_}, {"is_constant", is_constant}, {"parallel_iterations", 1}}),
          0};
}

FUSEFLOW_LAZY Port WhileLoop::bring_in(Port outside) {
  Port& inside = captured(outside);
  if (inside.node != nullptr) return inside;
  if (outside.index != Port::no_output) return inside = enter(outside, true);
  // No control edge may enter a loop, so a value that waits for the op does.
  const Port after = [&] {
    const ScopeGuard around_loop(outer_);
    return token(graph_, {&outside.node, 1});
  }();
  return inside = {enter(after, true).node, Port::no_output};
}

FUSEFLOW_LAZY Handle WhileLoop::carry(Port initial, const Dims& invariant) {
  const Port first = enter(initial, false);
  Node* merge = merges_.emplace_back(add(def_of<MergeOp>(), {first, first}, true));
  merge->outputs[0].shape = invariant;
  if (merges_.size() == 1) pivot_on({merge, 0});
  return {graph_, {merge, 0}};
}

FUSEFLOW_LAZY std::vector<Handle> WhileLoop::begin_body(Port condition) {
  // The pivot keeps a condition that is the same in every iteration from outliving the loop.
  Port goes_on = within(condition);
  goes_on = {add_wired(graph_, {.naming = {{}, "LoopCond"},
                                .type = "LoopCond",
                                .inputs = {&goes_on, 1},
                                .implementation = {&def_of<LoopCondOp>()}}),
             0};
  std::vector<Handle> values;
  for (Node* merge : merges_) {
    switches_.push_back(add(def_of<SwitchOp>(), {{merge, 0}, goes_on}, true));
    values.push_back({graph_, {add(def_of<IdentityOp>(), {{switches_.back(), 1}}, true), 0}});
  }
  pivot_on({switches_[0], 1});
  return values;
}

FUSEFLOW_LAZY std::vector<Handle> WhileLoop::end(Span<const Port> next, Span<Node* const> effects) {
  if (next.size() != merges_.size()) {
    fail(Code::InvalidArgument, "the loop '", frame_, "' has ", merges_.size(),
         " variables, but its body gives ", next.size());
  }
  for (std::size_t i = 0; i < next.size(); ++i) {
    const auto& [dtype, shape] = merges_[i]->outputs[0];
    if (const OutputType& given = type_of(next[i]);
        given.dtype != dtype || !given.shape.is_compatible_with(shape)) {
      fail(Code::InvalidArgument, "variable ", i, " of the loop '", frame_, "' is ", dtype, " of shape ",
           shape, ", but its body gives ", given.dtype, " of shape ", given.shape);
    }
    Node* last = add_wired(graph_, {.naming = {{}, "NextIteration"},
                                    .type = "NextIteration",
                                    .inputs = next.subspan(i, 1),
                                    .implementation = {&def_of<NextIterationOp>()},
                                    .control_inputs = effects});
    graph_->close_loop(*merges_[i], 1, {last, 0});
  }
  std::vector<Handle> results;
  results.reserve(switches_.size());
  for (Node* each : switches_) results.push_back({graph_, {add(def_of<ExitOp>(), {{each, 0}}, false), 0}});
  inner_ = nullptr;
  return results;
}

#endif

}  // namespace fuseflow::detail
