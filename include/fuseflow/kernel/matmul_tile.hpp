// The innermost loops of a matrix product, which keep their sums in registers.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/kernel/finish.hpp"
#include "fuseflow/kernel/matmul_operands.hpp"
#include "fuseflow/simd/math.hpp"
#include "fuseflow/simd/pack.hpp"
#include "fuseflow/simd/transfer.hpp"

namespace FUSEFLOW_KERNELS {

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> multiply_add(Pack<T, N> a, Pack<T, N> b, Pack<T, N> c) {
  if constexpr (!Real<T>) {
    return a * b + c;
  } else if constexpr (N == full_lanes<T>) {
    return pack_fma(a, b, c);
  } else {
    return Pack<T, N>(a.v * b.v + c.v);  // One expression, which the compiler may fuse without widening.
  }
}

/// Kernels that write a small Product to its `out`, or add it there if `accumulates`.
template <class T, class A = Strided<const T>>
struct MatMulTiles {
  using P = Register<T>;

  /// Computes the rectangle with this corner, as far as the result reaches. The rows of `b` are
  /// contiguous within each strip of `most_columns`, and may be read up to a whole register. Only the first
  /// column of a strip is where `b`'s strides say.
  using Tile = void (*)(const Product<T, A>&, std::int64_t top, std::int64_t left, const TileWork& work);

  static constexpr std::int64_t lanes = P::lanes;
  static constexpr int most_rows = 6;
  static constexpr int few_rows = 4;  ///< Fewer sums would wait for each other.

  /// The width of a tile whose sums leave a few registers free. Emulated multiplications need more.
  static constexpr int most_registers = register_bytes == 64 || FUSEFLOW_ARM64 ? (sizeof(T) > 1 ? 4 : 2) : 2;

  static constexpr std::int64_t most_columns = most_registers * lanes;

  /// Whether masks are so cheap that a tile at the last column writes and finishes its sums as any other
  /// does.
  static constexpr bool masks_edges = register_bytes == 64;

  using Choice = std::pair<Tile, std::int64_t>;  ///< With its width.

  /// The tile for the top left corner of a result of this size.
  FUSEFLOW_INLINE static Choice for_size(std::int64_t rows, std::int64_t columns) {
    if (rows == 1) return widest<1, 256 / greater_of(register_bytes, 32)>(columns);
    return rows <= few_rows ? widest<few_rows, most_registers>(columns)
                            : widest<most_rows, most_registers>(columns);
  }

  /// Whether the first rows take only the largest tiles, which can fill a TileWork's panel.
  template <class Left>
  static bool can_pack(const Product<T, Left>& p) {
    return is_float<T> && p.b.column_stride == 1 && p.rows >= most_rows && p.columns % most_columns == 0;
  }

  FUSEFLOW_INLINE static void write_one(Pack<T, 1> sum, T* to, bool accumulates) {
    (accumulates ? sum + Pack<T, 1>::load(to) : sum).store(to);
  }

 private:
  /// From this depth, a tile takes long enough to hide fetching its part of the result. That helps only where
  /// its rows are a page or more apart.
  static constexpr int prefetch_depth = 32;

  template <int Rows, int Registers>
  FUSEFLOW_INLINE static Choice widest(std::int64_t columns) {
    if constexpr (Registers > 1) {
      constexpr int fewer = Rows == most_rows ? Registers - 1 : Registers / 2;
      if (columns <= (Registers - 1) * lanes) return widest<Rows, fewer>(columns);
    }
    return {tile<Rows, Registers>, Registers * lanes};
  }

  template <int Rows, int Registers>
  FUSEFLOW_KERNEL static void tile(const Product<T, A>& p, std::int64_t top, std::int64_t left,
                                   const TileWork& work) {
    const std::int64_t rows = p.rows - top;
    const A factors = p.a;
    const T* a[Rows];  // Past the last row, it repeats.
    FUSEFLOW_UNROLL(64)
    for (int row = 0; row < Rows; ++row) a[row] = factors.row(top + lesser<std::int64_t>(row, rows - 1));

    const bool is_whole = (masks_edges || p.columns - left >= Registers * lanes) && p.out.column_stride == 1;
    const auto for_each_place = [&](auto visit) __attribute__((always_inline)) {
      T* line = &p.out(top, left);
      const std::int64_t step = p.out.row_stride;
      FUSEFLOW_UNROLL(64)
      for (int row = 0; row < Rows; ++row) {
        FUSEFLOW_UNROLL(64)
        for (int i = 0; i < Registers; ++i) visit(row, i, line + i * lanes);
        line += row + 1 < rows ? step : 0;
      }
    };
    if (is_whole && p.depth >= prefetch_depth && p.out.row_stride >= 4096 / std::int64_t{sizeof(T)})
      for_each_place([](int /*row*/, int /*i*/, T* place)
                         __attribute__((always_inline)) { __builtin_prefetch(place); });

    P sums[Rows][Registers];
    FUSEFLOW_UNROLL(64)
    for (int i = 0; i < Rows * Registers; ++i) sums[i / Registers][i % Registers] = P(0);
    const auto add_terms = [&](auto each_term) __attribute__((always_inline)) {
      const T* b = &p.b(0, left);
      const std::int64_t b_step = p.b.row_stride, depth = p.depth,
                         strip_step = most_columns * p.b.column_stride;
      FUSEFLOW_UNROLL(2)
      for (std::int64_t term = 0; term < depth; ++term, b += b_step) {
        const std::int64_t k = factors.column(term);
        P terms[Registers];
        FUSEFLOW_UNROLL(64)
        for (int i = 0; i < Registers; ++i)
          terms[i] = P::load(b + i / most_registers * strip_step + i % most_registers * lanes);
        each_term(terms);
        FUSEFLOW_UNROLL(64)
        for (int row = 0; row < Rows; ++row) {
          const P factor = a[row][k];
          FUSEFLOW_UNROLL(64)
          for (int i = 0; i < Registers; ++i) sums[row][i] = multiply_add(factor, terms[i], sums[row][i]);
        }
      }
    };
    constexpr bool is_largest = is_float<T> && Rows == most_rows && Registers == most_registers;
    if (is_largest && work.panel != nullptr) {
      T* copy = static_cast<T*>(work.panel) + left * p.depth;
      const std::int64_t stride = p.b.row_stride * std::int64_t{sizeof(T)};
      std::int64_t offset = 24 * stride;
      const T* const source = &p.b(0, left);
      add_terms([&](const P* terms) __attribute__((always_inline)) {
        prefetch<1>(source, std::exchange(offset, offset + stride));
        FUSEFLOW_UNROLL(64)
        for (int i = 0; i < Registers; ++i) terms[i].store(copy + i * lanes);
        copy += most_columns;
      });
    } else if (is_largest && work.ahead != nullptr) {
      // A line for every second term is about what memory can deliver, and it is quickest with neighbours.
      const void* const ahead = work.ahead;
      const std::int64_t stride = work.ahead_bytes;
      std::int64_t term = 0;
      add_terms([&](const P* /*terms*/) __attribute__((always_inline)) {
        prefetch(ahead, (term >> 3) * stride + (term >> 1 & 3) * 64);
        ++term;
      });
    } else {
      add_terms([](const P* /*terms*/) __attribute__((always_inline)) {});
    }

    if (!is_whole) {
      constexpr std::int64_t width = Registers * lanes;
      // Narrow, dense rows are stored in whole registers, whose excess the next rows overwrite.
      if (left == 0 && p.out.column_stride == 1 && p.out.row_stride == p.columns && !work.accumulates &&
          (rows - Rows) * p.columns >= width)
        return for_each_place([&](int row, int i, T* place)
                                  __attribute__((always_inline)) { sums[row][i].store(place); });
      alignas(P) T spare[Rows * width];
      FUSEFLOW_UNROLL(64)
      for (int i = 0; i < Rows * Registers; ++i) sums[i / Registers][i % Registers].store(spare + i * lanes);
      return write_edge(p.part(top, left, Rows, width), {spare, width, 1}, work.accumulates);
    }
    const auto last_lanes = static_cast<int>(lesser(p.columns - left - (Registers - 1) * lanes, lanes));
    if (work.accumulates) {
      for_each_place([&](int row, int i, T* place) __attribute__((always_inline)) {
        sums[row][i] =
            sums[row][i] +
            (masks_edges && i == Registers - 1 ? load_first<T, lanes>(place, last_lanes) : P::load(place));
      });
    }
    if (work.epilogue != nullptr)
      finish_sums<!masks_edges>(sums, *work.epilogue, top, left, rows, last_lanes);
    for_each_place([&](int row, int i, T* place) __attribute__((always_inline)) {
      masks_edges&& i == Registers - 1 ? store_first(sums[row][i], place, last_lanes)
                                       : sums[row][i].store(place);
    });
  }

  FUSEFLOW_NOINLINE static void write_edge(const Product<T, A>& p, Strided<T> sums, bool accumulates) {
    const Strided<T> out = p.out;
    for (std::int64_t row = 0, rows = p.rows, columns = p.columns; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns && out.column_stride != 1; ++column)
        write_one(sums(row, column), &out(row, column), accumulates);
      for (std::int64_t column = 0; column < columns && out.column_stride == 1; column += lanes) {
        const auto count = static_cast<int>(lesser(columns - column, lanes));
        const P own = P::load(sums.row(row) + column);
        T* const place = out.row(row) + column;
        store_first(accumulates ? own + load_first<T, lanes>(place, count) : own, place, count);
      }
    }
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/matmul_tile.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
