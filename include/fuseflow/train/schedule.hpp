// The count of training steps, and a learning rate that follows it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/graph/builder.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/variable/variable.hpp"

namespace fuseflow::train {

struct DecayOptions {
  std::string_view name = {};
  bool staircase = false;  ///< Whether it drops only at each multiple of `decay_steps`.
};

inline namespace FUSEFLOW_ISA {

/// The default graph's variable "global_step", which starts at 0 and is not trainable.
inline Variable<std::int64_t, Shape<>> get_or_create_global_step() {
  const std::vector<GraphElement> known = get_collection("global_step");
  if (!known.empty()) return Variable<std::int64_t, Shape<>>(known[0].tensor());
  const ScopeGuard root = name_scope("");
  auto step = variable(std::int64_t{0}, {.name = "global_step", .trainable = false});
  add_to_collection("global_step", step);
  return step;
}

/// `learning_rate * decay_rate ^ (step / decay_steps)`.
template <class T = float, class Step>
Tensor<T, Shape<>> exponential_decay(double learning_rate, const Tensor<Step, Shape<>>& step,
                                     std::int64_t decay_steps, double decay_rate, DecayOptions options = {}) {
  if (decay_steps < 1)
    detail::fail(Code::InvalidArgument, "decay_steps must be at least 1, but is ", decay_steps);
  const auto scope = detail::GraphBuilder::scope({options.name, "ExponentialDecay"}, step);
  Tensor<T, Shape<>> periods = cast<T>(step) / decay_steps;
  if (options.staircase) periods = floor(periods);
  return detail::map<detail::MulOp>(scope.naming(), learning_rate, pow(decay_rate, periods));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::train
