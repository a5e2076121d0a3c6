// The stateless random ops that stand for others, with TensorFlow's bits, and the list of them all.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/kernel/special.hpp"
#include "fuseflow/ops/layout.hpp"
#include "fuseflow/ops/pixels.hpp"
#include "fuseflow/ops/sampling.hpp"
#include "fuseflow/ops/stateless.hpp"
#include "fuseflow/tf/variables.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

struct GetAlgorithmOp : ExpandedOp {
  static constexpr std::string_view type = "StatelessRandomGetAlg";
  static constexpr std::string_view signature = "-> int32";
  static void expand_any(Parts<void>& parts) { parts.yield(constant(1)); }
};

/// Gives the state of a `tf.random.Generator`, and advances it.
struct RngReadAndSkipOp : ExpandedOp {
  static constexpr std::string_view type = "RngReadAndSkip";
  static constexpr std::string_view signature = "resource int32 uint64 -> int64";
  static constexpr bool differentiable = false;

  static void expand_any(Parts<void>& parts) {
    const AnyTensor variable = parts.variable(0, DType::Int64);
    const AnyTensor state = latest_value(variable);
    parts.yield(wire<SliceOp>({state, constant({0}), constant({3})}));
    parts.require(AnyTensor(add_write(op_def<AssignOp>, nullptr, variable,
                                      op_input(wire<SkipAheadOp>({state, parts[1], parts[2]})), {})));
  }
};

template <Variate Kind>
using BothForms = OpList<StatelessRandomOp<Kind, false>, StatelessRandomOp<Kind, true>>;

using StatelessOps =
    OpList<BothForms<Variate::Uniform>, BothForms<Variate::Normal>, BothForms<Variate::Truncated>,
           BothForms<Variate::Bounded>, BothForms<Variate::AnyBits>, GetKeyCounterOp<false>,
           GetKeyCounterOp<true>, GetAlgorithmOp, RngReadAndSkipOp, StatelessGammaOp<false>,
           StatelessGammaOp<true>, StatelessPoissonOp, StatelessBinomialOp, StatelessShuffleOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
