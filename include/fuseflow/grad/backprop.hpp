// Reverse-mode differentiation of a graph: it visits each node after all its users, and each loop as one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <list>
#include <map>
#include <queue>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "fuseflow/flow/branches.hpp"
#include "fuseflow/grad/paths.hpp"
#include "fuseflow/grad/rule_runner.hpp"
#include "fuseflow/grad/sums.hpp"

namespace fuseflow::detail {

template <class Lazy>
class Backprop {
  using Context = Postponed<Lazy, detail::Context>;
  using Contexts = detail::Contexts<Lazy>;
  using Mirrors = detail::Mirrors<Lazy>;
  using Paths = detail::Paths<Lazy>;
  using RowLog = detail::RowLog<Lazy>;
  using RuleRunner = detail::RuleRunner<Lazy>;
  using Sums = detail::Sums<Lazy>;

 public:
  Backprop(Mirrors& mirrors, const Paths& paths)
      : mirrors_(mirrors), contexts_(mirrors.contexts), paths_(paths) {
    for (Node* node : paths.nodes) {
      members_[nullptr].push_back(node);
      for (Context* loop = mirrors.loop_of(contexts_.of(*node)); loop != nullptr;
           loop = mirrors.loop_of(loop->parent))
        members_[loop].push_back(node);
    }
  }

  /// The gradient of `y` is `given`, or ones if that has no node.
  void seed(Port y, Port given) {
    if (!paths_.is_active(y)) return;
    const ScopeGuard mirror(mirrors_.scope_of(contexts_.of(y)));
    add(y, given.node != nullptr ? mirrors_.add("Identity", {given}) : filled_like(mirrors_, y, 1),
        contexts_.of(y));
  }

  void run() { sweep(nullptr); }

  /// Its node is null if nothing reached `port`.
  Port total(Port port) { return total(port, contexts_.of(port)); }

 private:
  /// A part of a gradient, which is live where the mirror of its context is.
  struct Share {
    Port gradient;
    Context* context;
  };

  /// By the id of a node.
  using Gradients = Postponed<Lazy, std::map<int, Port>>;

  /// The joinable ones come first.
  using Shares = std::list<Share>;

  /// A node, or else a loop as a whole.
  struct Item {
    Context* loop = nullptr;
    int users = 0;
    std::vector<int> sources = {};
  };

  Shares& shares_of(Port port) { return shares_[Paths::key_of(port)]; }

  /// Adds up dense shares as they come, so that a run never holds many at once.
  void add(Port port, Port gradient, Context* context) {
    Shares& shares = shares_of(port);
    if (Sums::is_joinable(gradient)) return shares.push_front({gradient, context});
    shares.push_back({gradient, context});
    if (shares.size() < Sums::many) return;
    const auto first = std::prev(shares.end(), Sums::many);
    const auto is_alike = [&](const Share& share) {
      return share.context == context && !Sums::is_joinable(share.gradient);
    };
    if (!std::all_of(first, shares.end(), is_alike)) return;
    Shares newest;
    newest.splice(newest.end(), shares, first, shares.end());
    shares.push_back({sum_of(port, newest, context), context});
  }

  /// In the mirror of `context`.
  Port sum_of(Port port, const Shares& shares, Context* context) {
    if (shares.empty()) return {};
    std::vector<Port> terms;
    for (const Share& share : shares) terms.push_back(share.gradient);
    const ScopeGuard mirror(mirrors_.scope_of(context));
    return Sums(mirrors_, port).sum(terms);
  }

  Port zeros(Port like, Context* context) {
    const ScopeGuard mirror(mirrors_.scope_of(context));
    return filled_like(mirrors_, like, 0);
  }

  /// Shares from inside a conditional are merged with those of its other side, or with zeros.
  Port total(Port port, Context* context) {
    Shares& shares = shares_of(port);
    std::map<Context*, Shares> inside;
    std::map<int, std::vector<Context*>> sides;  // By depth.
    const auto file = [&](const Share& share) {
      if (mirrors_.is_root(share.context) || context->is_within(share.context))
        return shares.push_back(share);
      if (share.context->is_loop()) refuse_use_outside(*share.context);
      if (inside[share.context].empty()) sides[share.context->depth()].push_back(share.context);
      inside[share.context].push_back(share);
    };
    for (const Share& share : std::exchange(shares, {})) file(share);
    while (!sides.empty()) {
      for (const auto deepest = sides.extract(std::prev(sides.end())); Context * side : deepest.mapped()) {
        if (inside[side].empty()) continue;
        Port both[2];
        for (Context* each : {side, side->other_side})
          both[each->side] = sum_of(port, std::exchange(inside[each], {}), each);
        file({merge(port, side, both), side->parent});
      }
    }
    const Port sum = sum_of(port, std::exchange(shares, {}), context);
    if (sum.node != nullptr) shares.push_back({sum, context});
    return sum;
  }

  /// Joins the sums of a conditional's two sides, of which one may have no node. Sparse ones stay so.
  Port merge(Port port, Context* side, Span<const Port> both) {
    const Sums sums(mirrors_, port);
    const bool has_rows =
        std::all_of(both.begin(), both.end(), [](Port sum) { return sum.node == nullptr || is_sparse(sum); });
    Rows parts[2];
    for (Context* each : {side, side->other_side}) {
      const ScopeGuard mirror(mirrors_.scope_of(each));
      const Port sum = both[each->side];
      parts[each->side] =
          has_rows ? sums.rows_of(sum) : Rows{sum.node != nullptr ? sum : zeros(port, each), {}};
    }
    const ScopeGuard mirror(mirrors_.scope_of(side->parent));
    const Port values = mirrors_.add("Merge", {parts[0].values, parts[1].values});
    return has_rows ? sums.gradient_of({values, mirrors_.add("Merge", {parts[0].indices, parts[1].indices})})
                    : values;
  }

  /// Visits what is directly inside a loop, or outside all of them if that is null. An item goes by a node's
  /// id.
  void sweep(Context* level) {
    std::map<int, Item> items;
    Postponed<Lazy, std::map<int, int>> item_of;
    for (const Node* node : members_[level]) {
      Context* loop = mirrors_.loop_of(contexts_.of(*node));
      while (loop != level && mirrors_.loop_of(loop->parent) != level) loop = mirrors_.loop_of(loop->parent);
      item_of[node->id] = loop == level ? node->id : members_[loop].back()->id;
      items[item_of[node->id]].loop = loop == level ? nullptr : loop;
    }
    for (const Node* node : members_[level]) {
      for (const Port edge : paths_.edges(*node)) {
        const auto source = item_of.find(edge.node->id);
        if (source == item_of.end() || source->second == item_of[node->id] || edge.node->id > node->id)
          continue;
        items[item_of[node->id]].sources.push_back(source->second);
        ++items[source->second].users;
      }
    }
    Postponed<Lazy, std::priority_queue<int>> ready;
    for (const auto& [id, item] : items) {
      if (item.users == 0) ready.push(id);
    }
    for (std::size_t left = items.size(); left > 0; --left) {
      if (ready.empty()) fail(Code::InvalidArgument, "the graph has a cycle: a loop needs its own result");
      const int id = ready.top();
      ready.pop();
      items[id].loop != nullptr ? visit_loop(items[id].loop) : visit(*mirrors_.graph()->nodes[id]);
      for (const int source : items[id].sources) {
        if (--items[source].users == 0) ready.push(source);
      }
    }
  }

  void visit(Node& node) {
    if (has_role(node, FlowRole::Exit) || entry_of(node) != nullptr) return;
    const bool is_transparent = Paths::is_transparent(node);
    const bool passes = is_transparent || routes(node) || has_role(node, FlowRole::NextIteration) ||
                        (node.is(OpKind::Forward) && node.implementation.derivative == nullptr);
    std::vector<Port> dys(node.outputs.size());
    for (std::size_t i = 0; i < dys.size(); ++i) {
      const Port output{&node, static_cast<int>(i)};
      if (paths_.is_stopped(output)) continue;
      if (!passes) {
        dys[i] = total(output);
      } else if (const Port source = paths_.edges(node)[is_transparent ? i : 0]; paths_.is_active(source)) {
        for (const Share& share : shares_of(output)) add(source, share.gradient, share.context);
      }
    }
    if (std::all_of(dys.begin(), dys.end(), [](Port dy) { return dy.node == nullptr; })) return;
    has_role(node, FlowRole::Merge) ? visit_merge(node, dys[0]) : apply_rule(node, dys);
  }

  void visit_merge(const Node& merge, Port dy) {
    for (const Port input : merge.inputs) {
      if (!paths_.is_active(input)) continue;
      if (contexts_.of(input) == contexts_.of(merge))
        fail(Code::Unimplemented, merge, " has no gradient, as it is not the end of a conditional");
      const ScopeGuard side(mirrors_.scope_of(contexts_.of(input)));
      add(input, mirrors_.add("Identity", {dy}), contexts_.of(input));
    }
  }

  void apply_rule(Node& node, Span<const Port> dys) {
    Context* const context = contexts_.of(node);
    std::vector<bool> needed;
    for (const Port input : node.inputs) needed.push_back(paths_.is_active(input));
    RuleRunner runner(mirrors_, node, dys, needed, mirrors_.root_scope().prefix);
    for (const Span<const Port>& ports : {node.inputs, dys}) {
      for (const Port port : ports) {
        if (port.node != nullptr && dtype_name(type_of(port).dtype).starts_with("complex"))
          runner.refuse(" for complex numbers");
      }
    }
    if (node.implementation.derivative == nullptr)
      runner.refuse(node.implementation.def == nullptr || !has_kernel(node) ? ", as the op set lacks it"
                                                                            : "");

    const ScopeGuard named(scope_for(node, context));
    node.implementation.derivative->rule(runner);
    for (const auto& [input, gradient] : runner.results) add(node.inputs[input], gradient, context);
  }

  Scope scope_for(const Node& node, Context* context) {
    Scope scope = mirrors_.scope_of(context);
    const ScopeGuard root(mirrors_.root_scope());
    scope.prefix = claim_prefix(*mirrors_.graph(), text(node.name, "_grad"));
    scope.device = node.device;
    // Control inputs decide which writes a read of a variable sees.
    const bool reads = std::any_of(node.inputs.begin(), node.inputs.end(), [](Port input) {
      return input.node->is(OpKind::Variable) ||
             (!input.node->inputs.empty() && input.node->inputs[0].node->snapshot == input.node);
    });
    if (reads && mirrors_.loop_of(context) == nullptr)
      scope.control_inputs.insert(scope.control_inputs.end(), node.control_inputs.begin(),
                                  node.control_inputs.end());
    return scope;
  }

  /// The gradient of the last value of each of a loop's variables, by its Merge.
  Gradients last_gradients(Context* loop) {
    Gradients last;
    for (Node* node : members_[loop]) {
      if (!has_role(*node, FlowRole::Exit) || contexts_.of(*node) != loop || paths_.is_stopped({node, 0}))
        continue;
      const Port dy = total({node, 0});
      if (dy.node == nullptr) continue;
      const Node& chooser = *node->inputs[0].node;
      if (!is_loop_switch(chooser) || entry_of(*chooser.inputs[0].node) == nullptr)
        fail(Code::Unimplemented, *node, " has no gradient, as it is not the end of a while loop");
      Port& sum = last[chooser.inputs[0].node->id];
      sum = sum.node == nullptr ? dy : mirrors_.sum(sum, dy);
    }
    return last;
  }

  Port last_value(Context* loop, Node* merge) {
    if (merge->outputs[0].shape.is_fully_defined() && !gives_tensor_list(*merge)) return {merge, 0};
    for (Node* chooser : loop->switches) {
      if (chooser->inputs[0].node == merge) return mirrors_.forward("Exit", {Port{chooser, 0}});
    }
    fail(Code::Unimplemented, *merge, " has no gradient, as it is not the start of a while loop");
  }

  /// The backward loop carries a count, the gradient of each variable, a sum for each tensor from
  /// outside, and the flow of the logs that stand for the sparse ones among those sums.
  void visit_loop(Context* loop) {
    const ScopeGuard around(mirrors_.scope_of(loop->parent));
    Gradients last = last_gradients(loop);
    if (last.empty()) return;
    std::vector<Port> variables;
    std::vector<Port> outside;
    Postponed<Lazy, std::set<std::pair<int, int>>> seen;
    for (Node* node : members_[loop]) {
      const bool is_own = contexts_.of(*node) == loop;
      if (is_own && entry_of(*node) != nullptr) variables.push_back({node, 0});
      if (is_own && has_role(*node, FlowRole::Enter) && !is_loop_invariant(*node)) continue;
      for (const Port edge : paths_.edges(*node)) {
        if (paths_.is_active(edge) && !contexts_.of(edge)->is_within(loop) &&
            seen.insert(Paths::key_of(edge)).second)
          outside.push_back(edge);
      }
    }

    std::vector<Port> values{mirrors_.saved(mirrors_.start_counting(loop))};
    std::vector<Dims> shapes{{}};
    for (const Port variable : variables) {
      const Port given = last[variable.node->id];
      values.push_back(given.node != nullptr ? given
                                             : filled_like(mirrors_, last_value(loop, variable.node), 0));
      shapes.push_back(type_of(variable).shape);
    }
    std::vector<Shares> earlier;
    for (const Port port : outside) {
      values.push_back(filled_like(mirrors_, port, 0));
      shapes.push_back(gradient_type(port).shape);
      earlier.push_back(std::exchange(shares_of(port), {}));
    }
    values.push_back(mirrors_.constant(scalar_array(0.F)));
    shapes.emplace_back();

    const std::vector<Port> results = run_backwards(loop, variables, outside, values, shapes);
    mirrors_.finish_counting(loop);
    for (std::size_t i = 0; i < outside.size(); ++i) {
      shares_of(outside[i]) = std::move(earlier[i]);
      add(outside[i], results[1 + variables.size() + i], loop->parent);
    }
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const Port initial = entry_of(*variables[i].node)->inputs[0];
      if (paths_.is_active(initial)) add(initial, results[1 + i], loop->parent);
    }
  }

  std::vector<Port> run_backwards(Context* loop, Span<const Port> variables, Span<const Port> outside,
                                  std::vector<Port> values, Span<const Dims> shapes) {
    const Port iterations = values[0];
    WhileLoop backwards(mirrors_.graph(), {{}, "while"});
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = backwards.carry(values[i], shapes[i]).port;
    const std::vector<Handle> inside =
        backwards.begin_body(mirrors_.add("Cast", {values[0]}, {{"DstT", DType::Boolean}}));
    mirrors_.open(loop);
    for (std::size_t i = 1; const Port variable : variables) {
      for (const Port input : variable.node->inputs) {
        if (input.node->id > variable.node->id && paths_.is_active(input)) add(input, inside[i].port, loop);
      }
      ++i;
    }
    sweep(loop);

    values = {mirrors_.add("Sub", {inside[0].port, mirrors_.constant(scalar_array(1))})};
    for (const Port variable : variables) {
      const Port gradient = total(variable, loop);
      values.push_back(gradient.node != nullptr ? gradient : zeros(variable, loop));
    }
    std::map<std::size_t, RowLog> logs;  // By the number of the sum.
    Port flow = inside.back().port;
    for (const Port port : outside) {
      const Port sum = inside[values.size()].port;
      const Port gradient = total(port, loop);
      const bool is_logged = gradient.node != nullptr && is_sparse(gradient);
      if (is_logged) {
        const RowLog& log = logs.emplace(values.size(), start_log(port, loop, iterations)).first->second;
        flow = log.add(inside[0].port, gradient, flow);
      }
      values.push_back(gradient.node == nullptr || is_logged ? sum : mirrors_.sum(sum, gradient));
    }
    values.push_back(flow);
    mirrors_.close(loop);

    for (std::size_t i = 0; const Handle& result : backwards.end(values)) values[i++] = result.port;
    for (const auto& [number, log] : logs) values[number] = log.sum(values.back());
    return values;
  }

  RowLog start_log(Port port, Context* loop, Port iterations) {
    const ScopeGuard around(mirrors_.scope_of(loop->parent));
    return {mirrors_, port, iterations};
  }

  Mirrors& mirrors_;
  Contexts& contexts_;
  const Paths& paths_;
  std::map<Context*, std::vector<Node*>> members_;  ///< Of each loop at any depth, and under null all.
  std::map<std::pair<int, int>, Shares> shares_;
};

}  // namespace fuseflow::detail
