// The pools and convolutions that only graphs have.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/conv.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/ops/pool.hpp"
#include "fuseflow/ops/resize.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// The row-major place of the first greatest element of each window: within its image, or within the batch.
struct PoolPlacesOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "PoolPlaces";
  static constexpr std::string_view signature = "T -> #Targmax=int64";
  static constexpr auto parameters =
      with_more(PoolOp<2, true>::parameters, bool_attr("include_batch_in_index"));
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& args) { return PoolOp<2, true>::shape(args); }

  template <class, class T>
  static Fault run(const Call& call) {
    const WindowRule window = PoolOp<2, true>::window(call.parameters, call.inputs[0].shape);
    if (window.channels_first) return "the channels must be last";
    if (call.output.dtype == DType::Int32 && !fits<std::int32_t>(call.inputs[0].shape.num_elements()))
      return "the places do not fit int32";
    const T* const values = call.inputs[0].as<T>();
    window.for_each_pixel(
        0, window.batch * window.pixels_out(), [&](std::int64_t pixel, Span<const Window::Run> runs) {
          const std::int64_t start = call.parameters.back()[0] != 0
                                         ? 0
                                         : pixel / window.pixels_out() * window.pixels_in() * window.channels;
          for (std::int64_t channel = 0; channel < window.channels; ++channel) {
            std::int64_t best = -1;
            window.for_each_tap(runs, [&](std::int64_t source, std::int64_t /*tap*/) {
              const std::int64_t place = source * window.channels + channel;
              if (best < 0 || values[place] > values[best]) best = place;
            });
            set_integer(call.output, pixel * window.channels + channel, best - start);
          }
        });
    return nullptr;
  }
};

struct MaxPoolWithArgmaxOp : OnNumbers<ExpandedOp> {
  static constexpr std::string_view type = "MaxPoolWithArgmax";
  static constexpr std::string_view signature = "T -> output:T argmax:#Targmax=int64";
  static constexpr bool has_gradient_of_parts = true;

  template <class T>
  static void expand(Parts<T>& parts) {
    AttrMap in_batch = parts.attrs();
    in_batch.set("include_batch_in_index", true);
    const AnyTensor flat = wire<ReshapeOp>({parts[0], constant({-1})});
    parts.yield(wire<GatherOp>({flat, wire<PoolPlacesOp, T>({parts[0]}, in_batch)}),
                wire<PoolPlacesOp, T>({parts[0]}, parts.attrs()));
  }
};

/// What TensorFlow's `optimize_for_inference` makes of a convolution and the mirroring, and perhaps the
/// bilinear resize, before it.
template <bool Resizes>
struct FusedPadConvOp : OnReals<ExpandedOp> {
  static constexpr std::string_view type = Resizes ? "FusedResizeAndPadConv2D" : "FusedPadConv2D";
  static constexpr std::string_view signature = Resizes ? "T int32 int32 T -> T" : "T int32 T -> T";
  static constexpr bool has_gradient_of_parts = true;

  template <class T>
  static void expand(Parts<T>& parts) {
    AnyTensor images = parts[0];
    if constexpr (Resizes) {
      images = cast<T>(typed<float>(wire<ResizeBilinearOp, T>(
          {images, parts.any(1)}, {{"align_corners", parts.flag("resize_align_corners")}})));
    }
    const AnyTensor padded = wire<MirrorPadOp>({images, parts.any(parts.size() - 2)}, parts.attrs());
    parts.yield(wire<ConvOp<2, false>, T>({padded, parts.any(parts.size() - 1)}, parts.attrs()));
  }
};

using WindowOps = OpList<MaxPoolWithArgmaxOp, FusedPadConvOp<false>, FusedPadConvOp<true>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// A tuple of `max_pool`, and the int64 row-major place of each maximum within its image. The padding is
/// Valid or Same.
template <detail::GraphTensor X>
auto max_pool_with_argmax(const X& x, const Dims& ksize, const PoolOptions& options = {}) {
  using namespace detail;
  const auto per_image_axis = [](const Dims& spatial) {
    return integer_list(per_axis<DataFormat::NHWC>(spatial, 2));
  };
  const AnyTensor maxima = wire<MaxPoolWithArgmaxOp, dtype_t<X>>(
      {x},
      {{"ksize", per_image_axis(ksize)},
       {"strides", per_image_axis(options.strides.rank() > 0 ? options.strides : ksize)},
       {"padding", std::string(window_padding.choice(static_cast<int>(options.padding)))}},
      {options.name, {}});
  return std::tuple{typed<dtype_t<X>, DynamicShape<4>>(maxima),
                    typed<std::int64_t, DynamicShape<4>>(sibling(maxima, 1))};
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::max_pool_with_argmax;  // NOLINT(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
