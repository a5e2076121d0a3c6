// The rules of variable/versioning.hpp between the blocks of a flow program: the order of the writes, and
// which of them each read comes after. A loop counts as if it were unrolled, with each iteration, and each
// Exit, after the writes of the iterations before.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "fuseflow/flow/order.hpp"
#include "fuseflow/flow/write_set.hpp"

namespace fuseflow::detail {

template <class Lazy>
class VariableOrder {
  using Structure = FlowStructure<Lazy>;
  using Facts = typename Structure::Facts;
  using Group = Grouping<Lazy>;
  using Writes = WriteSet<Lazy>;
  using Run = typename Writes::Run;

 public:
  struct Written {
    const Node* variable;
    std::vector<const Node*> writes = {};  ///< In the order that they apply.
    const Node* initializer = nullptr;     ///< If it is one of them.
    const Node* last_use = nullptr;        ///< While they are listed.
  };

  /// The writes that a read comes after, by their places in `Written::writes`. It sees the value that the
  /// last of them to run has left.
  struct Sight {
    Writes at_first;
    Writes later;  ///< After a loop's first iteration, when edges also lead round the loop.
  };

  /// Tells `leveling` the order that it must keep.
  VariableOrder(const Structure& structure, Leveling<Lazy>& leveling)
      : structure_(structure), leveling_(leveling) {
    const auto writes = [](const Facts& each) {
      return each.node != nullptr && each.node->is(OpKind::Assign);
    };
    if (std::none_of(structure.facts.begin(), structure.facts.end(), writes)) return;
    nodes_.resize(structure.facts.size());
    loops_.resize(structure.frames.size());
    sequence_ = leveling.sequence();
    for (const Facts& each : structure.facts) {
      if (each.node != nullptr) nodes_[each.unit].members.push_back(each.node);
    }
    list_writes(0);
    find_initial_values();
    set_clocks(0, true);
    for (const Facts& each : structure.facts) {
      if (each.node == nullptr) continue;
      for (std::size_t input = 0; input < each.node->sources().size(); ++input) {
        if (structure.reads_written_variable(*each.node, input))
          place_read(*each.node, each.node->sources()[input]);
      }
    }
  }

  const std::vector<Written>& written() const { return written_; }

  /// Its place in `written`.
  int number_of(const Node& variable) const { return numbers_.at(variable.id); }

  /// A write's place in `Written::writes`.
  int place_of(const Node& write) const { return nodes_[write.id].place; }

  /// For a `source` that stands for a written variable. A fetch has no `reader`.
  Sight sight_of(const Node* reader, Port source) const {
    return {writes_before(reader, source, &NodeFacts::first_clock),
            writes_before(reader, source, &NodeFacts::clock)};
  }

 private:
  /// The writes, to any variable, that edges put a node after. Null if there are none.
  using Clock = std::shared_ptr<const Writes>;

  struct NodeFacts {
    std::vector<const Node*> members;  ///< For a unit.
    int turn = 0;                      ///< Its place in the sequence, with the loops' nodes in line.
    int writes_so_far = 0;             ///< In that sequence. It is a write's number in a Clock.
    int place = absent;
    bool is_initial = false;  ///< Whether it leads to some initial value.
    Clock clock;
    Clock first_clock;  ///< In the first iteration of each loop around it.
  };

  /// The clock of what comes after all that is added.
  class Join {
   public:
    void add(const Clock& clock) {
      if (clock == nullptr || clock == only_) return;
      if (only_ == nullptr) only_ = clock;
      if (clock != only_) runs_.insert(runs_.end(), clock->runs().begin(), clock->runs().end());
    }
    void add(Run run) {
      if (run.first < run.end) runs_.push_back(run);
    }

    Clock finish() {
      if (runs_.empty()) return only_;
      if (only_ != nullptr) runs_.insert(runs_.end(), only_->runs().begin(), only_->runs().end());
      return std::make_shared<const Writes>(std::move(runs_));
    }

   private:
    Clock only_;
    std::vector<Run> runs_;
  };

  const Facts& facts(const Node& node) const { return structure_.facts[node.id]; }

  /// Within a block, creation order is the only one.
  void keep_order(const Node& first, const Node& second, bool apart = false) {
    leveling_.keep_order(facts(first).unit, facts(second).unit, apart || first.id > second.id);
  }

  Written& written_for(const Node& variable) {
    const auto [place, is_new] = numbers_.try_emplace(variable.id, static_cast<int>(written_.size()));
    return is_new ? written_.emplace_back(Written{&variable}) : written_[place->second];
  }

  void list_writes(int frame) {
    loops_[frame].first = writes_;
    for (const Group& step : sequence_[frame]) {
      if (step.loop != absent) list_writes(step.loop);
      for (const int unit : step.units) {
        for (const Node* node : nodes_[unit].members) list(*node);
      }
    }
    loops_[frame].end = writes_;
  }

  /// An update that starts from the latest value takes its turn among the writes.
  void list(const Node& node) {
    NodeFacts& own = nodes_[node.id];
    own.turn = turns_++;
    own.writes_so_far = writes_;
    if (!node.is(OpKind::Assign) && !reads_latest(node)) return;
    const Node& variable = *target_of(node);
    if (!facts(variable).written) return;
    Written& written = written_for(variable);
    if (const Node* previous = std::exchange(written.last_use, &node)) keep_order(*previous, node);
    if (!node.is(OpKind::Assign)) return;
    ++writes_;
    own.place = static_cast<int>(written.writes.size());
    written.writes.push_back(&node);
    // By name, as the write may be a part of the initializer.
    if (variable.initializer != nullptr && variable.initializer->name == node.name)
      written.initializer = &node;
  }

  void find_initial_values() {
    std::vector<const Node*> pending;
    for (const Written& each : written_) {
      if (each.initializer != nullptr) pending.push_back(each.initializer);
    }
    while (!pending.empty()) {
      const Node& node = *pending.back();
      pending.pop_back();
      if (std::exchange(nodes_[node.id].is_initial, true)) continue;
      for (const Port source : node.sources()) {
        if (structure_.feed_of(source) == absent) pending.push_back(source.node);
      }
    }
  }

  /// Goes round a loop until its Merges learn of no more writes.
  void set_clocks(int frame, bool is_first_visit) {
    std::vector<const Node*> merges;
    std::vector<const Node*> exits;
    const auto learns = [&](const Node* merge) {
      const Clock now = clock_of(*merge);
      return now != nullptr && (nodes_[merge->id].clock == nullptr || *now != *nodes_[merge->id].clock);
    };
    bool is_first = is_first_visit;
    do {
      merges.clear();
      for (const Group& step : sequence_[frame]) {
        if (step.loop != absent) set_clocks(step.loop, is_first);
        for (const int unit : step.units) {
          for (const Node* node : nodes_[unit].members) {
            nodes_[node->id].clock = clock_of(*node);
            if (is_first) nodes_[node->id].first_clock = nodes_[node->id].clock;
            if (is_first && has_role(*node, FlowRole::Exit)) exits.push_back(node);
            if (has_role(*node, FlowRole::Merge)) merges.push_back(node);
          }
        }
      }
      is_first = false;
    } while (std::any_of(merges.begin(), merges.end(), learns));
    for (const Node* exit : exits) nodes_[exit->id].first_clock = nodes_[exit->id].clock;
  }

  Clock clock_at(Port port, Clock NodeFacts::* which = &NodeFacts::clock) const {
    return structure_.feed_of(port) == absent ? nodes_[port.node->id].*which : nullptr;
  }

  Clock clock_of(const Node& node) const {
    if (node.attrs.find(pivot_attr) != nullptr) return clock_of_pivot(node);
    const Run loop = loops_[facts(node).frame];
    Join join;
    for (const Node* control : node.control_inputs) join.add(nodes_[control->id].clock);
    for (const Port source : node.sources()) {
      const Clock clock = clock_at(source);
      if (!has_role(*source.node, FlowRole::NextIteration) || clock == nullptr) {
        join.add(clock);
        continue;
      }
      // The loop's own writes are those of the iteration before, which every read comes after.
      for (const auto& [first, end] : clock->runs()) join.add({first, lesser(end, loop.first)});
    }
    const int number = nodes_[node.id].writes_so_far;
    if (node.is(OpKind::Assign)) join.add({number, number + 1});
    if (has_role(node, FlowRole::Exit)) join.add(loop);
    return join.finish();
  }

  /// A pivot comes after the control inputs around its loop, and in the body after the condition too.
  Clock clock_of_pivot(const Node& pivot) const {
    if (pivot.inputs.empty()) return nullptr;
    const Node& source = *pivot.inputs[0].node;
    const bool starts_loop =
        has_role(source, FlowRole::Merge) && has_role(*source.inputs[0].node, FlowRole::Enter);
    Join join;
    if (has_role(source, FlowRole::Switch)) join.add(clock_at(source.inputs[1]));
    for (const Node* control : (starts_loop ? *source.inputs[0].node : pivot).control_inputs)
      join.add(nodes_[control->id].clock);
    return join.finish();
  }

  /// The write of its variable's initializer, if a read has to see that without an edge.
  const Node* initializer_before(const Node* reader, const Written& written) const {
    const bool sees = reader != nullptr && nodes_[reader->id].is_initial && written.initializer != nullptr &&
                      nodes_[written.initializer->id].turn < nodes_[reader->id].turn;
    return sees ? written.initializer : nullptr;
  }

  /// How many of a variable's writes have numbers below `number`.
  int count_before(const Written& written, int number) const {
    const auto is_before = [&](const Node* write) { return nodes_[write->id].writes_so_far < number; };
    return static_cast<int>(std::partition_point(written.writes.begin(), written.writes.end(), is_before) -
                            written.writes.begin());
  }

  Writes writes_before(const Node* reader, Port source, Clock NodeFacts::* which) const {
    const Written& written = written_[number_of(*structure_.home_of(source).node)];
    Join join;
    join.add(clock_at(source, which));
    // All the Switches of one predicate must see the same value.
    if (reader != nullptr && !routes(*reader)) {
      for (const Node* control : reader->control_inputs) join.add(nodes_[control->id].*which);
    }
    if (const Node* initializer = initializer_before(reader, written)) {
      const int number = nodes_[initializer->id].writes_so_far;
      join.add({number, number + 1});
    }
    const Clock clock = join.finish();
    if (clock == nullptr) return {};

    // A write that is sure to have run has applied to all those before it.
    std::vector<Run> places;
    for (auto run = clock->runs().rbegin(); run != clock->runs().rend(); ++run) {
      auto& [first, end] =
          places.emplace_back(Run{count_before(written, run->first), count_before(written, run->end)});
      for (int place = end - 1; place >= first && first > 0; --place) {
        if (structure_.runs_whenever(*written.writes[place], reader != nullptr ? *reader : *source.node))
          first = 0;
      }
      if (first == 0) break;
    }
    return Writes(std::move(places));
  }

  /// Keeps each value that a read may see at the end of a block. Where it can, it also puts the read before
  /// the writes that it must not see, so that no old value has to be kept.
  void place_read(const Node& reader, Port source) {
    const Written& written = written_[number_of(*structure_.home_of(source).node)];
    const int count = static_cast<int>(written.writes.size());
    const Sight sight = sight_of(&reader, source);
    for (const Writes* writes : {&sight.at_first, &sight.later}) {
      for (const Run run : writes->runs()) {
        if (run.end < count) keep_order(*written.writes[run.end - 1], *written.writes[run.end], true);
      }
    }
    if (const Node* initializer = initializer_before(&reader, written))
      keep_order(*initializer, reader, true);

    const int next = count_before(written, nodes_[reader.id].writes_so_far);
    if (next < count && !has_role(reader, FlowRole::NextIteration))
      leveling_.keep_order(facts(reader).unit, facts(*written.writes[next]).unit, false);
    // The value from the start of the run is kept in any case.
    if (sight.at_first.first_gap() < next && (facts(reader).frame != 0 || !sight.at_first.runs().empty()))
      leveling_.hurry(facts(reader).unit);
  }

  const Structure& structure_;
  Leveling<Lazy>& leveling_;
  std::vector<std::vector<Group>> sequence_;
  std::vector<NodeFacts> nodes_;  ///< By id.
  std::vector<Run> loops_;        ///< By frame: the numbers of its writes.
  std::vector<Written> written_;
  Postponed<Lazy, std::map<int, int>> numbers_;
  int turns_ = 0;
  int writes_ = 0;
};

}  // namespace fuseflow::detail
