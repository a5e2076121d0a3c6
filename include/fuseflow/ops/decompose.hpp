// Decompositions, inverses and determinants of matrices. All axes before the last two are a batch.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/decompose.hpp"
#include "fuseflow/kernel/solve.hpp"
#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/diagonal.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/move_axis.hpp"
#include "fuseflow/ops/several_results.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// An op with `apply(call, a, result)` on each matrix. One that has several results runs once for each that
/// is used.
template <class Op>
struct MatrixOp : DenseOp {
  static constexpr std::string_view signature = "T -> T";
  static constexpr const char* singular = "the matrix is not invertible";

  template <class T>
  static constexpr bool accepts = Real<T> || ComplexNumber<T>;

  /// The batch of `matrices`, and then `result(rows, columns)`.
  static constexpr Inferred each(const Dims& matrices, bool square, const auto& result) {
    if (!matrices.has_rank()) return matrices;
    if (matrices.rank() < 2) return "a matrix needs two axes";
    const std::int64_t rows = last_of(matrices, 2);
    const std::int64_t columns = last_of(matrices);
    if (square && !may_equal(rows, columns)) return "the matrix must be square";
    const std::int64_t side = greater_of(rows, columns);
    return joined_shape(part_of(matrices, 0, matrices.rank() - 2),
                        square ? result(side, side) : result(rows, columns));
  }

  static constexpr Inferred shape(const OpArguments& args) {
    return each(args.inputs[0], true,
                [](std::int64_t rows, std::int64_t columns) { return Dims{rows, columns}; });
  }

  template <class T>
  static Matrix<Precise<T>> matrix_at(const RawView& matrices, std::int64_t offset) {
    const std::int64_t columns = last_of(matrices.shape);
    return Matrix<Precise<T>>::of(last_of(matrices.shape, 2), columns,
                                  [&](auto i, auto j) { return matrices.as<T>()[offset + i * columns + j]; });
  }

  template <class T>
  static void store_matrix(Matrix<Precise<T>>& matrix, T* next) {
    for (const Precise<T> element : matrix.elements()) *next++ = static_cast<T>(element);
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const RawView& input = call.inputs[0];
    const int batch = input.shape.rank() - 2;
    Matrix<Precise<T>> result;
    for (std::int64_t i = 0; i < count_of(input.shape, 0, batch) && !call.workers.is_overdue(); ++i) {
      if (const Fault fault = Op::apply(call, matrix_at<T>(input, i * count_of(input.shape, batch)), result))
        return fault;
      store_matrix(result, call.output.as<T>() + i * count_of(call.output.shape, batch));
    }
    return nullptr;
  }
};

/// What the gradient rules of these ops do to stacks of matrices. All its results have one type.
template <class Helper>
struct MatrixAlgebra {
  constexpr MatrixAlgebra(const Helper& helper, const auto& matrices)
      : op(helper), rank(op.dims(matrices).rank()) {}

  constexpr auto product(auto a, auto b, bool flips_a = false, bool flips_b = false) const {
    return assume(emit_op<BatchMatMulV2Op>(op, std::tuple(flips_a, flips_b, Ints<0>{}, Ints<0>{}), assume(a),
                                           assume(b)));
  }

  template <int Lower, int Upper>
  constexpr auto band(auto x) const {
    return assume(emit_op<MatrixBandPartOp>(op, std::tuple<Ints<Lower>, Ints<Upper>>(), x));
  }

  /// The lower triangle, with half of the diagonal.
  constexpr auto lower_half(auto x) const { return band<-1, 0>(x) - 0.5 * band<0, 0>(x); }

  /// TensorFlow has only the op that needs the rank.
  constexpr auto flipped(auto x) const {
    if (rank < 0) return assume(emit_op<MoveAxisOp>(op, std::tuple(axes<-1>, axes<-2>), x));
    Dims order;
    for (int axis = 0; axis < rank; ++axis) order.push_back(axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    return assume(transpose(x, order));
  }

  const Helper& op;
  int rank;
};

template <class Helper, class X>
MatrixAlgebra(const Helper&, const X&) -> MatrixAlgebra<Helper>;

/// `1 / (values[j] - values[i])`, and 0 where they are equal.
constexpr auto inverse_gaps(auto values) {
  const auto gaps = expand_dims(values, axes<-2>) - expand_dims(values, axes<-1>);
  return where(equal(gaps, 0), 0, 1 / where(equal(gaps, 0), 1, gaps));
}

constexpr std::int64_t lesser_extent(std::int64_t a, std::int64_t b) {
  return a == dyn || b == dyn ? dyn : lesser(a, b);
}

template <bool Triangular>
struct SolveOp;

struct CholeskyOp : MatrixOp<CholeskyOp> {
  static constexpr std::string_view type = "Cholesky";

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    result = cholesky_factor(a, call.workers);
    return nullptr;
  }

  /// As in TensorFlow, it is symmetric.
  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const MatrixAlgebra m(op, x);
    const auto solve = op.template with<SolveOp<true>>(Ints<1>{}, Ints<1>{});
    const auto lopsided = solve(y, m.flipped(solve(y, m.lower_half(m.product(y, dy, true)))));
    return 0.5 * (lopsided + m.flipped(lopsided));
  }
};

struct MatrixInverseOp : MatrixOp<MatrixInverseOp> {
  static constexpr std::string_view type = "MatrixInverse";
  static constexpr std::array parameters{bool_attr("adjoint")};

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    result = Matrix<S>::identity(a.rows(), a.rows());
    LuFactors<S> factors(call.parameters[0][0] != 0 ? a.adjoint() : a, call.workers);
    return factors.solve(result) ? nullptr : singular;
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const MatrixAlgebra m(op, x);
    const bool adjoint = op.flag("adjoint");
    return -m.product(y, m.product(dy, y, adjoint, !adjoint), !adjoint);
  }

  /// The gradient of `factor` times the logarithm of the determinant of `x`.
  static constexpr auto scaled_inverse(const auto& op, auto factor, auto x) {
    return expand_dims(expand_dims(factor, axes<-1>), axes<-1>) *
           emit_op<MatrixInverseOp>(op, std::tuple(Ints<1>{}), x);
  }
};

struct MatrixDeterminantOp : MatrixOp<MatrixDeterminantOp> {
  static constexpr std::string_view type = "MatrixDeterminant";

  static constexpr Inferred shape(const OpArguments& args) {
    return each(args.inputs[0], true, [](std::int64_t, std::int64_t) { return Dims{}; });
  }

  /// The power of two is kept apart, as the product may leave the range of doubles and come back.
  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    S fraction = 1;
    int exponent = 0;
    for (const S pivot : LuFactors<S>(a, call.workers).pivots()) {
      fraction *= pivot;
      int step = 0;
      if (is_finite_number(std::abs(fraction))) std::frexp(std::abs(fraction), &step);
      fraction = times_power_of_two(fraction, -step);
      exponent += step;
    }
    result = {1, 1, times_power_of_two(fraction, exponent)};
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    return MatrixInverseOp::scaled_inverse(op, dy * y, x);
  }
};

struct LogMatrixDeterminantOp : MatrixOp<LogMatrixDeterminantOp> {
  static constexpr std::string_view type = "LogMatrixDeterminant";
  static constexpr std::string_view signature = "T -> sign:T log_abs_determinant:T";
  static constexpr int outputs = 2;
  static constexpr Inferred shape(const OpArguments& args) { return MatrixDeterminantOp::shape(args); }

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    S sign = 1;
    double logarithm = 0;
    for (const S pivot : LuFactors<S>(a, call.workers).pivots()) {
      sign *= pivot == S(0) ? pivot : pivot / std::abs(pivot);
      logarithm += std::log(std::abs(pivot));
    }
    result = {1, 1, call.output_number == 0 ? sign : logarithm};
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return MatrixInverseOp::scaled_inverse(op, dy[1], x);
  }
};

struct QrOp : MatrixOp<QrOp> {
  static constexpr std::string_view type = "Qr";
  static constexpr std::string_view signature = "T -> q:T r:T";
  static constexpr int outputs = 2;
  static constexpr std::array parameters{bool_attr("full_matrices")};

  static constexpr Inferred shape(const OpArguments& args) {
    return each(args.inputs[0], false, [&](std::int64_t rows, std::int64_t columns) {
      const std::int64_t inner = args.parameters[0][0] != 0 ? rows : lesser_extent(rows, columns);
      return args.output == 0 ? Dims{rows, inner} : Dims{inner, columns};
    });
  }

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    const QrFactors<S> factors(a, call.workers);
    const Dims& shape = call.output.shape;
    result = call.output_number == 0 ? factors.q(last_of(shape)) : factors.r(last_of(shape, 2));
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const Dims sides = matrix_axes(op.dims(x), false);
    if (!sides.is_fully_defined() || sides[0] < sides[1] ||
        (op.flag("full_matrices") && sides[0] != sides[1]))
      op.refuse(" unless R is known to be square");
    const MatrixAlgebra m(op, x);
    const auto half = m.lower_half(m.product(y[1], dy[1], false, true) - m.product(dy[0], y[0], true));
    const auto sum = dy[0] + m.product(y[0], half + m.flipped(half));
    return m.flipped(emit_op<SolveOp<true>>(op, std::tuple<Ints<0>, Ints<0>>(), y[1], m.flipped(sum)));
  }
};

struct SelfAdjointEigV2Op : MatrixOp<SelfAdjointEigV2Op> {
  static constexpr std::string_view type = "SelfAdjointEigV2";
  static constexpr std::string_view signature = "T -> e:T v:T";
  static constexpr int outputs = 2;
  static constexpr std::array parameters{bool_attr("compute_v", true)};

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.output == 1 && args.parameters[0][0] == 0) return Dims{0};
    return each(args.inputs[0], true, [&](std::int64_t side, std::int64_t) {
      return args.output == 0 ? Dims{side} : Dims{side, side};
    });
  }

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    return EigenSolver<S>::solve(a, call.output_number == 1, result, call.workers)
               ? nullptr
               : "the eigenvalues did not converge";
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const MatrixAlgebra m(op, x);
    auto v = y[1];
    if (!op.flag("compute_v")) v = op.output(emit_op<SelfAdjointEigV2Op>(op, std::tuple(Ints<1>{}), x), 1);
    auto left = v * expand_dims(dy[0], axes<-2>);
    if (op.has_gradient(1)) left += m.product(v, inverse_gaps(y[0]) * m.product(v, dy[1], true));
    const auto whole = m.product(left, v, false, true);
    return m.lower_half(whole + m.flipped(whole));
  }
};

struct SvdOp : MatrixOp<SvdOp> {
  static constexpr std::string_view type = "Svd";
  static constexpr std::string_view signature = "T -> s:T u:T v:T";
  static constexpr int outputs = 3;
  static constexpr std::array parameters{bool_attr("compute_uv", true), bool_attr("full_matrices")};

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.output > 0 && args.parameters[0][0] == 0) return Dims{0};
    return each(args.inputs[0], false, [&](std::int64_t rows, std::int64_t columns) {
      const std::int64_t inner = lesser_extent(rows, columns);
      const std::int64_t side = args.output == 1 ? rows : columns;
      return args.output == 0 ? Dims{inner} : Dims{side, args.parameters[1][0] != 0 ? side : inner};
    });
  }

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    result =
        singular_part(a, static_cast<SvdPart>(call.output_number), call.parameters[1][0] != 0, call.workers);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const bool is_thin = op.flag("compute_uv") && !op.flag("full_matrices");
    if (!is_thin && (op.has_gradient(1) || op.has_gradient(2))) op.refuse(" for U and V with full_matrices");
    const MatrixAlgebra m(op, x);
    const auto thin = emit_op<SvdOp>(op, std::tuple<Ints<1>, Ints<0>>(), x);
    const auto s = expand_dims(y[0], axes<-2>);
    const auto u = is_thin ? y[1] : op.output(thin, 1);
    const auto v = is_thin ? y[2] : op.output(thin, 2);
    // What the gradient of one factor adds to it, before the product with the other.
    const auto turn = [&](auto factor, auto change) {
      const auto inner = m.product(factor, change, true);
      return m.product(factor, inverse_gaps(square(y[0])) * (inner - m.flipped(inner))) * s +
             (change - m.product(factor, inner)) / s;
    };
    auto dx = m.product(u * expand_dims(dy[0], axes<-2>), v, false, true);
    if (op.has_gradient(1)) dx += m.product(turn(u, dy[1]), v, false, true);
    if (op.has_gradient(2)) dx += m.product(u, turn(v, dy[2]), false, true);
    return dx;
  }
};

/// The batches of the two operands broadcast.
template <bool Triangular>
struct SolveOp : MatrixOp<void> {
  static constexpr std::string_view type = Triangular ? "MatrixTriangularSolve" : "MatrixSolve";
  static constexpr std::string_view signature = "T T -> T";

  static constexpr auto parameters = [] {
    if constexpr (Triangular) {
      return std::array{bool_attr("adjoint"), bool_attr("lower", true)};
    } else {
      return std::array{bool_attr("adjoint")};
    }
  }();

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred matrices = MatrixOp::shape(args);
    const Dims& sides = args.inputs[1];
    if (!matrices.ok() || !all_known(args.inputs)) return matrices.ok() ? Dims::unknown() : matrices;
    if (sides.rank() < 2 || !may_equal(last_of(sides, 2), last_of(matrices.shape)))
      return "the right-hand sides need as many rows as the matrix";
    Dims batch = part_of(sides, 0, sides.rank() - 2);
    if (!broadcast_into(batch, part_of(matrices.shape, 0, matrices.shape.rank() - 2)))
      return "the batch axes do not broadcast";
    return joined_shape(batch, part_of(sides, sides.rank() - 2));
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const int rank = call.output.shape.rank();
    const bool adjoint = call.parameters[0][0] != 0;
    const Dims strides[] = {broadcast_strides(call.inputs[0], rank), broadcast_strides(call.inputs[1], rank),
                            call.output.strides};
    bool solved = true;
    for_each_offsets(part_of(call.output.shape, 0, rank - 2), strides, [&](const std::int64_t* offsets) {
      if (call.workers.is_overdue()) return;
      auto a = matrix_at<T>(call.inputs[0], offsets[0]);
      auto sides = matrix_at<T>(call.inputs[1], offsets[1]);
      if (adjoint) a = a.adjoint();
      if (Triangular) solve_triangular(a, (call.parameters.back()[0] != 0) != adjoint, sides, call.workers);
      if (!Triangular) solved &= LuFactors(std::move(a), call.workers).solve(sides);
      store_matrix(sides, call.output.as<T>() + offsets[2]);
    });
    return solved ? nullptr : singular;
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto matrix, auto rhs) {
    const MatrixAlgebra m(op, matrix);
    const bool adjoint = op.flag("adjoint");
    const auto sides = [&] {
      if constexpr (Triangular) {
        return emit_op<SolveOp>(op, std::tuple(!adjoint, op.flag("lower")), matrix, dy);
      } else {
        return emit_op<SolveOp>(op, std::tuple(!adjoint), matrix, dy);
      }
    }();
    auto outer = -(adjoint ? m.product(y, sides, false, true) : m.product(sides, y, false, true));
    if (Triangular) outer = op.flag("lower") ? m.template band<-1, 0>(outer) : m.template band<0, -1>(outer);
    return std::tuple{op.summed_to(outer, matrix), op.summed_to(sides, rhs)};
  }
};

using DecomposingOps = OpList<CholeskyOp, MatrixInverseOp, MatrixDeterminantOp, LogMatrixDeterminantOp, QrOp,
                              SelfAdjointEigV2Op, SvdOp, SolveOp<false>, SolveOp<true>>;

struct FullMatrices : Ints<1> {};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct SolveOptions {
  std::string_view name = {};
  bool adjoint = false;  ///< Whether to use the matrix's conjugate transpose.
};

struct TriangularSolveOptions {
  std::string_view name = {};
  bool lower = true;
  bool adjoint = false;
};

/// Asks `qr` and `svd` for square factors.
inline constexpr detail::FullMatrices full_matrices{};

inline namespace FUSEFLOW_ISA {

/// The lower factor, from the lower triangle. It is NaN unless the matrix is positive definite.
constexpr auto cholesky(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::CholeskyOp>({options.name, {}}, x);
}

/// The inverse. A singular matrix is an error when the op runs.
constexpr auto matrix_inverse(const Symbolic auto& x, SolveOptions options = {}) {
  return detail::record<detail::MatrixInverseOp>({options.name, {}}, std::tuple(options.adjoint), x);
}

/// The `x` for which `matmul(matrix, x)` is `rhs`. A singular matrix is an error when the op runs.
template <Symbolic A, Symbolic B>
constexpr auto matrix_solve(const A& matrix, const B& rhs, SolveOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::SolveOp<false>>({options.name, {}}, std::tuple(options.adjoint), matrix, rhs);
}

/// As `matrix_solve`, but it reads only one triangle of the matrix, and does not check it.
template <Symbolic A, Symbolic B>
constexpr auto matrix_triangular_solve(const A& matrix, const B& rhs, TriangularSolveOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::SolveOp<true>>({options.name, {}}, std::tuple(options.adjoint, options.lower),
                                               matrix, rhs);
}

/// The determinant of each matrix.
constexpr auto matrix_determinant(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::MatrixDeterminantOp>({options.name, {}}, x);
}

/// A tuple of the determinant's sign and the logarithm of its magnitude.
constexpr auto slogdet(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record_all<detail::LogMatrixDeterminantOp>({options.name, {}}, std::tuple<>(), x);
}

/// A tuple of the eigenvalues, in ascending order, and the eigenvectors as columns. It reads the lower
/// triangle.
constexpr auto self_adjoint_eig(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record_all<detail::SelfAdjointEigV2Op>({options.name, {}}, std::tuple<detail::Ints<1>>(), x);
}

/// A tuple of Q and R.
constexpr auto qr(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record_all<detail::QrOp>({options.name, {}}, std::tuple<detail::Ints<0>>(), x);
}

constexpr auto qr(const Symbolic auto& x, std::same_as<detail::FullMatrices> auto /*full*/,
                  OpOptions options = {}) {
  return detail::record_all<detail::QrOp>({options.name, {}}, std::tuple<detail::Ints<1>>(), x);
}

/// A tuple of S, in descending order, U and V, where `x` is `U diag(S) V*`. For a complex `x`, S is complex
/// too.
constexpr auto svd(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record_all<detail::SvdOp>({options.name, {}}, std::tuple<detail::Ints<1>, detail::Ints<0>>(),
                                           x);
}

constexpr auto svd(const Symbolic auto& x, std::same_as<detail::FullMatrices> auto /*full*/,
                   OpOptions options = {}) {
  return detail::record_all<detail::SvdOp>({options.name, {}}, std::tuple<detail::Ints<1>, detail::Ints<1>>(),
                                           x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
