// Turns a cluster's domain into loops: in what order, which to merge, and what a tile spans.
#pragma once

#include <cstdint>
#include <utility>

#include "fuseflow/engine/nest.hpp"

namespace fuseflow::detail {

/// How one value relates to the axes of a domain.
struct Footprint {
  AxisSet varying;
  int size;  ///< Of an element.
  bool in_memory;
  bool written;
  std::int64_t strides[max_rank];  ///< In memory: bytes, and 0 where it does not vary.
};

/// As `Kernel::cost`, for a copy of dense rows.
inline constexpr int copy_cost = 4;

#if FUSEFLOW_DEFINITIONS

class Geometry {
 public:
  /// A loop that is not there stands for no axis.
  static constexpr int no_axis = -1;

  static constexpr int typical_register = 32;  ///< In bytes.

  /// `cost` is that of all the kernels together. With `cheap_rows`, they take next to no time to start a row.
  Geometry(const Cluster& cluster, Span<const Footprint> footprints, int cost, bool cheap_rows)
      : footprints_(footprints), cost_(cost), cheap_rows_(cheap_rows) {
    order_axes(cluster);
    merge_axes();
    cluster.reductions > 0 ? choose_reducing_tile(cluster.pieces.size()) : choose_mapping_tile();
  }

  /// Sizes the tile to hold about `elements`. A `lone` fold computes nothing twice if it is split.
  void size_tile(std::int64_t elements, bool lone) {
    const std::int64_t width = greater_of<std::int64_t>(axes_[column_loop].extent, 1);
    const std::int64_t height = greater_of<std::int64_t>(axes_[row_loop].extent, 1);
    std::int64_t rows = 1;
    // The tiles along a loop that was passed over lie between each other, and should share the cache.
    if (passed_over != no_loop)
      elements = lesser(elements, greater_of<std::int64_t>(8192 / extent(passed_over), 512));
    if (reduced_loop == row_loop && height > 1) {
      const std::int64_t streams = rows_in_flight / (writes_rows() ? 4 : rows_collide() ? 2 : 1);
      const bool splits = height > longest_fold || (lone && streams < rows_in_flight);
      rows = lesser(height, splits && width >= wide_row ? streams : longest_fold);
    } else if (transposes && !flat) {
      rows = lesser(height, transposed_rows);
    }
    rows = lesser(rows, elements);
    const std::int64_t columns = width * rows <= elements ? width : whole_bundles(elements / rows);
    if (reduced_loop != row_loop)
      rows = lesser(height, flat ? whole_bundles(elements / columns) : elements / columns);

    for (int loop = 0; loop < count; ++loop) {
      const std::int64_t block = loop == column_loop ? columns : loop == row_loop ? rows : 1;
      const std::int64_t extent = axes_[loop].extent;
      // An empty fold still takes place, to give the identity.
      loops[loop] = {extent, lesser(block, extent), greater_of<std::int64_t>(ceil_div(extent, block), 1)};
    }
  }

  /// How many of a flat tile's rows make one row of a kernel. What is the same in every row is stored only
  /// that many times.
  std::int64_t period() const {
    constexpr std::int64_t long_enough = 512;
    const std::int64_t columns = loops[column_loop].block;
    const std::int64_t aligned = bundle / lesser(columns & -columns, bundle);
    return lesser(round_up(ceil_div(long_enough, columns), aligned), loops[row_loop].block);
  }

  int axis(int loop) const { return axes_[loop].number; }
  std::int64_t extent(int loop) const { return axes_[loop].extent; }
  bool is_reduced(int loop) const { return axes_[loop].reduced; }
  bool slides(int loop) const { return axes_[loop].slides; }

  /// The shortest row that fills a register.
  std::int64_t fills_register() const {
    int widest = 1;
    for (const Footprint& value : footprints_) widest = greater_of(widest, value.size);
    return typical_register / widest;
  }

  Loop loops[max_loops];
  int count = 0;
  int reduced_loop = no_loop;
  int passed_over = no_loop;  ///< One that lies inside the tile's in memory, but was too short for a tile.
  bool flat = false;          ///< Rows are so short that kernels take many as one.
  bool transposes = false;    ///< Some value is dense down the columns, and not along the rows.

 private:
  static constexpr std::int64_t short_row = 32;     ///< Below this, a row is not worth a kernel's loop.
  static constexpr std::int64_t few_lanes = 5;      ///< Below this, an axis leaves most lanes idle.
  static constexpr std::int64_t small_tile = 160;   ///< Below this, a tile takes longer to start than to run.
  static constexpr std::int64_t longest_fold = 64;  ///< Bounds the rounding error within a tile.
  static constexpr std::int64_t wide_row = 256;     ///< From here, each row is a stream of its own.
  static constexpr std::int64_t rows_in_flight = 16;  ///< As many streams as prefetchers follow.
  static constexpr std::int64_t long_fold = 1024;     ///< From here, one row is enough for a tile.
  static constexpr std::int64_t transposed_rows = 32;
  static constexpr std::int64_t bundle = 64;

  struct Axis {
    int number;  ///< The innermost of the domain's axes that it stands for.
    std::int64_t extent;
    bool reduced;
    bool slides = false;  ///< Whether the outermost of them is the cluster's sliding axis.
  };

  static std::int64_t whole_bundles(std::int64_t count) {
    return count < bundle ? count : count / bundle * bundle;
  }

  /// Whether memory favours looping over `a` inside `b`. A write counts for more than a read.
  bool belongs_inside(int a, int b) const {
    int votes = 0;
    for (const Footprint& value : footprints_) {
      if (!value.in_memory || value.strides[a] == 0 || value.strides[b] == 0) continue;
      const int weight = value.written ? 3 : 2;
      votes += __builtin_llabs(value.strides[a]) < __builtin_llabs(value.strides[b]) ? weight : -weight;
    }
    return votes > 0;
  }

  /// Innermost first.
  void order_axes(const Cluster& cluster) {
    // An empty axis leaves nothing to fold, so it stands for all the reduced ones.
    AxisSet dropped = 0;
    for (int number = 0; number < cluster.domain.rank(); ++number) {
      if (cluster.domain[number] == 0 && contains(cluster.reduced, number))
        dropped = cluster.reduced ^ 1U << number;
    }
    for (int number = cluster.domain.rank() - 1; number >= 0; --number) {
      if (cluster.domain[number] == 1 || contains(dropped, number)) continue;
      int place = count++;
      for (; place > 0 && belongs_inside(number, axes_[place - 1].number); --place)
        axes_[place] = axes_[place - 1];
      axes_[place] = {number, cluster.domain[number], contains(cluster.reduced, number),
                      number == cluster.sliding_axis};
    }
  }

  bool can_merge(const Axis& inner, const Axis& outer) const {
    for (const Footprint& value : footprints_) {
      if (contains(value.varying, inner.number) != contains(value.varying, outer.number)) return false;
      if (value.in_memory && value.strides[outer.number] != value.strides[inner.number] * inner.extent)
        return false;
    }
    return inner.reduced == outer.reduced && !inner.slides;
  }

  void merge_axes() {
    int merged = 0;
    for (int next = 0; next < count; ++next) {
      if (merged > 0 && can_merge(axes_[merged - 1], axes_[next])) {
        axes_[merged - 1].extent *= axes_[next].extent;
        axes_[merged - 1].slides = axes_[next].slides;
      } else {
        axes_[merged++] = axes_[next];
      }
    }
    count = merged;
  }

  /// The innermost axis of a kind from `first` on, or `count` if there is none.
  int next_of_kind(bool reduced, int first) const {
    while (first < count && axes_[first].reduced != reduced) ++first;
    return lesser(first, count);
  }

  /// The same, but one is added if there is none.
  FUSEFLOW_NOINLINE int find(bool reduced, int first = 0) {
    const int loop = next_of_kind(reduced, first);
    if (loop == count) axes_[count++] = {no_axis, 1, reduced};
    return loop;
  }

  /// Whether a tile's rows are written, which takes more of the processor's buffers than reading them does.
  bool writes_rows() const {
    bool writes = false;
    for (const Footprint& value : footprints_)
      writes |= value.written && contains(value.varying, axis(row_loop));
    return writes;
  }

  /// Whether some value's rows are so near a multiple of a page apart that they compete for a set of the
  /// cache.
  bool rows_collide() const {
    bool collide = false;
    for (const Footprint& value : footprints_) {
      const std::int64_t pitch = value.in_memory ? __builtin_llabs(value.strides[axis(row_loop)]) : 0;
      collide |= pitch > 16 && (pitch + 16) % 4096 <= 32;
    }
    return collide;
  }

  void move_to(int loop, int from) {
    for (; from > loop; --from) std::swap(axes_[from], axes_[from - 1]);
  }

  /// Whether some value varies along a loop and along both of the tile's.
  bool any_spans(int loop) const {
    bool any = false;
    for (const Footprint& value : footprints_) {
      any |= value.in_memory && contains(value.varying, axis(loop)) &&
             contains(value.varying, axis(row_loop)) && contains(value.varying, axis(column_loop));
    }
    return any;
  }

  /// If the tile would be small, gives one of its loops a much longer axis. New columns have to be gathered,
  /// which pays if each is used many times, or if the old ones left the lanes idle.
  void lengthen(int loop) {
    if (axis(row_loop) == no_axis || axis(column_loop) == no_axis) return;
    if (extent(column_loop) > small_tile / greater_of<std::int64_t>(extent(row_loop), 1)) return;
    for (int outer = row_loop + 1; outer < count; ++outer) {
      if (is_reduced(outer) || extent(outer) / 4 < extent(loop)) continue;
      if (loop == row_loop || extent(loop) < few_lanes || !any_spans(outer))
        std::swap(axes_[loop], axes_[passed_over = outer]);
      return;
    }
  }

  /// Whether the gaps between some value's rows are not worth closing. That takes a copy, which pays only for
  /// rows that leave much of a register empty, and only if the kernels are expensive or need copies anyway.
  bool has_gaps() const {
    bool is_cheap = cost_ <= copy_cost * static_cast<int>(footprints_.size());
    std::int64_t longest = 0;
    for (const Footprint& value : footprints_) {
      if (!value.in_memory || value.varying == 0) continue;
      const bool is_dense = value.strides[axis(column_loop)] == value.size;
      const std::int64_t pitch = value.strides[axis(row_loop)];
      const std::int64_t row = extent(column_loop) * value.size;
      is_cheap &= is_dense || (value.strides[axis(column_loop)] == 0 && pitch == 0);
      if (is_dense && pitch != 0 && pitch != row) longest = greater_of(longest, row);
    }
    return longest >= (is_cheap ? 1 : typical_register);
  }

  void choose_mapping_tile() {
    find(false, column_loop);
    int rows = find(false, row_loop);
    for (const Footprint& value : footprints_) {
      for (int loop = row_loop; loop < count && value.in_memory && axis(loop) != no_axis; ++loop) {
        if (value.strides[axis(loop)] != value.size || value.strides[axis(column_loop)] == 0) continue;
        rows = loop;
        transposes = true;
      }
    }
    move_to(row_loop, rows);
    if (!transposes) lengthen(row_loop);
    flat = extent(column_loop) < (cheap_rows_ ? fills_register() : 2 * short_row) && extent(row_loop) > 1 &&
           !has_gaps() && !slides(column_loop);
  }

  /// Whether a long outer axis is as dense as the innermost one, as it is in overlapping windows.
  bool is_dense_along(int loop) const {
    if (extent(loop) < bundle) return false;
    bool any = false;
    for (const Footprint& value : footprints_) {
      if (!value.in_memory || value.strides[axis(0)] == 0 || value.strides[axis(loop)] == 0) continue;
      if (value.strides[axis(loop)] != value.size) return false;
      any = true;
    }
    return any;
  }

  /// Whether a short axis is folded for each position on a long one, as in the distances between two sets of
  /// points. Lanes can run along the long one for free if nothing in memory spans both, and for little if
  /// what does is turned once for all of a third.
  bool is_outer_fold(int folded, int kept) const {
    bool is_outer = extent(folded) <= longest_fold && extent(kept) >= 2 * bundle && axis(folded) != no_axis;
    const int third = next_of_kind(false, kept + 1);
    const bool repays_turning = third < count && extent(third) >= 16 && extent(folded) < longest_fold;
    const AxisSet reused = repays_turning ? AxisSet{1} << axis(third) : 0;
    for (const Footprint& value : footprints_)
      is_outer = is_outer && !(value.in_memory && contains(value.varying, axis(folded)) &&
                               contains(value.varying, axis(kept)) && (value.varying & reused) == reused);
    return is_outer;
  }

  /// Lanes run along the innermost axis, unless it is short and the other kind of axis is not.
  /// Turning a tile costs the same for any number of kernels, so many of them need longer rows.
  /// With hardly anything to keep, as in the sum of a cropped image, a tile spans two reduced axes.
  void choose_reducing_tile(std::size_t kernels) {
    const std::int64_t long_enough = cheap_rows_   ? fills_register()
                                     : kernels > 2 ? 2 * short_row
                                     : kernels > 1 ? short_row
                                                   : 2 * fills_register();
    const int folded = find(true);
    const int kept = find(false);
    const int outer = folded < kept ? next_of_kind(true, folded + 1) : count;
    const std::int64_t outer_fold = outer < count ? extent(outer) : -1;
    if (outer_fold > extent(kept) && extent(kept) < few_lanes && extent(folded) < long_fold) {
      move_to(row_loop, outer);
      reduced_loop = row_loop;
      return;
    }
    const bool along = folded < kept && !is_dense_along(kept) && !is_outer_fold(folded, kept)
                           ? extent(folded) >= long_enough || extent(kept) < few_lanes
                           : extent(kept) < few_lanes && extent(folded) >= 2 * short_row;
    // As in a group normalisation, a fold of a few would make tiny tiles.
    if (!along && extent(folded) < few_lanes && outer_fold >= longest_fold)
      std::swap(axes_[folded], axes_[outer]);
    move_to(column_loop, along ? folded : kept);
    move_to(row_loop, find(!along, row_loop));
    reduced_loop = along ? column_loop : row_loop;
    lengthen(along ? row_loop : column_loop);
  }

  Span<const Footprint> footprints_;
  int cost_;
  bool cheap_rows_;
  Axis axes_[max_loops];
};

#endif

}  // namespace fuseflow::detail
