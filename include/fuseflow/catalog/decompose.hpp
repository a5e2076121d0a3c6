// Decompositions, inverses and determinants of matrices. All axes before the last two are a batch.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/decompose.hpp"
#include "fuseflow/kernel/solve.hpp"
#include "fuseflow/ops/diagonal.hpp"
#include "fuseflow/ops/linalg.hpp"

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

  // For gradient rules.

  static auto band(auto& b, auto x, std::int64_t below, std::int64_t above) {
    return b.op("MatrixBandPart", {x, b.scalar(below), b.scalar(above)});
  }

  /// The lower triangle, with half of the diagonal.
  static auto lower_half(auto& b, auto x) { return band(b, x, -1, 0) - 0.5 * band(b, x, 0, 0); }

  static auto flipped(auto& b, auto x) {
    Dims order;
    for (int rank = b.rank(b.input()), axis = 0; axis < rank; ++axis)
      order.push_back(axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    return transpose(x, order);
  }

  /// `1 / (values[j] - values[i])`, and 0 where they are equal.
  static auto inverse_gaps(auto values) {
    const auto gaps = expand_dims(values, axes<-2>) - expand_dims(values, axes<-1>);
    return where(equal(gaps, 0), 0, 1 / where(equal(gaps, 0), 1, gaps));
  }

  /// The gradient of `factor` times the logarithm of a determinant.
  static auto scaled_inverse(auto& b, auto factor) {
    return expand_dims(expand_dims(factor, axes<-1>), axes<-1>) *
           b.op("MatrixInverse", {b.input()}, {{"adjoint", true}});
  }
};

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

  using BackwardOps = OpList<SolveOp<true>>;

  /// As in TensorFlow, it is symmetric.
  static void backward(auto& b) {
    const auto solve = [&](auto x) {
      return b.op("MatrixTriangularSolve", {b.output(), x}, {{"adjoint", true}});
    };
    const auto gradient = solve(flipped(b, solve(lower_half(b, b.product(b.output(), b.dy(), true)))));
    b.set(0, 0.5 * (gradient + flipped(b, gradient)));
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

  using BackwardOps = OpList<BatchMatMulV2Op>;
  static void backward(auto& b) {
    const bool adjoint = b.flag("adjoint");
    b.set(0, -b.product(b.output(), b.product(b.dy(), b.output(), adjoint, !adjoint), !adjoint));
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

  using BackwardOps = OpList<MatrixInverseOp>;
  static void backward(auto& b) { b.set(0, scaled_inverse(b, b.dy() * b.output())); }
};

struct LogMatrixDeterminantOp : MatrixOp<LogMatrixDeterminantOp> {
  static constexpr std::string_view type = "LogMatrixDeterminant";
  static constexpr std::string_view signature = "T -> sign:T log_abs_determinant:T";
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

  using BackwardOps = OpList<MatrixInverseOp>;
  static void backward(auto& b) { b.set(0, scaled_inverse(b, b.dy(1))); }
};

struct QrOp : MatrixOp<QrOp> {
  static constexpr std::string_view type = "Qr";
  static constexpr std::string_view signature = "T -> q:T r:T";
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

  using BackwardOps = OpList<SolveOp<true>>;

  static void backward(auto& b) {
    const Dims sides = matrix_axes(b.dims(b.input()), false);
    if (!sides.is_fully_defined() || sides[0] < sides[1] || (b.flag("full_matrices") && sides[0] != sides[1]))
      b.refuse(" unless R is known to be square");
    const auto half =
        lower_half(b, b.product(b.output(1), b.dy(1), false, true) - b.product(b.dy(0), b.output(0), true));
    const auto sum = b.dy(0) + b.product(b.output(0), half + flipped(b, half));
    b.set(0, flipped(b, b.op("MatrixTriangularSolve", {b.output(1), flipped(b, sum)}, {{"lower", false}})));
  }
};

struct SelfAdjointEigV2Op : MatrixOp<SelfAdjointEigV2Op> {
  static constexpr std::string_view type = "SelfAdjointEigV2";
  static constexpr std::string_view signature = "T -> e:T v:T";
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

  using BackwardOps = OpList<SelfAdjointEigV2Op, BatchMatMulV2Op, MatrixBandPartOp>;

  static void backward(auto& b) {
    const auto v = b.flag("compute_v", true) ? b.output(1) : b.nth(b.op(type, {b.input()}), 1);
    auto left = v * expand_dims(b.dy(0), axes<-2>);
    if (b.has_dy(1)) left += b.product(v, inverse_gaps(b.output(0)) * b.product(v, b.dy(1), true));
    const auto gradient = b.product(left, v, false, true);
    b.set(0, lower_half(b, gradient + flipped(b, gradient)));
  }
};

struct SvdOp : MatrixOp<SvdOp> {
  static constexpr std::string_view type = "Svd";
  static constexpr std::string_view signature = "T -> s:T u:T v:T";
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

  using BackwardOps = OpList<SvdOp, BatchMatMulV2Op>;

  static void backward(auto& b) {
    const bool is_thin = b.flag("compute_uv", true) && !b.flag("full_matrices");
    if (!is_thin && (b.has_dy(1) || b.has_dy(2))) b.refuse(" for U and V with full_matrices");
    const auto thin = is_thin ? b.output() : b.op(type, {b.input()});
    const auto s = expand_dims(b.output(), axes<-2>);
    const auto u = is_thin ? b.output(1) : b.nth(thin, 1);
    const auto v = is_thin ? b.output(2) : b.nth(thin, 2);
    // What the gradient of one factor adds to it, before the product with the other.
    const auto turn = [&](auto factor, auto gradient) {
      const auto inner = b.product(factor, gradient, true);
      return b.product(factor, inverse_gaps(square(b.output())) * (inner - flipped(b, inner))) * s +
             (gradient - b.product(factor, inner)) / s;
    };
    b.set(0, b.product(u * expand_dims(b.dy(), axes<-2>), v, false, true));
    if (b.has_dy(1)) b.set(0, b.product(turn(u, b.dy(1)), v, false, true));
    if (b.has_dy(2)) b.set(0, b.product(u, turn(v, b.dy(2)), false, true));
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

  using BackwardOps = OpList<SolveOp, BatchMatMulV2Op, MatrixBandPartOp>;

  static void backward(auto& b) {
    AttrMap attrs = b.attrs();
    attrs.set("adjoint", !b.flag("adjoint"));
    const auto sides = b.op(type, {b.input(), b.dy()}, attrs);
    auto matrix = -(b.flag("adjoint") ? b.product(b.output(), sides, false, true)
                                      : b.product(sides, b.output(), false, true));
    if (Triangular) matrix = b.flag("lower", true) ? band(b, matrix, -1, 0) : band(b, matrix, 0, -1);
    b.set(0, b.summed_to(matrix, b.input(0)));
    b.set(1, b.summed_to(sides, b.input(1)));
  }
};

using DecomposingOps = OpList<CholeskyOp, MatrixInverseOp, MatrixDeterminantOp, LogMatrixDeterminantOp, QrOp,
                              SelfAdjointEigV2Op, SvdOp, SolveOp<false>, SolveOp<true>>;

template <class Op, class Parameters, class S, int Output>
struct OutputRule {
  static constexpr Dims dims = Op::shape({{&S::dims, 1}, Parameters::values, Output}).shape;
};

/// A tuple of the results of an op whose flags the types know.
template <class Op, class Flags, int... Output, class X>
auto decomposed(const X& x, OpOptions options) {
  static_assert(shapes_fit<Op, Flags, X>, "fuseflow: the shapes do not suit this op");
  AttrMap attrs;
  for (std::size_t i = 0; i < Flags::values.size(); ++i)
    attrs.set(Op::parameters[i].name, Flags::values[i][0] != 0);
  const AnyTensor first = wire<Op, dtype_t<X>>({x}, attrs, {options.name, {}});
  return std::tuple{
      typed<dtype_t<X>, ShapeFrom<OutputRule<Op, Flags, shape_t<X>, Output>>>(sibling(first, Output))...};
}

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

/// Here and in `matrix_solve`, a singular matrix is an error when the op runs.
constexpr auto matrix_inverse(const Symbolic auto& x, SolveOptions options = {}) {
  return detail::record<detail::MatrixInverseOp>({options.name, {}}, std::tuple(options.adjoint), x);
}

template <Symbolic A, Symbolic B>
constexpr auto matrix_solve(const A& matrix, const B& rhs, SolveOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::SolveOp<false>>({options.name, {}}, std::tuple(options.adjoint), matrix, rhs);
}

template <Symbolic A, Symbolic B>
constexpr auto matrix_triangular_solve(const A& matrix, const B& rhs, TriangularSolveOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::SolveOp<true>>({options.name, {}}, std::tuple(options.adjoint, options.lower),
                                               matrix, rhs);
}

constexpr auto matrix_determinant(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::MatrixDeterminantOp>({options.name, {}}, x);
}

/// A tuple of the determinant's sign and the logarithm of its magnitude.
auto slogdet(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::decomposed<detail::LogMatrixDeterminantOp, detail::Known<>, 0, 1>(x, options);
}

/// A tuple of the eigenvalues, in ascending order, and the eigenvectors as columns. It reads the lower
/// triangle.
auto self_adjoint_eig(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::decomposed<detail::SelfAdjointEigV2Op, detail::Known<detail::Ints<1>>, 0, 1>(x, options);
}

/// A tuple of Q and R.
auto qr(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::decomposed<detail::QrOp, detail::Known<detail::Ints<0>>, 0, 1>(x, options);
}

auto qr(const detail::GraphTensor auto& x, std::same_as<detail::FullMatrices> auto /*full*/,
        OpOptions options = {}) {
  return detail::decomposed<detail::QrOp, detail::Known<detail::Ints<1>>, 0, 1>(x, options);
}

/// A tuple of S, in descending order, U and V, where `x` is `U diag(S) V*`. For a complex `x`, S is complex
/// too.
auto svd(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::decomposed<detail::SvdOp, detail::Known<detail::Ints<1>, detail::Ints<0>>, 0, 1, 2>(x,
                                                                                                     options);
}

auto svd(const detail::GraphTensor auto& x, std::same_as<detail::FullMatrices> auto /*full*/,
         OpOptions options = {}) {
  return detail::decomposed<detail::SvdOp, detail::Known<detail::Ints<1>, detail::Ints<1>>, 0, 1, 2>(x,
                                                                                                     options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
