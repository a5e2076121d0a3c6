// A loop nest: it walks a domain in tiles, and runs a list of actions on each while the tile is in cache.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "fuseflow/core/workspace.hpp"
#include "fuseflow/engine/job.hpp"
#include "fuseflow/engine/partition.hpp"
#include "fuseflow/engine/tally.hpp"
#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/kernel/deadline.hpp"
#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

/// The most scratch space that a thread needs to run a nest.
inline constexpr std::int64_t scratch_bytes = 64 * 1024;

inline constexpr int max_accesses = 4 * max_cluster_weight;

/// A tile spans the first two loops, and is one element thick in the others.
inline constexpr int column_loop = 0;
inline constexpr int row_loop = 1;
inline constexpr int no_loop = -1;
inline constexpr int max_loops = max_rank + 2;

struct Loop {
  std::int64_t extent;
  std::int64_t block;  ///< How much of it one tile takes.
  std::int64_t blocks;
};

/// Where the current tile of a value lies.
struct Access {
  std::byte* const* base;       ///< Null for scratch space.
  const std::int64_t* strides;  ///< In memory: the bytes for one step of each loop.
  std::int64_t offset;
  std::int64_t row_bytes;
  std::int64_t column_bytes;  ///< For a kernel, 0 means that the row holds copies of one value.
  int advances;               ///< As in Strip, unless `column_bytes` is 0.
};

static_assert(std::is_trivially_default_constructible_v<Access>,
              "Planning a nest would set hundreds of them.");

/// How far an action reaches in one direction: as far as the tile does in `loop`, or else `fixed`.
struct Reach {
  int loop;
  std::int64_t fixed;
};

struct Action {
  enum class Kind : std::uint8_t { Map, Reduce, Copy };

  Kind kind;
  bool streams;  ///< As in Tile.
  bool follows;  ///< For a Reduce: whether the kernel of an earlier one has written its states too.
  int size;      ///< For a Copy: the bytes in an element.
  int period;    ///< For a kernel: how many adjacent rows of the tile it takes as one.
  int piece;
  int first_operand;  ///< Arguments come first, then results. A Reduce's results are its states and its
                      ///< values.
  int operands;
  unsigned passes;  ///< A bit for each pass that needs it.

  /// If it has a memo, it is skipped until one of the loops that it depends on moves.
  int memo;
  AxisSet depends;

  const Kernel* kernel;
  Reach rows;
  Reach columns;

  int states_gap;  ///< As in Tile, or 0 if its kernel has one fold.

  /// The access that its kernel prefetches for the next tile, or -1. So memory is read while it computes.
  int ahead;
};

struct Outcome {
  Fault fault = nullptr;
  int piece = 0;
};

/// For each tile of the kept loops, a nest makes `passes` passes through the reduced loops. A last pass,
/// which does not loop, stores what has one value for each row.
struct Nest {
  Span<const Loop> loops;
  Span<const int> order;  ///< The loops that move: the kept ones, fastest first, then the reduced ones.
  Span<const Action> actions;
  Span<const Access> accesses;
  Span<const int> in_memory;  ///< The accesses that move with the tile.

  int kept_loops = 0;
  int reduced_loop = no_loop;  ///< Which of a tile's two loops is reduced.
  bool collapses = false;      ///< Whether the other one is too.
  int sliding_loop = no_loop;  ///< The one that has the cluster's sliding axis.
  int passes = 1;
  int memos = 0;
  std::int64_t tiles = 0;    ///< Of the kept loops.
  std::int64_t blocks = 1;   ///< Of the reduced loops.
  std::int64_t folded = 1;   ///< How many elements go into each result of a reduction.
  std::int64_t scratch = 0;  ///< In bytes.
  double cycles = 0;
  bool streams = false;
  bool folds_in_one_call = false;  ///< Not where a pipeline cuts the blocks down to one for a step.
};

/// How many arrays of states a pairwise fold of `blocks` blocks needs.
constexpr int fold_levels(std::int64_t blocks) {
  return 64 - __builtin_clzll(static_cast<std::uint64_t>(blocks));
}

inline namespace FUSEFLOW_ENGINE {

FUSEFLOW_API Outcome run_nest(const Nest& nest, Workers workers, Deadline deadline);

#if FUSEFLOW_DEFINITIONS

/// Keeps one of the faults that several threads report.
class SharedOutcome {
 public:
  void report(Outcome outcome) {
    if (outcome.fault != nullptr && !taken_.exchange(true)) outcome_ = outcome;
  }

  Outcome get() const { return outcome_; }

 private:
  std::atomic<bool> taken_ = false;
  Outcome outcome_;
};

/// One thread's position in a nest, and its scratch space.
///
/// Blocks are folded as the bits of a binary counter carry, so any power-of-two run of them is a subtree.
/// That is what lets threads share a reduction without changing its result.
class Cursor {
 public:
  Cursor(const Nest& nest, Deadline deadline)
      : Cursor(nest, deadline, [](const Access& access) { return *access.base + access.offset; }) {}

  /// `locate(access)` gives the address at which an access to memory starts.
  Cursor(const Nest& nest, Deadline deadline, const auto& locate)
      : nest_(nest),
        deadline_(deadline),
        memory_(static_cast<std::size_t>(nest.scratch) + nest.accesses.size() * sizeof(Strip)),
        strips_(reinterpret_cast<Strip*>(memory_.data() + nest.scratch)) {
    for (std::size_t loop = 0; loop < nest.loops.size(); ++loop) {
      start_[loop] = 0;
      moved_at_[loop] = 0;
    }
    extent_[column_loop] = nest.loops[column_loop].block;
    extent_[row_loop] = nest.loops[row_loop].block;
    for (int memo = 0; memo < nest.memos; ++memo) ran_at_[memo] = -1;
    Strip* strip = strips_;
    for (const Access& access : nest.accesses) {
      *strip++ = {access.base != nullptr ? locate(access) : memory_.data() + access.offset, access.row_bytes,
                  access.column_bytes != 0 ? access.advances : 0};
    }
  }

  /// Runs some tiles of the kept loops. With more than one task, `workers` share each pass.
  FUSEFLOW_NOINLINE Outcome run(std::int64_t first, std::int64_t last, const Workers& workers = {},
                                std::int64_t tasks = 1) {
    for (std::int64_t tile = first; tile < last && outcome_.fault == nullptr; ++tile) {
      move(nest_.order.first(nest_.kept_loops), tile, tile == first);
      if (nest_.blocks == 1) {
        for (const Action& action : nest_.actions) perform(action, 0);
        continue;
      }
      for (int pass = 0; pass < nest_.passes; ++pass) {
        tasks > 1 ? share_pass(pass, tile, workers, tasks) : run_pass(pass, 0, nest_.blocks);
        for (const Action& action : nest_.actions) {
          if (reduces_in(pass, action)) finish(action);
        }
      }
      run_pass(nest_.passes, 0, 1);
    }
    if (nest_.streams) finish_streaming();
    return outcome_;
  }

  /// For a nest that reduces everything in one pass: adds the state of each reduction to its tally, if any.
  Outcome fold(Span<Tally> tallies) {
    run_pass(0, 0, nest_.blocks);
    if (nest_.streams) finish_streaming();
    for (std::size_t next = 0; const Action& action : nest_.actions) {
      if (action.kind != Action::Kind::Reduce || tallies.empty()) continue;
      std::memcpy(&tallies[next].next(), states(action, 0), sizeof(LoneState));
      tallies[next++].add(*action.kernel->reduction);
    }
    return outcome_;
  }

  /// The rest of such a nest, given `state_of(reduction)` for each in turn.
  Outcome conclude(const auto& state_of) {
    for (const Action& action : nest_.actions) {
      if (action.kind != Action::Kind::Reduce) continue;
      action.kernel->reduction->finish(state_of(*action.kernel->reduction).bytes, values(action), 1,
                                       nest_.folded);
    }
    run_pass(nest_.passes, 0, 1);
    return outcome_;
  }

 private:
  static bool reduces_in(int pass, const Action& action) {
    return action.kind == Action::Kind::Reduce && contains(action.passes, pass);
  }

  /// Goes to block number `index` of some loops. Unless it `jumps`, that is the next one.
  void move(Span<const int> loops, std::int64_t index, bool jumps) {
    // A reduction of a broadcast may be far longer than any tensor in memory.
    if (++clock_ % 1024 == 0 && deadline_.has_passed()) outcome_ = {Deadline::fault, Piece::unused};
    for (const int number : loops) {
      const Loop& loop = nest_.loops[number];
      std::int64_t start = start_[number] + loop.block;
      if (jumps) {
        start = index % loop.blocks * loop.block;
        index /= loop.blocks;
      } else if (start >= loop.extent) {
        start = 0;
      }
      if (const std::int64_t steps = start - std::exchange(start_[number], start); steps != 0) {
        moved_at_[number] = clock_;
        for (const int access : nest_.in_memory)
          strips_[access].data += steps * nest_.accesses[access].strides[number];
      }
      if (number <= row_loop) extent_[number] = lesser(loop.block, loop.extent - start);
      if (!jumps && start != 0) return;
    }
  }

  /// Leaves the fold of these blocks at level 0 of each reduction of the pass.
  FUSEFLOW_NOINLINE void run_pass(int pass, std::int64_t first, std::int64_t last) {
    for (std::int64_t block = first; block < last; ++block) {
      if (outcome_.fault != nullptr) return;
      move(nest_.order.subspan(nest_.kept_loops), block, block == first);
      for (const Action& action : nest_.actions) {
        if (contains(action.passes, pass)) perform(action, block - first);
      }
    }
    for (const Action& action : nest_.actions) {
      if (!reduces_in(pass, action)) continue;
      for (int level = __builtin_popcountll(last - first) - 1; level > 0; --level)
        merge(action, level - 1, level);
    }
  }

  FUSEFLOW_NOINLINE void share_pass(int pass, std::int64_t tile, Workers workers, std::int64_t tasks) {
    std::int64_t span = 1;
    while (ceil_div(nest_.blocks, span) > lesser<std::int64_t>(tasks, fold_levels(nest_.blocks))) span *= 2;
    const auto parts = static_cast<int>(ceil_div(nest_.blocks, span));

    SharedOutcome outcome;
    workers.parallel_for(parts, [&](std::int64_t part) {
      Cursor helper(nest_, deadline_);
      helper.move(nest_.order.first(nest_.kept_loops), tile, true);
      for (const Action& action : nest_.actions) {
        if (action.kind != Action::Kind::Reduce || action.passes >= 1U << pass) continue;
        std::memcpy(helper.values(action), values(action), results() * action.size);
      }
      helper.run_pass(pass, part * span, lesser(nest_.blocks, (part + 1) * span));
      for (const Action& action : nest_.actions) {
        if (!reduces_in(pass, action)) continue;
        std::memcpy(states(action, part), helper.states(action, 0), states(action, 1) - states(action, 0));
      }
      if (nest_.streams) finish_streaming();
      outcome.report(helper.outcome_);
    });
    if (outcome.get().fault != nullptr) outcome_ = outcome.get();

    for (const Action& action : nest_.actions) {
      for (int gap = 1; gap < parts && reduces_in(pass, action); gap *= 2) {
        for (int part = 0; part + gap < parts; part += 2 * gap) merge(action, part, part + gap);
      }
    }
  }

  std::int64_t length(Reach reach) const { return reach.loop == no_loop ? reach.fixed : extent_[reach.loop]; }

  /// How many results each reduction has in this tile.
  std::int64_t results() const { return nest_.collapses ? 1 : extent_[1 - nest_.reduced_loop]; }

  std::byte* states(const Action& action, std::int64_t level) const {
    const Strip& strip = strips_[action.first_operand + action.operands - 2];
    return strip.data + level * strip.row_bytes;
  }

  std::byte* values(const Action& action) const {
    return strips_[action.first_operand + action.operands - 1].data;
  }

  void merge(const Action& action, int earlier, int later) {
    action.kernel->reduction->merge(states(action, earlier), states(action, later), results());
  }

  void finish(const Action& action) {
    action.kernel->reduction->finish(states(action, 0), values(action), results(), nest_.folded);
  }

  bool is_fresh(const Action& action) {
    const std::int64_t ran_at = std::exchange(ran_at_[action.memo], clock_);
    for (const int loop : nest_.order) {
      if (contains(action.depends, loop) && moved_at_[loop] > ran_at) return false;
    }
    return ran_at >= 0;
  }

  /// Taking more than `data` from a strip would make one wide load, which waits for the store that moved it.
  Grid grid(int access) const {
    return {strips_[access].data, nest_.accesses[access].row_bytes, nest_.accesses[access].column_bytes};
  }

  /// `block` counts the blocks that this cursor has folded so far in the pass.
  FUSEFLOW_NOINLINE void perform(const Action& action, std::int64_t block) {
    if (action.memo >= 0 && is_fresh(action)) return;
    const std::int64_t height = length(action.rows);
    const std::int64_t width = length(action.columns);
    if (action.kind == Action::Kind::Copy)
      return copy_grid(action.size, grid(action.first_operand), grid(action.first_operand + 1), height,
                       width);
    const std::int64_t rows = action.period > 1 ? ceil_div<std::int64_t>(height, action.period) : height;
    const Tile tile{.operands = strips_ + action.first_operand,
                    .rows = rows,
                    .columns = width * action.period,
                    .streams = action.streams,
                    .position = action.kind == Action::Kind::Reduce ? start_[nest_.reduced_loop] : 0,
                    .missing = (rows * action.period - height) * width,
                    .ahead = action.ahead >= 0 ? grid(action.ahead) : Grid{},
                    .states_gap = action.states_gap};
    const Fault fault =
        action.kind == Action::Kind::Map ? action.kernel->map(tile) : reduce(action, tile, block);
    if (fault != nullptr && outcome_.fault == nullptr) outcome_ = {fault, action.piece};
  }

  Fault reduce(const Action& action, const Tile& tile, std::int64_t block) {
    const Reduction& reduction = *action.kernel->reduction;
    const bool is_along = nest_.reduced_loop == column_loop;
    const auto fold = is_along ? reduction.along : reduction.across;
    // `across` writes whole registers, so it needs the padding of the states unless its row fills them.
    if (nest_.folds_in_one_call && reduction.states_are_results && action.states_gap == 0 &&
        (is_along || tile.columns * action.size % buffer_alignment == 0))
      return fold(tile, values(action));
    int level = __builtin_popcountll(block);
    const Fault fault = action.follows ? nullptr : fold(tile, states(action, level));
    if (nest_.collapses) reduction.collapse(states(action, level), tile.columns);
    for (; (block & 1) != 0; block >>= 1, --level) merge(action, level - 1, level);
    if (nest_.blocks == 1) finish(action);
    return fault;
  }

  const Nest& nest_;
  Deadline deadline_;
  Outcome outcome_;
  std::int64_t clock_ = 0;
  std::int64_t extent_[2];
  std::int64_t start_[max_loops];
  std::int64_t moved_at_[max_loops];
  std::int64_t ran_at_[max_cluster_weight];
  Workspace<6144> memory_;  ///< The scratch space, and then the strips.
  Strip* strips_;           ///< Each access, at the current tile.
  static_assert(scratch_bytes + max_accesses * sizeof(Strip) <= WorkBlocks::block_bytes);
};

FUSEFLOW_API Outcome run_nest(const Nest& nest, Workers workers, Deadline deadline) {
  const std::int64_t tasks = workers.tasks_for(nest.cycles);
  if (tasks == 1) return Cursor(nest, deadline).run(0, nest.tiles);
  if (nest.tiles < tasks && nest.tiles < nest.blocks && nest.tiles % workers.threads() != 0) {
    return Cursor(nest, deadline)
        .run(0, nest.tiles, workers,
             workers.tasks_for(nest.cycles / static_cast<double>(nest.tiles * nest.passes)));
  }
  const std::int64_t parts = lesser(tasks, nest.tiles);
  SharedOutcome outcome;
  workers.parallel_for(parts, [&](std::int64_t part) {
    outcome.report(Cursor(nest, deadline).run(nest.tiles * part / parts, nest.tiles * (part + 1) / parts));
  });
  return outcome.get();
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
