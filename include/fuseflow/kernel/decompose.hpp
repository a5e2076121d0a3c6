// Orthogonal decompositions: QR, eigenvalues and singular values. Each keeps its vectors as rows, so that it
// works on adjacent elements. Past the deadline of `workers`, each stops with a result that means nothing.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "fuseflow/kernel/matrix.hpp"
#include "fuseflow/kernel/scratch.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The first `count` columns, as rows, of the inverse of `reflections` applied in turn to vectors of `size`.
template <class S>
Matrix<S> unreflected_basis(const ScratchVector<Reflection<S>>& reflections, std::int64_t count,
                            std::int64_t size, Workers workers) {
  Matrix<S> basis = Matrix<S>::identity(count, size);
  for (std::int64_t i = 0; i < count && !workers.is_overdue(); ++i) {
    for (auto each = reflections.rbegin(); each != reflections.rend(); ++each) {
      if (const std::int64_t start = size - each->count; start <= i) each->undo(basis.row(i) + start);
    }
  }
  return basis;
}

/// By Householder reflections.
template <class S>
class QrFactors {
 public:
  QrFactors(const Matrix<S>& a, Workers workers) : columns_(a.transposed()), workers_(workers) {
    const std::int64_t height = a.rows();
    for (std::int64_t j = 0; j < a.columns(); ++j) {
      if (!workers.is_overdue()) {
        for (const Reflection<S>& each : reflections_) each.apply(columns_.row(j) + height - each.count);
      }
      if (j < height) reflections_.emplace_back(columns_.row(j) + j, height - j);
    }
  }

  QrFactors(const QrFactors&) = delete;
  QrFactors& operator=(const QrFactors&) = delete;

  Matrix<S> q(std::int64_t width) const {
    return unreflected_basis(reflections_, width, columns_.columns(), workers_).transposed();
  }

  Matrix<S> r(std::int64_t height) const {
    return Matrix<S>::of(height, columns_.rows(), [&](auto i, auto j) {
      return i < j ? columns_(j, i) : S(i == j ? diagonal(i) : 0);
    });
  }

  double diagonal(std::int64_t i) const { return reflections_[static_cast<std::size_t>(i)].remains; }

 private:
  Matrix<S> columns_;  ///< Each holds its part of R, and then the vector of its reflection.
  ScratchVector<Reflection<S>> reflections_;
  Workers workers_;
};

/// Divides by a power of two near the largest element, so that no product overflows, and returns it. It is 0
/// if an element is not finite.
template <class S>
double normalize(Matrix<S>& a) {
  for (const S element : a.elements()) {
    if (!is_finite_number(std::real(element)) || !is_finite_number(std::imag(element))) return 0;
  }
  const double most = largest_of(a.row(0), a.rows() * a.columns());
  const double scale = most > 0 ? std::ldexp(1.0, std::ilogb(most)) : 1;
  for (S& element : a.elements()) element /= scale;
  return scale;
}

/// Values, each with the row of `vectors` that has its number.
template <class S>
struct Spectral {
  /// Puts both in the order in which `precedes` holds of the values.
  void sort(const auto& precedes) {
    for (auto next = values.begin(); next != values.end(); ++next) {
      const auto best = std::min_element(next, values.end(), precedes);
      if (best == next) continue;
      std::iter_swap(next, best);
      const std::int64_t row = next - values.begin();
      std::swap_ranges(vectors.row(row), vectors.row(row + 1), vectors.row(best - values.begin()));
    }
  }

  Matrix<S> row_of_values(double scale) const {
    return Matrix<S>::of(1, std::ssize(values), [&](auto, auto j) { return values.data()[j] * scale; });
  }

  ScratchVector<double> values;
  Matrix<S> vectors;  ///< It has no columns if they are not wanted.
};

/// Of a Hermitian matrix: reflections make it real and tridiagonal, and shifted QR steps make that diagonal.
template <class S>
class EigenSolver {
 public:
  /// Of the matrix whose lower triangle is that of `lower`: the eigenvalues in ascending order, or the
  /// vectors as columns. False if it has none.
  static bool solve(const Matrix<S>& lower, bool wants_vectors, Matrix<S>& result, Workers workers) {
    auto columns = Matrix<S>::of(lower.rows(), lower.rows(), [&](auto j, auto i) {
      return i > j ? lower(i, j) : i < j ? conjugate(lower(j, i)) : S(std::real(lower(i, i)));
    });
    const double scale = normalize(columns);
    if (scale == 0) return false;
    EigenSolver solver(columns, wants_vectors, workers);
    if (!solver.diagonalize()) return false;
    solver.found_.sort([](double a, double b) { return a < b; });
    result = wants_vectors ? solver.found_.vectors.transposed() : solver.found_.row_of_values(scale);
    return true;
  }

 private:
  EigenSolver(Matrix<S>& columns, bool wants_vectors, Workers workers) : workers_(workers) {
    const std::int64_t side = columns.rows();
    ScratchVector<Reflection<S>> reflections;
    for (std::int64_t k = 0; k < side; ++k) {
      found_.values.push_back(std::real(columns(k, k)));
      if (k + 1 == side) break;
      beside_.push_back(reflections.emplace_back(columns.row(k) + k + 1, side - k - 1).remains);
      if (!workers.is_overdue())
        reflect_both_ways(reflections.back(), columns.block().part(k + 1, k + 1, side - k - 1, side - k - 1));
    }
    found_.vectors = wants_vectors ? unreflected_basis(reflections, side, side, workers) : Matrix<S>(side, 0);
  }

  /// `H A H^H` is `A - v w^H - w v^H`, for one vector `w`.
  static void reflect_both_ways(const Reflection<S>& reflection, Block<S> columns) {
    const auto [v, count, remains, weight] = reflection;
    ScratchVector<S> memory(static_cast<std::size_t>(count));
    S* const w = memory.data();
    for (std::int64_t i = 0; i < count; ++i)
      w[i] = conjugate(weight) * inner_product(columns.row(i), v, count);
    add_scaled(w, -0.5 * weight * inner_product(v, w, count), v, count);
    for (std::int64_t j = 0; j < count; ++j) {
      add_scaled(columns.row(j), -conjugate(w[j]), v, count);
      add_scaled(columns.row(j), -conjugate(v[j]), w, count);
    }
  }

  bool is_split_after(std::int64_t i) const {
    constexpr double epsilon = std::numeric_limits<double>::epsilon();
    const double* const d = found_.values.data();
    return std::abs(beside_.data()[i]) <= epsilon * (std::abs(d[i]) + std::abs(d[i + 1]) + epsilon);
  }

  bool diagonalize() {
    constexpr std::int64_t most_steps_each = 30;
    std::int64_t steps_left = most_steps_each * std::ssize(found_.values);
    for (std::int64_t last = std::ssize(beside_); last > 0;) {
      std::int64_t first = last;
      while (first > 0 && !is_split_after(first - 1)) --first;
      if (first == last) {
        --last;
      } else if (--steps_left < 0 || workers_.is_overdue()) {
        return false;
      } else {
        step(first, last);
      }
    }
    return true;
  }

  /// One implicit QR step with Wilkinson's shift, which chases a bulge from row `first` to row `last`.
  void step(std::int64_t first, std::int64_t last) {
    double* const d = found_.values.data();
    double* const e = beside_.data();
    const double gap = (d[last - 1] - d[last]) / 2;
    const double shift =
        d[last] - e[last - 1] * e[last - 1] / (gap + std::copysign(std::hypot(gap, e[last - 1]), gap));
    double kept = d[first] - shift;
    double bulge = e[first];
    for (std::int64_t k = first; k < last; ++k) {
      const double length = std::hypot(kept, bulge);
      const double c = length > 0 ? kept / length : 1;
      const double s = length > 0 ? -bulge / length : 0;
      if (k > first) e[k - 1] = length;
      const double moved = s * (s * (d[k] - d[k + 1]) + 2 * c * e[k]);
      kept = e[k] = c * s * (d[k] - d[k + 1]) + (c * c - s * s) * e[k];
      d[k] -= moved;
      d[k + 1] += moved;
      if (k + 1 < last) {
        bulge = -s * e[k + 1];
        e[k + 1] *= c;
      }
      rotate(found_.vectors.row(k), found_.vectors.row(k + 1), c, S(s), found_.vectors.columns());
    }
  }

  Spectral<S> found_;
  ScratchVector<double> beside_;  ///< The elements next to the diagonal.
  Workers workers_;
};

/// One-sided Jacobi: rotates pairs of rows until all are orthogonal, and the rows of `follows` with them.
template <class S>
void orthogonalize_rows(Matrix<S>& rows, Matrix<S>& follows, Workers workers) {
  constexpr int most_sweeps = 60;
  constexpr double epsilon = std::numeric_limits<double>::epsilon();
  constexpr double negligible = 0x1p-240;  // A squared length, beside elements of about 1.
  const std::int64_t count = rows.columns();
  const double tolerance = epsilon * std::sqrt(static_cast<double>(count));
  bool has_rotated = true;
  for (int sweep = 0; sweep < most_sweeps && std::exchange(has_rotated, false); ++sweep) {
    for (std::int64_t i = 0; i < rows.rows() && !workers.is_overdue(); ++i) {
      for (std::int64_t j = i + 1; j < rows.rows(); ++j) {
        const double first = std::real(inner_product(rows.row(i), rows.row(i), count));
        const double second = std::real(inner_product(rows.row(j), rows.row(j), count));
        const S shared = inner_product(rows.row(i), rows.row(j), count);
        const double size = std::abs(shared);
        if (lesser(first, second) < negligible || size <= tolerance * std::sqrt(first * second)) continue;
        const double cotangent = (second - first) / (2 * size);
        const double tangent =
            std::copysign(1 / (std::abs(cotangent) + std::hypot(1.0, cotangent)), cotangent);
        const double cosine = 1 / std::sqrt(1 + tangent * tangent);
        const S sine = shared * (cosine * tangent / size);
        rotate(rows.row(i), rows.row(j), cosine, sine, count);
        rotate(follows.row(i), follows.row(j), cosine, sine, follows.columns());
        has_rotated = true;
      }
    }
  }
}

enum class SvdPart : std::uint8_t { Values, Left, Right };

/// S, U or V of `U S V^H`. With `full`, U and V are square.
template <class S>
Matrix<S> singular_part(Matrix<S> a, SvdPart part, bool full, Workers workers) {
  if (a.rows() < a.columns()) {
    a = a.adjoint();
    if (part != SvdPart::Values) part = part == SvdPart::Left ? SvdPart::Right : SvdPart::Left;
  }
  const std::int64_t inner = a.columns();
  const std::int64_t height = part == SvdPart::Values ? 1 : part == SvdPart::Left ? a.rows() : inner;
  const std::int64_t width = full && part == SvdPart::Left ? a.rows() : inner;
  const double scale = normalize(a);
  if (scale == 0) return {height, width, std::numeric_limits<double>::quiet_NaN()};

  // R is smaller than a tall matrix, and has the same S and V.
  Matrix<S> columns = QrFactors<S>(a, workers).r(inner).transposed();
  Spectral<S> found{{}, Matrix<S>::identity(inner, part == SvdPart::Values ? 0 : inner)};
  orthogonalize_rows(columns, found.vectors, workers);
  for (std::int64_t i = 0; i < inner; ++i) found.values.push_back(euclidean_length(columns.row(i), inner));
  found.sort([](double first, double second) { return first > second; });
  if (part == SvdPart::Values) return found.row_of_values(scale);
  Matrix<S> v = found.vectors.transposed();
  if (part == SvdPart::Right) return v;

  // `A V` is `U S`. Reflections find U even where a singular value is 0.
  const QrFactors<S> scaled(product_of(a.block(), v.block(), workers), workers);
  const Matrix<S> q = scaled.q(width);
  return Matrix<S>::of(height, width, [&](auto i, auto j) {
    return j < inner && scaled.diagonal(j) < 0 ? -q(i, j) : q(i, j);
  });
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
