// The order of a flow program's units, and which of them run together as one plan.
#pragma once

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <vector>

#include "fuseflow/flow/structure.hpp"

namespace fuseflow::detail {

/// One step of a frame: a loop, a control-flow node, or a block of ordinary units that are live together.
struct Grouping {
  int frame;
  int loop = absent;  ///< The frame that it runs, if it is a loop.
  std::vector<int> units = {};
};

/// The steps of every frame, each frame's in the order to run them.
FUSEFLOW_API std::vector<Grouping> group_units(const FlowStructure& structure);

#if FUSEFLOW_DEFINITIONS

/// Gives each vertex, a unit or a loop, a level above those that it needs. Only between units that may share
/// a block can the two be equal, so a path that leaves a block never returns to it.
///
/// Levels are as late as they can be, which gathers the most work in each block. Reads of variables stay as
/// early as they can be, so that they come before the writes that no edge orders them after.
class Leveling {
 public:
  explicit Leveling(const FlowStructure& structure)
      : structure_(structure),
        units_(static_cast<int>(structure.facts.size())),
        vertices_(structure.facts.size() + structure.frames.size()) {}

  std::vector<Grouping> run() {
    for (const FlowStructure::Facts& facts : structure_.facts) {
      if (facts.node != nullptr) add_node(facts);
    }
    rise();
    for (auto vertex = order_.rbegin(); vertex != order_.rend(); ++vertex) delay(*vertex);

    const auto key = [&](int vertex) {
      return std::tuple(frame_of(vertex), vertices_[vertex].level,
                        is_ordinary(vertex) ? structure_.facts[vertex].condition : absent);
    };
    std::sort(order_.begin(), order_.end(),
              [&](int a, int b) { return std::pair(key(a), a) < std::pair(key(b), b); });
    std::vector<Grouping> groups;
    for (int previous = absent; const int vertex : order_) {
      if (previous == absent || !is_ordinary(vertex) || key(vertex) != key(previous))
        groups.push_back({frame_of(vertex)});
      if (vertex < units_) groups.back().units.push_back(vertex);
      if (vertex >= units_) groups.back().loop = vertex - units_;
      previous = vertex;
    }
    return groups;
  }

 private:
  struct Vertex {
    bool exists = false;
    bool reads = false;
    bool writes = false;
    int waiting = 0;
    int level = 0;
    std::vector<int> users = {};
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

  int gap(int from, int to) const {
    return is_ordinary(from) && is_ordinary(to) &&
                   structure_.facts[from].condition == structure_.facts[to].condition
               ? 0
               : 1;
  }

  void add_node(const FlowStructure::Facts& facts) {
    Vertex& unit = vertices_[facts.unit];
    unit.exists = true;
    unit.writes |= facts.node->is(OpKind::Assign);
    for (const Port source : facts.node->sources()) {
      unit.reads |= source.index >= 0 && !routes(*facts.node) &&
                    structure_.is_written_variable(structure_.home_of(source));
    }
    for (int frame = facts.frame; frame != 0; frame = structure_.frames[frame].parent)
      vertices_[units_ + frame].exists = true;
    for (const Port need : facts.needs) add_edge(structure_.facts[need.node->id].unit, facts.unit);
  }

  /// Between frames, an edge is one of the loops that hold its ends.
  void add_edge(int from, int to) {
    while (frame_of(from) != frame_of(to)) {
      int& deeper =
          structure_.frames[frame_of(from)].depth > structure_.frames[frame_of(to)].depth ? from : to;
      deeper = units_ + frame_of(deeper);
    }
    vertices_[from].users.push_back(to);
    ++vertices_[to].waiting;
  }

  void rise() {
    for (int vertex = 0; vertex < static_cast<int>(vertices_.size()); ++vertex) {
      if (vertices_[vertex].exists && vertices_[vertex].waiting == 0) order_.push_back(vertex);
    }
    for (std::size_t next = 0; next < order_.size(); ++next) {
      const int vertex = order_[next];
      top_ = greater_of(top_, vertices_[vertex].level);
      for (const int user : vertices_[vertex].users) {
        vertices_[user].level =
            greater_of(vertices_[user].level, vertices_[vertex].level + gap(vertex, user));
        if (--vertices_[user].waiting == 0) order_.push_back(user);
      }
    }
    for (std::size_t frame = 0; frame < structure_.frames.size(); ++frame) {
      if (vertices_[units_ + frame].waiting == 0) continue;
      fail(Code::InvalidArgument, "the graph has a cycle: the loop '", structure_.frames[frame].name,
           "' needs its own result");
    }
  }

  /// Each Merge takes its value before any NextIteration gives the next one.
  void delay(int vertex) {
    Vertex& own = vertices_[vertex];
    if (own.reads && !own.writes && !is(vertex, FlowRole::NextIteration)) return;
    own.level = is(vertex, FlowRole::NextIteration) ? top_ + 1 : top_;
    for (const int user : own.users) own.level = lesser(own.level, vertices_[user].level - gap(vertex, user));
  }

  const FlowStructure& structure_;
  int units_;
  std::vector<Vertex> vertices_;
  std::vector<int> order_;
  int top_ = 0;
};

[[gnu::cold]] FUSEFLOW_API std::vector<Grouping> group_units(const FlowStructure& structure) {
  return Leveling(structure).run();
}

#endif

}  // namespace fuseflow::detail
