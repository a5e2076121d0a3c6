// Decompositions and Fourier transforms, through Eigen. All work in double precision, which is more accurate
// for floats and halves the time to compile.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/kernel/eigen.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <unsupported/Eigen/FFT>

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class T>
using Precise = std::conditional_t<ComplexNumber<T>, std::complex<double>, double>;

template <class S>
using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic>;

/// It does not name Eigen::Success, which is 0, as X11 has a macro of that name.
bool succeeded(const auto& solver) { return solver.info() == Eigen::ComputationInfo{}; }

/// From dense rows.
template <class T>
Matrix<Precise<T>> load_matrix(const T* data, std::int64_t rows, std::int64_t columns) {
  Matrix<Precise<T>> matrix(rows, columns);
  for (std::int64_t i = 0; i < rows * columns; ++i)
    matrix(i / columns, i % columns) = static_cast<Precise<T>>(data[i]);
  return matrix;
}

template <class T>
void store_matrix(const Matrix<Precise<T>>& matrix, T* data) {
  for (std::int64_t i = 0; i < matrix.size(); ++i)
    data[i] = static_cast<T>(matrix(i / matrix.cols(), i % matrix.cols()));
}

/// Functions of a matrix of doubles or their complex numbers. Those that return false found it singular.
template <class S>
struct Decompositions {
  using M = Matrix<S>;

  static M not_numbers(std::int64_t rows, std::int64_t columns) {
    return M::Constant(rows, columns, std::numeric_limits<double>::quiet_NaN());
  }

  /// NaN in the lower triangle unless the matrix is positive definite.
  static M cholesky(const M& a) {
    const Eigen::LLT<M> factors(a);
    return (succeeded(factors) ? factors.matrixLLT() : not_numbers(a.rows(), a.cols()))
        .template triangularView<Eigen::Lower>();
  }

  static bool solve(const M& a, M& sides) {
    const Eigen::PartialPivLU<M> factors(a);
    if ((factors.matrixLU().diagonal().array() == S(0)).any()) return false;
    sides = factors.solve(sides).eval();
    return true;
  }

  static void solve_triangular(const M& a, bool lower, M& sides) {
    lower ? a.template triangularView<Eigen::Lower>().solveInPlace(sides)
          : a.template triangularView<Eigen::Upper>().solveInPlace(sides);
  }

  /// Numbers whose product is the determinant.
  static std::vector<S> pivots(const M& a) {
    if (a.rows() == 0) return {};
    const Eigen::PartialPivLU<M> factors(a);
    std::vector<S> all(1, S(static_cast<double>(factors.permutationP().determinant())));
    for (std::int64_t i = 0; i < a.rows(); ++i) all.push_back(factors.matrixLU()(i, i));
    return all;
  }

  /// Q if `output` is 0, and else R. `inner` is the extent that they share.
  static M qr(const M& a, int output, std::int64_t inner) {
    if (a.size() == 0) return M::Identity(a.rows(), inner);
    const Eigen::HouseholderQR<M> factors(a);
    if (output == 0) return factors.householderQ() * M::Identity(a.rows(), inner);
    return factors.matrixQR().topRows(inner).template triangularView<Eigen::Upper>();
  }

  /// Of the matrix whose lower triangle is that of `a`: the eigenvalues in ascending order, or the vectors as
  /// columns.
  static bool eigen(const M& a, bool vectors, M& result) {
    const Eigen::SelfAdjointEigenSolver<M> solver(
        a, vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    result = vectors ? M(solver.eigenvectors()) : M(solver.eigenvalues().template cast<S>());
    return succeeded(solver);
  }

  /// S, U or V, as `output` is 0, 1 or 2.
  static M svd(const M& a, int output, bool full) {
    const std::int64_t inner = lesser(a.rows(), a.cols());
    const std::int64_t rows = output == 0 ? inner : output == 1 ? a.rows() : a.cols();
    const std::int64_t columns = output == 0 ? 1 : full ? rows : inner;
    if (a.size() == 0) return M::Identity(rows, columns);
    if (!a.allFinite()) return not_numbers(rows, columns);
    const int wanted[] = {0, full ? Eigen::ComputeFullU : Eigen::ComputeThinU,
                          full ? Eigen::ComputeFullV : Eigen::ComputeThinV};
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored \
    "-Wdeprecated-declarations"  // Eigen 5 wants the options in the type, which would triple the code.
    const Eigen::JacobiSVD<M> factors(a, wanted[output]);
#pragma GCC diagnostic pop
    return output == 0   ? M(factors.singularValues().template cast<S>())
           : output == 1 ? factors.matrixU()
                         : factors.matrixV();
  }
};

/// Transforms `values` in place along an axis of `length` whose entries lie `stride` apart.
template <class Wide>
void transform_axis(std::vector<std::complex<Wide>>& values, std::size_t length, std::size_t stride,
                    bool inverse) {
  if (length < 2) return;
  Eigen::FFT<Wide> fft;
  std::vector<std::complex<Wide>> line(length);
  std::vector<std::complex<Wide>> result(length);
  for (std::size_t number = 0; number < values.size() / length; ++number) {
    std::complex<Wide>* const first = &values[number / stride * stride * length + number % stride];
    for (std::size_t i = 0; i < length; ++i) line[i] = first[i * stride];
    inverse ? fft.inv(result.data(), line.data(), std::ssize(line))
            : fft.fwd(result.data(), line.data(), std::ssize(line));
    for (std::size_t i = 0; i < length; ++i) first[i * stride] = result[i];
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
