// Decides which kernels of a nest prefetch which parts of the next tile.
#pragma once

#include <cstdint>
#include <utility>

#include "fuseflow/engine/geometry.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

/// An input too large to be found in the core's own caches.
struct FarInput {
  Access memory;
  int size;         ///< Of an element.
  unsigned passes;  ///< Those in which it is read.
};

/// Sets `Action::ahead`, and appends the accesses that it names to the `access_count` already there.
class PrefetchPlanner {
 public:
  PrefetchPlanner(const Geometry& geometry, Span<const FarInput> inputs, Span<Action> actions,
                  Access* accesses, int& access_count)
      : geometry_(geometry),
        inputs_(inputs),
        actions_(actions),
        accesses_(accesses),
        access_count_(access_count) {}

  /// Whether the reads jump about, which throws off the processor's own prefetchers.
  bool reads_skip() const {
    for (const FarInput& input : inputs_) {
      if (input.memory.row_bytes > input.memory.column_bytes * geometry_.extent(column_loop)) return true;
    }
    return geometry_.transposes;
  }

  /// Gives each input to the kernels of each pass that needs it. A cheap kernel would only wait for memory,
  /// so several of those share an input. The next tile is one block along the loop `fastest`.
  void plan(int fastest) {
    constexpr int cheap = 4;
    auto inputs_left = static_cast<int>(inputs_.size());
    for (const FarInput& input : inputs_) {
      const Access tile = next_tile(input, fastest);
      for (unsigned passes = tile.base != nullptr ? input.passes : 0; passes != 0;) {
        const auto [first, count] = free_kernels(passes);
        if (count == 0) break;
        const unsigned pass = passes & first->passes;
        const int share = first->kernel->cost > cheap ? 1 : free_kernels(pass).second / inputs_left;
        const int parts = lesser(share >= 4 ? 4 : share >= 2 ? 2 : 1, input.size);
        for (int part = 0; part < parts; ++part) prefetch_share(*free_kernels(pass).first, tile, part, parts);
        passes &= ~pass;
      }
      --inputs_left;
    }
  }

 private:
  std::int64_t block(int loop) const { return geometry_.loops[loop].block; }

  /// An input's next tile, as rows for a kernel to prefetch. No `base` if it has none.
  Access next_tile(const FarInput& input, int fastest) const {
    Access access = input.memory;
    const std::int64_t step = access.strides[fastest] * block(fastest);
    access.offset += step;
    if (access.row_bytes == input.size && access.column_bytes == input.size * block(row_loop)) {
      access.row_bytes = input.size * block(column_loop);
      access.column_bytes = input.size;
    }
    return step != 0 && access.column_bytes == input.size && (access.row_bytes != 0 || block(row_loop) == 1)
               ? access
               : Access{};
  }

  /// Of the kernels in these passes that prefetch nothing yet: the longest-running, and their number.
  std::pair<Action*, int> free_kernels(unsigned passes) const {
    Action* dearest = nullptr;
    int count = 0;
    for (Action& action : actions_) {
      if (action.kernel == nullptr || action.follows || action.ahead >= 0 || action.memo >= 0 ||
          action.columns.loop != column_loop || (action.passes & passes) == 0)
        continue;
      if (count++ == 0 || action.kernel->cost > dearest->kernel->cost) dearest = &action;
    }
    return {dearest, count};
  }

  /// Has a kernel prefetch one of `parts` equal shares of a tile.
  void prefetch_share(Action& action, Access tile, int part, int parts) {
    const std::int64_t row = block(column_loop) * tile.column_bytes;
    const bool is_one_block = tile.row_bytes == row;
    tile.offset += (is_one_block ? block(row_loop) : 1) * row * part / parts;
    tile.row_bytes = tile.row_bytes * action.period / (is_one_block ? parts : 1);
    tile.column_bytes /= parts;
    accesses_[action.ahead = access_count_++] = tile;
  }

  const Geometry& geometry_;
  Span<const FarInput> inputs_;
  Span<Action> actions_;
  Access* accesses_;
  int& access_count_;
};

#endif

}  // namespace fuseflow::detail
