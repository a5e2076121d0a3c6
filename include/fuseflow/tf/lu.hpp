// The LU decomposition, whose results have two dtypes.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/decompose.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/ops/lu.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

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
