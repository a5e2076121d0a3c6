// Copies between any two layouts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/simd/transfer.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/kernel/copy_grid.hpp"
#endif

namespace fuseflow::detail {

inline namespace FUSEFLOW_ENGINE {

/// Copies a rectangle of elements that are `size` bytes each. The two do not overlap.
/// Grids passed by value would be read back in wider words than they were just written in, which stalls.
FUSEFLOW_API void copy_grid(int size, const Grid& from, const Grid& to, std::int64_t rows,
                            std::int64_t columns);

/// Copies between views of one dtype and shape that do not overlap.
FUSEFLOW_API void copy_elements(const RawView& from, const RawView& to);

/// Sets every element to the one at `value`.
inline void fill_elements(const RawView& to, const void* value) {
  if (to.shape.num_elements() > 0)
    copy_elements({to.dtype, value, to.shape, Dims::filled(to.shape.rank(), 0)}, to);
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API void copy_grid(int size, const Grid& from, const Grid& to, std::int64_t rows,
                            std::int64_t columns) {
  const auto are_one_row = [&](const Grid& grid) {
    return columns == 1 ? grid.row_bytes == size
                        : grid.row_bytes == columns * size && grid.column_bytes == size;
  };
  if (rows > 1 && are_one_row(from) && are_one_row(to))
    return void(std::memcpy(to.data, from.data, static_cast<std::size_t>(rows * columns * size)));
  if (size == 4) return FUSEFLOW_WIDEST(GridCopier<std::int32_t>::copy(from, to, rows, columns));
  if (size == 8) return FUSEFLOW_WIDEST(GridCopier<std::int64_t>::copy(from, to, rows, columns));
  if (size == 2) return FUSEFLOW_WIDEST(GridCopier<std::uint16_t>::copy(from, to, rows, columns));
  if (size == 1) return FUSEFLOW_WIDEST(GridCopier<std::uint8_t>::copy(from, to, rows, columns));
  // The other sizes are too rare for every program to compile shuffles for.
  const std::int64_t run = from.column_bytes == size && to.column_bytes == size ? columns : 1;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; column += run) {
      std::memcpy(to.at(row, column), from.at(row, column), static_cast<std::size_t>(run * size));
    }
  }
}

FUSEFLOW_API void copy_elements(const RawView& from, const RawView& to) {
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t from_bytes = 0;
    std::int64_t to_bytes = 0;
  };

  // Innermost first, with neighbours merged where both layouts allow.
  const int size = dtype_size(from.dtype);
  Axis axes[max_rank + 1];
  int rank = 0;
  for (int axis = from.shape.rank() - 1; axis >= 0; --axis) {
    const Axis next{from.shape[axis], from.strides[axis] * size, to.strides[axis] * size};
    if (next.extent == 0) return;
    if (next.extent == 1) continue;
    Axis& inner = axes[greater_of(rank - 1, 0)];
    if (rank > 0 && next.from_bytes == inner.from_bytes * inner.extent &&
        next.to_bytes == inner.to_bytes * inner.extent) {
      inner.extent *= next.extent;
    } else {
      axes[rank++] = next;
    }
  }
  for (int axis = 2; axis < rank; ++axis) {
    if (axes[axis].from_bytes == size || axes[axis].to_bytes == size) std::swap(axes[1], axes[axis]);
  }

  // A transposing copy goes in blocks that stay in the cache.
  const Axis columns = axes[0];
  const Axis rows = axes[1];
  const bool transposes = rows.from_bytes == size || rows.to_bytes == size;
  const std::int64_t narrower = lesser<std::int64_t>(lesser(rows.extent, columns.extent), 128);
  const std::int64_t block = transposes ? 128 * 128 / narrower : greater_of(rows.extent, columns.extent);
  std::int64_t index[max_rank] = {};
  Grid source{from.data, rows.from_bytes, columns.from_bytes};
  Grid target{to.data, rows.to_bytes, columns.to_bytes};
  for (int moved = 0; moved < greater_of(rank, 2);) {
    for (std::int64_t row = 0; row < rows.extent; row += block) {
      for (std::int64_t column = 0; column < columns.extent; column += block) {
        copy_grid(size, {source.at(row, column), source.row_bytes, source.column_bytes},
                  {target.at(row, column), target.row_bytes, target.column_bytes},
                  lesser(block, rows.extent - row), lesser(block, columns.extent - column));
      }
    }
    for (moved = 2; moved < rank; ++moved) {
      const bool wraps = ++index[moved] == axes[moved].extent;
      const std::int64_t steps = wraps ? 1 - std::exchange(index[moved], 0) : 1;
      source.data += steps * axes[moved].from_bytes;
      target.data += steps * axes[moved].to_bytes;
      if (!wraps) break;
    }
  }
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
