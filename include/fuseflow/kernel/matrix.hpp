// Dense matrices of doubles or their complex numbers, and the steps that decompositions are made of.
#pragma once

#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/core/finite.hpp"
#include "fuseflow/kernel/matmul.hpp"
#include "fuseflow/kernel/scratch.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Decompositions work in double precision, which is more accurate for floats and halves the code.
template <class T>
using Precise = std::conditional_t<ComplexNumber<T>, std::complex<double>, double>;

template <class S>
S conjugate(S x) {
  if constexpr (ComplexNumber<S>) return std::conj(x);
  return x;
}

template <class S>
S times_power_of_two(S x, int exponent) {
  if constexpr (ComplexNumber<S>) {
    return {std::ldexp(x.real(), exponent), std::ldexp(x.imag(), exponent)};
  } else {
    return std::ldexp(x, exponent);
  }
}

/// A rectangle within a matrix.
template <class S>
struct Block : Strided<S> {
  Block part(std::int64_t row, std::int64_t column, std::int64_t height, std::int64_t width) const {
    return {this->from(row, column), height, width};
  }

  Block upside_down() const {
    return {{this->row(rows - 1), -this->row_stride, this->column_stride}, rows, columns};
  }

  Block turned_round() const {
    return {{&(*this)(rows - 1, columns - 1), -this->row_stride, -this->column_stride}, rows, columns};
  }

  Strided<const S> readable() const { return {this->data, this->row_stride, this->column_stride}; }

  std::int64_t rows;
  std::int64_t columns;
};

/// Row-major, and zero at first.
template <class S>
class Matrix {
 public:
  Matrix() = default;
  Matrix(std::int64_t rows, std::int64_t columns, S value = 0)
      : rows_(rows), columns_(columns), elements_(static_cast<std::size_t>(rows * columns), value) {}

  /// The matrix whose elements are `element(row, column)`.
  static Matrix of(std::int64_t rows, std::int64_t columns, const auto& element) {
    Matrix matrix(rows, columns);
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) matrix(i, j) = static_cast<S>(element(i, j));
    }
    return matrix;
  }

  static Matrix identity(std::int64_t rows, std::int64_t columns) {
    return of(rows, columns, [](auto i, auto j) { return i == j ? 1.0 : 0.0; });
  }

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  S* row(std::int64_t i) { return elements_.data() + i * columns_; }
  const S* row(std::int64_t i) const { return elements_.data() + i * columns_; }
  S& operator()(std::int64_t i, std::int64_t j) { return row(i)[j]; }
  S operator()(std::int64_t i, std::int64_t j) const { return row(i)[j]; }
  Span<S> elements() { return {elements_.data(), elements_.size()}; }
  Block<S> block() { return {{row(0), columns_, 1}, rows_, columns_}; }

  Matrix transposed() const {
    return of(columns_, rows_, [&](auto i, auto j) { return (*this)(j, i); });
  }

  Matrix adjoint() const {
    return of(columns_, rows_, [&](auto i, auto j) { return conjugate((*this)(j, i)); });
  }

 private:
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  ScratchVector<S> elements_;
};

/// `to += factor * from`
template <class S>
void add_scaled(S* to, S factor, const S* from, std::int64_t count) {
  std::int64_t i = 0;
  if constexpr (Real<S>) {
    using P = Register<S>;
    for (; i + P::lanes <= count; i += P::lanes)
      pack_fma(P::load(from + i), factor, P::load(to + i)).store(to + i);
  }
  for (; i < count; ++i) to[i] += factor * from[i];
}

/// The sum of `conjugate(a) * b`.
template <class S>
S inner_product(const S* a, const S* b, std::int64_t count) {
  S total = 0;
  std::int64_t i = 0;
  if constexpr (Real<S>) {
    using P = Register<S>;
    constexpr int chains = 4;
    P sums[chains] = {};
    for (; i + chains * P::lanes <= count; i += chains * P::lanes) {
      FUSEFLOW_UNROLL(4)
      for (std::int64_t k = 0; k < chains; ++k)
        sums[k] = pack_fma(P::load(a + i + k * P::lanes), P::load(b + i + k * P::lanes), sums[k]);
    }
    const P sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (int lane = 0; lane < P::lanes; ++lane) total += sum[lane];
  }
  for (; i < count; ++i) total += conjugate(a[i]) * b[i];
  return total;
}

/// Replaces `a` and `b` with `cosine * a - conjugate(sine) * b` and `sine * a + cosine * b`.
template <class S>
void rotate(S* a, S* b, double cosine, S sine, std::int64_t count) {
  std::int64_t i = 0;
  if constexpr (Real<S>) {
    using P = Register<S>;
    for (; i + P::lanes <= count; i += P::lanes) {
      const P x = P::load(a + i);
      const P y = P::load(b + i);
      (x * cosine - y * sine).store(a + i);
      (x * sine + y * cosine).store(b + i);
    }
  }
  for (; i < count; ++i) {
    const S x = a[i];
    a[i] = cosine * x - conjugate(sine) * b[i];
    b[i] = sine * x + cosine * b[i];
  }
}

/// The greatest absolute value, which ignores NaNs.
template <class S>
double largest_of(const S* values, std::int64_t count) {
  double most = 0;
  for (std::int64_t i = 0; i < count; ++i) most = greater_of(most, std::abs(values[i]));
  return most;
}

/// The Euclidean length, even where its square would overflow or vanish.
template <class S>
double euclidean_length(const S* values, std::int64_t count) {
  const double most = largest_of(values, count);
  const double scale = most > 0 ? most : 1;
  double squares = 0;
  for (std::int64_t i = 0; i < count; ++i) squares += std::norm(values[i] / scale);
  return scale * std::sqrt(squares);
}

template <class S>
Matrix<S> product_of(Block<S> a, Block<S> b, Workers workers) {
  Matrix<S> product(a.rows, b.columns);
  if (!product.elements().empty())
    FUSEFLOW_WIDEST(
        MatMul<S>::run({a.rows, a.columns, b.columns, a.readable(), b.readable(), product.block()}, workers));
  return product;
}

/// `from -= a b`, where the rows of `from` are contiguous.
template <class S>
void subtract_product(Block<S> from, Block<S> a, Block<S> b, Workers workers) {
  const Matrix<S> product = product_of(a, b, workers);
  for (std::int64_t i = 0; i < from.rows; ++i) add_scaled(from.row(i), S(-1), product.row(i), from.columns);
}

/// A Householder reflection `I - weight v v^H`, which leaves a vector with only a real first element.
template <class S>
struct Reflection {
  /// Overwrites `x` with `v`. The sign of `remains` is LAPACK's.
  Reflection(S* x, std::int64_t size) : v(x), count(size), remains(std::real(x[0])) {
    const S first = x[0];
    if (const double rest = euclidean_length(x + 1, count - 1); rest != 0 || std::imag(first) != 0) {
      remains = std::hypot(std::abs(first), rest) * (remains >= 0 ? -1 : 1);
      weight = conjugate((remains - first) / remains);
      for (std::int64_t i = 1; i < count; ++i) x[i] /= first - remains;
    }
    x[0] = 1;
  }

  void apply(S* x) const { add_scaled(x, -weight * inner_product(v, x, count), v, count); }
  void undo(S* x) const { add_scaled(x, -conjugate(weight) * inner_product(v, x, count), v, count); }

  const S* v;
  std::int64_t count;
  double remains;
  S weight = 0;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
