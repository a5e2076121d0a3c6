// Clips all of a step's gradients together.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "fuseflow/ops/norm.hpp"
#include "fuseflow/train/optimizers.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// A tensor that has each of a gradient's nonzero elements once.
template <class T>
Tensor<T> nonzero_part(const Tensor<T>& gradient) {
  if (!is_sparse(port_of(gradient))) return gradient;
  const SparseGradient<T> sparse(gradient);
  return sparse.totals(sparse.distinct(), sparse.indices);
}

template <class T>
AnyTensor scaled_gradient(const Tensor<T>& gradient, const Tensor<T>& factor) {
  if (!is_sparse(port_of(gradient))) return gradient * factor;
  SparseGradient<T> sparse(gradient);
  sparse.values = sparse.values * factor;
  return sparse.tensor();
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Returns the gradients, all scaled down by one factor if their joint norm is above `clip_norm`, and that
/// norm. They must have dtype T. Sparse gradients stay sparse.
template <class T = float>
auto clip_by_global_norm(std::vector<train::GradientAndVariable> pairs, const detail::Operand auto& clip_norm,
                         OpOptions options = {}) {
  std::vector<Tensor<T>> gradients;
  for (const auto& [gradient, variable] : pairs) {
    if (gradient) gradients.push_back(gradient->template as<T>());
  }
  if (gradients.empty()) detail::fail(Code::InvalidArgument, "there are no gradients to clip");
  const auto scope = detail::GraphBuilder::scope({options.name, "clip_by_global_norm"}, gradients[0]);
  std::vector<Tensor<T, Shape<>>> norms;
  norms.reserve(gradients.size());
  for (const Tensor<T>& gradient : gradients) norms.push_back(norm(detail::nonzero_part(gradient)));
  const Tensor<T, Shape<>> global_norm = norm(stack(norms), {.name = "global_norm"});
  const Tensor<T> factor = clip_norm / maximum(global_norm, clip_norm);
  for (auto next = gradients.begin(); auto& [gradient, variable] : pairs) {
    if (gradient) gradient = detail::scaled_gradient(*next++, factor);
  }
  return std::tuple{std::move(pairs), global_norm};
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
