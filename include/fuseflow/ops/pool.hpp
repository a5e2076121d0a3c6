// Pools and their gradients. Padding never counts: not toward a maximum, and not toward an average.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/channelwise.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/ops/share_work.hpp"
#include "fuseflow/ops/window.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <int Spatial, bool Twice = false>
struct MaxPoolGradOp;
template <int Spatial>
struct AvgPoolGradOp;

/// The loops of the pools, which serve any number of spatial axes.
struct Pooling {
  template <class T, bool TakesMax>
  FUSEFLOW_NOINLINE static Fault run(const Call& call, const WindowRule& rule) {
    const Image<T> input(rule, call.inputs[0]);
    const Image<T> output(rule, call.output, Image<T>::Use::Write);
    const double cycles = static_cast<double>(rule.channels) *
                          static_cast<double>(rule.axes[1].size * rule.axes[2].size) / typical_lanes;
    share_work(call, rule.batch * rule.pixels_out(), cycles, [&](std::int64_t first, std::int64_t last) {
      if constexpr (TakesMax) {
        FUSEFLOW_WIDEST(
            Channelwise<T>(rule).maxima(first, last, input.data(), output.data(), bottom_value<T>));
      } else {
        FUSEFLOW_WIDEST(Channelwise<T>(rule).means(first, last, input.data(), output.data()));
      }
    });
    return nullptr;
  }

  /// The kernel of MaxPoolGradOp.
  template <class T, bool Twice>
  FUSEFLOW_NOINLINE static Fault route_all(const Call& call, const WindowRule& window) {
    const Image<T> input(window, call.inputs[0]);
    const Image<T> gradient(window, call.inputs[2]);
    const Image<T> result(window, call.output, Image<T>::Use::Write);
    T* const sums = result.zeroed();
    const double cycles = static_cast<double>(window.pixels_out() * window.channels) *
                          static_cast<double>(3 * window.axes[1].size * window.axes[2].size) / typical_lanes;
    // Windows may overlap, so a thread takes whole images.
    share_work(call, window.batch, cycles, [&](std::int64_t first, std::int64_t last) {
      FUSEFLOW_WIDEST(Channelwise<T>(window).template route<Twice>(
          first * window.pixels_out(), last * window.pixels_out(), input.data(), gradient.data(), sums));
    });
    return nullptr;
  }
};

/// `Op::parameters` says where the window's sizes come from.
template <class Op, int Spatial, bool TakesMax>
struct PoolBase : DenseOp {
  static constexpr std::string_view signature = "T -> T";

  template <class T>
  static constexpr bool accepts = TakesMax ? Number<T> : Real<T>;

  static constexpr auto attributes = [] {
    constexpr std::array shared{list_attr("ksize"), list_attr("strides"), window_padding,
                                window_format<Spatial>};
    if constexpr (TakesMax && Spatial == 2) {
      return with_more(shared, list_attr("explicit_paddings"));
    } else {
      return shared;
    }
  }();

  static constexpr WindowRule window(Span<const Dims> parameters, const Dims& image) {
    return {Spatial, Op::parameters, parameters, image};
  }

  static constexpr Inferred shape(const OpArguments& args) {
    const WindowRule rule = window(args.parameters, args.inputs[0]);
    return rule.output(rule.channels);
  }

  static constexpr DeviceKind device_kind = DeviceKind::Window;
  static constexpr std::string_view device_code = TakesMax ? R"(
    T best = bottom<T>();
    window.each_source(at, [&](auto from) { best = maximum(best, x(from)); });
    return best;)"
                                                           : R"(
    T sum = 0;
    const I count = window.each_source(at, [&](auto from) { sum += x(from); });
    if (fabs(sum) < top<T>()) return sum / count;
    sum = 0;
    window.each_source(at, [&](auto from) { sum += x(from) * T(0x1p-32); });
    return sum / count * T(0x1p32);)";

  template <class T, class...>
  static Fault run(const Call& call) {
    return Pooling::run<T, TakesMax>(call, window(call.parameters, call.inputs[0].shape));
  }

  static constexpr auto gradient(auto& op, auto dy, [[maybe_unused]] auto y, auto images) {
    if constexpr (TakesMax) {
      return with_parameters<MaxPoolGradOp<Spatial>>(op, images, y, dy);
    } else {
      return with_shape_of<AvgPoolGradOp<Spatial>>(op, images, dy);
    }
  }
};

template <int Spatial, bool TakesMax>
struct PoolOp : PoolBase<PoolOp<Spatial, TakesMax>, Spatial, TakesMax> {
  static constexpr std::string_view type = Spatial == 2 ? (TakesMax ? "MaxPool" : "AvgPool")
                                           : TakesMax   ? "MaxPool3D"
                                                        : "AvgPool3D";
  static constexpr auto parameters = PoolOp::PoolBase::attributes;
};

struct MaxPoolV2Op : PoolBase<MaxPoolV2Op, 2, true> {
  static constexpr std::string_view type = "MaxPoolV2";
  static constexpr std::string_view signature = "T int32 int32 -> T";
  static constexpr std::array parameters{list_input("ksize"), list_input("strides"), window_padding,
                                         window_format<2>};
};

/// The first greatest element of each window gets its gradient. If `Twice`, the window gets that element's.
template <int Spatial, bool Twice>
struct MaxPoolGradOp : PoolOp<Spatial, true> {
  using Forward = PoolOp<Spatial, true>;
  static constexpr std::string_view type = Spatial == 2 ? (Twice ? "MaxPoolGradGrad" : "MaxPoolGrad")
                                           : Twice      ? "MaxPool3DGradGrad"
                                                        : "MaxPool3DGrad";
  static constexpr std::string_view signature = "T T T -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    if (!Twice) return shape_of_gradient(Forward::shape(args), args.inputs[2], args.inputs[0]);
    return shape_of_gradient(args.inputs[0], args.inputs[2], Forward::shape(args));
  }

  static constexpr std::string_view device_code = Twice ? R"(
    const I source = window.first_greatest(x, at);
    return source < 0 ? T() : z[source];)"
                                                        : R"(
    T sum = 0;
    window.each_user(at, [&](auto user) { sum += window.first_greatest(x, user) == i ? z(user) : T(); });
    return sum;)";

  template <class T, class...>
  static Fault run(const Call& call) {
    return Pooling::route_all<T, Twice>(call, Forward::window(call.parameters, call.inputs[0].shape));
  }

  static constexpr auto gradient(auto& op, auto dz, auto /*z*/, auto images, auto y, auto /*dy*/) {
    return std::tuple{NoGradient{}, NoGradient{},
                      with_parameters<MaxPoolGradOp<Spatial, !Twice>>(op, images, y, dz)};
  }
};

template <int Spatial>
struct AvgPoolGradOp : PoolOp<Spatial, false> {
  using Forward = PoolOp<Spatial, false>;
  static constexpr std::string_view type = Spatial == 2 ? "AvgPoolGrad" : "AvgPool3DGrad";
  static constexpr std::string_view signature = "int32 T -> T";
  static constexpr auto parameters = with_more(Forward::parameters, list_input("orig_input_shape", 0));

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred image = requested_shape(args.parameters.back());
    return shape_of_gradient(Forward::shape({{&image.shape, 1}, args.parameters}), args.inputs[0], image);
  }

  static constexpr DeviceKind device_kind = DeviceKind::BackwardWindow;
  static constexpr std::string_view device_code = R"(
    T sum = 0;
    window.each_user(at, [&](auto user) { sum += x(user) / window.each_source(user, [](auto) {}); });
    return sum;)";

  template <class T, class...>
  static Fault run(const Call& call) {
    const WindowRule window = Forward::window(call.parameters, call.output.shape);
    const Image<T> gradient(window, call.inputs[0]);
    const Image<T> result(window, call.output, Image<T>::Use::Write);
    T* const sums = result.zeroed();
    window.for_each_pixel(
        0, window.batch * window.pixels_out(), [&](std::int64_t pixel, Span<const Window::Run> runs) {
          const auto count = static_cast<T>(Window::taps_in(runs));
          window.for_each_tap(runs, [&](std::int64_t target, std::int64_t /*tap*/) {
            for (std::int64_t i = 0; i < window.channels; ++i)
              sums[target * window.channels + i] += gradient.data()[pixel * window.channels + i] / count;
          });
        });
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dz, auto /*z*/, auto /*dy*/) {
    return with_parameters<Forward>(op, dz);
  }
};

template <int Spatial>
using PoolsOver = OpList<PoolOp<Spatial, true>, PoolOp<Spatial, false>, MaxPoolGradOp<Spatial>,
                         MaxPoolGradOp<Spatial, true>, AvgPoolGradOp<Spatial>>;

using PoolOps = OpList<PoolsOver<2>, PoolsOver<3>, MaxPoolV2Op>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

/// Each list has an entry for each spatial axis, or one for them all.
struct PoolOptions {
  std::string_view name = {};
  Dims strides = {};  ///< By default the window's sizes.
  Padding padding = Padding::Valid;
  Paddings explicit_paddings = {};  ///< Only for `max_pool`.
};

namespace detail {
inline namespace FUSEFLOW_ISA {

template <int Spatial, bool TakesMax, DataFormat Format, class X>
constexpr auto pool(const X& x, const Dims& sizes, const PoolOptions& options) {
  const std::tuple shared(per_axis<Format>(sizes, Spatial),
                          per_axis<Format>(options.strides.rank() > 0 ? options.strides : sizes, Spatial),
                          Dims{static_cast<int>(options.padding)}, FormatTag<Format>{});
  if constexpr (Spatial == 2 && TakesMax) {
    return record<PoolOp<2, true>>(
        {options.name, {}},
        std::tuple_cat(shared, std::tuple(flat_margins<Format>(options.explicit_paddings))), x);
  } else {
    return record<PoolOp<Spatial, TakesMax>>({options.name, {}}, shared, x);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The greatest element of each window of `ksize`, in each channel.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto max_pool(const Symbolic auto& x, const Dims& ksize, const PoolOptions& options = {}) {
  return detail::pool<2, true, Format>(x, ksize, options);
}

/// The mean of each window of `ksize`, in each channel.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto avg_pool(const Symbolic auto& x, const Dims& ksize, const PoolOptions& options = {}) {
  return detail::pool<2, false, Format>(x, ksize, options);
}

/// As `max_pool`, with three spatial axes.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto max_pool3d(const Symbolic auto& x, const Dims& ksize, const PoolOptions& options = {}) {
  return detail::pool<3, true, Format>(x, ksize, options);
}

/// As `avg_pool`, with three spatial axes.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto avg_pool3d(const Symbolic auto& x, const Dims& ksize, const PoolOptions& options = {}) {
  return detail::pool<3, false, Format>(x, ksize, options);
}

}  // namespace FUSEFLOW_ISA

namespace nn {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::avg_pool;
using fuseflow::avg_pool3d;
using fuseflow::max_pool;
using fuseflow::max_pool3d;
// NOLINTEND(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
