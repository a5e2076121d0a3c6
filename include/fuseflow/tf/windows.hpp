// The pools and convolutions that only graphs have.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/conv.hpp"
#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/pool.hpp"
#include "fuseflow/ops/pool_places.hpp"
#include "fuseflow/ops/resize.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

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
