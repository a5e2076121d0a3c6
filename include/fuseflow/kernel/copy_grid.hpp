// Copies a rectangle of elements with shuffles, in whichever way suits its two layouts.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/simd/interleave.hpp"
#include "fuseflow/simd/transfer.hpp"

namespace FUSEFLOW_KERNELS {

template <class T>
class GridCopier {
  static constexpr int size = sizeof(T);
  static constexpr int lanes = full_lanes<T>;
  using Row = Pack<T, lanes>;

  // Narrow elements are transposed in squares of 16 bytes, as larger ones would not fit in the registers.
  static constexpr int square_side = size >= 4 ? lanes : 16 / size;
  static constexpr int shortest_transposed = size >= 4 ? lesser(5, lanes) : square_side;

 public:
  static void copy(const Grid& source, const Grid& target, std::int64_t rows, std::int64_t columns) {
    if (target.column_bytes == size && columns > 1 &&
        (source.column_bytes == size || (source.column_bytes == 0 && columns > 4)))
      return copy_rows(source, target, rows, columns);
    Grid from = source;
    Grid to = target;
    const auto turn = [&] {
      from = from.transposed();
      to = to.transposed();
      std::swap(rows, columns);
    };
    if (columns == 1 || (to.column_bytes != size && to.row_bytes == size)) turn();
    const bool spreads = size >= 4 && from.column_bytes == 0 && from.row_bytes == size && columns <= 4 &&
                         to.row_bytes == columns * size;
    if (to.column_bytes == size && !spreads) {
      if (from.column_bytes == size || from.column_bytes == 0) return copy_rows(from, to, rows, columns);
      if (from.row_bytes == size && lesser(rows, columns) >= shortest_transposed)
        return transpose(from, to, rows, columns);
    }
    if (columns < lesser<std::int64_t>(rows, lanes)) turn();
    const std::int64_t done = shuffle_rows(from, to, rows, columns);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = done; column < columns; ++column) {
        std::memcpy(to.at(row, column), from.at(row, column), size);
      }
    }
  }

 private:
  /// Takes every `Step`th element of each row. Unless that is -1, it reads on to the one after the last.
  template <int Step>
  static void gather(Grid from, Grid to, std::int64_t rows, std::int64_t columns) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t next = 0; next < columns; next += lanes) {
        const std::int64_t column = lesser(next, columns - lanes);
        if constexpr (Step < 0) {
          load_every<Step, T, lanes>(from.at(row, column)).store(to.at(row, column));
        } else {
          Row parts[Step];
          Interleaved<T, lanes, Step>::load(from.at(row, column), parts);
          parts[0].store(to.at(row, column));
        }
      }
    }
  }

  /// Interleaves one dense row for each `Part`.
  template <int... Part>
  static void weave(Grid from, Grid to, std::int64_t /*rows*/, std::int64_t columns) {
    for (std::int64_t next = 0; next < columns; next += lanes) {
      const std::int64_t column = lesser(next, columns - lanes);
      const Row parts[] = {Row::load(from.at(Part, column))...};
      Interleaved<T, lanes, sizeof...(Part)>::store(parts, to.at(0, column));
    }
  }

  /// Copies most columns if one side is dense and the other reversed, or interleaved as points and pixels
  /// are. Returns how many.
  static std::int64_t shuffle_rows(Grid from, Grid to, std::int64_t rows, std::int64_t columns) {
    const std::int64_t step = from.column_bytes / size;
    void (*shuffle)(Grid, Grid, std::int64_t, std::int64_t) = nullptr;
    if (to.column_bytes == size) {
      shuffle = step == 2 ? gather<2> : step == 4 ? gather<4> : nullptr;
      if constexpr (shuffles_freely<T>) shuffle = step == 3 ? gather<3> : step == -1 ? gather<-1> : shuffle;
    } else if constexpr (size >= 4) {
      if (step == 1 && to.row_bytes == size && to.column_bytes == rows * size)
        shuffle = rows == 2   ? weave<0, 1>
                  : rows == 3 ? weave<0, 1, 2>
                  : rows == 4 ? weave<0, 1, 2, 3>
                              : nullptr;
    }
    const std::int64_t most = step > 1 ? columns - 1 : columns;
    if (shuffle == nullptr || most < lanes) return 0;
    shuffle(from, to, rows, most);
    return most;
  }

  FUSEFLOW_INLINE static Row repeated(const std::byte* source) {
    T element;
    std::memcpy(&element, source, size);
    return element;
  }

  /// Each row of `from` is dense, or one element.
  static void copy_rows(const Grid& from_grid, const Grid& to_grid, std::int64_t rows, std::int64_t columns) {
    const Grid from{from_grid.data, from_grid.row_bytes, from_grid.column_bytes};
    const Grid to{to_grid.data, to_grid.row_bytes, size};
    const std::int64_t last = (columns - lanes) * size;  // Where the last whole register of a row starts.
    std::int64_t row = 0;
    const auto for_each_row = [&](const auto& copy_row) __attribute__((always_inline)) {
      for (; row < rows && columns > 0; ++row) copy_row(from.at(row, 0), to.at(row, 0));
    };
    if (from.column_bytes == 0) {
      // A whole register may be stored for a short row, where the next rows replace what is too much.
      const bool may_spill = last < 0 && columns > 0 && to.row_bytes == columns * size;
      const std::int64_t spilling = may_spill ? rows - (lanes - 1) / columns : 0;
      FUSEFLOW_UNROLL(2)
      for (; row < spilling; ++row) repeated(from.at(row, 0)).store(to.at(row, 0));
      for_each_row([&](const std::byte* source, std::byte* target) {
        const Row copies = repeated(source);
        if (last < 0) return store_first(copies, target, static_cast<int>(columns));
        FUSEFLOW_UNROLL(1)
        for (std::int64_t at = 0; at < last; at += register_bytes) copies.store(target + at);
        copies.store(target + last);
      });
    } else if (last > register_bytes) {
      for_each_row([&](const std::byte* source, std::byte* target) {
        std::memcpy(target, source, static_cast<std::size_t>(columns * size));
      });
    } else if (columns > 0) {
      copy_short_rows(from, to, rows, columns * size);
    }
  }

  /// Each row has at most twice `Piece` bytes, and is copied as two pieces that may overlap.
  template <int Piece = register_bytes>
  FUSEFLOW_INLINE static void copy_short_rows(const Grid& from, const Grid& to, std::int64_t rows,
                                              std::int64_t bytes) {
    const std::int64_t last = bytes - Piece;
    if constexpr (Piece > size) {
      if (last < 0) return copy_short_rows<Piece / 2>(from, to, rows, bytes);
    }
    using Bytes = typename VectorOf<std::uint8_t, Piece>::unaligned;
    FUSEFLOW_UNROLL(1)
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::byte* const source = from.at(row, 0);
      std::byte* const target = to.at(row, 0);
      *reinterpret_cast<Bytes*>(target) = *reinterpret_cast<const Bytes*>(source);
      *reinterpret_cast<Bytes*>(target + last) = *reinterpret_cast<const Bytes*>(source + last);
    }
  }

  /// Trades the lanes of `low` that have `Bit` set in their number for those of `high` that do not.
  template <int Bit, int N, int... Lane>
  FUSEFLOW_INLINE static void exchange(Pack<T, N>& low, Pack<T, N>& high,
                                       std::integer_sequence<int, Lane...> /*lanes*/) {
    const auto a = low;
    low = shuffled<((Lane & Bit) != 0 ? N + Lane - Bit : Lane)...>(a, high);
    high = shuffled<((Lane & Bit) != 0 ? N + Lane : Lane + Bit)...>(a, high);
  }

  /// Each round interleaves the lanes of the two halves of the square, which every machine can do to bytes.
  template <int N>
    requires(size < 4)
  FUSEFLOW_INLINE static void transpose_square(Pack<T, N> (&square)[N]) {
    const auto zipped = [&]<int Half, int... Lane>(
                            int row, std::integral_constant<int, Half>,
                            std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      return shuffled<(Lane % 2 * N + Half * N / 2 + Lane / 2)...>(square[row], square[row + N / 2]);
    };
    FUSEFLOW_UNROLL(1)
    for (int round = 1; round < N; round *= 2) {
      Pack<T, N> next[N];
      FUSEFLOW_UNROLL(8)
      for (int row = 0; row < N / 2; ++row) {
        next[2 * row] = zipped(row, std::integral_constant<int, 0>{}, std::make_integer_sequence<int, N>{});
        next[2 * row + 1] =
            zipped(row, std::integral_constant<int, 1>{}, std::make_integer_sequence<int, N>{});
      }
      FUSEFLOW_UNROLL(16)
      for (int row = 0; row < N; ++row) square[row] = next[row];
    }
  }

  template <int Bit = 1, int N>
    requires(size >= 4)
  FUSEFLOW_INLINE static void transpose_square(Pack<T, N> (&square)[N]) {
    FUSEFLOW_UNROLL(16)
    for (int i = 0; i < N; ++i) {
      if ((i & Bit) == 0) exchange<Bit>(square[i], square[i | Bit], std::make_integer_sequence<int, N>{});
    }
    if constexpr (2 * Bit < N) transpose_square<2 * Bit>(square);
  }

  /// The columns of `from` and the rows of `to` are dense, and there are at least `N` of each. The last
  /// squares overlap those before them, so none needs a mask.
  template <int N = square_side>
  static void transpose(Grid from, Grid to, std::int64_t rows, std::int64_t columns) {
    if constexpr (N > 4 && size >= 4) {
      if (lesser(rows, columns) < N) return transpose<N / 2>(from, to, rows, columns);
    }
    const bool is_far = from.column_bytes >= 1024;  // Processors do not prefetch along such strides.
    for (std::int64_t left = 0; left < columns; left += N) {
      for (std::int64_t top = 0; top < rows; top += N) {
        const std::int64_t row = lesser(top, rows - N), column = lesser(left, columns - N);
        const std::byte* const source = from.at(row, column);
        Pack<T, N> square[N];
        FUSEFLOW_UNROLL(16)
        for (int i = 0; i < N; ++i) square[i] = Pack<T, N>::load(source + i * from.column_bytes);
        if (is_far) {
          FUSEFLOW_UNROLL(16)
          for (int i = 0; i < N; ++i) prefetch(source, (N + i) * from.column_bytes);
        }
        transpose_square(square);
        FUSEFLOW_UNROLL(16)
        for (int i = 0; i < N; ++i) square[i].store(to.at(row + i, 0) + column * size);
      }
    }
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/copy_grid.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
