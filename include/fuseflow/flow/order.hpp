// The order of a flow program's units, and which of them run together as one plan.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <queue>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/flow/structure.hpp"

namespace fuseflow::detail {

/// One step of a frame: a loop, a control-flow node, or a block of ordinary units that are live together.
template <class Lazy>
struct Grouping {
  int frame;
  int loop = absent;  ///< The frame that it runs, if it is a loop.
  std::vector<int> units = {};
};

/// Gives each vertex, a unit or a loop, a level above those that it needs. Only between units that may share
/// a block can the two be equal, so a path that leaves a block never returns to it.
///
/// Levels are as late as they can be, which gathers the most work in each block.
template <class Lazy>
class Leveling {
  using Structure = FlowStructure<Lazy>;
  using Facts = typename Structure::Facts;
  using Group = Grouping<Lazy>;

 public:
  explicit Leveling(const Structure& structure)
      : structure_(structure),
        units_(static_cast<int>(structure.facts.size())),
        vertices_(structure.facts.size() + structure.frames.size()) {
    for (const Facts& facts : structure_.facts) {
      if (facts.node != nullptr) add_node(facts);
    }
    sort_vertices();
    for (auto vertex = order_.rbegin(); vertex != order_.rend(); ++vertex) {
      Vertex& own = vertices_[*vertex];
      for (const Edge& edge : own.users) own.due = lesser(own.due, vertices_[edge.user].due);
    }
    sort_vertices();
  }

  /// For each frame, its units and loops one by one: in creation order, as far as the edges allow. A loop
  /// counts as created with its first write, or else with its last node.
  std::vector<std::vector<Group>> sequence() const {
    std::vector<std::vector<Group>> frames(structure_.frames.size());
    for (const int vertex : order_) add_to(frames[frame_of(vertex)].emplace_back(), vertex);
    return frames;
  }

  /// Keeps two units in the order that `sequence` has them in, and if `apart` in different blocks.
  void keep_order(int first, int second, bool apart) {
    if (first != second) add_edge(first, second, apart);
  }

  /// Leaves a unit as early as it can be.
  void hurry(int unit) { vertices_[unit].is_early = !is(unit, FlowRole::NextIteration); }

  /// The steps of every frame, each frame's in the order to run them.
  std::vector<Group> finish() {
    for (const int vertex : order_) rise(vertex);
    for (auto vertex = order_.rbegin(); vertex != order_.rend(); ++vertex) delay(*vertex);

    join_blocks_in_loops(grouped());
    return grouped();
  }

 private:
  struct Edge {
    int user;
    int gap;  ///< The least difference of their levels.
  };

  struct Vertex {
    bool exists = false;
    bool is_early = false;
    bool writes = false;
    int due = 0;  ///< Its place in creation order, or that of an older user.
    int level = 0;
    std::vector<Edge> users = {};
  };

  int frame_of(int vertex) const {
    return vertex < units_ ? structure_.facts[vertex].frame : structure_.frames[vertex - units_].parent;
  }
  bool is_ordinary(int vertex) const {
    return vertex < units_ && !structure_.facts[vertex].node->is(OpKind::Flow);
  }
  bool is(int vertex, FlowRole role) const {
    return vertex < units_ && has_role(*structure_.facts[vertex].node, role);
  }

  void add_to(Group& group, int vertex) const {
    group.frame = frame_of(vertex);
    group.loop = vertex < units_ ? absent : vertex - units_;
    if (vertex < units_) group.units.push_back(vertex);
  }

  std::vector<Group> grouped() {
    const auto key = [&](int vertex) {
      return std::tuple(frame_of(vertex), vertices_[vertex].level,
                        is_ordinary(vertex) ? structure_.facts[vertex].condition : absent);
    };
    std::sort(order_.begin(), order_.end(),
              [&](int a, int b) { return std::pair(key(a), a) < std::pair(key(b), b); });
    std::vector<Group> groups;
    for (int previous = absent; const int vertex : order_) {
      if (previous == absent || !is_ordinary(vertex) || key(vertex) != key(previous)) groups.emplace_back();
      add_to(groups.back(), vertex);
      previous = vertex;
    }
    return groups;
  }

  /// A block that needs nothing since the last one of its condition, as a loop's counters do not, joins that.
  void join_blocks_in_loops(const std::vector<Group>& groups) {
    std::vector<int> floors(vertices_.size());
    Postponed<Lazy, std::map<std::pair<int, int>, int>> last_levels;  // By frame and condition.
    for (const Group& group : groups) {
      const std::vector<int> members = group.loop != absent ? std::vector{units_ + group.loop} : group.units;
      int level = vertices_[members[0]].level;
      if (group.frame != 0 && is_ordinary(members[0])) {
        int& last = last_levels.try_emplace({group.frame, structure_.facts[members[0]].condition}, level)
                        .first->second;
        const auto can_move = [&](int unit) { return floors[unit] <= last && !vertices_[unit].writes; };
        last = level = std::all_of(members.begin(), members.end(), can_move) ? last : level;
      }
      for (const int member : members) {
        vertices_[member].level = level;
        for (const auto& [user, gap] : vertices_[member].users)
          floors[user] = greater_of(floors[user], level + gap);
      }
    }
  }

  void add_node(const Facts& facts) {
    vertices_[facts.unit].exists = true;
    vertices_[facts.unit].due = facts.unit;
    vertices_[facts.unit].writes |= facts.node->is(OpKind::Assign);
    for (int frame = facts.frame; frame != 0; frame = structure_.frames[frame].parent) {
      Vertex& loop = vertices_[units_ + frame];
      loop.exists = true;
      if (!loop.writes) loop.due = facts.unit;
      loop.writes |= facts.node->is(OpKind::Assign);
    }
    for (const Port need : facts.needs) add_edge(structure_.facts[need.node->id].unit, facts.unit, false);
  }

  /// Between frames, an edge is one of the loops that hold its ends.
  void add_edge(int from, int to, bool apart) {
    while (frame_of(from) != frame_of(to)) {
      int& deeper =
          structure_.frames[frame_of(from)].depth > structure_.frames[frame_of(to)].depth ? from : to;
      deeper = units_ + frame_of(deeper);
    }
    const bool may_share = !apart && is_ordinary(from) && is_ordinary(to) &&
                           structure_.facts[from].condition == structure_.facts[to].condition;
    vertices_[from].users.push_back({to, may_share ? 0 : 1});
  }

  /// Puts each vertex after those that it needs, and otherwise the sooner due first.
  void sort_vertices() {
    std::vector<int> waiting(vertices_.size());
    for (const Vertex& vertex : vertices_) {
      for (const Edge& edge : vertex.users) ++waiting[edge.user];
    }
    Postponed<Lazy,
              std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>>>
        ready;
    for (int vertex = 0; vertex < static_cast<int>(vertices_.size()); ++vertex) {
      if (vertices_[vertex].exists && waiting[vertex] == 0) ready.emplace(vertices_[vertex].due, vertex);
    }
    order_.clear();
    while (!ready.empty()) {
      order_.push_back(ready.top().second);
      ready.pop();
      for (const Edge& edge : vertices_[order_.back()].users) {
        if (--waiting[edge.user] == 0) ready.emplace(vertices_[edge.user].due, edge.user);
      }
    }
    for (std::size_t frame = 0; frame < structure_.frames.size(); ++frame) {
      if (waiting[units_ + frame] == 0) continue;
      fail(Code::InvalidArgument, "the graph has a cycle: the loop '", structure_.frames[frame].name,
           "' needs its own result");
    }
  }

  void rise(int vertex) {
    const Vertex& own = vertices_[vertex];
    top_ = greater_of(top_, own.level);
    for (const auto& [user, gap] : own.users)
      vertices_[user].level = greater_of(vertices_[user].level, own.level + gap);
  }

  /// Each Merge takes its value before any NextIteration gives the next one. An Exit stays early, so that the
  /// last use of a loop's value is in its body.
  void delay(int vertex) {
    Vertex& own = vertices_[vertex];
    if (own.is_early || is(vertex, FlowRole::Exit)) return;
    own.level = is(vertex, FlowRole::NextIteration) ? top_ + 1 : top_;
    for (const auto& [user, gap] : own.users) own.level = lesser(own.level, vertices_[user].level - gap);
  }

  const Structure& structure_;
  int units_;
  std::vector<Vertex> vertices_;
  Postponed<Lazy, std::vector<int>> order_;
  int top_ = 0;
};

}  // namespace fuseflow::detail
