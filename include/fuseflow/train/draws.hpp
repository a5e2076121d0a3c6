// How far a session's seeded random ops have come in their sequences, which a checkpoint carries over.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "fuseflow/session/state.hpp"
#include "fuseflow/train/checkpoint.hpp"

namespace fuseflow::detail {

/// The random ops that a session's graph has so far. One without a seed is neither saved nor restored: it has
/// another sequence in each session, and must not repeat itself within one.
class DrawCounters {
 public:
  explicit DrawCounters(SessionState& session) : session_(session) {
    const Lock lock(session.graph()->mutex);
    for (const Node* node : session.graph()->nodes) {
      if (node->is(OpKind::Variable)) ++variables_;
      if (!node->is(OpKind::Call)) continue;
      for (const Parameter& parameter : node->implementation.def->parameters) {
        if (parameter.is_op_seed) nodes_.push_back(node);
      }
    }
  }

  /// With a communicator, every rank calls it.
  DrawCounts counts() const {
    DrawCounts counts;
    for (const Node* node : nodes_) {
      const std::int64_t count = count_at_home(*node);
      if (is_seeded(*node)) counts.emplace(node->name, count);
    }
    return counts;
  }

  /// An op that has no count stays where it is. Only a restore of all the variables goes back in time: one
  /// that reloads a few in mid-run must not make the run repeat its draws.
  void resume(DrawCounts counts, std::size_t restored_variables) const {
    for (const Node* node : nodes_) {
      const auto first = counts.lower_bound(node->name);
      if (!is_seeded(*node) || first == counts.end() || first->first != node->name) continue;
      std::atomic<std::uint64_t>& draws = session_.state_of(*node).draws;
      const auto saved = static_cast<std::uint64_t>(first->second);
      if (saved > draws || restored_variables >= variables_) draws = saved;
      counts.erase(first);
    }
  }

 private:
  static bool is_seeded(const Node& node) {
    return parameter_attr(node, graph_seed_attr)[0] != 0 || parameter_attr(node, op_seed_attr)[0] != 0;
  }

  /// An op that is placed on one rank draws only there, so that rank shares its count as it would a variable.
  std::int64_t count_at_home(const Node& node) const {
    const auto own = static_cast<std::int64_t>(session_.state_of(node).draws.load());
    const int home = session_.home_of(node);
    if (home == every_rank) return own;
    OutputType scalar{DType::Int64, {}};
    const Node counter{.name = node.name, .type = node.type, .outputs = {&scalar, 1}};
    Buffer copy;
    return *session_.ranks()
                ->share(counter, home, RawView(DType::Int64, &own, {}, {}), copy)
                .as<std::int64_t>();
  }

  SessionState& session_;
  std::vector<const Node*> nodes_;
  std::size_t variables_ = 0;
};

}  // namespace fuseflow::detail
