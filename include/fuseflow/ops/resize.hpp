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

  /// Resizes across first, and keeps the two lines of the images that the last row of the result came from.
  template <class T>
  class RowMaker {
   public:
    RowMaker(const T* images, Span<const Between> columns, std::int64_t channels)
        : images_(images),
          columns_(columns),
          channels_(channels),
          size_(std::ssize(columns) * channels),
          lines_(2 * size_) {}

    /// `image` is the offset of the one that it is in.
    void make(std::int64_t image, const Between y, float* out) {
      const float* const low = line(image + y.low, image + y.high);
      const float* const high = line(image + y.high, image + y.low);
      const std::int64_t size = size_;
      std::int64_t i = 0;
      // A register at a time, until one is not finite.
      for (; i + P::lanes <= size; i += P::lanes) {
        const P values = y.mix<false>(P::load(low + i), P::load(high + i));
        if ((headroom<float>(values) < 0).any()) [[unlikely]]
          break;
        values.store(out + i);
      }
      for (; i < size; ++i) {
        out[i] = y.mix<false>(low[i], high[i]);
        if (headroom<float>(out[i]) < 0) [[unlikely]]
          out[i] = y.mix<true>(huge_at(image + y.low, i), huge_at(image + y.high, i));
      }
    }

   private:
    using P = Register<float>;

    /// The line at an offset of the images, resized across. The `other` one stays if it is there.
    const float* line(std::int64_t offset, std::int64_t other) {
      const int place = held_[0] == offset ? 0 : held_[1] == offset || held_[0] == other ? 1 : 0;
      float* const resized = lines_.data() + place * size_;
      if (std::exchange(held_[place], offset) == offset) return resized;
      const T* const from = images_ + offset;
      const std::int64_t channels = channels_;
      for (float* to = resized; const Between x : columns_) {
        std::int64_t i = 0;
        for (; is_float<T> && i + P::lanes <= channels; i += P::lanes)
          x.mix<false>(P::load(from + x.low + i), P::load(from + x.high + i)).store(to + i);
        for (; i < channels; ++i)
          to[i] = x.mix<false>(static_cast<float>(from[x.low + i]), static_cast<float>(from[x.high + i]));
        to += channels;
      }
      return resized;
    }

    float huge_at(std::int64_t offset, std::int64_t i) const {
      const Between& x = columns_[i / channels_];
      const T* const from = images_ + offset + i % channels_;
      return x.mix<true>(static_cast<float>(from[x.low]), static_cast<float>(from[x.high]));
    }

    const T* images_;
    Span<const Between> columns_;
    std::int64_t channels_;
    std::int64_t size_;  ///< Of a row of the result.
    ScratchVector<float> lines_;
    std::int64_t held_[2] = {-1, -1};  ///< The offsets of those lines.
  };

  template <class, class T>
  static Fault run(const Call& call) {
    const Dims& extents = call.output.shape;
    ScratchVector<Between> columns;
    columns.reserve(static_cast<std::size_t>(extents[2]));
    for (std::int64_t x = 0; x < extents[2]; ++x) columns.emplace_back(call, 2, x);
    const std::int64_t row_size = extents[2] * extents[3], image_size = count_of(call.inputs[0].shape, 1);
    share_work(call, extents[0] * extents[1], static_cast<double>(row_size),
               [&](std::int64_t first, std::int64_t last) {
                 RowMaker<T> rows(call.inputs[0].as<T>(), columns, extents[3]);
                 for (std::int64_t row = first; row < last; ++row)
                   rows.make(row / extents[1] * image_size, {call, 1, row % extents[1]},
                             call.output.as<float>() + row * row_size);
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
