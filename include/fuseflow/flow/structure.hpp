// The structure of the part of a graph that a request with control flow needs: its loops, which nodes are
// live together, and where each value is stored.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/flow/roles.hpp"
#include "fuseflow/plan/prune.hpp"

namespace fuseflow::detail {

/// Sets of conditions, each of which has one number. Two nodes with the same set are live together.
template <class Lazy>
class ConditionSets {
  using Atoms = Postponed<Lazy, std::vector<int>>;

 public:
  static constexpr int always = 0;

  /// `set`, and that a predicate has this value.
  int with(int set, Port predicate, int value) {
    const auto [place, is_new] = predicates_.try_emplace({predicate.node->id, predicate.index}, atoms_);
    if (is_new) atoms_ += 2;
    return both(set, number_of({place->second + value}));
  }

  /// One that is not known to equal any other.
  int unique() { return number_of({std::exchange(atoms_, atoms_ + 2)}); }

  int both(int a, int b) {
    constexpr std::size_t largest_set = 2 * max_nesting;  // Keeps the time linear.
    if (a == b || b == always) return a;
    if (a == always) return b;
    Atoms joined;
    std::set_union(sets_[a]->begin(), sets_[a]->end(), sets_[b]->begin(), sets_[b]->end(),
                   std::back_inserter(joined));
    return joined.size() > largest_set ? unique() : number_of(std::move(joined));
  }

  bool implies(int a, int b) const {
    return std::includes(sets_[a]->begin(), sets_[a]->end(), sets_[b]->begin(), sets_[b]->end());
  }

  /// What the two sides of one `cond` have in common. For any other pair it is unique.
  int either(int a, int b) {
    Atoms shared;
    Atoms apart;
    for (const int set : {a, b}) {
      const Atoms& other = *sets_[a + b - set];
      shared.clear();
      for (const int atom : *sets_[set])
        (std::binary_search(other.begin(), other.end(), atom) ? shared : apart).push_back(atom);
    }
    const bool are_opposite =
        apart.size() == 2 && (apart[0] ^ 1) == apart[1] && sets_[a]->size() == sets_[b]->size();
    return are_opposite ? number_of(std::move(shared)) : unique();
  }

 private:
  int number_of(Atoms set) {
    const auto [place, is_new] = numbers_.try_emplace(std::move(set), static_cast<int>(sets_.size()));
    if (is_new) sets_.push_back(&place->first);
    return place->second;
  }

  std::map<Atoms, int> numbers_ = {{{}, always}};
  std::vector<const Atoms*> sets_ = {&numbers_.begin()->first};
  Postponed<Lazy, std::map<std::pair<int, int>, int>> predicates_;
  int atoms_ = 0;  ///< An even atom and the next are the two values of a predicate.
};

/// A unit is a node with its parts, unless some of those are control flow or give lists. It goes by its last
/// node's id.
template <class Lazy>
class FlowStructure {
  using Conditions = ConditionSets<Lazy>;

 public:
  /// The top level, which is number 0, or a loop.
  struct Frame {
    int parent = absent;
    int depth = 0;
    std::string_view name = {};
    int condition = Conditions::always;  ///< Under which it is entered.
  };

  struct Facts {
    const Node* node = nullptr;  ///< Null unless it is needed.
    int unit = absent;
    int frame = 0;         ///< Where it runs.
    int output_frame = 0;  ///< Where its outputs are used.
    bool required = false;
    bool has_flow = false;  ///< Among its parts.
    bool written = false;   ///< For a variable.

    // For a unit.
    int condition = Conditions::always;
    std::vector<Port> needs = {};  ///< The tensors and ops of other units that it waits for, but for feeds.

    std::vector<Port> homes = {};  ///< Where each output is stored, if it is only passed on.
    int switched[2] = {};          ///< For a Switch: the condition of each output.
  };

  FlowStructure(const GraphState& graph, const Request& request);

  /// The number of the feed that stands for `port`, or `absent`.
  int feed_of(Port port) const {
    const auto found = feeds_.find({port.node->id, port.index});
    return found != feeds_.end() ? found->second : absent;
  }

  /// The feed, constant, variable or computed tensor that has a port's value.
  Port home_of(Port port) const {
    const std::vector<Port>& homes = facts[port.node->id].homes;
    return homes.empty() || feed_of(port) != absent ? port : homes[static_cast<std::size_t>(port.index)];
  }

  bool is_written_variable(Port home) const {
    return facts[home.node->id].written && feed_of(home) == absent;
  }

  /// Whether a node takes the value of such a variable as one of its sources, and not just its latest value.
  bool reads_written_variable(const Node& node, std::size_t input) const {
    const bool passes_on = !facts[node.id].homes.empty() && !(has_role(node, FlowRole::Switch) && input == 1);
    const Port source = node.sources()[input];
    if (passes_on || source.index < 0 || (input == 0 && (node.is(OpKind::Assign) || reads_latest(node))))
      return false;
    return is_written_variable(home_of(source));
  }

  /// Whether `node` is sure to be live if `other` is, in the same iteration of the loops around `node`.
  bool runs_whenever(const Node& node, const Node& other) const {
    const Facts& own = facts[facts[node.id].unit];
    int frame = facts[facts[other.id].unit].frame;
    int condition = facts[facts[other.id].unit].condition;
    for (; frame != own.frame && frame != 0; frame = frames[frame].parent)
      condition = frames[frame].condition;
    return frame == own.frame && conditions_.implies(condition, own.condition);
  }

  std::vector<Facts> facts;  ///< By node id.
  std::vector<Frame> frames = {{}};

 private:
  void find_frames(const GraphState& graph);
  void find_units(const GraphState& graph);
  void find_needed(const Request& request);
  void find_homes(const Node& node);
  void find_condition(const Node& node);
  void check_outside_loops(Port port, const char* use) const;
  int condition_of(Port port, int frame);

  /// What a node waits for. A unit is dead if any input of its whole is, even one that no part reads.
  void for_each_need(const Node& node, const auto& visit) const {
    for (const Port source : node.sources()) visit(source);
    for (Node* control : node.control_inputs) visit(Port{control, Port::no_output});
    if (node.expanded && !facts[node.id].has_flow) {
      for (const Port input : node.inputs) visit(input);
    }
  }

  Postponed<Lazy, std::map<std::pair<int, int>, int>> feeds_;
  Conditions conditions_;
};

template <class Lazy>
[[gnu::cold]] FlowStructure<Lazy>::FlowStructure(const GraphState& graph, const Request& request)
    : facts(graph.nodes.size()) {
  find_units(graph);
  find_frames(graph);
  for (const Port feed : request.feeds) {
    check_outside_loops(feed, "fed");
    feeds_.try_emplace({feed.node->id, feed.index}, static_cast<int>(feeds_.size()));
  }
  for (const Port fetch : request.fetches) check_outside_loops(fetch, "fetched");
  find_needed(request);

  std::vector<Subgraph::Entry> entries(facts.size());
  for (std::size_t id = 0; id < facts.size(); ++id) {
    const Node* node = entries[id].node = facts[id].node;
    if (node != nullptr && node->is(OpKind::Assign)) facts[target_of(*node)->id].written = true;
  }
  check_runnable(entries, request.placement);

  for (const Facts& each : facts) {
    if (each.node == nullptr) continue;
    find_homes(*each.node);
    for_each_need(*each.node, [&](Port need) {
      const Facts& other = facts[need.node->id];
      if (other.unit != each.unit && other.node != nullptr && feed_of(need) == absent) {
        facts[each.unit].needs.push_back(need);
      }
    });
    if (each.unit == each.node->id) find_condition(*each.node);
  }
}

template <class Lazy>
[[gnu::cold]] void FlowStructure<Lazy>::find_units(const GraphState& graph) {
  int newest_flow = absent;
  for (const Node* node : graph.nodes) {
    if (node->is(OpKind::Flow) || gives_tensor_list(*node)) newest_flow = node->id;
    const int first = node->id - node->part_count;
    facts[node->id].has_flow = node->expanded && newest_flow >= first;
    for (int id = newest_flow < first ? first : node->id; id <= node->id; ++id) {
      // A resource variable is a part that other nodes use too.
      facts[id].unit = graph.nodes[id]->is(OpKind::Variable) ? id : node->id;
    }
  }
}

/// A node runs in the deepest frame that it has an input from, so it may use values from outside as they are.
template <class Lazy>
[[gnu::cold]] void FlowStructure<Lazy>::find_frames(const GraphState& graph) {
  Postponed<Lazy, std::map<std::pair<int, std::string_view>, int>> numbers;
  for (const Node* node : graph.nodes) {
    Facts& own = facts[node->id];
    for_each_need(*node, [&](Port need) {
      const int frame = facts[need.node->id].output_frame;
      if (frames[frame].depth > frames[own.frame].depth) own.frame = frame;
    });
    own.output_frame = own.frame;
    if (has_role(*node, FlowRole::Exit)) own.output_frame = greater_of(frames[own.frame].parent, 0);
    if (!has_role(*node, FlowRole::Enter)) continue;
    const std::string_view name = required_attr(*node, "frame_name", AttrValue::Kind::String).as_string();
    const auto [place, is_new] = numbers.try_emplace({own.frame, name}, static_cast<int>(frames.size()));
    if (is_new) frames.push_back({own.frame, frames[own.frame].depth + 1, name});
    own.output_frame = place->second;
    if (frames[own.output_frame].depth > max_nesting) {
      fail(Code::InvalidArgument, *node, ": loops may nest at most ", max_nesting, " deep");
    }
  }
}

template <class Lazy>
[[gnu::cold]] void FlowStructure<Lazy>::check_outside_loops(Port port, const char* use) const {
  if (const int frame = facts[port.node->id].output_frame; frame != 0) {
    fail(Code::InvalidArgument, "'", port, "' cannot be ", use, ": it is inside the loop '",
         frames[frame].name, "', or uses a tensor from inside it");
  }
}

template <class Lazy>
[[gnu::cold]] void FlowStructure<Lazy>::find_needed(const Request& request) {
  std::vector<const Node*> pending;
  const auto need = [&](Port port) {
    Facts& own = facts[port.node->id];
    const bool is_op = port.index == Port::no_output;
    if (is_op ? port.node->is(OpKind::Input) && feed_of({port.node, 0}) != absent : feed_of(port) != absent)
      return;
    own.required |= is_op;
    if (std::exchange(own.node, port.node) == nullptr) pending.push_back(port.node);
  };
  for (const Port fetch : request.fetches) need(fetch);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for_each_need(*node, need);
  }
}

template <class Lazy>
[[gnu::cold]] void FlowStructure<Lazy>::find_homes(const Node& node) {
  const bool is_plain = node.is(OpKind::Forward) && !reads_latest(node);
  const bool is_alias = facts[node.id].has_flow;
  if (!routes(node) && !is_plain && !is_alias) return;
  std::vector<Port> homes;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const Port home = home_of(node.sources()[is_alias ? i : 0]);
    // Reading a variable and checking a shape are work. So is all of a unit, since its parts stay together.
    // A variable's snapshot leaves the reading to its users.
    const bool reads = is_written_variable(home) && home.node->snapshot != &node;
    const bool is_list = node.outputs[i].dtype == DType::Variant;
    const bool works = reads || (!is_list && !refines(type_of(home).shape, node.outputs[i].shape));
    if (!routes(node) && (works || facts[node.id].unit != node.id)) return;
    homes.push_back(home);
  }
  facts[node.id].homes = std::move(homes);
}

template <class Lazy>
[[gnu::cold]] int FlowStructure<Lazy>::condition_of(Port port, int frame) {
  const Facts& source = facts[facts[port.node->id].unit];
  int enclosing = frame;
  while (enclosing != absent && enclosing != source.output_frame) enclosing = frames[enclosing].parent;
  if (enclosing == absent) {
    fail(Code::InvalidArgument, "'", port, "' is inside the loop '", frames[source.output_frame].name,
         "', but is used inside '", frames[frame].name, "'");
  }
  // Conditions count from the start of their loop.
  if (source.output_frame != frame) return Conditions::always;
  if (has_role(*port.node, FlowRole::Enter))
    return is_loop_invariant(*port.node) ? Conditions::always : conditions_.unique();
  if (has_role(*port.node, FlowRole::Exit)) return frames[source.frame].condition;
  if (has_role(*port.node, FlowRole::NextIteration)) {
    fail(Code::InvalidArgument, *port.node, " must go to the Merge at the start of its loop");
  }
  return has_role(*port.node, FlowRole::Switch) && port.index >= 0 ? source.switched[port.index]
                                                                   : source.condition;
}

template <class Lazy>
[[gnu::cold]] void FlowStructure<Lazy>::find_condition(const Node& node) {
  Facts& own = facts[node.id];
  if (has_role(node, FlowRole::Merge)) {
    std::vector<int> sides;
    bool loops = false;
    for (const Port input : node.inputs) {
      if (has_role(*input.node, FlowRole::NextIteration) && facts[input.node->id].frame == own.frame) {
        loops = true;
      } else {
        sides.push_back(feed_of(input) != absent ? Conditions::always : condition_of(input, own.frame));
      }
    }
    std::erase_if(own.needs, [](Port need) { return has_role(*need.node, FlowRole::NextIteration); });
    own.condition = loops               ? Conditions::always
                    : sides.size() == 2 ? conditions_.either(sides[0], sides[1])
                                        : conditions_.unique();
    return;
  }
  for (const Port need : own.needs)
    own.condition = conditions_.both(own.condition, condition_of(need, own.frame));
  if (has_role(node, FlowRole::Trigger)) own.condition = Conditions::always;
  if (has_role(node, FlowRole::Enter)) {
    frames[own.output_frame].condition = conditions_.both(frames[own.output_frame].condition, own.condition);
  }
  if (has_role(node, FlowRole::Switch)) {
    for (const int value : {0, 1})
      own.switched[value] = conditions_.with(own.condition, home_of(node.inputs[1]), value);
  }
  if (own.frame == 0 && (has_role(node, FlowRole::Exit) || has_role(node, FlowRole::NextIteration))) {
    fail(Code::InvalidArgument, node, " is not inside a loop");
  }
}

}  // namespace fuseflow::detail
