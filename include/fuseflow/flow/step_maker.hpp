// Turns the part of a graph that a request needs into steps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <new>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/flow/steps.hpp"
#include "fuseflow/flow/variables.hpp"

namespace fuseflow::detail {

/// The caller holds the graph's lock.
template <class Lazy>
class StepMaker {
  using Facts = typename FlowStructure<Lazy>::Facts;
  using Group = Grouping<Lazy>;
  using Step = FlowStep<Lazy>;
  using Write = typename VersionPlan<Lazy>::Write;
  using Writes = WriteSet<Lazy>;

 public:
  StepMaker(const std::shared_ptr<SessionState>& session, const Request& request)
      : session_(session),
        request_(request),
        structure_(*session->graph(), request),
        leveling_(structure_),
        variables_(structure_, leveling_),
        groups_(leveling_.finish()),
        places_(structure_.facts.size()),
        members_(groups_.size()),
        exports_(groups_.size()),
        turns_(groups_.size()) {}

  FlowSteps<Lazy> run() {
    made_.slot_values.resize(request_.feeds.size());
    for (const auto& frame : structure_.frames) made_.frames.push_back({frame.name});
    if (session_->ranks() != nullptr) refuse_loops_across_ranks();
    number_flags();
    number_turns(0);
    find_exports();
    for (const auto& each : variables_.written()) {
      made_.variables.variables.push_back({&session_->state_of(*each.variable)});
      add_version(variables_.number_of(*each.variable), 0, {}, absent, absent);
    }
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      made_.frames[groups_[group].frame].steps.push_back(make_step(static_cast<int>(group)));
    }
    std::map<Key, bool> listed;
    for (const Port fetch : request_.fetches) {
      if (fetch.index < 0 || structure_.feed_of(fetch) != absent || !listed.try_emplace(key_of(fetch)).second)
        continue;
      made_.results.push_back({fetch, flag_of(fetch), input_for(fetch, nullptr)});
    }
    mark_last_uses(made_);
    return std::move(made_);
  }

 private:
  using Key = Postponed<Lazy, std::pair<int, int>>;

  struct Place {
    int group = absent;
    int flag = 0;
    bool is_used = false;     ///< Whether anything takes its value.
    bool is_awaited = false;  ///< Whether another step waits for it, but takes no value that it makes.
    bool follows_a_rank = false;
    bool tells_side = false;
  };

  /// A block's nodes, as a graph of their own.
  struct Copy {
    Step& step;
    std::map<Key, Node*> nodes = {};  ///< A whole node goes by `no_output`, and a fed tensor by its index.
    Postponed<Lazy, std::map<int, Node*>> old_values = {};  ///< By version.
    std::vector<Port> feeds = {};
  };

  static Key key_of(Port port) { return {port.node->id, port.index}; }
  const Facts& facts(const Node& node) const { return structure_.facts[node.id]; }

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
    for (const Facts& each : structure_.facts) {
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
    for (const Facts& each : structure_.facts) {
      if (each.node == nullptr) continue;
      places_[each.node->id] = places_[each.unit];
      members_[places_[each.unit].group].push_back(each.node);
      if (each.node->is(OpKind::Variable) && made_.access == VariableUse::Nothing)
        made_.access = VariableUse::Reads;
      if (each.node->is(OpKind::Assign)) made_.access = VariableUse::Writes;
      if (each.node->is(OpKind::Flow))
        made_.access = greater_of(made_.access, each.node->implementation.def->flow->access);
    }
  }

  void number_turns(int frame) {
    const auto is_earlier = [&](const Group& group) { return group.frame < frame; };
    auto group = std::partition_point(groups_.begin(), groups_.end(), is_earlier);
    for (; group != groups_.end() && group->frame == frame; ++group) {
      turns_[group - groups_.begin()] = turn_count_++;
      if (group->loop != absent) number_turns(group->loop);
    }
  }

  int turn_of(const Node& node) const { return turns_[places_[node.id].group]; }

  int add_version(int variable, int frame, const Writes& writes, int later, int reader_turn) {
    auto& versions = made_.variables.versions;
    const auto [place, is_new] =
        versions_.try_emplace({variable, frame, later, writes}, static_cast<int>(versions.size()));
    const int number = place->second;
    if (is_new) {
      versions.push_back({.variable = variable, .writes = writes, .later = later});
      made_.variables.variables[variable].versions.push_back(number);
      for (; frame != 0; frame = structure_.frames[frame].parent)
        made_.frames[frame].versions.push_back(number);
    }
    versions[number].last_reader = greater_of(versions[number].last_reader, reader_turn);
    return number;
  }

  /// What a read of a written variable sees: `absent` if that is always the variable's own value, as the read
  /// comes after all the writes of earlier steps. A fetch has no `reader`, and follows every step.
  int version_for(Port source, const Node* reader) {
    const int variable = variables_.number_of(*structure_.home_of(source).node);
    const std::vector<const Node*>& writes = variables_.written()[variable].writes;
    const auto [at_first, later] = variables_.sight_of(reader, source);
    const int turn = reader != nullptr ? turn_of(*reader) : turn_count_;
    const int unseen = at_first.first_gap();
    if (unseen == std::ssize(writes) || turn_of(*writes[unseen]) >= turn) return absent;
    const int frame = reader != nullptr ? groups_[places_[reader->id].group].frame : 0;
    return add_version(variable, frame, at_first,
                       later != at_first ? add_version(variable, frame, later, absent, turn) : absent, turn);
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
      Place& place = places_[home.node->id];
      place.tells_side |= has_role(*home.node, FlowRole::Merge) && home.index == 1;
      if (structure_.feed_of(home) != absent || is_free(home) || home.node->is(OpKind::Flow)) return;
      place.is_used |= is_final;
      if (place.group != user && slots_.try_emplace(key_of(home)).second)
        exports_[place.group].push_back(home);
    };
    for (const Port fetch : request_.fetches) use(fetch, absent);
    for (const Facts& each : structure_.facts) {
      if (each.node == nullptr) continue;
      const Node& node = *each.node;
      for (const Port need : each.needs) {
        Place& place = places_[need.node->id];
        place.is_awaited |= place.group != places_[node.id].group &&
                            (need.index == Port::no_output || !facts(*need.node).homes.empty());
      }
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

  FlowInput input_for(Port port, const Node* reader) {
    const Port home = structure_.home_of(port);
    if (const int feed = structure_.feed_of(home); feed != absent) return {feed};
    if (home.node->is(OpKind::Variable)) {
      const bool is_written = structure_.is_written_variable(home);
      return {.variable = home.node,
              .state = &session_->state_of(*home.node),
              .version = is_written ? version_for(port, reader) : absent,
              .may_change = is_written && reader != nullptr};
    }
    const auto [place, is_new] = slots_.try_emplace(key_of(home));
    if (is_new) place->second = new_slot({raw_view(*constant_value(*home.node)), nullptr});
    return {place->second};
  }

  Step make_step(int group) {
    Step step{.loop = groups_[group].loop, .turn = turns_[group]};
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

  void fill_flow_step(Step& step, const Node& node) {
    step.node = &node;
    step.role = node.implementation.def->flow->role;
    step.tells_side = places_[node.id].tells_side;
    for (const Port input : node.inputs.subspan(routes(node) ? 1 : 0))
      step.inputs.push_back(input_for(input, &node));
    if (has_role(node, FlowRole::Merge) || has_role(node, FlowRole::Trigger)) {
      step.needs.clear();
      for (const Port input : node.inputs) step.needs.push_back(flag_of(input));
    }
    if (has_role(node, FlowRole::Enter) && !is_loop_invariant(node))
      made_.frames[facts(node).output_frame].entries.push_back(step.flag);
    if (has_role(node, FlowRole::NextIteration)) made_.frames[facts(node).frame].nexts.push_back(step.flag);
    if (has_role(node, FlowRole::Exit)) made_.frames[facts(node).frame].exits.push_back(step.flag);
  }

  void fill_block(Step& step, int group) {
    std::vector<Port> fetches = step.outputs;
    for (const Node* node : members_[group]) {
      const bool must_run = facts(*node).required || !places_[node->id].is_used;
      if (does_work(*node) && must_run && facts(*node).unit == node->id)
        fetches.push_back({const_cast<Node*>(node), Port::no_output});
    }
    if (fetches.empty()) return;

    step.block = UniquePtr<GraphState>(new GraphState);
    step.block->patterns = session_->graph()->patterns;
    Copy copy{step};
    for (const Node* node : members_[group]) copy_member(copy, *node, group);
    for (Port& fetch : fetches) fetch.node = copy.nodes.at({fetch.node->id, Port::no_output});
    step.plan = UniquePtr<Executable>(new Executable(session_, copy.feeds, fetches, request_.hints,
                                                     request_.planning, request_.deadline, step.block.get()));
    if (groups_[group].frame != 0) step.plan->place_in_loop();
    for (const auto& [version, variable] : copy.old_values) {
      step.versions.resize(step.block->nodes.size(), absent);
      step.versions[variable->id] = version;
    }
    step.writes = last_writes(group);
    step.ranks_meet = session_->ranks() != nullptr && has_placed_control_input(group);
  }

  std::vector<Write> last_writes(int group) const {
    Postponed<Lazy, std::map<int, int>> places;
    for (const Node* node : members_[group]) {
      if (node->is(OpKind::Assign))
        places[variables_.number_of(*target_of(*node))] = variables_.place_of(*node);
    }
    std::vector<Write> writes;
    writes.reserve(places.size());
    for (const auto& [variable, place] : places) writes.push_back({variable, place});
    return writes;
  }

  /// Whether a later step waits for a node of this block that is, or comes after, one rank's work in it.
  bool has_placed_control_input(int group) {
    for (const Node* node : members_[group]) {
      bool& follows = places_[node->id].follows_a_rank;
      follows = does_work(*node) && session_->home_of(*node) != every_rank;
      const auto inherit = [&](const Node& other) {
        follows |= places_[other.id].group == group && places_[other.id].follows_a_rank;
      };
      for (const Port source : node->sources()) inherit(*source.node);
      for (const Node* control : node->control_inputs) inherit(*control);
      if (follows && places_[node->id].is_awaited) return true;
    }
    return false;
  }

  static Node* append(Copy& copy, Node node) {
    GraphState& block = *copy.step.block;
    node.id = static_cast<int>(block.nodes.size());
    node.snapshot = nullptr;
    // A block can only pass a list on, and its users take it from its home. So a handle stands in for it.
    if (gives_tensor_list(node)) {
      node.outputs = block.arena.copy(Span<const OutputType>(node.outputs));
      for (OutputType& output : node.outputs) {
        if (output.dtype == DType::Variant) output = {DType::Resource, {}};
      }
    }
    // The list comes first, as only it destroys nodes and it may fail to grow.
    block.nodes.push_back(static_cast<Node*>(block.arena.allocate(sizeof(Node), alignof(Node))));
    return new (block.nodes.back()) Node(std::move(node));
  }

  void copy_member(Copy& copy, const Node& original, int group) {
    if (copy.nodes.contains({original.id, Port::no_output})) return;
    Arena& arena = copy.step.block->arena;
    Node node = original;
    const Span<Port> sources = arena.copy(original.sources());
    std::size_t count = 0;
    for (std::size_t input = 0; input < sources.size(); ++input) {
      const Port source = original.sources()[input];
      if (original.is(OpKind::Assign) && input == 0) {
        sources[count++] = own_copy(copy, *target_of(original));
      } else if (structure_.reads_written_variable(original, input)) {
        sources[count++] = variable_for(copy, source, original);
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
    copy.nodes[{original.id, Port::no_output}] = append(copy, std::move(node));
  }

  static Node without_controls(Node node) {
    node.control_inputs = {};
    return node;
  }

  static Port own_copy(Copy& copy, const Node& free) {
    Node*& own = copy.nodes[{free.id, Port::no_output}];
    if (own == nullptr) own = append(copy, without_controls(free));
    return {own, 0};
  }

  /// An old value is another variable to the block's plan.
  Port variable_for(Copy& copy, Port source, const Node& reader) {
    const Node& variable = *structure_.home_of(source).node;
    const int version = version_for(source, &reader);
    if (version == absent) return own_copy(copy, variable);
    Node*& old_value = copy.old_values[version];
    if (old_value == nullptr) old_value = append(copy, without_controls(variable));
    return {old_value, 0};
  }

  Port from_outside(Copy& copy, Port port) {
    static constexpr OpDef input_def{.type = "Placeholder", .kind = OpKind::Input};
    const Port home = structure_.home_of(port);
    if (is_free(home)) return own_copy(copy, *home.node);
    const auto found = copy.nodes.find(key_of(home));
    if (found != copy.nodes.end()) return {found->second, 0};
    Node* input = copy.nodes[key_of(home)] =
        append(copy, {.name = home.node->name,
                      .type = home.node->type,
                      .implementation = {&input_def},
                      .outputs = home.node->outputs.subspan(static_cast<std::size_t>(home.index), 1),
                      .is_borrowed = structure_.feed_of(home) == absent});
    copy.feeds.push_back({input, 0});
    const bool is_list = type_of(home).dtype == DType::Variant;
    copy.step.inputs.push_back(is_list ? FlowInput{new_slot(zeros_value(DType::Resource, {}))}
                                       : input_for(home, nullptr));
    return {input, 0};
  }

  const std::shared_ptr<SessionState>& session_;
  const Request& request_;
  const FlowStructure<Lazy> structure_;
  Leveling<Lazy> leveling_;
  const VariableOrder<Lazy> variables_;
  const std::vector<Group> groups_;
  std::vector<Place> places_;                      ///< By node id.
  std::vector<std::vector<const Node*>> members_;  ///< By group, in creation order.
  std::vector<std::vector<Port>> exports_;         ///< By group.
  std::vector<int> turns_;                         ///< By group.
  int turn_count_ = 0;
  std::map<Key, int> slots_;
  std::map<std::tuple<int, int, int, Writes>, int> versions_;
  FlowSteps<Lazy> made_;
};

}  // namespace fuseflow::detail
