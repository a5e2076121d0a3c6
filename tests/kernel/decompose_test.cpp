// Decompositions and Fourier transforms, by the equations that define them.
#include "fuseflow/kernel/decompose.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <vector>

#include "fuseflow/kernel/fourier.hpp"
#include "fuseflow/kernel/solve.hpp"
#include "support/ulps.hpp"

namespace decompose_test {
namespace {

using fuseflow::detail::Matrix;
using Complex = std::complex<double>;

template <class S>
Matrix<S> random_matrix(std::int64_t rows, std::int64_t columns, support::Bits& bits) {
  return Matrix<S>::of(rows, columns, [&](auto, auto) {
    S element = bits.uniform();
    if constexpr (std::is_same_v<S, Complex>) element.imag(bits.uniform());
    return element;
  });
}

template <class S>
Matrix<S> operator*(const Matrix<S>& a, const Matrix<S>& b) {
  return Matrix<S>::of(a.rows(), b.columns(), [&](auto i, auto j) {
    S sum = 0;
    for (std::int64_t k = 0; k < a.columns(); ++k) sum += a(i, k) * b(k, j);
    return sum;
  });
}

template <class S>
bool is_near(const Matrix<S>& a, const Matrix<S>& b, double tolerance = 1e-12) {
  bool near = a.rows() == b.rows() && a.columns() == b.columns();
  for (std::int64_t i = 0; near && i < a.rows() * a.columns(); ++i)
    near = std::abs(a.row(0)[i] - b.row(0)[i]) <= tolerance;
  return near;
}

template <class S>
bool has_orthonormal_columns(const Matrix<S>& q) {
  return is_near(q.adjoint() * q, Matrix<S>::identity(q.columns(), q.columns()));
}

template <class S>
Matrix<S> diagonal_of(const Matrix<S>& values, std::int64_t rows, std::int64_t columns) {
  return Matrix<S>::of(rows, columns, [&](auto i, auto j) { return i == j ? values(0, i) : S(0); });
}

template <class S>
Matrix<S> triangle_of(const Matrix<S>& a, bool lower) {
  return Matrix<S>::of(a.rows(), a.columns(),
                       [&](auto i, auto j) { return i == j || (j < i) == lower ? a(i, j) : S(0); });
}

template <class S>
Matrix<S> scaled_by(const Matrix<S>& a, double factor) {
  return Matrix<S>::of(a.rows(), a.columns(), [&](auto i, auto j) { return a(i, j) * factor; });
}

TEST_CASE_TEMPLATE("linear systems are solved", S, double, Complex) {
  namespace detail = fuseflow::detail;
  support::Bits bits;
  for (const std::int64_t side : {0, 1, 2, 7, 17, 53, 100}) {
    CAPTURE(side);
    const Matrix<S> a = random_matrix<S>(side, side, bits);
    const Matrix<S> sides = random_matrix<S>(side, 3, bits);
    Matrix<S> solution = sides;
    REQUIRE(detail::LuFactors(a, {}).solve(solution));
    CHECK(is_near(a * solution, sides, 1e-10));

    Matrix<S> definite = a * a.adjoint();
    for (std::int64_t i = 0; i < side; ++i) definite(i, i) += static_cast<double>(side);
    const Matrix<S> factor = detail::cholesky_factor(triangle_of(definite, true), {});
    CHECK(is_near(factor * factor.adjoint(), definite));
    for (const bool lower : {false, true}) {
      detail::solve_triangular(definite, lower, solution = sides, {});
      CHECK(is_near(triangle_of(definite, lower) * solution, sides));
    }
  }
  Matrix<S> ones(20, 20, 1);
  CHECK(std::isnan(std::real(detail::cholesky_factor(ones, {})(0, 0))));
  CHECK_FALSE(detail::LuFactors(ones, {}).solve(ones));
}

TEST_CASE_TEMPLATE("QR and the SVD give back the matrix, whatever its rank and scale", S, double, Complex) {
  namespace detail = fuseflow::detail;
  using enum detail::SvdPart;
  support::Bits bits;
  for (const auto& [rows, columns, rank] : std::vector<std::array<std::int64_t, 3>>{{0, 3, 0},
                                                                                    {3, 0, 0},
                                                                                    {1, 1, 1},
                                                                                    {4, 4, 0},
                                                                                    {5, 5, 5},
                                                                                    {40, 6, 6},
                                                                                    {6, 40, 2},
                                                                                    {35, 33, 9},
                                                                                    {33, 33, 33}}) {
    for (const double scale : {1.0, 1e-250, 1e250}) {
      INFO(rows, " by ", columns, " of rank ", rank, " times ", scale);
      const Matrix<S> a = random_matrix<S>(rows, rank, bits) * random_matrix<S>(rank, columns, bits);
      const Matrix<S> given = scaled_by(a, scale);
      const bool full = scale == 1;

      const std::int64_t inner = full ? rows : std::min(rows, columns);
      const detail::QrFactors<S> factors(given, {});
      CHECK(has_orthonormal_columns(factors.q(inner)));
      CHECK(is_near(factors.q(inner) * scaled_by(factors.r(inner), 1 / scale), a));

      const Matrix<S> s = scaled_by(detail::singular_part(given, Values, full, {}), 1 / scale);
      const Matrix<S> u = detail::singular_part(given, Left, full, {});
      const Matrix<S> v = detail::singular_part(given, Right, full, {});
      CHECK((has_orthonormal_columns(u) && has_orthonormal_columns(v)));
      CHECK(is_near(u * diagonal_of(s, u.columns(), v.columns()) * v.adjoint(), a));
      CHECK(std::is_sorted(s.row(0), s.row(1), [](S x, S y) { return std::real(x) > std::real(y); }));
    }
  }
}

TEST_CASE_TEMPLATE("eigenvectors diagonalise the matrix, even where eigenvalues repeat", S, double, Complex) {
  using Solver = fuseflow::detail::EigenSolver<S>;
  support::Bits bits;
  for (const auto& [side, rank] :
       std::vector<std::array<std::int64_t, 2>>{{0, 0}, {1, 1}, {2, 2}, {3, 0}, {9, 9}, {40, 3}, {41, 41}}) {
    INFO(side, " of rank ", rank);
    const Matrix<S> factor = random_matrix<S>(side, rank, bits);
    const auto weights = Matrix<S>::of(1, rank, [&](auto, auto) { return bits.uniform(); });
    const Matrix<S> a = factor * diagonal_of(weights, rank, rank) * factor.adjoint();
    Matrix<S> values;
    Matrix<S> vectors;
    REQUIRE(Solver::solve(scaled_by(triangle_of(a, true), 1e200), false, values, {}));
    REQUIRE(Solver::solve(triangle_of(a, true), true, vectors, {}));
    CHECK(has_orthonormal_columns(vectors));
    CHECK(is_near(a * vectors, vectors * diagonal_of(scaled_by(values, 1e-200), side, side)));
    CHECK(std::is_sorted(values.row(0), values.row(1), [](S x, S y) { return std::real(x) < std::real(y); }));
  }
  Matrix<S> result;
  CHECK_FALSE(Solver::solve(Matrix<S>(2, 2, NAN), true, result, {}));
}

TEST_CASE("Fourier transforms of any length are the sums that define them") {
  support::Bits bits;
  for (const std::size_t length : {2, 3, 4, 8, 12, 31, 37, 64, 74, 90, 211, 256}) {
    CAPTURE(length);
    std::vector<Complex> given(2 * length);
    for (Complex& value : given) value = {bits.uniform(), bits.uniform()};
    fuseflow::detail::ScratchVector<Complex> values(given.begin(), given.end());
    fuseflow::detail::transform_axis(values, length, 2, false, {});
    double worst = 0;
    for (std::size_t k = 0; k < values.size(); ++k) {
      Complex sum = 0;
      for (std::size_t j = 0; j < length; ++j) {
        const std::size_t turn = j * (k / 2) % length;
        sum += given[2 * j + k % 2] *
               std::polar(1.0, -2 * M_PI * static_cast<double>(turn) / static_cast<double>(length));
      }
      worst = std::max(worst, std::abs(values[k] - sum));
    }
    fuseflow::detail::transform_axis(values, length, 2, true, {});
    for (std::size_t k = 0; k < values.size(); ++k) worst = std::max(worst, std::abs(values[k] - given[k]));
    CHECK(worst < 1e-12);
  }
}

}  // namespace
}  // namespace decompose_test
