// Norms, and clipping gradients by them.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "fuseflow/train/optimizers.hpp"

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

/// A tuple of the gradients, all scaled down alike if the norm of them together is above `clip_norm`, and
/// that norm. They must be of T's.
template <class T = float>
auto clip_by_global_norm(std::vector<train::GradientAndVariable> pairs, const detail::Operand auto& clip_norm,
                         OpOptions options = {}) {
  std::vector<Tensor<T>> gradients;
  for (const auto& [gradient, variable] : pairs) {
    if (gradient) gradients.push_back(gradient->template as<T>());
  }
  if (gradients.empty()) detail::fail(Code::InvalidArgument, "there are no gradients to clip");
  const auto scope = detail::GraphBuilder::scope({options.name, "clip_by_global_norm"}, gradients[0]);
  std::vector<Tensor<T, Shape<>>> squares;
  squares.reserve(gradients.size());
  for (const Tensor<T>& gradient : gradients) squares.push_back(reduce_sum(square(gradient)));
  const Tensor<T, Shape<>> global_norm = sqrt(add_n(squares), {.name = "global_norm"});
  const auto factor = clip_norm / maximum(global_norm, clip_norm);
  for (auto next = gradients.begin(); auto& [gradient, variable] : pairs) {
    if (gradient) gradient = *next++ * factor;
  }
  return std::tuple{std::move(pairs), global_norm};
}

}  // namespace fuseflow
