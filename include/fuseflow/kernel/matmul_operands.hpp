// What a matrix product multiplies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/kernel/epilogue.hpp"

namespace fuseflow::detail {

/// A matrix with any strides, whose size its user knows.
template <class T>
struct Strided {
  T& operator()(std::int64_t row, std::int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

  Strided from(std::int64_t row, std::int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }

  Strided transposed() const { return {data, column_stride, row_stride}; }

  T* row(std::int64_t number) const { return data + number * row_stride; }
  std::int64_t column(std::int64_t number) const { return number * column_stride; }
  bool is_dense_in_groups_of(std::int64_t /*columns*/) const { return column_stride == 1; }

  T* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

template <class T>
void copy_matrix(Strided<const T> from, Strided<T> to, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t size = sizeof(T);
  const auto bytes = [](const T* data) { return reinterpret_cast<std::byte*>(const_cast<T*>(data)); };
  copy_grid(size, {bytes(from.data), from.row_stride * size, from.column_stride * size},
            {bytes(to.data), to.row_stride * size, to.column_stride * size}, rows, columns);
}

/// What a register tile does besides multiplying.
struct TileWork {
  bool accumulates = false;

  /// It applies the steps that go in registers, unless it has to write its sums one by one.
  const Epilogue* epilogue = nullptr;

  /// It may prefetch four lines from each of an eighth as many rows as it has terms.
  const void* ahead = nullptr;
  std::int64_t ahead_bytes = 0;  ///< Between those rows.

  void* panel = nullptr;  ///< If not null, it copies its strip of `b` there, after those to its left.
};

/// `out = a b`, where `a` is rows x depth and `b` is depth x columns. `out` overlaps neither.
template <class T, class A = Strided<const T>>
struct Product {
  /// The same work, as the product of the transposes.
  Product transposed() const {
    return {columns, depth, rows, b.transposed(), a.transposed(), out.transposed()};
  }

  /// At most `height` rows and `width` columns of the result.
  Product part(std::int64_t row, std::int64_t column, std::int64_t height, std::int64_t width) const {
    return {
        lesser(height, rows - row), depth, lesser(width, columns - column), a.from(row, 0), b.from(0, column),
        out.from(row, column)};
  }

  /// At most `count` terms of each sum.
  Product terms(std::int64_t first, std::int64_t count) const {
    return {rows, lesser(count, depth - first), columns, a.from(0, first), b.from(first, 0), out};
  }

  /// The rows of `out` must be contiguous.
  void clear() const {
    for (std::int64_t row = 0; row < rows; ++row)
      std::memset(static_cast<void*>(out.row(row)), 0, static_cast<std::size_t>(columns) * sizeof(T));
  }

  /// Roughly, for deciding on threads.
  double cycles(std::int64_t lanes) const {
    const auto registers = static_cast<double>(ceil_div(columns, lanes));
    return static_cast<double>(rows + 2) * static_cast<double>(depth + 2) * registers * 0.75;
  }

  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  A a;
  Strided<const T> b;
  Strided<T> out;
};

}  // namespace fuseflow::detail
