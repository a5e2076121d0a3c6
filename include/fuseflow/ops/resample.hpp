// The resizes in which a pixel is a weighted sum along the rows and then along the columns: bicubic, by area,
// and with the kernels of ScaleAndTranslate. A method only says what the weights are.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <string_view>
#include <tuple>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/data_format.hpp"
#include "fuseflow/ops/pixels.hpp"
#include "fuseflow/ops/resize.hpp"
#include "fuseflow/ops/share_work.hpp"

namespace fuseflow {

/// How `scale_and_translate` weighs a pixel by its distance.
enum class ResizeKernel : std::uint8_t {
  Lanczos1,
  Lanczos3,
  Lanczos5,
  Gaussian,
  Box,
  Triangle,
  KeysCubic,
  MitchellCubic
};

namespace detail {
inline namespace FUSEFLOW_ISA {

/// The pixels of one axis that each pixel of the result takes, and their weights.
struct AxisWeights {
  struct Term {
    std::int64_t source;
    float weight;
  };

  Span<const Term> of(std::int64_t pixel) const {
    return {terms.data() + ends[pixel], ends[pixel + 1] - ends[pixel]};
  }

  /// Makes the weights of the pixel that is being added sum to 1. Returns false if they sum to nearly 0.
  bool normalize() {
    float total = 0;
    for (std::size_t i = ends.back(); i < terms.size(); ++i) total += terms[i].weight;
    if (std::abs(total) < 1000 * (std::numeric_limits<float>::min)()) return false;
    for (std::size_t i = ends.back(); i < terms.size(); ++i) terms[i].weight *= 1 / total;
    return true;
  }

  ScratchVector<Term> terms;
  ScratchVector<std::size_t> ends = {0};
};

/// One axis of a resize. `settings` are the method's parameters, and `operands` those besides the images.
struct ResizedAxis {
  float scale() const { return resize_scale(from, to, settings[0][0] != 0); }
  std::int64_t inside(float place) const {
    return place > 0 ? lesser(static_cast<std::int64_t>(lesser(place, 0x1p62F)), from - 1) : 0;
  }

  Span<const Dims> settings;
  Span<const RawView> operands;
  int number;  ///< 0 for the rows.
  std::int64_t from;
  std::int64_t to;
};

struct Bicubic {
  static constexpr std::string_view type = "ResizeBicubic";
  static constexpr std::string_view gradient_type = "ResizeBicubicGrad";
  static constexpr std::array settings{bool_attr("align_corners"), bool_attr("half_pixel_centers")};
  static constexpr bool has_operands = false;

  static constexpr const char* fault = ResizeOp::aligned_and_centered;
  static constexpr std::string_view device_code = R"(
    const bool is_centered = p1[0] != 0;
    if (is_centered && p0[0] != 0) return fail();
    return resampled(x, at, [&](int axis, auto visit) {
      const Resized<I> resized{x.shape[axis], out.shape[axis], p0[0] != 0, is_centered};
      const float place = resized.position(at[axis]) - (is_centered ? 0.5f : 0);
      const float fraction = rint((place - floor(place)) * 1024) / 1024, a = is_centered ? -0.5f : -0.75f;
      float weights[4], total = 0;
      for (int k = 0; k < 4; ++k) {
        const float source = floor(place) + (k - 1);
        const double d = fabs(k - 1 - fraction);
        weights[k] = is_centered && resized.inside(source) != source ? 0
                     : k == 1 || k == 2 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
        total += weights[k];
      }
      for (int k = 0; k < 4; ++k) visit(resized.inside(floor(place) + (k - 1)), weights[k] * (is_centered ? 1 / total : 1));
    });)";

  /// As in TensorFlow, distances are rounded to 1024ths. With half-pixel centers it is Keys's kernel without
  /// the pixels outside, and otherwise a sharper one for which the edge repeats.
  static Fault weigh(const ResizedAxis& axis, std::int64_t pixel, AxisWeights& weights) {
    const bool is_centered = axis.settings[1][0] != 0;
    if (is_centered && axis.settings[0][0] != 0) return fault;
    const float half = is_centered ? 0.5F : 0.F;
    const float place = rounded_product(static_cast<float>(pixel) + half, axis.scale()) - half;
    const float fraction = std::nearbyint((place - std::floor(place)) * 1024) / 1024;
    const double a = is_centered ? -0.5 : -0.75;
    for (int step = -1; step <= 2; ++step) {
      const float source = std::floor(place) + static_cast<float>(step);
      const auto x = static_cast<double>(std::abs(static_cast<float>(step) - fraction));
      const double weight = step == 0 || step == 1 ? ((a + 2) * x - (a + 3)) * x * x + 1
                                                   : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
      const bool is_left_out = is_centered && static_cast<float>(axis.inside(source)) != source;
      weights.terms.push_back({axis.inside(source), is_left_out ? 0 : static_cast<float>(weight)});
    }
    if (is_centered) weights.normalize();
    return nullptr;
  }
};

struct ByArea {
  static constexpr std::string_view type = "ResizeArea";
  static constexpr std::string_view gradient_type = "ResizeAreaGrad";
  static constexpr std::array settings{bool_attr("align_corners")};
  static constexpr bool has_operands = false;

  static constexpr const char* fault = nullptr;
  static constexpr std::string_view device_code = R"(
    return resampled(x, at, [&](int axis, auto visit) {
      const Resized<I> resized{x.shape[axis], out.shape[axis], p0[0] != 0, false};
      const float scale = resized.scale(), start = resized.position(at[axis]), end = resized.position(at[axis] + 1);
      for (I source = start; source < end; ++source) {
        const float edge = source;
        const float covered = edge < start && edge + 1 > end ? scale : minimum(edge + 1, end) - maximum(edge, start);
        visit(resized.inside(edge), covered / scale);
      }
      if (scale == 0) visit(0, 1);
    });)";

  static Fault weigh(const ResizedAxis& axis, std::int64_t pixel, AxisWeights& weights) {
    const float scale = axis.scale();
    const float start = rounded_product(static_cast<float>(pixel), scale);
    const float end = rounded_product(static_cast<float>(pixel + 1), scale);
    for (auto source = static_cast<std::int64_t>(start); static_cast<float>(source) < end; ++source) {
      const auto edge = static_cast<float>(source);
      const float covered =
          edge < start && edge + 1 > end ? scale : lesser(edge + 1, end) - greater_of(edge, start);
      weights.terms.push_back({lesser(source, axis.from - 1), covered / scale});
    }
    if (scale == 0) weights.terms.push_back({0, 1});
    return nullptr;
  }
};

/// Its operands are the scales and the translations of the rows and the columns.
struct ByKernel {
  static constexpr std::string_view type = "ScaleAndTranslate";
  static constexpr std::string_view gradient_type = "ScaleAndTranslateGrad";
  static constexpr std::array settings{
      choice_attr("kernel_type", "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic",
                  1),
      bool_attr("antialias", true)};
  static constexpr bool has_operands = true;

  static constexpr const char* fault = "the scales must be positive and finite";
  static constexpr std::string_view device_code = R"(
    return resampled(x, at, [&](int axis, auto visit) {
      const float radii[] = {1, 3, 5, 1.5f, 1, 1, 2, 2}, radius = radii[p0[0]], step = 1 / y[axis - 1];
      if (!(step > 0 && step < top<float>())) return void(fail());
      const float center = (at[axis] + 0.5f) * step - step * z[axis - 1], width = p1[0] != 0 ? maximum(step, 1) : 1;
      if (!(center >= 0 && center <= x.shape[axis])) return;
      const auto weight_of = [&](I source) -> float {
        const float d = fabs((source + 0.5f - center) * (1 / width)), angle = 3.14159265f * d;
        return d >= radius ? 0 : p0[0] == 3 ? exp(-2 * d * d) : p0[0] == 4 ? (d < 0.5f) + (d == 0.5f) * 0.5f : p0[0] == 5 ? 1 - d
               : p0[0] == 6 ? (d < 1 ? (1.5f * d - 2.5f) * d * d + 1 : ((2.5f - 0.5f * d) * d - 4) * d + 2)
               : p0[0] == 7 ? (d < 1 ? (21 * d - 36) * d * d + 16 : ((36 - 7 * d) * d - 60) * d + 32) / 18
               : d <= 1e-3f ? 1 : radius * sin(angle) * sin(angle / radius) / (angle * angle);
      };
      const Resized<I> resized{x.shape[axis], out.shape[axis]};
      const I first = resized.inside(ceil(center - radius * width - 0.5f));
      const I last = resized.inside(floor(center + radius * width - 0.5f));
      float total = 0;
      for (I source = first; source <= last; ++source) total += weight_of(source);
      if (fabs(total) < 1000 * least_normal(total)) return;
      for (I source = first; source <= last; ++source) visit(source, weight_of(source) * (1 / total));
    });)";

  static constexpr float radii[] = {1, 3, 5, 1.5F, 1, 1, 2, 2};

  static float weight_at(ResizeKernel kernel, float x) {
    const float radius = radii[static_cast<int>(kernel)];
    const float angle = std::numbers::pi_v<float> * x;
    if (x >= radius) return 0;
    switch (kernel) {
      case ResizeKernel::Gaussian:
        return std::exp(-2 * x * x);
      case ResizeKernel::Box:
        return x < 0.5F ? 1 : x == 0.5F ? 0.5F : 0;
      case ResizeKernel::Triangle:
        return 1 - x;
      case ResizeKernel::KeysCubic:
        return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : ((2.5F - 0.5F * x) * x - 4) * x + 2;
      case ResizeKernel::MitchellCubic:
        return (x < 1 ? (21 * x - 36) * x * x + 16 : ((36 - 7 * x) * x - 60) * x + 32) / 18;
      default:
        return x <= 1e-3F ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
    }
  }

  /// A pixel whose center falls outside the images is 0.
  static Fault weigh(const ResizedAxis& axis, std::int64_t pixel, AxisWeights& weights) {
    const auto kernel = static_cast<ResizeKernel>(axis.settings[0][0]);
    const float step = 1 / axis.operands[0].as<float>()[axis.number];
    if (!(step > 0) || !is_finite_number(step)) return fault;
    const float center = rounded_product(static_cast<float>(pixel) + 0.5F, step) -
                         rounded_product(step, axis.operands[1].as<float>()[axis.number]);
    if (!(center >= 0 && center <= static_cast<float>(axis.from))) return nullptr;
    const float width = axis.settings[1][0] != 0 ? greater_of(step, 1.F) : 1;
    const float reach = rounded_product(radii[static_cast<int>(kernel)], width);
    const std::int64_t last = axis.inside(std::floor(center + reach - 0.5F));
    for (std::int64_t source = axis.inside(std::ceil(center - reach - 0.5F)); source <= last; ++source)
      weights.terms.push_back(
          {source, weight_at(kernel, std::abs((static_cast<float>(source) + 0.5F - center) * (1 / width)))});
    if (!weights.normalize()) weights.terms.resize(weights.ends.back());
    return nullptr;
  }
};

/// The weights between images of two shapes, and the sums with them in either direction.
class Resampler {
 public:
  using Method = Fault (*)(const ResizedAxis&, std::int64_t, AxisWeights&);

  Resampler(const Dims& from, const Dims& to) : from_(from), to_(to) {}

  Fault weigh(Method method, Span<const Dims> settings, Span<const RawView> operands) {
    for (int number = 0; number < 2; ++number) {
      const ResizedAxis axis{settings, operands, number, from_[number + 1], to_[number + 1]};
      for (std::int64_t pixel = 0; pixel < axis.to; ++pixel) {
        if (const Fault fault = method(axis, pixel, axes_[number])) return fault;
        axes_[number].ends.push_back(axes_[number].terms.size());
      }
    }
    return nullptr;
  }

  /// Fills these rows of the result, which count through the batch.
  void resize(const float* images, float* result, std::int64_t first, std::int64_t last) const {
    const std::int64_t channels = from_[3], length = from_[2] * channels;
    ScratchVector<float> line;
    for (std::int64_t row = first; row < last; ++row) {
      line.assign(static_cast<std::size_t>(length), 0);
      for (const auto [source, weight] : axes_[0].of(row % to_[1]))
        add_weighted(line.data(), weight, images + (row / to_[1] * from_[1] + source) * length, length);
      for (std::int64_t column = 0; column < to_[2]; ++column) {
        float* const pixel = result + (row * to_[2] + column) * channels;
        std::fill_n(pixel, channels, 0.F);
        for (const auto [source, weight] : axes_[1].of(column))
          add_weighted(pixel, weight, line.data() + source * channels, channels);
      }
    }
  }

  /// The transpose of `resize`.
  ScratchVector<float> spread_back(const float* gradient) const {
    const std::int64_t channels = from_[3], length = from_[2] * channels;
    ScratchVector<float> sums(static_cast<std::size_t>(from_.num_elements())), line;
    for (std::int64_t row = 0; row < to_[0] * to_[1]; ++row) {
      line.assign(static_cast<std::size_t>(length), 0);
      for (std::int64_t column = 0; column < to_[2]; ++column, gradient += channels) {
        for (const auto [source, weight] : axes_[1].of(column))
          add_weighted(line.data() + source * channels, weight, gradient, channels);
      }
      for (const auto [source, weight] : axes_[0].of(row % to_[1]))
        add_weighted(sums.data() + (row / to_[1] * from_[1] + source) * length, weight, line.data(), length);
    }
    return sums;
  }

  /// For one row of the result.
  double cycles() const {
    const double rows = static_cast<double>(axes_[0].terms.size()) / static_cast<double>(to_[1]);
    return static_cast<double>(from_[3]) * (rows * static_cast<double>(from_[2]) / typical_lanes +
                                            static_cast<double>(axes_[1].terms.size()));
  }

 private:
  Dims from_;
  Dims to_;
  AxisWeights axes_[2];
};

template <class Method>
struct ResampleGradOp;

template <class Method>
struct ResampleOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = Method::type;
  static constexpr std::string_view signature =
      Method::has_operands ? "T int32 float32 float32 -> float32" : "T int32 -> float32";
  static constexpr auto parameters = with_more(Method::settings, list_input("size", 1));
  static constexpr const char* fault = Method::fault;
  static constexpr std::string_view device_code = Method::device_code;

  template <class...>
  using Output = float;

  static constexpr Inferred shape(const OpArguments& args) {
    for (const Dims& pair : args.inputs.subspan(1)) {
      if (!pair.is_compatible_with({2})) return "the scales and the translations must be two numbers each";
    }
    return resized_shape(args.inputs[0], args.parameters.back());
  }

  static Fault run_any(const Call& call) {
    Resampler resampler(call.inputs[0].shape, call.output.shape);
    if (const Fault problem = resampler.weigh(&Method::weigh, call.parameters, call.inputs.subspan(1)))
      return problem;
    const Floats images(call.inputs[0]);
    share_work(call, count_of(call.output.shape, 0, 2), resampler.cycles(),
               [&](std::int64_t first, std::int64_t last) {
                 resampler.resize(images.data(), call.output.as<float>(), first, last);
               });
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto images)
    requires(!Method::has_operands)
  {
    return with_parameters<ResampleGradOp<Method>>(op, dy, images);
  }

  /// As in TensorFlow, the scales and the translations count as constants.
  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto images, auto scales, auto translations) {
    return std::tuple{with_parameters<ResampleGradOp<Method>>(op, dy, images, scales, translations),
                      NoGradient{}, NoGradient{}};
  }
};

/// Its operands are the gradient, and then those of the resize.
template <class Method>
struct ResampleGradOp : OnReals<DenseOp> {
  static constexpr std::string_view type = Method::gradient_type;
  static constexpr std::string_view signature =
      Method::has_operands ? "float32 T float32 float32 -> T" : "float32 T -> T";
  static constexpr auto parameters = Method::settings;

  template <class Gradient, class T = Gradient, class...>
  using Output = T;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims size = size_of_images(args.inputs[0]);
    return shape_of_gradient(ResampleOp<Method>::shape({args.inputs.subspan(1), {&size, 1}}), args.inputs[0],
                             ranked(args.inputs[1], 4));
  }

  static Fault run_any(const Call& call) {
    Resampler resampler(call.output.shape, call.inputs[0].shape);
    if (const Fault fault = resampler.weigh(&Method::weigh, call.parameters, call.inputs.subspan(2)))
      return fault;
    Floats::store(resampler.spread_back(call.inputs[0].as<float>()), call.output);
    return nullptr;
  }
};

using ResamplingOps = OpList<ResampleOp<Bicubic>, ResampleGradOp<Bicubic>, ResampleOp<ByArea>,
                             ResampleOp<ByKernel>, ResampleGradOp<ByKernel>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct ScaleOptions {
  std::string_view name = {};
  ResizeKernel kernel = ResizeKernel::Lanczos3;
  bool antialias = true;  ///< Whether the kernel widens as the images shrink.
};

inline namespace FUSEFLOW_ISA {

/// Resizes images to a height and a width, by cubic interpolation along each. The result is float32.
template <Symbolic X, detail::Integers Size = Dims>
constexpr auto resize_bicubic(const X& images, const Size& size, ResizeOptions options = {}) {
  return detail::record<detail::ResampleOp<detail::Bicubic>>(
      {options.name, {}}, std::tie(options.align_corners, options.half_pixel_centers, size), images);
}

/// Resizes images to a height and a width, as the mean of the area that each new pixel covers. The result is
/// float32.
template <Symbolic X, detail::Integers Size = Dims>
constexpr auto resize_area(const X& images, const Size& size, OpOptions options = {}) {
  return detail::record<detail::ResampleOp<detail::ByArea>>(
      {options.name, {}}, std::tuple<detail::Ints<0>, const Size&>({}, size), images);
}

/// Float32 images of a height and a width, in which the point `p` of the old ones is at `p * scale +
/// translation`. Those two each have a float for the rows and one for the columns.
template <Symbolic X, detail::Integers Size = Dims, Symbolic Scale, Symbolic Translation>
  requires(std::same_as<dtype_t<Scale>, float> && std::same_as<dtype_t<Translation>, float>)
constexpr auto scale_and_translate(const X& images, const Size& size, const Scale& scale,
                                   const Translation& translation, ScaleOptions options = {}) {
  const Dims kernel{static_cast<int>(options.kernel)};
  return detail::record<detail::ResampleOp<detail::ByKernel>>(
      {options.name, {}}, std::tie(kernel, options.antialias, size), images, scale, translation);
}

}  // namespace FUSEFLOW_ISA

namespace image {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::resize_area;
using fuseflow::resize_bicubic;
using fuseflow::scale_and_translate;
// NOLINTEND(misc-unused-using-decls)

}  // namespace image
}  // namespace fuseflow
