// The Euclidean norm, and clipping by it.
#pragma once

#include <limits>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// A literal or a tensor as W's.
template <class W, class X>
constexpr auto as_real(const X& operand) {
  if constexpr (Symbolic<X>) {
    return cast<W>(operand);
  } else {
    return static_cast<W>(operand);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `reduce_euclidean_norm` of reals, over all axes. At zero its gradient is NaN.
constexpr auto norm(const Symbolic auto& x, OpOptions options = {}) {
  return detail::build_fold<detail::NormOp>(x, detail::EveryAxis{}, detail::DropDims{},
                                            {detail::Naming{options.name, "norm"}.chosen()});
}

/// `x`, scaled down if its norm is above `clip_norm`, which is positive. The norm need not fit the dtype.
template <Symbolic X, detail::Operand Limit>
constexpr auto clip_by_norm(const X& x, const Limit& clip_norm, OpOptions options = {}) {
  using T = dtype_t<X>;
  if constexpr (!detail::check_dtypes<detail::RealOp, X, decltype(detail::settled<T>(clip_norm))>()) {
    return x;
  } else if constexpr (detail::Narrow<T>) {
    return cast<T>(fuseflow::clip_by_norm(cast<float>(x), detail::as_real<float>(clip_norm)), options);
  } else {
    const auto scope = X::builder_type::scope({options.name, "clip_by_norm"}, x);
    constexpr T headroom = 0x1p-16;
    const auto limit = detail::as_real<T>(clip_norm) * headroom;
    const auto size = maximum(fuseflow::norm(x * headroom), limit);
    // A factor that would underflow is applied in two steps.
    constexpr T least = (std::numeric_limits<T>::min)();
    const auto first = where(limit / size < least, least, T(1));
    return detail::map<detail::MulOp>(scope.naming(), x * first, limit / (size * first));
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
