// Makes a Nest of a tile's actions: it puts the loops in order, and estimates the time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/engine/prefetch.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

/// A nest while its actions are being listed.
class NestDraft {
 public:
  explicit NestDraft(const Geometry& geometry) : geometry_(geometry) {}

  /// Starts again, for the size of tile that the geometry has now.
  void restart() {
    nest = {};
    nest.reduced_loop = geometry_.reduced_loop;
    nest.collapses = geometry_.is_reduced(column_loop) && geometry_.is_reduced(row_loop);
    nest.tiles = 1;
    moving_ = 0;
    for (int number = 0; number < geometry_.count; ++number) {
      const Loop& loop = geometry_.loops[number];
      if (geometry_.slides(number)) nest.sliding_loop = number;
      if (loop.blocks > 1) moving_ |= AxisSet{1} << number;
      (geometry_.is_reduced(number) ? nest.blocks : nest.tiles) *= loop.blocks;
      if (geometry_.is_reduced(number)) nest.folded *= loop.extent;
    }
    // A fold that slides is never complete after one block.
    if (nest.sliding_loop != no_loop && geometry_.is_reduced(nest.sliding_loop))
      nest.blocks = greater_of<std::int64_t>(nest.blocks, 2);
    nest.folds_in_one_call = nest.blocks == 1 && !nest.collapses;
    action_count_ = access_count_ = 0;
  }

  /// Whether a value stays the same from some tiles to the next.
  bool lasts(AxisSet depends) const { return (depends & moving_) != moving_; }

  Action& add_action(Action::Kind kind, unsigned passes, AxisSet depends, Span<const Access> operands) {
    Action& action = actions_[action_count_++] = {};
    action.kind = kind;
    action.ahead = -1;
    action.passes = passes;
    action.depends = depends;
    action.memo = lasts(depends) ? nest.memos++ : -1;
    action.first_operand = access_count_;
    action.operands = static_cast<int>(operands.size());
    for (const Access& operand : operands) accesses_[access_count_++] = operand;
    return action;
  }

  /// Adds the next fold of the last action's kernel. Its operands are only its states and its values.
  void add_follower(const Access& values) {
    Action& action = actions_[action_count_] = actions_[action_count_ - 1];
    ++action_count_;
    accesses_[access_count_] = accesses_[access_count_ - 2];
    accesses_[access_count_].offset += action.states_gap;
    accesses_[access_count_ + 1] = values;
    action.first_operand = std::exchange(access_count_, access_count_ + 2);
    action.operands = 2;
    action.follows = true;
  }

  const Access& target_of(const Action& copy) const { return accesses_[copy.first_operand + 1]; }

  /// The kept loops go in memory's order, unless moving another one fastest saves much repeated work. A
  /// kernel that `is_alone` and reads straight through memory needs no prefetching.
  Nest assemble(Span<const FarInput> far_inputs, bool is_alone, Arena& arena) {
    int order[max_loops];
    int count = 0;
    for (const bool reduced : {false, true}) {
      for (int number = 0; number < geometry_.count; ++number) {
        if (!contains(moving_, number) || geometry_.is_reduced(number) != reduced) continue;
        order[count++] = number;
        if (reduced || count == 1) continue;
        if (number == geometry_.passed_over ||
            (nest.memos > 0 && tile_cycles(1U << number) < 0.75 * tile_cycles(1U << order[0])))
          std::swap(order[0], order[count - 1]);
      }
      if (!reduced) nest.kept_loops = count;
    }
    if (count > 0 && !far_inputs.empty()) {
      PrefetchPlanner planner(geometry_, far_inputs, Span(actions_, action_count_), accesses_, access_count_);
      if (!is_alone || planner.reads_skip()) planner.plan(order[nest.blocks > 1 ? nest.kept_loops : 0]);
    }
    nest.loops = kept(geometry_.loops, geometry_.count, arena);
    nest.order = kept(order, count, arena);
    nest.actions = kept(actions_, action_count_, arena);
    nest.accesses = kept(accesses_, access_count_, arena);
    int in_memory[max_accesses];
    int moving = 0;
    for (int access = 0; access < access_count_; ++access) {
      if (accesses_[access].base != nullptr) in_memory[moving++] = access;
    }
    nest.in_memory = kept(in_memory, moving, arena);
    nest.cycles =
        tile_cycles(moving_ == 0 ? ~AxisSet{0} : moving_) * static_cast<double>(nest.tiles * nest.blocks);
    return nest;
  }

  Nest nest;

 private:
  /// Roughly, the cycles that one tile spends on the actions which depend on any of `loops`.
  double tile_cycles(AxisSet loops) const {
    const auto length = [&](Reach reach) {
      return static_cast<double>(reach.loop == no_loop ? reach.fixed : geometry_.loops[reach.loop].block);
    };
    double cycles = 0;
    for (const Action& action : Span(actions_, action_count_)) {
      const bool gathers = accesses_[action.first_operand].column_bytes > action.size;
      const int cost = action.kernel != nullptr ? action.kernel->cost : gathers ? 2 * copy_cost : copy_cost;
      if ((action.depends & loops) != 0 && !action.follows) {
        cycles += length(action.rows) * length(action.columns) * cost * __builtin_popcount(action.passes) /
                  typical_lanes;
      }
    }
    return cycles;
  }

  template <class T>
  static Span<T> kept(const T* items, int count, Arena& arena) {
    return arena.copy(Span<const T>(items, count));
  }

  const Geometry& geometry_;
  AxisSet moving_ = 0;  ///< The loops that have more than one block.
  int action_count_ = 0;
  int access_count_ = 0;
  Action actions_[max_cluster_weight];
  Access accesses_[max_accesses];
};

#endif

}  // namespace fuseflow::detail
