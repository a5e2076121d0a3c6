// Biases, and normalization by batch and across channels.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/data_format.hpp"
#include "fuseflow/ops/diagonal.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/tf/layout.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Along the last axis.
struct BiasAddOp : AddV2Op {
  static constexpr std::string_view type = "BiasAdd";
  static constexpr std::array parameters{choice_attr("data_format", "NHWC", 0)};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims value = args.inputs[0];
    const Dims bias = ranked(args.inputs[1], 1);
    if (bias.rank() != 1 || value.rank() == 0)
      return "the bias must be a vector, and the value must have an axis";
    if (!value.has_rank()) return value;
    if (!may_equal(last_of(value), bias[0])) return "the bias needs an entry for each channel";
    value[value.rank() - 1] = greater_of(last_of(value), bias[0]);
    return value;
  }
};

/// An op on images whose parts work with the channels last.
struct ChannelsOp : ExpandedOp {
  static constexpr Parameter format = choice_attr("data_format", "NHWC NCHW NDHWC NCDHW", 0);

  template <class T>
  static Tensor<T> to_last(const Parts<T>& parts, const Tensor<T>& x) {
    return parts.parameter(format) % 2 == 0 ? x : move_axis(x, 1, -1);
  }

  template <class T>
  static Tensor<T> from_last(const Parts<T>& parts, const std::type_identity_t<Tensor<T>>& x) {
    return parts.parameter(format) % 2 == 0 ? x : move_axis(x, -1, 1);
  }
};

struct BiasAddGradOp;

struct AnyBiasAddOp : AlsoComplex<OnNumbers<ChannelsOp>> {
  static constexpr std::string_view type = BiasAddOp::type;
  static constexpr std::string_view signature = "T T -> T";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(from_last(parts, typed<T>(wire<BiasAddOp, T>({to_last(parts, parts[0]), parts[1]}))));
  }

  using BackwardOps = OpList<BiasAddGradOp>;

  static void backward(auto& b) {
    const bool is_last = b.attr(format)[0] % 2 == 0;
    const int rank = b.dims(b.input()).rank();
    Dims others;
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != (is_last ? rank - 1 : 1)) others.push_back(axis);
    }
    b.set(0, b.dy());
    if (rank >= 0) return b.set(1, reduce_sum(b.dy(), others));
    b.set(1, b.op("BiasAddGrad", {b.dy()}, {{"data_format", is_last ? "NHWC" : "NCHW"}}));
  }
};

struct BiasAddV1Op : AnyBiasAddOp {
  static constexpr std::string_view type = "BiasAddV1";
};

/// A matrix with a column for each entry of the last axis.
struct AsRowsOp : ViewOp {
  static constexpr std::string_view type = "AsRows";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    if (input.rank() == 0) return "the input needs at least one axis";
    return input.has_rank() ? Dims{count_of(input, 0, input.rank() - 1), last_of(input)} : Dims{dyn, dyn};
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const Dims matrix = shape(args).shape;
    return ReshapeOp::restride({args.inputs, {&matrix, 1}}, layout);
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_shape_of<ReshapeOp>(op, x, dy);
  }
};

struct BiasAddGradOp : AlsoComplex<OnNumbers<ChannelsOp>> {
  static constexpr std::string_view type = "BiasAddGrad";
  static constexpr std::string_view signature = "T -> T";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(reduce_sum(typed<T>(wire<AsRowsOp>({to_last(parts, parts[0])})), axes<0>));
  }

  static constexpr bool has_gradient_of_parts = true;
};

struct BatchNormBase : OnReals<ChannelsOp> {
  template <class T>
  static Tensor<T> images(const Parts<T>& parts, std::size_t input) {
    return to_last(parts, shaped(parts[input], Dims::filled(parts.parameter(format) < 2 ? 4 : 5, dyn)));
  }

  /// An input with an entry for each channel, like the scale.
  template <class T>
  static Tensor<T> per_channel(const Parts<T>& parts, std::size_t input, std::size_t scale) {
    if (parts.any(input).dtype() != dtype_of<T>)
      parts.refuse("expected input ", input, " to be ", dtype_of<T>, ", but got ", parts.any(input).dtype());
    return input == scale ? shaped(parts[input], {dyn}) : shaped_like(parts[input], parts[scale]);
  }

  template <class T>
  static Dims across_pixels(const Tensor<T>& x) {
    return part_of({0, 1, 2, 3}, 0, x.shape().rank() - 1);
  }

  template <class T>
  static Tensor<T> biased(const std::type_identity_t<Tensor<T>>& x,
                          const std::type_identity_t<Tensor<T>>& bias) {
    return typed<T>(wire<BiasAddOp, T>({x, bias}));
  }
};

/// Besides y, it gives the running mean and variance, and then those that the gradient needs.
template <int Version>
struct FusedBatchNormOp : BatchNormBase {
  static constexpr std::string_view type = Version == 1   ? "FusedBatchNorm"
                                           : Version == 2 ? "FusedBatchNormV2"
                                                          : "FusedBatchNormV3";
  static constexpr std::string_view signature =
      Version == 1   ? "T T T T T -> y:T batch_mean:T batch_variance:T reserve_space_1:T reserve_space_2:T"
      : Version == 2 ? "T U U U U -> y:T batch_mean:U batch_variance:U reserve_space_1:U reserve_space_2:U"
                     : "T U U U U -> y:T batch_mean:U batch_variance:U reserve_space_1:U reserve_space_2:U "
                       "reserve_space_3:U";

  template <class T>
  static void expand(Parts<T>& parts) {
    const Tensor<T> x = images(parts, 0);
    const Tensor<T> scale = per_channel(parts, 1, 1);
    const bool trains = parts.flag("is_training", true);
    const Tensor<T> mean =
        trains ? Tensor<T>(reduce_mean(x, across_pixels(x))) : Tensor<T>(identity(per_channel(parts, 3, 1)));
    const Tensor<T> centred = biased<T>(x, -mean);
    const float epsilon = parts.real("epsilon", 1e-4F);
    const auto yield_scaled_by = [&](const Tensor<T>& inverse_deviation) {
      const Tensor<T> factor = shaped_like(scale, mean) * inverse_deviation;
      parts.yield(from_last(parts, biased<T>(centred * factor, per_channel(parts, 2, 1))));
    };

    Tensor<T> variance;
    if (trains) {
      const Tensor<T> count =
          cast<T>(typed<std::int64_t>(size_of(x))) / cast<T>(typed<std::int64_t>(size_of(mean)));
      const Tensor<T> deviation = reduce_euclidean_norm(centred, across_pixels(x)) * rsqrt(count);
      variance = square(deviation);
      yield_scaled_by(inverse_of(deviation, epsilon));
      const float weight = parts.real("exponential_avg_factor", 1);
      const auto running = [&](const Tensor<T>& batch, std::size_t input) {
        return weight == 1 ? batch : Tensor<T>(per_channel(parts, input, 1) * (1 - weight) + batch * weight);
      };
      parts.yield(running(mean, 3), running(variance * (count / maximum(count - 1, 1)), 4));
    } else {
      variance = identity(per_channel(parts, 4, 1));
      yield_scaled_by(rsqrt(variance + epsilon));
      parts.yield(mean, variance);
    }
    parts.yield(mean, variance);
    if (Version == 3) parts.yield(constant<T>(0));
  }

  /// `rsqrt(square(deviation) + epsilon)`, even where the square would overflow.
  static auto inverse_of(const auto& deviation, auto epsilon) {
    const auto excess = maximum(deviation * 0x1p-40, 1);
    return rsqrt(square(deviation / excess) + epsilon) / excess;
  }

  using BackwardOps = OpList<MeanOp, NormOp, MaximumOp>;

  /// As in TensorFlow, only y has a gradient.
  static void backward(auto& b) {
    const std::int64_t layout = b.attr(format)[0];
    const int rank = layout < 2 ? 4 : 5;
    const int channel = layout % 2 == 0 ? rank - 1 : 1;
    const Dims pixels = without_axes(part_of({0, 1, 2, 3, 4}, 0, rank), 1U << channel);
    const auto along = [&](std::size_t input) {
      return reshape(b.input(input), with_inserted(Dims::filled(rank - 1, 1), channel, -1));
    };
    const auto mean = [&](auto values) { return reduce_mean(values, pixels, keepdims); };
    const bool trains = b.flag("is_training", true);
    const auto x = b.cast(b.input(), b.dtype(b.input(1)));
    const auto dy = b.cast(b.dy(), b.dtype(b.input(1)));
    const auto centred = x - (trains ? mean(x) : along(3));
    const double epsilon = b.real("epsilon", 1e-4F);
    const auto deviation = [&] {
      const auto size_of = [&](auto value) {
        return b.cast(b.op("Size", {value}, {{"out_type", DType::Int64}}), b.dtype(x));
      };
      return reduce_euclidean_norm(centred, pixels, keepdims) * rsqrt(size_of(x) / size_of(b.input(1)));
    };
    const auto factor = trains ? inverse_of(deviation(), epsilon) : rsqrt(along(4) + epsilon);
    const auto normal = centred * factor;
    const auto dx = along(1) * factor * (trains ? dy - mean(dy) - normal * mean(dy * normal) : dy);
    b.set(0, b.cast(dx, b.dtype(b.input())));
    b.set(1, reduce_sum(dy * normal, pixels));
    b.set(2, reduce_sum(dy, pixels));
    if (trains) return;
    b.set(3, -reduce_sum(dx, pixels));
    b.set(4, -0.5 * reduce_sum(dx * normal * factor, pixels));
  }
};

template <int Version>
struct FusedBatchNormGradOp : BatchNormBase {
  static constexpr std::string_view type = Version == 1   ? "FusedBatchNormGrad"
                                           : Version == 2 ? "FusedBatchNormGradV2"
                                                          : "FusedBatchNormGradV3";
  static constexpr std::string_view signature =
      Version == 1
          ? "T T T T T -> x_backprop:T scale_backprop:T offset_backprop:T reserve_space_3:T reserve_space_4:T"
      : Version == 2
          ? "T T U U U -> x_backprop:T scale_backprop:U offset_backprop:U reserve_space_3:U reserve_space_4:U"
          : "T T U U U U -> x_backprop:T scale_backprop:U offset_backprop:U reserve_space_4:U "
            "reserve_space_5:U";

  template <class T>
  static void expand(Parts<T>& parts) {
    const Tensor<T> x = images(parts, 1);
    const Tensor<T> dy = shaped_like(images(parts, 0), x);
    const Tensor<T> scale = per_channel(parts, 2, 2);
    const Dims pixels = across_pixels(x);
    const Tensor<T> centred = biased<T>(x, -per_channel(parts, 3, 2));
    const Tensor<T> spread = per_channel(parts, 4, 2) + parts.real("epsilon", 1e-4F);
    const Tensor<T> product = dy * centred;
    Tensor<T> own = dy;
    if (parts.flag("is_training", true))
      own = dy - reduce_mean(dy, pixels) - centred * (reduce_mean(product, pixels) / spread);
    const AnyTensor nothing = constant(AnyArray(dtype_of<T>, {0}));
    parts.yield(from_last(parts, own * (scale * rsqrt(spread))), reduce_sum(product, pixels) * rsqrt(spread),
                reduce_sum(dy, pixels), nothing, nothing);
  }

  static constexpr bool has_gradient_of_parts = true;
};

struct LrnOp : OnReals<DenseOp> {
  static constexpr std::string_view type = "LRN";
  static constexpr std::string_view signature = "T -> T";
  static constexpr std::array parameters{int_attr("depth_radius", 5), real_attr("bias", 1),
                                         real_attr("alpha", 1), real_attr("beta", 0.5F)};

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.parameters[0].has_rank() && args.parameters[0][0] < 0) return "the radius is negative";
    return may_have_rank(args.inputs[0], 4) ? Inferred(ranked(args.inputs[0], 4))
                                            : "the images must have four axes";
  }

  static constexpr std::string_view device_code = R"(
    T sum = 0;
    for (i64 k = maximum(-p0[0], -i64(at[3])); k <= p0[0] && at[3] + k < x.shape[3]; ++k) sum += x[i + k] * x[i + k];
    const T bias = real_value(p1[0]), alpha = real_value(p2[0]), beta = real_value(p3[0]), base = bias + alpha * sum;
    if (fabs(base) >= least_normal(base) && fabs(base) < top<T>()) return x[i] * pow(base, -beta);
    const T scale = from_bits<double>(u64(1023 + (fabs(base) < 1 ? 1 : -1) * (sizeof(T) == 4 ? 86 : 563)) << 52);
    sum = 0;
    for (i64 k = maximum(-p0[0], -i64(at[3])); k <= p0[0] && at[3] + k < x.shape[3]; ++k) sum += x[i + k] * scale * (x[i + k] * scale);
    const T factor = pow(sqrt(bias * scale * scale + alpha * sum) / scale, -beta);
    return x[i] * factor * factor;)";

  /// The same from the root of the base, for a base that is out of range.
  template <class T>
  FUSEFLOW_COLD static T normalized_by_root(T x, Span<const T> neighbours, T bias, T alpha, T beta) {
    const auto wide = [](T value) { return static_cast<double>(value); };
    double root = std::sqrt(wide(bias));
    for (const T neighbour : neighbours) root = std::hypot(root, std::sqrt(wide(alpha)) * wide(neighbour));
    const double factor = std::pow(root, -wide(beta));
    return static_cast<T>(wide(x) * factor * factor);
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const std::int64_t channels = call.output.shape[3];
    const std::int64_t radius = lesser(call.parameters[0][0], channels);
    const auto real = [&](std::size_t number) -> T { return real_value(call.parameters[number][0]); };
    share_work(call, count_of(call.output.shape, 0, 3), static_cast<double>(channels * (2 * radius + 30)),
               [&](std::int64_t first, std::int64_t last) {
                 for (std::int64_t at = first * channels; at < last * channels; at += channels) {
                   const T* const x = call.inputs[0].as<T>() + at;
                   for (std::int64_t channel = 0; channel < channels; ++channel) {
                     const std::int64_t low = greater_of<std::int64_t>(channel - radius, 0);
                     const Span<const T> neighbours(
                         x + low, static_cast<std::size_t>(lesser(channel + radius + 1, channels) - low));
                     T sum = 0;
                     for (const T neighbour : neighbours) sum += neighbour * neighbour;
                     const T base = real(1) + real(2) * sum;
                     const bool in_range =
                         headroom<T>(base) >= 0 &&
                         magnitude_bits(base) >= magnitude_bits((std::numeric_limits<T>::min)());
                     call.output.as<T>()[at + channel] =
                         in_range ? x[channel] * std::pow(base, -real(3))
                                  : normalized_by_root(x[channel], neighbours, real(1), real(2), real(3));
                   }
                 }
               });
    return nullptr;
  }

  using BackwardOps = OpList<PowOp, MatrixBandPartOp, BatchMatMulV2Op>;
  using IndexOps = OpList<MinimumOp>;

  static void backward(auto& b) {
    const auto x = b.input();
    const auto channels = b.extent(x, 3);
    const auto radius = minimum(channels, lesser<std::int64_t>(b.attr(parameters[0])[0], 1 << 30));
    const auto ones =
        b.op("Fill", {b.op("Pack", {channels, channels}), b.cast(b.scalar(1, DType::Int64), b.dtype(x))});
    const auto band = b.op("MatrixBandPart", {ones, radius, radius});
    const double alpha = b.real("alpha", 1);
    const double beta = b.real("beta", 0.5F);
    const auto base = b.real("bias", 1) + alpha * b.product(square(x), band);
    b.set(0, b.dy() * pow(base, -beta) - 2 * alpha * beta * x * b.product(b.dy() * b.output() / base, band));
  }
};

using NormalizingOps = OpList<AnyBiasAddOp, BiasAddV1Op, BiasAddGradOp, FusedBatchNormOp<1>,
                              FusedBatchNormOp<2>, FusedBatchNormOp<3>, FusedBatchNormGradOp<1>,
                              FusedBatchNormGradOp<2>, FusedBatchNormGradOp<3>, LrnOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct BatchNormOptions {
  std::string_view name = {};
  float epsilon = 0.001F;
};

struct LrnOptions {
  std::string_view name = {};
  int depth_radius = 5;
  float bias = 1;
  float alpha = 1;
  float beta = 0.5F;
};

namespace detail {
inline namespace FUSEFLOW_ISA {

template <DataFormat Format, class X, class Scale>
auto batch_norm(const X& x, const Scale& scale, const std::vector<AnyTensor>& more, bool trains,
                const BatchNormOptions& options) {
  const AttrMap attrs{{"epsilon", options.epsilon},
                      {"is_training", trains},
                      {"data_format", Format == DataFormat::NHWC ? "NHWC" : "NCHW"}};
  const AnyTensor y =
      wire<FusedBatchNormOp<3>, dtype_t<X>>({x, scale, more[0], more[1], more[2]}, attrs, {options.name, {}});
  using Each = dtype_t<Scale>;
  return std::tuple{typed<dtype_t<X>, shape_t<X>>(y), typed<Each, shape_t<Scale>>(sibling(y, 1)),
                    typed<Each, shape_t<Scale>>(sibling(y, 2))};
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Adds a vector along the channels.
template <DataFormat Format = DataFormat::NHWC, Symbolic X, Symbolic Bias>
constexpr auto bias_add(const X& x, const Bias& bias, OpOptions options = {}) {
  detail::check_same_dtype<X, Bias>();
  if constexpr (Format == DataFormat::NHWC) {
    return detail::record<detail::BiasAddOp>({options.name, {}}, std::tuple(detail::Ints<0>{}), x, bias);
  } else {
    return detail::typed<dtype_t<X>, shape_t<X>>(detail::wire<detail::AnyBiasAddOp, dtype_t<X>>(
        {x, bias}, {{"data_format", "NCHW"}}, {options.name, {}}));
  }
}

/// Normalizes images of four axes by their own statistics. A tuple of the result, the mean and the unbiased
/// variance.
template <DataFormat Format = DataFormat::NHWC, detail::GraphTensor X, detail::GraphTensor Scale>
auto fused_batch_norm(const X& x, const Scale& scale, const detail::GraphTensor auto& offset,
                      const BatchNormOptions& options = {}) {
  const AnyTensor nothing = detail::tensor_in<dtype_t<Scale>>(x, Dims{});
  return detail::batch_norm<Format>(x, scale, {offset, nothing, nothing}, true, options);
}

/// By the statistics given.
template <DataFormat Format = DataFormat::NHWC, detail::GraphTensor X, detail::GraphTensor Scale>
auto fused_batch_norm(const X& x, const Scale& scale, const detail::GraphTensor auto& offset,
                      const detail::GraphTensor auto& mean, const detail::GraphTensor auto& variance,
                      const BatchNormOptions& options = {}) {
  return detail::batch_norm<Format>(x, scale, {offset, mean, variance}, false, options);
}

/// `x / (bias + alpha * s) ^ beta`, where `s` sums the squares of the channels within `depth_radius`.
constexpr auto local_response_normalization(const Symbolic auto& x, const LrnOptions& options = {}) {
  const std::tuple parameters(Dims{options.depth_radius}, Dims{detail::real_bits(options.bias)},
                              Dims{detail::real_bits(options.alpha)}, Dims{detail::real_bits(options.beta)});
  return detail::record<detail::LrnOp>({options.name, {}}, parameters, x);
}

}  // namespace FUSEFLOW_ISA

namespace nn {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::bias_add;
using fuseflow::fused_batch_norm;
using fuseflow::local_response_normalization;
// NOLINTEND(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
