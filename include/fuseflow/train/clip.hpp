// Clips all of a step's gradients together.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "fuseflow/train/optimizers.hpp"

namespace fuseflow {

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
