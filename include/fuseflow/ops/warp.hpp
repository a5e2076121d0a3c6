// The ops that read images at any points: crops, and projective transforms. A warp only says where the points
// are.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/data_format.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/ops/pixels.hpp"
#include "fuseflow/ops/share_work.hpp"

namespace fuseflow {

enum class Interpolation : std::uint8_t { Bilinear, Nearest };

/// What a transform finds outside an image: a constant, its mirror image, its other side, or its edge.
enum class FillMode : std::uint8_t { Constant, Reflect, Wrap, Nearest };

namespace detail {
inline namespace FUSEFLOW_ISA {

/// The two pixels of an axis that a point lies between, and the share of the second. One that is outside is
/// -1.
struct Neighbours {
  Neighbours() = default;

  Neighbours(float place, std::int64_t extent, bool takes_nearest, bool stops_at_whole) {
    const auto inside = [&](float pixel) {
      return pixel >= 0 && pixel < static_cast<float>(extent) ? static_cast<std::int64_t>(pixel) : -1;
    };
    if (!is_finite_number(place)) return;
    const float low = takes_nearest ? std::round(place) : std::floor(place);
    share = takes_nearest ? 0 : place - low;
    pixels = {inside(low), inside(takes_nearest || (stops_at_whole && share == 0) ? low : low + 1)};
  }

  std::array<std::int64_t, 2> pixels = {-1, -1};
  float share = 0;
};

/// Where one pixel of a warp's result comes from.
struct WarpPoint {
  /// The place of a corner's first channel among `images`, or -1 if it is outside.
  std::int64_t corner(const Dims& images, int below, int right) const {
    const std::int64_t row = y.pixels[below], column = x.pixels[right];
    return row < 0 || column < 0 ? -1 : ((image * images[1] + row) * images[2] + column) * images[3];
  }

  float weight(int below, int right) const {
    return (below != 0 ? y.share : 1 - y.share) * (right != 0 ? x.share : 1 - x.share);
  }

  /// One channel of the corners: the upper left and right, and then the lower.
  std::array<float, 4> corners(const float* values, const Dims& images, std::int64_t channel,
                               float outside) const {
    std::array<float, 4> all{};
    for (int number = 0; number < 4; ++number) {
      const std::int64_t place = corner(images, number / 2, number % 2);
      all[number] = place >= 0 ? values[place + channel] : outside;
    }
    return all;
  }

  std::int64_t image = 0;
  Neighbours y = {};
  Neighbours x = {};
};

/// Calls `visit(point, pixel)` for these rows of a result of this shape, which count through its batch.
void for_each_point(const auto& warp, const Dims& result, std::int64_t first, std::int64_t last,
                    const auto& visit) {
  for (std::int64_t row = first; row < last; ++row) {
    for (std::int64_t column = 0; column < result[2]; ++column)
      visit(warp.point(row / result[1], row % result[1], column), row * result[2] + column);
  }
}

/// The gradient of the images of a warp, given that of its result.
void spread_back(const auto& warp, const RawView& gradient, const RawView& images) {
  const Floats dy(gradient);
  const std::int64_t channels = images.shape[3];
  ScratchVector<float> sums(static_cast<std::size_t>(images.shape.num_elements()));
  for_each_point(warp, gradient.shape, 0, count_of(gradient.shape, 0, 2),
                 [&](const WarpPoint& point, std::int64_t pixel) {
                   for (int number = 0; number < 4; ++number) {
                     const std::int64_t place = point.corner(images.shape, number / 2, number % 2);
                     if (place >= 0)
                       add_weighted(sums.data() + place, point.weight(number / 2, number % 2),
                                    dy.data() + pixel * channels, channels);
                   }
                 });
  Floats::store(sums, images);
}

/// Boxes whose corners are fractions of an image, each with a grid of points from corner to corner.
struct Crops {
  static constexpr Parameter method = choice_attr("method", "bilinear nearest", 0);

  static constexpr Inferred shape(const Dims& images, const Dims& boxes, const Dims& sources,
                                  const Dims& size) {
    Inferred crops = resized_shape(images, size);
    if (!boxes.is_compatible_with({dyn, 4}) || !sources.is_compatible_with({ranked(boxes, 2)[0]}))
      return "each box needs four numbers, and the number of its image";
    if (crops.ok()) crops.shape[0] = greater_of(ranked(boxes, 2)[0], ranked(sources, 1)[0]);
    return crops;
  }

  Fault check(const Call& call) const {
    for (std::int64_t box = 0; box < crops[0]; ++box) {
      if (sources[box] < 0 || sources[box] >= images[0]) return out_of_range(call, sources[box], images[0]);
      if (!std::all_of(boxes + 4 * box, boxes + 4 * box + 4,
                       [](float edge) { return is_finite_number(edge); }))
        return "a box is not finite";
    }
    return nullptr;
  }

  /// How far along its box a point is, from 0 to 1.
  float progress(int axis, std::int64_t index) const {
    return crops[axis] > 1 ? static_cast<float>(index) / static_cast<float>(crops[axis] - 1) : 0.5F;
  }

  WarpPoint point(std::int64_t box, std::int64_t row, std::int64_t column) const {
    const auto along = [&](int axis, std::int64_t index) {
      const float start = boxes[4 * box + axis - 1], end = boxes[4 * box + axis + 1];
      const auto span = static_cast<float>(images[axis] - 1);
      const float place =
          crops[axis] > 1 ? rounded_product(start, span) +
                                rounded_product(static_cast<float>(index),
                                                (end - start) * span / static_cast<float>(crops[axis] - 1))
                          : 0.5F * (start + end) * span;
      return place >= 0 && place <= span ? Neighbours(place, images[axis], takes_nearest, true)
                                         : Neighbours();
    };
    return {sources[box], along(1, row), along(2, column)};
  }

  Dims images;
  Dims crops;
  const float* boxes;
  const std::int32_t* sources;
  bool takes_nearest;
};

struct CropAndResizeGradImageOp : DenseOp {
  static constexpr std::string_view type = "CropAndResizeGradImage";
  static constexpr std::string_view signature = "float32 float32 int32 int32 -> T=float32";
  static constexpr std::array parameters{list_input("image_size"), Crops::method};

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred images = requested_shape(args.parameters[0]);
    return shape_of_gradient(
        Crops::shape(images.shape, args.inputs[1], args.inputs[2], size_of_images(args.inputs[0])),
        args.inputs[0], images);
  }

  static Fault run_any(const Call& call) {
    const Crops crops{call.output.shape, call.inputs[0].shape, call.inputs[1].as<float>(),
                      call.inputs[2].as<std::int32_t>(), call.parameters[1][0] != 0};
    if (const Fault fault = crops.check(call)) return fault;
    spread_back(crops, call.inputs[0], call.output);
    return nullptr;
  }
};

struct CropAndResizeGradBoxesOp : DenseOp {
  static constexpr std::string_view type = "CropAndResizeGradBoxes";
  static constexpr std::string_view signature = "float32 T float32 int32 -> float32";
  static constexpr std::array parameters{Crops::method};

  static constexpr Inferred shape(const OpArguments& args) {
    return shape_of_gradient(
        Crops::shape(args.inputs[1], args.inputs[2], args.inputs[3], size_of_images(args.inputs[0])),
        args.inputs[0], ranked(args.inputs[2], 2));
  }

  static Fault run_any(const Call& call) {
    const Crops crops{call.inputs[1].shape, call.inputs[0].shape, call.inputs[2].as<float>(),
                      call.inputs[3].as<std::int32_t>(), call.parameters[0][0] != 0};
    if (const Fault fault = crops.check(call)) return fault;
    const Floats images(call.inputs[1]);
    const Dims& size = crops.crops;
    clear(call.output);
    if (size[3] == 0) return nullptr;
    for_each_point(crops, size, 0, size[0] * size[1], [&](const WarpPoint& point, std::int64_t pixel) {
      float slopes[2] = {};
      for (std::int64_t channel = 0; channel < size[3]; ++channel) {
        const auto [a, b, c, d] = point.corners(images.data(), crops.images, channel, 0);
        const float dy = call.inputs[0].as<float>()[pixel * size[3] + channel];
        slopes[0] += dy * ((1 - point.x.share) * (c - a) + point.x.share * (d - b));
        slopes[1] += dy * ((1 - point.y.share) * (b - a) + point.y.share * (d - c));
      }
      float* const box = call.output.as<float>() + pixel / (size[1] * size[2]) * 4;
      for (int axis = 1; axis <= 2; ++axis) {
        const float slope = slopes[axis - 1] * static_cast<float>(crops.images[axis] - 1);
        const float progress = crops.progress(axis, axis == 1 ? pixel / size[2] % size[1] : pixel % size[2]);
        box[axis - 1] += slope * (1 - progress);
        box[axis + 1] += slope * progress;
      }
    });
    return nullptr;
  }
};

struct CropAndResizeOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "CropAndResize";
  static constexpr std::string_view signature = "T float32 int32 int32 -> float32";
  static constexpr std::array parameters{list_input("crop_size"), Crops::method,
                                         real_attr("extrapolation_value", 0)};

  template <class...>
  using Output = float;

  static constexpr Inferred shape(const OpArguments& args) {
    return Crops::shape(args.inputs[0], args.inputs[1], args.inputs[2], args.parameters[0]);
  }

  static Fault run_any(const Call& call) {
    const Dims& size = call.output.shape;
    const Crops crops{call.inputs[0].shape, size, call.inputs[1].as<float>(),
                      call.inputs[2].as<std::int32_t>(), call.parameters[1][0] != 0};
    if (const Fault fault = crops.check(call)) return fault;
    const Floats images(call.inputs[0]);
    const auto fill = [&](const WarpPoint& point, std::int64_t pixel) {
      float* const out = call.output.as<float>() + pixel * size[3];
      if (point.corner(crops.images, 0, 0) < 0)
        return void(std::fill_n(out, size[3], real_value(call.parameters[2][0])));
      const auto corner = [&](int below, int right) {
        return images.data() + point.corner(crops.images, below, right);
      };
      const float *a = corner(0, 0), *b = corner(0, 1), *c = corner(1, 0), *d = corner(1, 1);
      if (crops.takes_nearest) return void(std::copy_n(a, size[3], out));
      for (std::int64_t i = 0; i < size[3]; ++i) {
        const float top = a[i] + (b[i] - a[i]) * point.x.share;
        out[i] = top + (c[i] + (d[i] - c[i]) * point.x.share - top) * point.y.share;
      }
    };
    share_work(
        call, size[0] * size[1], static_cast<double>(size[2] * (size[3] + 40)),
        [&](std::int64_t first, std::int64_t last) { for_each_point(crops, size, first, last, fill); });
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto images, auto boxes, auto sources) {
    return std::tuple{
        op.cast_like(with_shape_of<CropAndResizeGradImageOp>(op, images, dy, boxes, sources), images),
        with_parameters<CropAndResizeGradBoxesOp>(op, dy, images, boxes, sources), NoGradient{}};
  }
};

/// Eight numbers for each image, or for them all: a 3 x 3 matrix, without its last 1, from the result's
/// points to those of the images.
struct Projections {
  static constexpr std::array settings{choice_attr("interpolation", "BILINEAR NEAREST"),
                                       choice_attr("fill_mode", "CONSTANT REFLECT WRAP NEAREST", 0)};

  static constexpr Inferred shape(const Dims& images, const Dims& matrices, const Dims& size) {
    const Inferred result = resized_shape(images, size);
    const bool fits =
        matrices.is_compatible_with({1, 8}) || matrices.is_compatible_with({ranked(result.shape, 4)[0], 8});
    return fits ? result : "there must be eight numbers for each image, or for them all";
  }

  /// Brings a place into an axis as TensorFlow does, whose wrapping counts in periods of one pixel less.
  float folded(float place, std::int64_t extent) const {
    const auto length = static_cast<float>(extent);
    const auto mode = static_cast<FillMode>(chosen[1][0]);
    if (mode == FillMode::Constant || (place >= 0 && place <= length - 1)) return place;
    if (mode == FillMode::Reflect) {
      place -= 2 * length * std::trunc(place / (2 * length));
      place = place < -length   ? place + 2 * length
              : place < 0       ? -place - 1
              : place >= length ? 2 * length - place - 1
                                : place;
    } else if (mode == FillMode::Wrap && extent > 1) {
      place -= length * (std::trunc(place / (length - 1)) - (place < 0 ? 1.F : 0.F));
    }
    return lesser(greater_of(place, 0.F), length - 1);
  }

  bool takes_nearest() const { return chosen[0][0] != 0; }

  WarpPoint point(std::int64_t image, std::int64_t row, std::int64_t column) const {
    const float* const m = matrices.as<float>() + (matrices.shape[0] > 1 ? 8 * image : 0);
    const auto product = [&](int first, float last) {
      return rounded_product(m[first], static_cast<float>(column)) +
             rounded_product(m[first + 1], static_cast<float>(row)) + last;
    };
    const float depth = product(6, 1);
    if (depth == 0) return {};
    const auto along = [&](int axis, int first) {
      return Neighbours(folded(product(first, m[first + 2]) / depth, images[axis]), images[axis],
                        takes_nearest(), false);
    };
    return {image, along(1, 3), along(2, 0)};
  }

  Dims images;
  const RawView& matrices;
  Span<const Dims> chosen;
};

/// The exact gradient, where TensorFlow warps back by the inverse transform. Its operands are the gradient
/// and the matrices.
struct ProjectionGradOp : DenseOp {
  static constexpr std::string_view type = "ImageProjectiveTransformGrad";
  static constexpr std::string_view signature = "dtype float32 int32 -> dtype";
  static constexpr auto parameters = with_more(Projections::settings, list_input("image_size"));

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred images = requested_shape(args.parameters.back());
    return shape_of_gradient(Projections::shape(images.shape, args.inputs[1], size_of_images(args.inputs[0])),
                             args.inputs[0], images);
  }

  static Fault run_any(const Call& call) {
    spread_back(Projections{call.output.shape, call.inputs[1], call.parameters}, call.inputs[0], call.output);
    return nullptr;
  }
};

/// The third version has the value outside the images as another operand. In the second that is 0.
template <int Version>
struct ProjectionOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type =
      Version == 2 ? "ImageProjectiveTransformV2" : "ImageProjectiveTransformV3";
  static constexpr std::string_view signature =
      Version == 2 ? "dtype float32 int32 -> dtype" : "dtype float32 int32 float32 -> dtype";
  static constexpr auto parameters = with_more(Projections::settings, list_input("output_shape", 2));

  static constexpr Inferred shape(const OpArguments& args) {
    if (Version == 3 && args.inputs[2].rank() > 0) return "the fill value must be a scalar";
    return Projections::shape(args.inputs[0], args.inputs[1], args.parameters.back());
  }

  static Fault run_any(const Call& call) {
    const RawView& given = call.inputs[0];
    const Dims& size = call.output.shape;
    const Projections warp{given.shape, call.inputs[1], call.parameters};
    ScratchVector<float> values(static_cast<std::size_t>(size[3]),
                                Version == 3 ? *call.inputs.back().as<float>() : 0);
    std::int64_t in_dtype = 0;  // TensorFlow first converts the fill value to the images' dtype.
    const RawView filler(given.dtype, &in_dtype, {}, {});
    Floats::store({values.data(), 1}, filler);
    const float outside = *Floats(filler).data();
    const Floats images(warp.takes_nearest() ? filler : given);
    const std::int64_t bytes = dtype_size(given.dtype);
    for_each_point(warp, size, 0, size[0] * size[1], [&](const WarpPoint& point, std::int64_t pixel) {
      if (const std::int64_t place = point.corner(given.shape, 0, 0); warp.takes_nearest() && place >= 0)
        return move_bytes(call.output.data + pixel * size[3] * bytes, given.data + place * bytes,
                          size[3] * bytes);
      const auto mix = [](float low, float high, float share) {
        return rounded_product(1 - share, low) + rounded_product(share, high);
      };
      for (std::int64_t channel = 0; channel < size[3] && !warp.takes_nearest(); ++channel) {
        const auto [a, b, c, d] = point.corners(images.data(), given.shape, channel, outside);
        values[channel] = mix(mix(a, b, point.x.share), mix(c, d, point.x.share), point.y.share);
      }
      Floats::store(values, call.output, pixel * size[3]);
    });
    return nullptr;
  }

  /// As in TensorFlow, only the images have a gradient.
  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto images, auto matrices)
    requires(Version == 2)
  {
    return std::tuple{with_shape_of<ProjectionGradOp>(op, images, dy, matrices), NoGradient{}};
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto images, auto matrices, auto /*fill*/) {
    return std::tuple_cat(ProjectionOp<2>::gradient(op, dy, y, images, matrices), std::tuple<NoGradient>());
  }
};

using WarpingOps = OpList<CropAndResizeOp, CropAndResizeGradImageOp, CropAndResizeGradBoxesOp,
                          ProjectionOp<2>, ProjectionOp<3>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct CropOptions {
  std::string_view name = {};
  Interpolation method = Interpolation::Bilinear;
  float extrapolation_value = 0;  ///< For the points outside the image.
};

struct TransformOptions {
  std::string_view name = {};
  Interpolation interpolation = Interpolation::Bilinear;
  FillMode fill_mode = FillMode::Constant;
  float fill_value = 0;
};

inline namespace FUSEFLOW_ISA {

/// A float32 image of `size` for each box, from the image whose number is its entry of the int32 `sources`. A
/// box is four floats: its top, left, bottom and right, as fractions of the image.
template <Symbolic X, Symbolic Boxes, Symbolic Sources, detail::Integers Size = Dims>
  requires(std::same_as<dtype_t<Boxes>, float> && std::same_as<dtype_t<Sources>, std::int32_t>)
constexpr auto crop_and_resize(const X& images, const Boxes& boxes, const Sources& sources, const Size& size,
                               CropOptions options = {}) {
  const Dims method{static_cast<int>(options.method)},
      outside{detail::real_bits(options.extrapolation_value)};
  return detail::record<detail::CropAndResizeOp>({options.name, {}}, std::tie(size, method, outside), images,
                                                 boxes, sources);
}

/// Images of `size`, whose point (x, y) is the old one at `(t0 x + t1 y + t2, t3 x + t4 y + t5) / (t6 x + t7
/// y + 1)`. `transforms` has a row of those eight floats for each image, or one for them all.
template <Symbolic X, Symbolic Transforms, detail::Integers Size = Dims>
  requires std::same_as<dtype_t<Transforms>, float>
constexpr auto projective_transform(const X& images, const Transforms& transforms, const Size& size,
                                    TransformOptions options = {}) {
  const Dims interpolation{static_cast<int>(options.interpolation)},
      mode{static_cast<int>(options.fill_mode)};
  return detail::record<detail::ProjectionOp<3>>({options.name, {}}, std::tie(interpolation, mode, size),
                                                 images, transforms,
                                                 X::builder_type::symbolic(options.fill_value, images));
}

}  // namespace FUSEFLOW_ISA

namespace image {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::crop_and_resize;
using fuseflow::projective_transform;
// NOLINTEND(misc-unused-using-decls)

}  // namespace image
}  // namespace fuseflow
