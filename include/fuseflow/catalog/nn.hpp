// Losses and the gradients of activations, and the family of neural network ops.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "fuseflow/catalog/conv.hpp"
#include "fuseflow/catalog/normalize.hpp"
#include "fuseflow/catalog/pool.hpp"
#include "fuseflow/catalog/resize.hpp"
#include "fuseflow/ops/activation.hpp"
#include "fuseflow/ops/softmax.hpp"
#include "fuseflow/tf/math.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

// These take the gradient first, and then the activation's operand `x` or its result `y`.
struct ReluGradOp : OnNumbers<GradOp> {
  static constexpr std::string_view type = "ReluGrad";
  static constexpr std::string_view device_code = "x * T(y > 0)";
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) { return dy * choose(x > 0, decltype(x)(1), 0); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*dy*/, auto x) {
    return std::tuple{where(x > 0, dz, 0), zeros_like(dz)};
  }
};

struct Relu6GradOp : OnNumbers<GradOp> {
  static constexpr std::string_view type = "Relu6Grad";
  static constexpr std::string_view device_code = "x * T(y > 0 && y < 6)";
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) {
    return dy * choose((x > 0) & (x < 6), decltype(x)(1), 0);
  }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*dy*/, auto x) {
    return std::tuple{where(x > 0, where(x < 6, dz, 0), 0), zeros_like(dz)};
  }
};

struct EluGradOp : GradOp {
  static constexpr std::string_view type = "EluGrad";
  static constexpr std::string_view device_code = "y < 0 ? (y + 1) * x : x";
  FUSEFLOW_INLINE static auto apply(auto dy, auto y) { return choose(y < 0, (y + 1) * dy, dy); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto dy, auto y) {
    return std::tuple{where(y < 0, dz * (y + 1), dz), where(y < 0, dz * dy, 0)};
  }
};

struct SeluGradOp : GradOp {
  static constexpr std::string_view type = "SeluGrad";
  static constexpr std::string_view device_code =
      "x * (y < 0 ? y + T(1.7580993408473768) : T(1.0507009873554805))";
  FUSEFLOW_INLINE static auto apply(auto dy, auto y) {
    return dy * choose(y < 0, y + 1.7580993408473768, 1.0507009873554805);
  }
  static constexpr auto gradient(auto dz, auto /*z*/, auto dy, auto y) {
    return std::tuple{dz * where(y < 0, y + 1.7580993408473768, 1.0507009873554805),
                      where(y < 0, dz * dy, 0)};
  }
};

struct SoftplusGradOp : GradOp {
  static constexpr std::string_view type = "SoftplusGrad";
  static constexpr std::string_view device_code = "x * sigmoid(y)";
  static constexpr bool costly = true;
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) { return dy * pack_sigmoid(x); }
  static constexpr auto gradient(auto dz, auto z, auto /*dy*/, auto x) {
    return std::tuple{dz / (1 + exp(-x)), dz * z / (1 + exp(x))};
  }
};

struct SoftsignGradOp : GradOp {
  static constexpr std::string_view type = "SoftsignGrad";
  static constexpr std::string_view device_code = "x / ((fabs(y) + 1) * (fabs(y) + 1))";
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) { return dy / ((pack_abs(x) + 1) * (pack_abs(x) + 1)); }

  using BackwardOps = OpList<AbsOp, SignOp>;
  static constexpr auto gradient(auto dz, auto z, auto /*dy*/, auto x) {
    return std::tuple{dz / square(1 + abs(x)), -2 * dz * z * sign(x) / (1 + abs(x))};
  }
};

/// `value` where `x` is positive, and else `value * slope`.
struct LeakOp : RealOp {
  static constexpr std::string_view type = "Leak";
  static constexpr std::string_view device_code = "y > 0 ? x : x * z";
  static constexpr Inferred shape(const OpArguments& args) { return same_shape({args.inputs.first(2), {}}); }
  FUSEFLOW_INLINE static auto apply(auto value, auto x, auto slope) {
    return choose(x > 0, value, value * slope);
  }
};

template <bool Gradient>
struct LeakyReluOp : OnReals<ExpandedOp> {
  static constexpr std::string_view type = Gradient ? "LeakyReluGrad" : "LeakyRelu";
  static constexpr std::string_view signature = Gradient ? "T T -> T" : "T -> T";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(wire<LeakOp, T>({parts[0], parts[Gradient ? 1 : 0], constant<T>(parts.real("alpha", 0.2F))}));
  }

  static void backward(auto& b) {
    b.set(0, where(b.input(Gradient ? 1 : 0) > 0, b.dy(), b.dy() * b.real("alpha", 0.2F)));
  }
};

/// Halving first lets the sum of the squares itself pass the largest real.
struct HalfSquareOp : RealOp {
  static constexpr std::string_view type = "HalfSquare";
  static constexpr std::string_view device_code = "x * T(0.5) * x";
  FUSEFLOW_INLINE static auto apply(auto x) { return x * 0.5 * x; }
};

struct L2LossOp : OnReals<ExpandedOp> {
  static constexpr std::string_view type = "L2Loss";
  static constexpr std::string_view signature = "T -> T";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(reduce_sum(map<HalfSquareOp>(OpOptions{}, parts[0])));
  }

  static void backward(auto& b) { b.set(0, b.input() * b.dy()); }
};

/// Marks each row's class, in a matrix of a computed shape.
struct MarkClassesOp : DenseOp {
  static constexpr std::string_view type = "MarkClasses";
  static constexpr std::string_view signature = "#Tlabels int64 -> bool";
  static constexpr std::array parameters{list_input("logits_shape")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims logits = ranked(args.parameters[0], 2);
    if (logits.rank() != 2 || !args.inputs[0].is_compatible_with({logits[0]}))
      return "each row of logits needs one label";
    return logits[1] == 0 && logits[0] != 0 ? "there must be at least one class" : Inferred(logits);
  }

  static constexpr const char* fault = "a label is out of range";
  static constexpr std::string_view device_code =
      "return u64(x[at[0]]) < out.shape[1] ? x[at[0]] == at[1] : fail();";

  static Fault run_any(const Call& call) {
    const std::int64_t classes = call.output.shape[1];
    clear(call.output);
    for (std::int64_t row = 0; row < call.output.shape[0]; ++row) {
      const std::int64_t label = integer_at(call.inputs[0], row);
      if (label < 0 || label >= classes)
        return call.fault(fault, ": ", label, " is not in [0, ", classes, ")");
      call.output.as<bool>()[row * classes + label] = true;
    }
    return nullptr;
  }
};

/// It gives each row's loss, and then that loss's gradient.
template <bool Sparse>
struct CrossEntropyOp : OnReals<ExpandedOp> {
  static constexpr std::string_view type =
      Sparse ? "SparseSoftmaxCrossEntropyWithLogits" : "SoftmaxCrossEntropyWithLogits";
  static constexpr std::string_view signature =
      Sparse ? "T #Tlabels -> loss:T backprop:T" : "T T -> loss:T backprop:T";

  template <class T>
  static void expand(Parts<T>& parts) {
    Tensor<T> logits = parts[0];
    // The dense form's operands broadcast.
    if (!Sparse && !(logits.shape().is_fully_defined() && logits.shape() == parts.any(1).shape()))
      logits = logits + zeros_like(parts[1]);
    logits = shaped(logits, {dyn, dyn});
    const Tensor<T> shifted = logits - reduce_max(logits, axes<1>, keepdims);
    const Tensor<T> weights = exp(shifted);
    const Tensor<T> total = reduce_sum(weights, axes<1>, keepdims);
    const Tensor<T> surprise = log(total) - shifted;
    if constexpr (Sparse) {
      const auto marked = typed<bool>(wire<MarkClassesOp>({parts.any(1), shape_of(logits)}));
      parts.yield(reduce_sum(where(marked, surprise, 0), axes<1>), weights / total - cast<T>(marked));
    } else {
      parts.yield(reduce_sum(parts[1] * surprise, axes<1>), weights / total - parts[1]);
    }
  }

  using BackwardOps = OpList<MaxOp, LogOp>;

  static void backward(auto& b) {
    const auto dy = expand_dims(b.dy(), axes<1>);
    const auto logits = b.spread(b.input(), b.output(1));
    const auto shifted = NormalizingOp::below_maximum(logits, axes<1>);
    const auto surprise = log(reduce_sum(exp(shifted), axes<1>, keepdims)) - shifted;
    auto gradient = dy * b.output(1);
    if (b.has_dy(1))
      gradient += (b.dy(1) - reduce_sum(b.dy(1) * exp(-surprise), axes<1>, keepdims)) * exp(-surprise);
    if (Sparse) return b.set(0, gradient);
    b.set_summed(0, gradient);
    b.set_summed(1, dy * surprise - b.dy(1));
  }
};

template <bool Sparse, class Labels, class Logits>
auto cross_entropy(const Labels& labels, const Logits& logits, OpOptions options) {
  static_assert(may_have_rank(shape_t<Logits>::dims, 2),
                "fuseflow: the logits must be a matrix, with a row for each example");
  using Rows = Shape<ranked(shape_t<Logits>::dims, 2)[0]>;
  return typed<dtype_t<Logits>, Rows>(
      wire<CrossEntropyOp<Sparse>, dtype_t<Logits>>({logits, labels}, {}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

using NnOps = OpList<detail::ActivationOps, detail::SoftmaxOp, detail::LogSoftmaxOp, detail::ReluGradOp,
                     detail::Relu6GradOp, detail::EluGradOp, detail::SeluGradOp, detail::SoftplusGradOp,
                     detail::SoftsignGradOp, detail::LeakyReluOp<false>, detail::LeakyReluOp<true>,
                     detail::L2LossOp, detail::CrossEntropyOp<false>, detail::CrossEntropyOp<true>,
                     detail::NormalizingOps, detail::ConvOps, detail::PoolOps, detail::ResizeBilinearOp,
                     detail::ResizeBilinearGradOp, detail::ResizeNearestNeighborOp>;

/// Half the sum of the squares.
template <detail::GraphTensor X>
auto l2_loss(const X& x, OpOptions options = {}) {
  return detail::typed<dtype_t<X>, Shape<>>(
      detail::wire<detail::L2LossOp, dtype_t<X>>({x}, {}, {options.name, {}}));
}

/// For each row, `-sum(labels * log_softmax(logits))`.
template <detail::GraphTensor Labels, detail::GraphTensor Logits>
auto softmax_cross_entropy_with_logits(const Labels& labels, const Logits& logits, OpOptions options = {}) {
  detail::check_same_dtype<Labels, Logits>();
  static_assert(detail::CompatibleShapes<shape_t<Labels>, shape_t<Logits>>,
                "fuseflow: the labels must have the logits' shape");
  return detail::cross_entropy<false>(labels, logits, options);
}

/// The same, with the number of each row's class. One that is out of range is an error when the op runs.
auto sparse_softmax_cross_entropy_with_logits(const detail::IndexTensor auto& labels,
                                              const detail::GraphTensor auto& logits,
                                              OpOptions options = {}) {
  return detail::cross_entropy<true>(labels, logits, options);
}

/// `-labels * log(sigmoid(logits)) - (1 - labels) * log(1 - sigmoid(logits))`, without overflow.
template <Symbolic Labels, Symbolic Logits>
constexpr auto sigmoid_cross_entropy_with_logits(const Labels& labels, const Logits& logits,
                                                 OpOptions options = {}) {
  const auto scope = Logits::builder_type::scope(detail::Naming{options.name, "logistic_loss"}, logits);
  const auto linear = relu(logits) - logits * labels;
  return detail::map<detail::AddV2Op>(scope.naming(), linear, log1p(exp(-abs(logits))));
}

}  // namespace FUSEFLOW_ISA

namespace nn {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::l2_loss;
using fuseflow::sigmoid_cross_entropy_with_logits;
using fuseflow::softmax_cross_entropy_with_logits;
using fuseflow::sparse_softmax_cross_entropy_with_logits;
// NOLINTEND(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
