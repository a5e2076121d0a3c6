// The Euclidean norm, and clipping by it.
#pragma once

#include <type_traits>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {

/// The square root of the sum of the squares. At zero its gradient is NaN.
constexpr auto norm(const Symbolic auto& x, OpOptions options = {}) {
  const auto scope = std::remove_cvref_t<decltype(x)>::builder_type::scope({options.name, "norm"}, x);
  return detail::map<detail::SqrtOp>(scope.naming(), reduce_sum(square(x)));
}

/// `x`, scaled down if its norm is above `clip_norm`, which is positive.
constexpr auto clip_by_norm(const Symbolic auto& x, const detail::Operand auto& clip_norm,
                            OpOptions options = {}) {
  const auto scope = std::remove_cvref_t<decltype(x)>::builder_type::scope({options.name, "clip_by_norm"}, x);
  return detail::map<detail::MulOp>(scope.naming(), x,
                                    clip_norm / sqrt(maximum(reduce_sum(square(x)), clip_norm * clip_norm)));
}

}  // namespace fuseflow
