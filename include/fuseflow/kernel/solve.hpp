// Linear systems: triangular ones, LU and Cholesky. Most of their work goes into matrix products.
//
// They are not Eigen's, whose functions the linker shares with files that have other flags, and which take up
// to 256 KiB of stack. Past the deadline of `workers`, each stops with a result that means nothing.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

#include "fuseflow/kernel/matrix.hpp"
#include "fuseflow/kernel/scratch.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Up to this many rows or columns are eliminated one at a time, and more in two halves.
inline constexpr std::int64_t elimination_width = 16;

enum class Diagonal : std::uint8_t { Stored, Ones };

/// Replaces `sides` with the solution, reading only the lower triangle of `a`.
template <class S>
void solve_lower(Block<S> a, Diagonal diagonal, Block<S> sides,
                 Workers workers) {  // NOLINT(misc-no-recursion)
  if (workers.is_overdue() || sides.columns == 0) return;
  if (a.rows <= elimination_width) {
    for (std::int64_t i = 0; i < a.rows; ++i) {
      for (std::int64_t k = 0; k < i; ++k) add_scaled(sides.row(i), -a(i, k), sides.row(k), sides.columns);
      for (std::int64_t j = 0; j < sides.columns && diagonal == Diagonal::Stored; ++j) sides(i, j) /= a(i, i);
    }
    return;
  }
  const std::int64_t half = a.rows / 2;
  const std::int64_t rest = a.rows - half;
  const Block<S> upper = sides.part(0, 0, half, sides.columns);
  const Block<S> lower = sides.part(half, 0, rest, sides.columns);
  solve_lower(a.part(0, 0, half, half), diagonal, upper, workers);
  subtract_product(lower, a.part(half, 0, rest, half), upper, workers);
  solve_lower(a.part(half, half, rest, rest), diagonal, lower, workers);
}

template <class S>
void solve_triangular(Matrix<S>& a, bool lower, Matrix<S>& sides, Workers workers) {
  if (sides.elements().empty()) return;
  solve_lower(lower ? a.block() : a.block().turned_round(), Diagonal::Stored,
              lower ? sides.block() : sides.block().upside_down(), workers);
}

/// Gaussian elimination with partial pivoting.
template <class S>
class LuFactors {
 public:
  LuFactors(Matrix<S> a, Workers workers) : factors_(std::move(a)), workers_(workers) {
    eliminate(0, factors_.rows());
  }

  /// Replaces `sides` with the solution. False if the matrix is singular.
  bool solve(Matrix<S>& sides) {
    if (is_singular()) return false;
    for (std::int64_t i = 0; const std::int64_t other : swaps_) swap_rows(sides, i++, other);
    solve_lower(factors_.block(), Diagonal::Ones, sides.block(), workers_);
    solve_triangular(factors_, false, sides, workers_);
    return true;
  }

  bool is_singular() const {
    for (std::int64_t i = 0; i < std::ssize(swaps_); ++i) {
      if (factors_(i, i) == S(0)) return true;
    }
    return false;
  }

  /// Both factors, without the ones on the diagonal of the lower.
  const Matrix<S>& packed() const { return factors_; }

  /// The row of the matrix that each row of their product is.
  ScratchVector<std::int64_t> rows() const {
    ScratchVector<std::int64_t> order(static_cast<std::size_t>(factors_.rows()));
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 0; i < swaps_.size(); ++i)
      std::swap(order[i], order[static_cast<std::size_t>(swaps_[i])]);
    return order;
  }

  /// Numbers whose product is the determinant.
  ScratchVector<S> pivots() const {
    ScratchVector<S> all;
    for (std::int64_t i = 0; const std::int64_t other : swaps_) {
      all.push_back(other == i ? factors_(i, i) : -factors_(i, i));
      ++i;
    }
    return all;
  }

 private:
  static void swap_rows(Matrix<S>& matrix, std::int64_t one, std::int64_t other) {
    if (one != other) std::swap_ranges(matrix.row(one), matrix.row(one + 1), matrix.row(other));
  }

  void eliminate(std::int64_t first, std::int64_t last) {  // NOLINT(misc-no-recursion)
    if (workers_.is_overdue()) return;
    if (last - first <= elimination_width) {
      for (std::int64_t column = first; column < last; ++column) eliminate_column(column, last);
      return;
    }
    const std::int64_t half = (last - first) / 2;
    const std::int64_t middle = first + half;
    const std::int64_t below = factors_.rows() - middle;
    const Block<S> all = factors_.block();
    const Block<S> right = all.part(first, middle, half, last - middle);
    eliminate(first, middle);
    solve_lower(all.part(first, first, half, half), Diagonal::Ones, right, workers_);
    subtract_product(all.part(middle, middle, below, right.columns), all.part(middle, first, below, half),
                     right, workers_);
    eliminate(middle, last);
  }

  /// It updates the columns before `last` only.
  void eliminate_column(std::int64_t k, std::int64_t last) {
    std::int64_t best = k;
    for (std::int64_t i = k + 1; i < factors_.rows(); ++i) {
      if (std::abs(factors_(i, k)) > std::abs(factors_(best, k))) best = i;
    }
    swaps_.push_back(best);
    swap_rows(factors_, k, best);
    const S pivot = factors_(k, k);
    for (std::int64_t i = k + 1; i < factors_.rows() && pivot != S(0); ++i)
      add_scaled(factors_.row(i) + k + 1, -(factors_(i, k) /= pivot), factors_.row(k) + k + 1, last - k - 1);
  }

  Matrix<S> factors_;
  ScratchVector<std::int64_t> swaps_;  ///< The row that each changed places with, in turn.
  Workers workers_;
};

/// Reads only the lower triangle, and gives NaN there unless the matrix is positive definite.
template <class S>
Matrix<S> cholesky_factor(Matrix<S> a, Workers workers) {
  constexpr std::int64_t panel = 48;
  const std::int64_t side = a.rows();
  bool is_definite = true;
  for (std::int64_t first = 0; first < side && is_definite && !workers.is_overdue(); first += panel) {
    const std::int64_t width = lesser(panel, side - first);
    auto known = Matrix<S>::of(first, width, [&](auto k, auto j) { return conjugate(a(first + j, k)); });
    subtract_product(a.block().part(first, first, side - first, width),
                     a.block().part(first, 0, side - first, first), known.block(), workers);
    for (std::int64_t i = first; i < side && is_definite; ++i) {
      for (std::int64_t j = first; j <= i && j < first + width; ++j) {
        const S left = a(i, j) - inner_product(a.row(j) + first, a.row(i) + first, j - first);
        is_definite = j < i || std::real(left) > 0;
        if (is_definite) a(i, j) = j < i ? left / std::real(a(j, j)) : S(std::sqrt(std::real(left)));
      }
    }
  }
  return Matrix<S>::of(side, side, [&](auto i, auto j) {
    return j > i ? S(0) : is_definite ? a(i, j) : S(std::numeric_limits<double>::quiet_NaN());
  });
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
