// Resizing images, which are batch x height x width x channels.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/totals.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/ops/pixels.hpp"
#include "fuseflow/ops/share_work.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Sets each element of the output to the input's at `source(axis, index)` on each axis. Axes from `depth` on
/// are the same in both.
template <class Source>
void remap(const Call& call, int depth, const Source& source) {
  const RawView& input = call.inputs[0];
  const std::int64_t size = dtype_size(input.dtype);
  const Dims from_strides = row_major_strides(input.shape);
  const auto along = [&](const auto& self, int axis, const std::byte* from, std::byte* to) -> void {
    const std::int64_t step = bytes_from(call.output, axis + 1);
    for (std::int64_t index = 0, end = 0; index < call.output.shape[axis]; index = end) {
      const std::int64_t first = source(axis, index);
      end = index + 1;
      if (axis + 1 < depth) {
        self(self, axis + 1, from + first * from_strides[axis] * size, to + index * step);
      } else {
        while (end < call.output.shape[axis] && source(axis, end) == first + end - index) ++end;
        move_bytes(to + index * step, from + first * step, (end - index) * step);
      }
    }
  };
  depth == 0 ? move_bytes(call.output.data, input.data, bytes_from(input, 0))
             : along(along, 0, input.data, call.output.data);
}

/// How many pixels of an axis one pixel of the result stands for.
inline float resize_scale(std::int64_t from, std::int64_t to, bool aligns_corners) {
  const std::int64_t ends = aligns_corners && to > 1 ? 1 : 0;
  return static_cast<float>(from - ends) / static_cast<float>(to - ends);
}

/// Positions are worked out in float, as in TensorFlow, so that the same pixels are chosen.
struct ResizeOp : DenseOp {
  static constexpr std::array parameters{list_input("size"), bool_attr("align_corners"),
                                         bool_attr("half_pixel_centers")};
  static constexpr const char* aligned_and_centered = "corners cannot be aligned with half-pixel centers";

  static constexpr Inferred shape(const OpArguments& args) {
    const bool is_both = args.parameters[1] == Dims{1} && args.parameters[2] == Dims{1};
    return is_both ? aligned_and_centered : resized_shape(args.inputs[0], args.parameters[0]);
  }

  /// Where the output's pixel `index` falls on the input's axis, before any shift back from its center.
  static float position(const Call& call, int axis, std::int64_t index) {
    const float scale =
        resize_scale(call.inputs[0].shape[axis], call.output.shape[axis], call.parameters[1][0] != 0);
    return (static_cast<float>(index) + (call.parameters[2][0] != 0 ? 0.5F : 0.F)) * scale;
  }

  static std::int64_t inside(const Call& call, int axis, float place) {
    return lesser(greater_of<std::int64_t>(static_cast<std::int64_t>(place), 0),
                  call.inputs[0].shape[axis] - 1);
  }
};

struct ResizeNearestNeighborOp : ResizeOp {
  static constexpr std::string_view type = "ResizeNearestNeighbor";
  static constexpr std::string_view signature = "T int32 -> T";
  static constexpr std::string_view device_code = R"(
    for (int axis = 1; axis < 3; ++axis) {
      const Resized<I> resized{x.shape[axis], out.shape[axis], p1[0] != 0, p2[0] != 0};
      const float place = resized.position(at[axis]);
      at[axis] = resized.inside(p1[0] != 0 ? round(place) : place);
    }
    return x(at);)";

  static Fault run_any(const Call& call) {
    remap(call, 3, [&](int axis, std::int64_t index) {
      if (axis == 0) return index;
      const float place = position(call, axis, index);
      return inside(call, axis, call.parameters[1][0] != 0 ? std::round(place) : place);
    });
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto images) {
    return moved_back(op, dy, images);
  }
};

struct ResizeBilinearGradOp;

struct ResizeBilinearOp : OnNumbers<ResizeOp> {
  static constexpr std::string_view type = "ResizeBilinear";
  static constexpr std::string_view signature = "T int32 -> float32";
  static constexpr std::string_view device_code = R"(
    const auto down = Resized<I>{x.shape[1], out.shape[1], p1[0] != 0, p2[0] != 0}.between(at[1]);
    const auto across = Resized<I>{x.shape[2], out.shape[2], p1[0] != 0, p2[0] != 0}.between(at[2]);
    const auto along = [&](I row) {
      return across.mix(x({{at[0], row, across.low, at[3]}}), x({{at[0], row, across.high, at[3]}}));
    };
    return down.mix(along(down.low), along(down.high));)";

  template <class>
  using Output = float;

  struct Between {
    Between(const Call& call, int axis, std::int64_t index) {
      const float place = position(call, axis, index) - (call.parameters[2][0] != 0 ? 0.5F : 0.F);
      const std::int64_t stride = count_of(call.inputs[0].shape, axis + 1);
      low = inside(call, axis, std::floor(place)) * stride;
      high = inside(call, axis, std::ceil(place)) * stride;
      weight = place - std::floor(place);
    }

    /// The form for huge values may round a constant, but `b - a` would overflow.
    template <bool IsHuge, class Floats>
    FUSEFLOW_INLINE Floats mix(Floats a, Floats b) const {
      return IsHuge ? a * (1 - weight) + b * weight : a + (b - a) * weight;
    }

    std::int64_t low;
    std::int64_t high;
    float weight;
  };

  /// `load(offset)` gives a float, or a Pack of adjacent channels.
  template <bool IsHuge>
  FUSEFLOW_INLINE static auto interpolated(const auto& load, const Between& y, const Between& x) {
    const auto along = [&](std::int64_t line) {
      return x.mix<IsHuge>(load(line + x.low), load(line + x.high));
    };
    return y.mix<IsHuge>(along(y.low), along(y.high));
  }

  /// Floats go a register at a time, until one is not finite.
  template <class T>
  static void interpolate_pixel(const T* image, const Between& y, const Between& x, std::int64_t channels,
                                float* out) {
    using P = Register<float>;
    std::int64_t channel = 0;
    for (; is_float<T> && channel + P::lanes <= channels; channel += P::lanes) {
      const P values =
          interpolated<false>([&](std::int64_t at) { return P::load(image + channel + at); }, y, x);
      if ((headroom<float>(values) < 0).any()) [[unlikely]]
        break;
      values.store(out + channel);
    }
    for (; channel < channels; ++channel) {
      const auto load = [&](std::int64_t at) { return static_cast<float>(image[channel + at]); };
      out[channel] = interpolated<false>(load, y, x);
      if (Real<T> && headroom<float>(out[channel]) < 0) [[unlikely]]
        out[channel] = interpolated<true>(load, y, x);
    }
  }

  template <class, class T>
  static Fault run(const Call& call) {
    const Dims& extents = call.output.shape;
    ScratchVector<Between> columns;
    columns.reserve(static_cast<std::size_t>(extents[2]));
    for (std::int64_t x = 0; x < extents[2]; ++x) columns.emplace_back(call, 2, x);
    const std::int64_t row_size = extents[2] * extents[3];
    share_work(call, extents[0] * extents[1], static_cast<double>(row_size),
               [&](std::int64_t first, std::int64_t last) {
                 float* next = call.output.as<float>() + first * row_size;
                 for (std::int64_t row = first; row < last; ++row) {
                   const Between y(call, 1, row % extents[1]);
                   const T* const image =
                       call.inputs[0].as<T>() + row / extents[1] * count_of(call.inputs[0].shape, 1);
                   for (const Between& x : columns)
                     interpolate_pixel(image, y, x, extents[3], std::exchange(next, next + extents[3]));
                 }
               });
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto images) {
    return with_parameters<ResizeBilinearGradOp>(op, dy, images);
  }
};

/// For a tape, which can name the whole shape of another value but not two of its extents.
struct ResizeBilinearLikeOp : ResizeBilinearOp {
  static constexpr Inferred shape(const OpArguments& args) { return args.parameters[0]; }
};

/// Its operands are the gradient and the images.
struct ResizeBilinearGradOp : OnReals<DenseOp> {
  static constexpr std::string_view type = "ResizeBilinearGrad";
  static constexpr std::string_view signature = "float32 T -> T";
  static constexpr std::array parameters{ResizeOp::parameters[1], ResizeOp::parameters[2]};

  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code = R"(
    const auto at = x.coordinates(i);
    const auto down = Resized<I>{out.shape[1], x.shape[1], p0[0] != 0, p1[0] != 0}.between(at[1]);
    const auto across = Resized<I>{out.shape[2], x.shape[2], p0[0] != 0, p1[0] != 0}.between(at[2]);
    const auto along = [&](I row, float share) {
      add_atomically(&out({{at[0], row, across.low, at[3]}}), share * (1 - across.weight));
      add_atomically(&out({{at[0], row, across.high, at[3]}}), share * across.weight);
    };
    along(down.low, x[i] * (1 - down.weight));
    along(down.high, x[i] * down.weight);)";

  template <class... Ts>
  using Output = Last<Ts...>;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims forward[] = {size_of_images(args.inputs[0]), args.parameters[0], args.parameters[1]};
    return shape_of_gradient(ResizeOp::shape({args.inputs.last(1), forward}), args.inputs[0],
                             ranked(args.inputs[1], 4));
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    using Between = ResizeBilinearOp::Between;
    const Dims settings[] = {{}, call.parameters[0], call.parameters[1]};
    const Call forward{call.inputs.last(1), call.inputs[0], settings, 0, {}};
    const Dims& extents = forward.output.shape;
    const float* next = forward.output.as<float>();
    clear(call.output);
    for (std::int64_t row = 0; row < extents[0] * extents[1]; ++row) {
      const Between y(forward, 1, row % extents[1]);
      T* const image = call.output.as<T>() + row / extents[1] * count_of(call.output.shape, 1);
      for (std::int64_t column = 0; column < extents[2]; ++column) {
        const Between x(forward, 2, column);
        for (T* channel = image; channel != image + extents[3]; ++channel, ++next) {
          for (const auto& [line, share] : {std::pair(y.low, 1 - y.weight), std::pair(y.high, y.weight)}) {
            channel[line + x.low] += *next * share * (1 - x.weight);
            channel[line + x.high] += *next * share * x.weight;
          }
        }
      }
    }
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dz, auto /*z*/, auto dy, auto /*images*/) {
    if constexpr (requires { op.extent(dy, 1); }) {
      const auto size = emit_op<PackOp>(op, std::tuple(Ints<0>{}), op.extent(dy, 1), op.extent(dy, 2));
      const std::tuple arguments(size, op.flag("align_corners"), op.flag("half_pixel_centers"));
      return std::tuple{emit_op<ResizeBilinearOp>(op, arguments, dz), NoGradient{}};
    } else {
      return std::tuple{with_shape_of<ResizeBilinearLikeOp>(op, dy, dz), NoGradient{}};
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct ResizeOptions {
  std::string_view name = {};
  bool align_corners = false;       ///< Whether the corner pixels of the input and the output coincide.
  bool half_pixel_centers = false;  ///< Whether their outer edges do.
};

inline namespace FUSEFLOW_ISA {

/// Resizes images to a height and a width, by linear interpolation along each. The result is float32.
template <Symbolic X, detail::Integers Size = Dims>
constexpr auto resize_bilinear(const X& images, const Size& size, ResizeOptions options = {}) {
  return detail::record<detail::ResizeBilinearOp>(
      {options.name, {}}, std::tie(size, options.align_corners, options.half_pixel_centers), images);
}

/// Resizes images to a height and a width, by taking the nearest pixel.
template <Symbolic X, detail::Integers Size = Dims>
constexpr auto resize_nearest_neighbor(const X& images, const Size& size, ResizeOptions options = {}) {
  return detail::record<detail::ResizeNearestNeighborOp>(
      {options.name, {}}, std::tie(size, options.align_corners, options.half_pixel_centers), images);
}

}  // namespace FUSEFLOW_ISA

namespace image {

using fuseflow::resize_bilinear;
using fuseflow::resize_nearest_neighbor;

}  // namespace image
}  // namespace fuseflow
