// A graph with control flow as steps: straight-line blocks, each an ordinary plan, and the nodes between
// them.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "fuseflow/flow/call.hpp"
#include "fuseflow/flow/order.hpp"
#include "fuseflow/session/executor.hpp"

namespace fuseflow::detail {

/// Values lie in a run's slots, and whether something is live in its flags. Flag 0 is always set.
struct FlowStep {
  const Node* node = nullptr;   ///< If it is a control-flow node.
  int loop = absent;            ///< If it is a loop: the frame to run.
  std::vector<int> needs = {};  ///< The flags that must be set. For a Merge, one for each input.
  int flag = 0;                 ///< A Switch has two more, for its outputs.
  std::vector<FlowInput> inputs = {};
  int first_output = 0;

  // If it is a block that has work to do.
  std::unique_ptr<GraphState> block = nullptr;
  std::unique_ptr<Executable> plan = nullptr;
  std::vector<Port> outputs = {};
};

struct FlowFrame {
  std::string_view name;
  std::vector<FlowStep> steps = {};
  std::vector<int> entries = {};  ///< The flags of the Enters that are live in the first iteration only.
  std::vector<int> nexts = {};    ///< Of the NextIterations.
  std::vector<int> exits = {};
};

struct FlowSteps {
  struct Fetch {
    Port port;
    int flag;
    FlowInput input;
  };

  std::vector<FlowFrame> frames;
  std::vector<Fetch> results;          ///< The fetched tensors that are not fed, each once.
  std::vector<FlowValue> slot_values;  ///< As a run starts: the feeds are first, and constants are filled in.
  int flags = 1;
  VariableUse access = VariableUse::Nothing;
};

FUSEFLOW_API FlowSteps make_steps(const std::shared_ptr<SessionState>& session, const Request& request);

#if FUSEFLOW_DEFINITIONS

class StepMaker {
 public:
  StepMaker(const std::shared_ptr<SessionState>& session, const Request& request)
      : session_(session),
        request_(request),
        structure_(*session->graph(), request),
        groups_(group_units(structure_)),
        places_(structure_.facts.size()),
        members_(groups_.size()),
        exports_(groups_.size()) {}

  FlowSteps run() {
    made_.slot_values.resize(request_.feeds.size());
    for (const FlowStructure::Frame& frame : structure_.frames) made_.frames.push_back({frame.name});
    if (session_->ranks() != nullptr) refuse_loops_across_ranks();
    number_flags();
    find_exports();
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      made_.frames[groups_[group].frame].steps.push_back(make_step(static_cast<int>(group)));
    }
    std::map<Key, bool> listed;
    for (const Port fetch : request_.fetches) {
      if (fetch.index < 0 || structure_.feed_of(fetch) != absent || !listed.try_emplace(key_of(fetch)).second)
        continue;
      made_.results.push_back({fetch, flag_of(fetch), input_for(fetch)});
    }
    return std::move(made_);
  }

 private:
  using Key = std::pair<int, int>;

  struct Place {
    int group = absent;
    int flag = 0;
    bool is_used = false;  ///< Whether anything takes its value.
  };

  /// A block's nodes, as a graph of their own.
  struct Copy {
    FlowStep& step;
    std::map<Key, Node*> nodes = {};  ///< A whole node goes by `no_output`, and a fed tensor by its index.
    std::vector<Port> feeds = {};
  };

  static Key key_of(Port port) { return {port.node->id, port.index}; }
  const FlowStructure::Facts& facts(const Node& node) const { return structure_.facts[node.id]; }

  /// Whether any block that needs a value can have its own copy of the node.
  bool is_free(Port home) const {
    return structure_.feed_of(home) == absent &&
           (home.node->is(OpKind::Constant) || home.node->is(OpKind::Variable));
  }

  bool does_work(const Node& node) const {
    return facts(node).homes.empty() && !node.is(OpKind::Constant) && !node.is(OpKind::Variable) &&
           !node.is(OpKind::Control);
  }

  void refuse_loops_across_ranks() const {
    std::vector<const Node*> placed(structure_.frames.size());  // For each outermost loop.
    for (const FlowStructure::Facts& each : structure_.facts) {
      if (each.node == nullptr || each.frame == 0 || session_->home_of(*each.node) == every_rank) continue;
      int loop = each.frame;
      while (structure_.frames[loop].parent != 0) loop = structure_.frames[loop].parent;
      const Node* const other = std::exchange(placed[loop], each.node);
      if (other == nullptr || session_->home_of(*other) == session_->home_of(*each.node)) continue;
      fail(Code::Unimplemented, "the loop '", structure_.frames[loop].name, "' spans ranks: ", *other,
           " is on '", other->device, "', and ", *each.node, " on '", each.node->device, "'");
    }
  }

  void number_flags() {
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      for (const int unit : groups_[group].units) places_[unit] = {static_cast<int>(group), made_.flags};
      made_.flags += 3;
    }
    for (const FlowStructure::Facts& each : structure_.facts) {
      if (each.node == nullptr) continue;
      places_[each.node->id] = places_[each.unit];
      members_[places_[each.unit].group].push_back(each.node);
      if (each.node->is(OpKind::Variable) && made_.access == VariableUse::Nothing)
        made_.access = VariableUse::Reads;
      if (each.node->is(OpKind::Assign)) made_.access = VariableUse::Writes;
    }
  }

  int flag_of(Port port) const {
    if (structure_.feed_of(port) != absent) return 0;
    return places_[port.node->id].flag + (has_role(*port.node, FlowRole::Switch) ? port.index + 1 : 0);
  }

  /// Gives a slot to each value that one step makes and another uses.
  void find_exports() {
    const auto use = [&](Port port, int user, bool is_final = true) {
      if (port.index < 0) return;
      const Port home = structure_.home_of(port);
      if (structure_.feed_of(home) != absent || is_free(home) || home.node->is(OpKind::Flow)) return;
      Place& place = places_[home.node->id];
      place.is_used |= is_final;
      if (place.group != user && slots_.try_emplace(key_of(home)).second)
        exports_[place.group].push_back(home);
    };
    for (const Port fetch : request_.fetches) use(fetch, absent);
    for (const FlowStructure::Facts& each : structure_.facts) {
      if (each.node == nullptr) continue;
      const Node& node = *each.node;
      if (node.is(OpKind::Flow) && !routes(node)) {
        for (int index = 0; index < static_cast<int>(node.outputs.size()); ++index)
          exports_[places_[node.id].group].push_back({const_cast<Node*>(&node), index});
      }
      if (has_role(node, FlowRole::Switch)) use(node.inputs[1], absent);
      if (routes(node)) continue;
      for (const Port source : node.sources()) use(source, places_[node.id].group, each.homes.empty());
    }
    for (const std::vector<Port>& ports : exports_) {
      for (const Port port : ports) slots_[key_of(port)] = new_slot({});
    }
  }

  int new_slot(FlowValue value) {
    made_.slot_values.push_back(std::move(value));
    return static_cast<int>(made_.slot_values.size()) - 1;
  }

  FlowInput input_for(Port port) {
    const Port home = structure_.home_of(port);
    if (const int feed = structure_.feed_of(home); feed != absent) return {feed};
    if (home.node->is(OpKind::Variable)) return {absent, home.node, &session_->state_of(*home.node)};
    const auto [place, is_new] = slots_.try_emplace(key_of(home));
    if (is_new) place->second = new_slot({raw_view(*constant_value(*home.node)), nullptr});
    return {place->second};
  }

  FlowStep make_step(int group) {
    FlowStep step{.loop = groups_[group].loop};
    if (step.loop != absent) return step;
    const Node& last = *members_[group].back();
    step.flag = places_[last.id].flag;
    step.outputs = exports_[group];
    if (!step.outputs.empty()) step.first_output = slots_[key_of(step.outputs[0])];
    for (const int unit : groups_[group].units) {
      for (const Port need : structure_.facts[unit].needs) {
        if (places_[need.node->id].group != group) step.needs.push_back(flag_of(need));
      }
    }
    std::sort(step.needs.begin(), step.needs.end());
    step.needs.erase(std::unique(step.needs.begin(), step.needs.end()), step.needs.end());
    last.is(OpKind::Flow) ? fill_flow_step(step, last) : fill_block(step, group);
    return step;
  }

  void fill_flow_step(FlowStep& step, const Node& node) {
    step.node = &node;
    for (const Port input : node.inputs.subspan(routes(node) ? 1 : 0))
      step.inputs.push_back(input_for(input));
    if (has_role(node, FlowRole::Merge) || has_role(node, FlowRole::Trigger)) {
      step.needs.clear();
      for (const Port input : node.inputs) step.needs.push_back(flag_of(input));
    }
    if (has_role(node, FlowRole::Enter) && !is_loop_invariant(node))
      made_.frames[facts(node).output_frame].entries.push_back(step.flag);
    if (has_role(node, FlowRole::NextIteration)) made_.frames[facts(node).frame].nexts.push_back(step.flag);
    if (has_role(node, FlowRole::Exit)) made_.frames[facts(node).frame].exits.push_back(step.flag);
  }

  void fill_block(FlowStep& step, int group) {
    std::vector<Port> fetches = step.outputs;
    for (const Node* node : members_[group]) {
      const bool must_run = facts(*node).required || !places_[node->id].is_used;
      if (does_work(*node) && must_run && facts(*node).unit == node->id)
        fetches.push_back({const_cast<Node*>(node), Port::no_output});
    }
    if (fetches.empty()) return;

    step.block = std::make_unique<GraphState>();
    step.block->patterns = session_->graph()->patterns;
    Copy copy{step};
    for (const Node* node : members_[group]) copy_member(copy, *node, group);
    for (Port& fetch : fetches) fetch.node = copy.nodes.at({fetch.node->id, Port::no_output});
    step.plan =
        std::make_unique<Executable>(session_, Span<const Port>(copy.feeds), Span<const Port>(fetches),
                                     request_.hints, request_.planning, step.block.get());
  }

  static Node* append(Copy& copy, Key key, Node node) {
    GraphState& block = *copy.step.block;
    node.id = static_cast<int>(block.nodes.size());
    node.snapshot = nullptr;
    // The list comes first, as only it destroys nodes and it may fail to grow.
    block.nodes.push_back(static_cast<Node*>(block.arena.allocate(sizeof(Node), alignof(Node))));
    return copy.nodes[key] = new (block.nodes.back()) Node(std::move(node));
  }

  void copy_member(Copy& copy, const Node& original, int group) {
    if (copy.nodes.contains({original.id, Port::no_output})) return;
    Arena& arena = copy.step.block->arena;
    Node node = original;
    const Span<Port> sources = arena.copy(original.sources());
    std::size_t count = 0;
    for (Port source : original.sources()) {
      const Node* variable = source.node->inputs.empty() ? nullptr : source.node->inputs[0].node;
      if (variable != nullptr && variable->snapshot == source.node && !original.control_inputs.empty() &&
          structure_.feed_of(source) == absent) {
        source = source.node->inputs[0];  // Under control inputs, a snapshot stands for its variable.
      }
      if (original.is(OpKind::Assign) && count == 0) {
        sources[count++] = own_copy(copy, *FlowStructure::target_of(original));
      } else if (places_[source.node->id].group == group && structure_.feed_of(source) == absent) {
        sources[count++] = {copy.nodes.at({source.node->id, Port::no_output}), source.index};
      } else if (source.index >= 0) {
        sources[count++] = from_outside(copy, source);
      }
    }
    (node.expanded ? node.parts : node.inputs) = sources.first(count);

    const Span<Node*> controls = arena.make<Node*>(original.control_inputs.size());
    count = 0;
    for (const Node* control : original.control_inputs) {
      if (places_[control->id].group == group)
        controls[count++] = copy.nodes.at({control->id, Port::no_output});
    }
    node.control_inputs = controls.first(count);
    append(copy, {original.id, Port::no_output}, std::move(node));
  }

  static Port own_copy(Copy& copy, const Node& free) {
    const Key key{free.id, Port::no_output};
    if (const auto found = copy.nodes.find(key); found != copy.nodes.end()) return {found->second, 0};
    Node node = free;
    node.control_inputs = {};
    return {append(copy, key, std::move(node)), 0};
  }

  Port from_outside(Copy& copy, Port port) {
    static constexpr OpDef input_def{.type = "Placeholder", .kind = OpKind::Input};
    const Port home = structure_.home_of(port);
    if (is_free(home)) return own_copy(copy, *home.node);
    const auto found = copy.nodes.find(key_of(home));
    if (found != copy.nodes.end()) return {found->second, 0};
    Node* input = append(copy, key_of(home),
                         {.name = home.node->name,
                          .type = home.node->type,
                          .implementation = {&input_def},
                          .outputs = home.node->outputs.subspan(static_cast<std::size_t>(home.index), 1),
                          .is_borrowed = structure_.feed_of(home) == absent});
    copy.feeds.push_back({input, 0});
    copy.step.inputs.push_back(input_for(home));
    return {input, 0};
  }

  const std::shared_ptr<SessionState>& session_;
  const Request& request_;
  const FlowStructure structure_;
  const std::vector<Grouping> groups_;
  std::vector<Place> places_;                      ///< By node id.
  std::vector<std::vector<const Node*>> members_;  ///< By group, in creation order.
  std::vector<std::vector<Port>> exports_;         ///< By group.
  std::map<Key, int> slots_;
  FlowSteps made_;
};

[[gnu::cold]] FUSEFLOW_API FlowSteps make_steps(const std::shared_ptr<SessionState>& session,
                                                const Request& request) {
  const Lock lock(session->graph()->mutex);
  return StepMaker(session, request).run();
}

#endif

}  // namespace fuseflow::detail
