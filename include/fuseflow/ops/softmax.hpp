// Softmax and its logarithm.
#pragma once

#include <string_view>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// An op with `along(logits, axis, naming)`. Its one node stands for that on the last axis.
struct NormalizingOp : ComposedOp {
  static constexpr std::string_view signature = "T -> T";
  static constexpr bool offers_kernels = true;

  template <class T>
  static constexpr bool accepts = Real<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.inputs[0].rank() == 0) return "the logits need at least one axis";
    return args.inputs[0];
  }

  /// The shift cancels, so it needs no gradient.
  static constexpr auto below_maximum(const auto& logits, auto axis) {
    return logits - fuseflow::stop_gradient(fuseflow::reduce_max(logits, axis, keepdims));
  }
};

struct SoftmaxOp : NormalizingOp {
  static constexpr std::string_view type = "Softmax";

  static constexpr auto along(const auto& logits, auto axis, Naming naming) {
    const auto weights = fuseflow::exp(below_maximum(logits, axis));
    return map<RealDivOp>(naming, weights, fuseflow::reduce_sum(weights, axis, keepdims));
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& logits) {
    return along(logits, axes<-1>, {{}, type});
  }

  static constexpr auto gradient(auto& /*op*/, auto dy, auto y, auto /*logits*/) {
    return (dy - reduce_sum(dy * y, axes<-1>, keepdims)) * y;
  }
};

struct LogSoftmaxOp : NormalizingOp {
  static constexpr std::string_view type = "LogSoftmax";

  static constexpr auto along(const auto& logits, auto axis, Naming naming) {
    const auto shifted = below_maximum(logits, axis);
    const auto total = fuseflow::reduce_sum(fuseflow::exp(shifted), axis, keepdims);
    return map<SubOp>(naming, shifted, fuseflow::log(total));
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& logits) {
    return along(logits, axes<-1>, {{}, type});
  }

  static constexpr auto gradient(auto& /*op*/, auto dy, auto y, auto /*logits*/) {
    return dy - reduce_sum(dy, axes<-1>, keepdims) * exp(y);
  }
};

template <class Op, class X>
constexpr auto normalize(const X& logits, OpOptions options) {
  constexpr bool has_axis = shapes_fit<Op, Known<>, X>;
  static_assert(has_axis, "fuseflow: the logits need at least one axis");
  if constexpr (has_axis && check_dtypes<Op, X>()) {
    return build<Op>({options.name, Op::type}, logits);
  } else {
    return logits;
  }
}

template <class Op, class X, class Axis>
constexpr auto normalize(const X& logits, const Axis& axis, OpOptions options) {
  constexpr bool has_axis = may_fit<SumOp, Given<Axis, KeepDims>, X>;
  static_assert(has_axis, "fuseflow: the axis is out of range");
  if constexpr (has_axis && check_dtypes<Op, X>()) {
    const auto scope = X::builder_type::scope({options.name, Op::type}, logits);
    return Op::along(logits, axis, scope.naming());
  } else {
    return logits;
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `exp(x) / reduce_sum(exp(x))` along the last axis, without overflow.
template <Symbolic X>
constexpr auto softmax(const X& logits, OpOptions options = {}) {
  return detail::normalize<detail::SoftmaxOp>(logits, options);
}

template <Symbolic X, detail::AxisArgument Axis = std::int64_t>
constexpr auto softmax(const X& logits, const Axis& axis, OpOptions options = {}) {
  return detail::normalize<detail::SoftmaxOp>(logits, axis, options);
}

/// `log(softmax(x))`, finite even where the softmax underflows.
template <Symbolic X>
constexpr auto log_softmax(const X& logits, OpOptions options = {}) {
  return detail::normalize<detail::LogSoftmaxOp>(logits, options);
}

template <Symbolic X, detail::AxisArgument Axis = std::int64_t>
constexpr auto log_softmax(const X& logits, const Axis& axis, OpOptions options = {}) {
  return detail::normalize<detail::LogSoftmaxOp>(logits, axis, options);
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::log_softmax;
using fuseflow::softmax;

}  // namespace nn
}  // namespace fuseflow
