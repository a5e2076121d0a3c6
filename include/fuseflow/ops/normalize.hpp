// Normalization by batch and across channels.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/ops/bias.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/norm.hpp"
#include "fuseflow/ops/several_results.hpp"
#include "fuseflow/ops/shape.hpp"
#include "fuseflow/ops/share_work.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct BatchNormBase : OnReals<ChannelsOp> {
  static constexpr std::array parameters{format, real_attr("epsilon", 1e-4F), bool_attr("is_training", true)};

  using Vector = Shape<dyn>;

  static constexpr int rank_of(const Dims& chosen) { return chosen[0] < 2 ? 4 : 5; }

  /// The shape that all the `images` have if `whole`, and else the one that all the `vectors` have.
  static constexpr Inferred checked(const Dims& chosen, Span<const Dims> images, Span<const Dims> vectors,
                                    bool whole) {
    const Inferred same = same_shape({images, {}});
    if (!same.ok()) return same;
    Dims image = ranked(same.shape, rank_of(chosen));
    if (image.rank() != rank_of(chosen)) return "the images must have the axes that the data format names";
    const int axis = channel_axis(chosen, image.rank());
    for (const Dims& vector : vectors) {
      if (!vector.is_compatible_with({image[axis]})) return "each vector needs an entry for each channel";
      image[axis] = greater_of(image[axis], ranked(vector, 1)[0]);
    }
    return whole ? image : Dims{image[axis]};
  }

  /// The axes before the channels, once those are last.
  static constexpr Dims pixel_axes(const Settings& op) {
    const int rank = rank_of(op.list(format.name));
    return all_but(rank - 1, rank);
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
  static constexpr auto parameters =
      with_more(BatchNormBase::parameters, real_attr("exponential_avg_factor", 1));
  static constexpr int outputs = Version == 3 ? 6 : 5;

  template <int Number, class T, class U, class...>
  using OutputAt = std::conditional_t<Number == 0, T, U>;

  /// Training reads the running statistics only if it updates them.
  static constexpr Inferred shape(const OpArguments& args) {
    const bool reads_statistics = args.parameters[2][0] == 0 || args.parameters[3][0] != real_bits(1);
    const Inferred result = checked(args.parameters[0], args.inputs.first(1),
                                    args.inputs.subspan(1, reads_statistics ? 4 : 2), args.output == 0);
    return result.ok() && args.output == 5 ? Dims{} : result;
  }

  template <class X>
  static constexpr auto compose(const Settings& op, const X& images, const auto& scale, const auto& offset,
                                const auto& given_mean, const auto& given_variance) {
    using T = dtype_t<X>;
    const auto x = to_last(op, images);
    const auto results = [&](const auto& centred, const auto& inverse_deviation, const auto&... statistics) {
      const auto y = from_last(op, biased(centred * (scale * inverse_deviation), offset));
      if constexpr (Version == 3) {
        return std::tuple{y, assume<Vector>(statistics)..., X::builder_type::symbolic(T(0), images)};
      } else {
        return std::tuple{y, assume<Vector>(statistics)...};
      }
    };
    if (!op.flag("is_training")) {
      const auto mean = assume<Vector>(fuseflow::identity(given_mean));
      const auto variance = assume<Vector>(fuseflow::identity(given_variance));
      return results(biased(x, -mean), assume<Vector>(fuseflow::rsqrt(variance + op.real("epsilon"))), mean,
                     variance, mean, variance);
    }

    const auto mean = assume<Vector>(fuseflow::reduce_mean(x, pixel_axes(op)));
    const auto centred = biased(x, -mean);
    const auto count = assume<Shape<>>(size_as<T>(images) / size_as<T>(scale));
    const auto deviation =
        assume<Vector>(fuseflow::reduce_euclidean_norm(centred, pixel_axes(op)) * fuseflow::rsqrt(count));
    const auto variance = assume<Vector>(fuseflow::square(deviation));
    const float weight = op.real("exponential_avg_factor");
    const auto running = [&](const auto& batch, const auto& before) {
      if (weight == 1) return assume<Vector>(batch);
      return assume<Vector>(assume<Vector>(before) * (1 - weight) + batch * weight);
    };
    return results(
        centred, assume<Vector>(inverse_of(deviation, op.real("epsilon"))), running(mean, given_mean),
        running(assume<Vector>(variance * (count / fuseflow::maximum(count - 1, 1))), given_variance), mean,
        variance);
  }

  template <class T>
  static constexpr auto size_as(const auto& x) {
    return fuseflow::cast<T>(fuseflow::size<std::int64_t>(x));
  }

  /// `rsqrt(square(deviation) + epsilon)`, even where the square would overflow.
  static constexpr auto inverse_of(const auto& deviation, auto epsilon) {
    const auto excess = maximum(deviation * 0x1p-40, 1);
    return rsqrt(square(deviation / excess) + epsilon) / excess;
  }

  /// As in TensorFlow, only y has a gradient.
  static constexpr auto gradient(auto& op, auto gradients, auto /*results*/, auto images, auto scale,
                                 auto /*offset*/, auto given_mean, auto given_variance) {
    const int rank = rank_of(op.list(format.name));
    const int channel = channel_axis(op.list(format.name), rank);
    const Dims pixels = all_but(channel, rank);
    const auto along = [&](auto vector) {
      return reshape(vector, with_inserted(Dims::filled(rank - 1, 1), channel, -1));
    };
    const auto mean = [&](auto values) { return reduce_mean(values, pixels, keepdims); };
    const bool trains = op.flag("is_training");
    const auto x = op.cast_like(images, scale);
    const auto dy = op.cast_like(gradients[0], scale);
    const auto centred = x - (trains ? mean(x) : along(given_mean));
    const auto deviation = reduce_euclidean_norm(centred, pixels, keepdims) * rsqrt(op.count(x, scale));
    const auto factor = trains ? inverse_of(deviation, op.real("epsilon"))
                               : rsqrt(along(given_variance) + op.real("epsilon"));
    const auto normal = centred * factor;
    const auto dx = along(scale) * factor * (trains ? dy - mean(dy) - normal * mean(dy * normal) : dy);
    return std::tuple{dx, reduce_sum(dy * normal, pixels), reduce_sum(dy, pixels),
                      trains ? zeros_like(given_mean) : -reduce_sum(dx, pixels),
                      trains ? zeros_like(given_variance) : -0.5 * reduce_sum(dx * normal * factor, pixels)};
  }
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

  /// A product with a band of ones sums the neighbours. Each pixel is first divided by what keeps its squares
  /// finite, which changes nothing else.
  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const auto row = ones_like(reduce_sum(x, axes<0, 1, 2>));
    const auto distance = abs(expand_dims(op.positions(row), axes<1>) - op.positions(row));
    const auto band = where(distance <= lesser<std::int64_t>(op.integer("depth_radius"), 1 << 30), row, 0);
    const auto neighbours = [&](auto values) {
      return emit_op<BatchMatMulV2Op>(op, std::tuple<Ints<0>, Ints<0>, Ints<0>, Ints<0>>(), values, band);
    };
    const auto alpha = static_cast<double>(op.real("alpha"));
    const auto beta = static_cast<double>(op.real("beta"));
    const auto excess = stop_gradient(maximum(reduce_max(abs(x), axes<3>, keepdims) * 0x1p-60, 1));
    const auto scaled = x / excess;
    const auto base = op.real("bias") / excess / excess + alpha * neighbours(square(scaled));
    return dy * (pow(base, -beta) * pow(excess, -beta) * pow(excess, -beta)) -
           2 * alpha * beta * scaled * neighbours(dy * y / base) / excess;
  }
};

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

template <DataFormat Format, bool Trains, class X, class Scale, class... Vectors>
constexpr auto batch_norm(const BatchNormOptions& options, const X& x, const Scale& scale,
                          const Vectors&... vectors) {
  static_assert(std::is_same_v<Widened<dtype_t<X>>, Widened<dtype_t<Scale>>>,
                "fuseflow: the operands have different dtypes; convert one with cast<T>()");
  (check_same_dtype<Scale, Vectors>(), ...);
  const std::tuple parameters(FormatTag<Format>{}, Dims{real_bits(options.epsilon)}, Ints<Trains>{},
                              Ints<real_bits(1)>{});
  const auto all = record_all<FusedBatchNormOp<3>>({options.name, {}}, parameters, x, scale, vectors...);
  return std::tuple{assume<shape_t<X>>(std::get<0>(all)), assume<shape_t<Scale>>(std::get<1>(all)),
                    assume<shape_t<Scale>>(std::get<2>(all))};
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Normalizes images of four axes by their own statistics. A tuple of the result, the mean and the unbiased
/// variance.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto fused_batch_norm(const Symbolic auto& x, const Symbolic auto& scale,
                                const Symbolic auto& offset, const BatchNormOptions& options = {}) {
  // TensorFlow's node takes empty statistics when it trains.
  const auto nothing = detail::sliced(scale, Slice{.stop = 0});
  return detail::batch_norm<Format, true>(options, x, scale, offset, nothing, nothing);
}

/// Normalizes them by the statistics given, which the tuple repeats.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto fused_batch_norm(const Symbolic auto& x, const Symbolic auto& scale,
                                const Symbolic auto& offset, const Symbolic auto& mean,
                                const Symbolic auto& variance, const BatchNormOptions& options = {}) {
  return detail::batch_norm<Format, false>(options, x, scale, offset, mean, variance);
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
using fuseflow::fused_batch_norm;
using fuseflow::local_response_normalization;
// NOLINTEND(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
