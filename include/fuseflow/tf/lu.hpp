// The LU decomposition, whose results have two dtypes.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/decompose.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Both factors in one matrix, without the ones on the diagonal of the lower.
struct LuFactorsOp : MatrixOp<LuFactorsOp> {
  static constexpr std::string_view type = "LuFactors";

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    const LuFactors<S> factors(a, call.workers);
    result = factors.packed();
    return factors.is_singular() ? singular : nullptr;
  }
};

/// The row of the matrix that each row of the factors' product is.
struct LuRowsOp : MatrixOp<void> {
  static constexpr std::string_view type = "LuRows";
  static constexpr std::string_view signature = "T -> #output_idx_type";

  static constexpr Inferred shape(const OpArguments& args) {
    return each(args.inputs[0], true, [](std::int64_t side, std::int64_t) { return Dims{side}; });
  }

  template <class, class T>
  static Fault run(const Call& call) {
    const std::int64_t side = last_of(call.output.shape);
    for (std::int64_t next = 0; next < call.output.shape.num_elements() && !call.workers.is_overdue();) {
      const LuFactors factors(matrix_at<T>(call.inputs[0], next * side), call.workers);
      if (factors.is_singular()) return singular;
      for (const std::int64_t row : factors.rows()) set_integer(call.output, next++, row);
    }
    return nullptr;
  }
};

struct LuOp : AlsoComplex<OnReals<ExpandedOp>> {
  static constexpr std::string_view type = "Lu";
  static constexpr std::string_view signature = "T -> lu:T p:#output_idx_type=int32";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(wire<LuFactorsOp, T>({parts[0]}),
                wire<LuRowsOp, T>({parts[0]}, {{"output_idx_type", parts.result(1)}}));
  }

  /// That of L U is `inverse(L)' (below(L' dL) + upper(dU U')) inverse(U)'`, where a prime transposes.
  static auto gradient(auto& op, auto dy, auto y, auto x) {
    const MatrixAlgebra m(op, x);
    const auto below = [&](auto all) { return assume(all - m.template band<0, -1>(all)); };
    const auto lower = below(y[0]) + m.template band<0, 0>(ones_like(x));
    const auto upper = m.template band<0, -1>(y[0]);
    const auto middle = below(m.product(lower, below(dy[0]), true)) +
                        m.template band<0, -1>(m.product(m.template band<0, -1>(dy[0]), upper, false, true));
    const auto left = emit_op<SolveOp<true>>(op, std::tuple<Ints<1>, Ints<1>>(), lower, middle);
    const auto both =
        m.flipped(emit_op<SolveOp<true>>(op, std::tuple<Ints<0>, Ints<0>>(), upper, m.flipped(left)));
    return op.added_at(both, emit_op<GatherV2Op>(op, std::tuple(Dims{-2}, Dims{-1}), op.positions(x), y[1]),
                       x);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// A tuple of both factors of each matrix in one, without the ones on the diagonal of the lower, and the
/// int32 row of the matrix that each row of their product is. A run fails if a matrix is singular.
template <detail::GraphTensor X>
auto lu(const X& x, OpOptions options = {}) {
  const AnyTensor factors = detail::wire<detail::LuOp, dtype_t<X>>({x}, {}, {options.name, {}});
  return std::tuple{detail::typed<dtype_t<X>, shape_t<X>>(factors),
                    detail::typed<std::int32_t>(detail::sibling(factors, 1))};
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
