// Random choices, and the family of random ops. Only the stateless ones draw the numbers that TensorFlow
// does.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/graph/random.hpp"
#include "fuseflow/ops/sampling.hpp"
#include "fuseflow/tf/shape.hpp"
#include "fuseflow/tf/stateless.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

inline AttrMap seed_attrs(const AnyTensor& like, std::optional<std::int64_t> seed) {
  const GraphGuard in_graph(state_of(like));
  const Seeds seeds(seed);
  return {{"seed", seeds.graph}, {"seed2", seeds.op}};
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct DropoutOptions {
  std::string_view name = {};
  std::optional<std::int64_t> seed = {};
};

inline namespace FUSEFLOW_ISA {

using RandomOps = OpList<detail::DrawingOps, detail::RandomShuffleOp, detail::MultinomialOp,
                         detail::StatelessOps, detail::StatelessMultinomialOp>;

/// Sets each element to 0 with probability `rate`, and scales the rest to keep the mean. `rate` is a number
/// or a scalar tensor, from 0 to below 1.
template <class T, class S, detail::Operand Rate>
Tensor<T, S> dropout(const Tensor<T, S>& x, const Rate& rate, DropoutOptions options = {}) {
  using namespace detail;
  static_assert(OperandShape<Rate>::rank <= 0, "fuseflow: the rate must be a scalar");
  if constexpr (Scalar<Rate>) {
    if (!(rate >= 0 && rate < 1))
      fail(Code::InvalidArgument, "the rate of dropout must be at least 0, and below 1");
  }
  const GraphGuard in_graph = x.graph().as_default();
  const auto scope = GraphBuilder::scope({options.name, "dropout"}, x);
  const Seeds seeds(options.seed);
  const auto draws = typed<T, S>(wire<RandomUniformOp, T>(
      {shape_of(x)}, {{"dtype", dtype_of<T>}, {"seed", seeds.graph}, {"seed2", seeds.op}}));
  return typed<T, S>(build<SelectOp>(scope.naming(), draws >= rate, x * (1.0 / (1 - rate)), T(0)));
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::dropout;  // NOLINT(misc-unused-using-decls)

}  // namespace nn

struct SeedOptions {
  std::string_view name = {};
  std::optional<std::int64_t> seed = {};
};

inline namespace FUSEFLOW_ISA {

/// The rows of `x` in a random order.
template <detail::GraphTensor X>
auto random_shuffle(const X& x, SeedOptions options = {}) {
  return detail::typed<dtype_t<X>, shape_t<X>>(
      detail::wire<detail::RandomShuffleOp>({x}, detail::seed_attrs(x, options.seed), {options.name, {}}));
}

/// For each row of `logits`, the int64 numbers of `count` classes drawn by its softmax.
template <detail::GraphTensor X, detail::Integers Count>
auto multinomial(const X& logits, const Count& count, SeedOptions options = {}) {
  return detail::typed<std::int64_t, Shape<detail::ranked(shape_t<X>::dims, 2)[0], dyn>>(
      detail::wire<detail::MultinomialOp, dtype_t<X>>(
          {logits, detail::scalar_in<std::int32_t>(logits, count)}, detail::seed_attrs(logits, options.seed),
          {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
