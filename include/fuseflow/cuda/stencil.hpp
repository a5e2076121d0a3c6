// Finds the kernels that can pass their values on through shared memory, and the tile that a block takes.
//
// A stage is an elementwise kernel. Each but the last writes only temporaries, of which only later stages
// read shifted windows. A block computes a tile of the last stage, and of each earlier one as much as that
// needs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "fuseflow/cuda/program.hpp"
#include "fuseflow/engine/overlap.hpp"

namespace fuseflow::detail::gpu {

class Stencil {
 public:
  struct Stage {
    /// How many elements it computes along each axis, for a tile of the last stage.
    Dims box(const Dims& tile) const {
      Dims extents = tile;
      for (int axis = 0; axis < tile.rank(); ++axis) extents[axis] += last[axis] - first[axis];
      return extents;
    }

    const BoundLoops* loops;

    // The least and the greatest shift at which an element of the last stage needs one of these.
    Dims first;
    Dims last;

    /// For each operand that is a window of an earlier stage's result: where it starts in that.
    std::map<std::size_t, Dims> shifts = {};
  };

  explicit Stencil(const BoundLoops& last) : tile(Dims::filled(last.extents.rank(), 0)) {
    stages.push_back({&last, tile, tile});
  }

  /// Puts a stage before the others, if it can be one and saves more than it repeats. Otherwise the stencil
  /// is spoilt. `is_read_later(block)` says whether any kernel after the last stage uses a block.
  bool prepend(const BoundLoops& loops, const auto& is_read_later) {
    if (loops.extents.rank() != tile.rank() || stages.size() == most_stages) return false;
    Stage stage{&loops, loops.extents, Dims::filled(tile.rank(), 0)};
    for (std::size_t operand = 0; operand < loops.operands.size(); ++operand) {
      const Block& block = *loops.memory[operand].block;
      const bool fits = loops.operands[operand].stored < 0 ? !is_overwritten(block)
                                                           : !is_read_later(&block) && link(stage, operand);
      if (!fits) return false;
    }
    stages.push_front(stage);
    std::size_t arguments = 0;
    for (const Stage& each : stages) arguments += 1 + each.loops->memory.size() + each.loops->scalars.size();
    return arguments <= most_arguments && choose_tile();
  }

  /// Without one, the stages are better off apart, with their vector loads.
  bool has_halo() const {
    return std::ranges::any_of(stages, [](const Stage& stage) { return stage.first != stage.last; });
  }

  /// How many blocks there are along each axis.
  Dims grid() const {
    Dims counts = stages.back().loops->extents;
    for (int axis = 0; axis < tile.rank(); ++axis) counts[axis] = ceil_div(counts[axis], tile[axis]);
    return counts;
  }

  std::deque<Stage> stages;
  Dims tile;

 private:
  static constexpr std::size_t most_stages = 12;
  static constexpr std::size_t most_arguments = 480;  ///< CUDA takes 4 KB.
  static constexpr std::int64_t most_bytes = 32 << 10;
  static constexpr std::int64_t largest_tile = 2048;
  static constexpr std::int64_t warp = 32;
  static constexpr double most_work = 2;  ///< Over that of computing each element once.

  /// Whether the last stage writes there, which it would while other blocks still read.
  bool is_overwritten(const Block& read) const {
    const BoundLoops& last = *stages.back().loops;
    for (std::size_t operand = 0; operand < last.operands.size(); ++operand) {
      const Block& written = *last.memory[operand].block;
      const bool are_callers = written.external != nullptr && read.external != nullptr;
      if (last.operands[operand].stored >= 0 &&
          (are_callers ? shares_elements(*written.external, *read.external) : &written == &read))
        return true;
    }
    return false;
  }

  /// Whether a result of a new stage fills a temporary, and the later stages read only windows of that.
  bool link(Stage& maker, std::size_t result) {
    const Dims& extents = maker.loops->extents;
    const Loops::Operand& made = maker.loops->operands[result];
    const Block* const block = maker.loops->memory[result].block;
    if (block->bytes != dense_bytes(made.dtype, extents) || !is_row_major(extents, made.strides))
      return false;
    bool is_read = false;
    for (Stage& reader : stages) {
      for (std::size_t operand = 0; operand < reader.loops->operands.size(); ++operand) {
        if (reader.loops->memory[operand].block != block) continue;
        const Loops::Operand& window = reader.loops->operands[operand];
        if (window.stored >= 0 || window.dtype != made.dtype) return false;
        Dims& shift = reader.shifts[operand] = extents;
        std::int64_t rest = reader.loops->memory[operand].offset / dtype_size(made.dtype);
        for (int axis = extents.rank() - 1; axis >= 0; rest /= extents[axis--]) {
          const std::int64_t extent = reader.loops->extents[axis];
          shift[axis] = rest % extents[axis];
          if (shift[axis] + extent > extents[axis] ||
              (extent > 1 && window.strides[axis] != made.strides[axis]))
            return false;
          maker.first[axis] = lesser(maker.first[axis], reader.first[axis] + shift[axis]);
          maker.last[axis] = greater_of(maker.last[axis], reader.last[axis] + shift[axis]);
        }
        is_read = true;
      }
    }
    return is_read;
  }

  std::int64_t shared_bytes(const Dims& extents) const {
    std::int64_t bytes = 0;
    for (const Stage& stage : stages) {
      for (const Loops::Operand& operand : stage.loops->operands) {
        if (operand.stored >= 0 && &stage != &stages.back())
          bytes += dense_bytes(operand.dtype, stage.box(extents));
      }
    }
    return bytes;
  }

  /// How many elements a stage computes for each of the last one's, on average.
  double work(const Dims& extents) const {
    std::int64_t count = 0;
    for (const Stage& stage : stages) count += stage.box(extents).num_elements();
    return static_cast<double>(count) / static_cast<double>(extents.num_elements() * std::ssize(stages));
  }

  /// It starts as a warp of adjacent elements, and doubles along whichever axis repeats least work.
  bool choose_tile() {
    const Dims& whole = stages.back().loops->extents;
    tile = Dims::filled(whole.rank(), 1);
    for (int axis = whole.rank() - 1; axis >= 0; --axis)
      tile[axis] = lesser(whole[axis], ceil_div(warp, tile.num_elements()));
    for (Dims best; best != tile;) {
      best = tile;
      for (int axis = whole.rank() - 1; axis >= 0; --axis) {
        Dims larger = best;
        larger[axis] = lesser(2 * best[axis], whole[axis]);
        const bool fits = larger.num_elements() <= largest_tile && shared_bytes(larger) <= most_bytes;
        if (fits && (tile == best || work(larger) < work(tile))) tile = larger;
      }
    }
    return shared_bytes(tile) <= most_bytes && work(tile) <= most_work;
  }
};

}  // namespace fuseflow::detail::gpu
