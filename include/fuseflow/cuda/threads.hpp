// Shares a domain among a GPU's threads.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "fuseflow/cuda/loops.hpp"

namespace fuseflow::detail::gpu {

/// How a thread reaches the adjacent elements that it has of an operand.
enum class Access : std::uint8_t { Vector, Same, Each };

/// Each row is shared by `parts` blocks, and in each of those by `members` threads. A thread takes chunks of
/// `lanes` adjacent elements.
class Threads {
 public:
  Threads(const Loops& loops, const Domain& domain, int multiprocessors)
      : loops_(loops),
        domain_(domain),
        rows_(domain.rows.count()),
        length_(domain.elements.count()),
        resident_(std::int64_t{multiprocessors} * 2048) {
    if (rows_ == 0) return;
    if (!domain.rows_are_adjacent) choose_lanes();
    !loops.reduces() ? share_elements() : domain.rows_are_adjacent ? share_columns() : share_rows();
  }

  Access access(std::size_t operand) const {
    const Space& space = domain_.elements;
    const bool stays_in_line = space.inner_extent() % lanes == 0;
    if (lanes == 1 || (stays_in_line && space.inner_stride(operand) == 0)) return Access::Same;
    bool aligned = loops_.operands[operand].alignment >= lanes * dtype_size(loops_.operands[operand].dtype);
    for (const std::int64_t stride : domain_.rows.strides[operand]) aligned &= stride % lanes == 0;
    if (is_row_major(space.extents, space.strides[operand])) return aligned ? Access::Vector : Access::Each;
    for (int axis = 0; axis + 1 < space.extents.rank(); ++axis)
      aligned &= space.strides[operand][axis] % lanes == 0;
    return aligned && stays_in_line && space.inner_stride(operand) == 1 ? Access::Vector : Access::Each;
  }

  /// How many groups of `members` threads have work.
  std::int64_t groups() const {
    return repeats == 1
               ? rows_
               : ceil_div<std::int64_t>(domain_.rows.extents[0], repeats) * (rows_ / domain_.rows.extents[0]);
  }

  std::int64_t blocks_for_each_part() const { return ceil_div<std::int64_t>(groups(), per_block / members); }
  int member_stride() const { return domain_.rows_are_adjacent ? per_block / members : 1; }

  int lanes = 1;
  int members = 1;
  int per_block = 256;
  std::int64_t parts = 1;

  /// How many chunks a thread has, if they stay in its registers. If 0 it loops, and reads them again in each
  /// pass.
  int chunks = 0;

  int tile_members = 0;  ///< If not 0, a block has a rectangle of elements, this many threads wide.
  int repeats = 1;       ///< How many rows a thread has along their first axis, to reuse what they share.

 private:
  static int power_of_two(std::int64_t at_least, std::int64_t limit) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(lesser(at_least, limit))));
  }

  /// Chooses the widest vector that at least half of the contiguous operands can load at once.
  void choose_lanes() {
    int widest = 2;
    for (std::size_t operand = 0; operand < loops_.operands.size(); ++operand) {
      if (domain_.elements.moves(operand))
        widest = greater_of(widest, dtype_size(loops_.operands[operand].dtype));
    }
    for (lanes = vector_bytes / widest; lanes > 1; lanes /= 2) {
      if (length_ < lanes || (rows_ > 1 && length_ % lanes != 0)) continue;
      if (is_tiled() && domain_.elements.inner_extent() % lanes != 0) continue;
      int votes = 0;
      for (std::size_t operand = 0; operand < loops_.operands.size(); ++operand) {
        const bool is_small = domain_.elements.strides[operand][0] == 0;  // So it stays in the cache.
        if (access(operand) == Access::Vector) {
          ++votes;
        } else if (domain_.elements.inner_stride(operand) == 1 && !is_small) {
          --votes;
        }
      }
      if (votes >= 0) return;
    }
  }

  bool is_tiled() const { return domain_.tiles && domain_.elements.inner_extent() >= 16; }

  void share_elements() {
    members = per_block;
    chunks = length_ < resident_ ? 1 : greater_of(4 / lanes, 1);
    parts = ceil_div<std::int64_t>(length_, members * lanes * chunks);
    if (!is_tiled()) return;
    tile_members = lanes >= 4 ? 4 : 8;
    const std::int64_t width = domain_.elements.inner_extent();
    parts = ceil_div<std::int64_t>(width, tile_members * lanes) *
            ceil_div<std::int64_t>(length_ / width, members / tile_members * chunks);
  }

  void share_rows() {
    constexpr int most_chunks = 8;
    constexpr int most_members = 512;
    const std::int64_t all = ceil_div<std::int64_t>(length_, lanes);
    if (all <= 32 && rows_share_operand() && rows_ >= resident_) {
      chunks = static_cast<int>(all);
      repeats = 8;
    } else if (all <= most_chunks * most_members) {
      members = greater_of(power_of_two(ceil_div<std::int64_t>(all, 4), 32),
                           power_of_two(lesser<std::int64_t>(all, 4), 4));
      while (members < most_members && members < all &&
             (all > members * most_chunks || rows_ * members < resident_ / 2))
        members *= 2;
      chunks = static_cast<int>(ceil_div<std::int64_t>(all, members));
      per_block = greater_of(members, 128);
    } else {
      members = per_block = most_members;
      split(all);
    }
  }

  void share_columns() {
    constexpr int longest_loop = 64;
    const int across = power_of_two(rows_, 32);
    const std::int64_t wanted =
        greater_of(ceil_div(resident_, rows_), ceil_div<std::int64_t>(length_, longest_loop));
    members = power_of_two(lesser(wanted, ceil_div<std::int64_t>(length_, 4)), 1024 / across);
    per_block = greater_of(members * across, 128);
    split(length_);
  }

  /// Gives long rows to several blocks, if the GPU would have idle ones or a thread's sum would lose
  /// accuracy.
  void split(std::int64_t all) {
    constexpr std::int64_t worth_a_launch = 16;
    constexpr std::int64_t longest_sum = 1024;
    const std::int64_t each = ceil_div<std::int64_t>(all, members);
    if (each <= worth_a_launch) return;
    parts = lesser(resident_ / (blocks_for_each_part() * per_block), each / 4);
    parts = greater_of(parts, ceil_div(each, longest_sum));
  }

  /// Whether some operand has a row of elements for each of the last rows' axis, and is repeated along the
  /// first.
  bool rows_share_operand() const {
    bool shares = false;
    for (std::size_t operand = 0; operand < loops_.operands.size() && domain_.rows.extents.rank() > 1;
         ++operand) {
      if (!domain_.elements.moves(operand)) continue;
      if (loops_.operands[operand].stored >= 0) return false;
      shares |= domain_.rows.strides[operand][0] == 0 && domain_.rows.inner_stride(operand) != 0;
    }
    return shares && domain_.rows.extents[0] >= 8;
  }

  const Loops& loops_;
  const Domain& domain_;
  std::int64_t rows_;
  std::int64_t length_;
  std::int64_t resident_;  ///< How many threads the GPU holds at once.
};

}  // namespace fuseflow::detail::gpu
