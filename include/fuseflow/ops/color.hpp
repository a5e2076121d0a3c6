// Ops on colours, whose three channels are the last axis. A hue goes from 0 to 1, starting at red.
#pragma once

#include <concepts>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Passes on a tensor whose last axis must have three entries.
struct ThreeChannelsOp : ViewOp {
  static constexpr std::string_view type = "ThreeChannels";
  static constexpr std::string_view signature = "T -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& images = args.inputs[0];
    return !images.has_rank() || (images.rank() > 0 && may_equal(last_of(images), 3))
               ? Inferred(images)
               : "the last axis must have 3 channels";
  }

  static constexpr bool restride(const OpArguments& /*args*/, Layout& /*layout*/) { return true; }
  static constexpr auto gradient(auto& /*op*/, auto dy, auto /*y*/, auto /*x*/) { return dy; }
};

/// Any operand after the first is a scalar. Its helpers' results have no expression in their types.
struct ColorOp : OnReals<ComposedOp> {
  static constexpr std::string_view signature = "T -> T";
  static constexpr bool has_gradient_of_parts = true;

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs.size() > 1 && args.inputs[1].rank() > 0 ? "the amount must be a scalar"
                                                               : ThreeChannelsOp::shape(args);
  }

  /// A graph applies the shape rule of an op with one operand only to what it knows before a run.
  static constexpr auto three_channels(const auto& images) {
    return assume(record<ThreeChannelsOp>({}, images));
  }

  static constexpr auto channel(const auto& images, int number) {
    return assume(sliced(images, ellipsis, number));
  }
  static constexpr auto joined(const auto&... channels) {
    return assume(fuseflow::stack(std::tuple{assume(channels)...}, axes<-1>));
  }
  static constexpr auto within_unit(const auto& x) {
    return assume(fuseflow::minimum(fuseflow::maximum(x, 0), 1));
  }

  /// `x / y`, or 0 unless `y` is positive. Its gradient is finite there too.
  static constexpr auto ratio(const auto& x, const auto& y) {
    return assume(fuseflow::where(y > 0, x / fuseflow::where(y > 0, y, 1), 0));
  }

  /// A tuple of the hue, the greatest channel, and how far the least is below it.
  static constexpr auto analyzed(const auto& images) {
    const auto r = channel(images, 0), g = channel(images, 1), b = channel(images, 2);
    const auto value = assume(fuseflow::maximum(fuseflow::maximum(r, g), b));
    const auto range = assume(value - fuseflow::minimum(fuseflow::minimum(r, g), b));
    const auto sixths = assume(fuseflow::where(
        fuseflow::equal(r, value), ratio(g - b, range),
        fuseflow::where(fuseflow::equal(g, value), ratio(b - r, range) + 2, ratio(r - g, range) + 4)));
    return std::tuple{assume(fuseflow::where(sixths < 0, sixths + 6, sixths) / 6), value, range};
  }

  /// The inverse of `analyzed`.
  static constexpr auto mixed(const auto& hue, const auto& value, const auto& range) {
    const auto sixths = assume(hue * 6);
    const auto with_lack = [&](const auto& lack) { return assume(value - range * within_unit(lack)); };
    return joined(with_lack(assume(2 - fuseflow::abs(sixths - 3))),
                  with_lack(assume(fuseflow::abs(sixths - 2) - 1)),
                  with_lack(assume(fuseflow::abs(sixths - 4) - 1)));
  }
};

/// An op whose amount is float32, as TensorFlow has it only for that and for float16.
struct AdjustingOp : ColorOp {
  static constexpr std::string_view signature = "T float32 -> T";

  template <class T>
  static constexpr bool accepts = std::same_as<T, float>;
};

struct RgbToHsvOp : ColorOp {
  static constexpr std::string_view type = "RGBToHSV";

  static constexpr auto compose(const Settings& /*op*/, const auto& images) {
    const auto [hue, value, range] = analyzed(three_channels(images));
    return joined(hue, ratio(range, value), value);
  }
};

struct HsvToRgbOp : ColorOp {
  static constexpr std::string_view type = "HSVToRGB";

  static constexpr auto compose(const Settings& /*op*/, const auto& given) {
    const auto images = three_channels(given);
    const auto value = channel(images, 2);
    return mixed(channel(images, 0), value, assume(channel(images, 1) * value));
  }
};

struct AdjustHueOp : AdjustingOp {
  static constexpr std::string_view type = "AdjustHue";

  static constexpr auto compose(const Settings& /*op*/, const auto& images, const auto& delta) {
    const auto [hue, value, range] = analyzed(images);
    const auto turned = assume(hue + delta);
    return mixed(assume(turned - fuseflow::floor(turned)), value, range);
  }
};

struct AdjustSaturationOp : AdjustingOp {
  static constexpr std::string_view type = "AdjustSaturation";

  static constexpr auto compose(const Settings& /*op*/, const auto& images, const auto& scale) {
    const auto [hue, value, range] = analyzed(images);
    return mixed(hue, value, assume(within_unit(assume(ratio(range, value) * scale)) * value));
  }
};

struct AdjustContrastOp : AdjustingOp {
  static constexpr std::string_view type = "AdjustContrastv2";

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.inputs[1].rank() > 0) return "the factor must be a scalar";
    return !args.inputs[0].has_rank() || args.inputs[0].rank() >= 3 ? Inferred(args.inputs[0])
                                                                    : "an image needs three axes";
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& images, const auto& factor) {
    const auto mean = fuseflow::reduce_mean(images, axes<-3, -2>, keepdims);
    return (images - mean) * factor + mean;
  }
};

using ColorOps = OpList<RgbToHsvOp, HsvToRgbOp, AdjustHueOp, AdjustSaturationOp, AdjustContrastOp>;

template <class Op, class X, class Amount>
constexpr auto adjusted(OpOptions options, const X& images, const Amount& amount) {
  if constexpr (Symbolic<Amount>) {
    static_assert(std::same_as<dtype_t<Amount>, float>,
                  "fuseflow: the amount must be a number or a float32 scalar");
    return record<Op>({options.name, {}}, images, amount);
  } else {
    return adjusted<Op>(options, images, X::builder_type::symbolic(static_cast<float>(amount), images));
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// From red, green and blue to hue, saturation and value, along the last axis. All are from 0 to 1.
constexpr auto rgb_to_hsv(const Symbolic auto& images, OpOptions options = {}) {
  return detail::record<detail::RgbToHsvOp>({options.name, {}}, images);
}

/// The inverse of `rgb_to_hsv`.
constexpr auto hsv_to_rgb(const Symbolic auto& images, OpOptions options = {}) {
  return detail::record<detail::HsvToRgbOp>({options.name, {}}, images);
}

/// Turns the hue of RGB images by `delta`, where 1 is a whole turn.
constexpr auto adjust_hue(const Symbolic auto& images, const detail::Operand auto& delta,
                          OpOptions options = {}) {
  return detail::adjusted<detail::AdjustHueOp>(options, images, delta);
}

/// Multiplies the saturation of RGB images by `factor`, and keeps it from 0 to 1.
constexpr auto adjust_saturation(const Symbolic auto& images, const detail::Operand auto& factor,
                                 OpOptions options = {}) {
  return detail::adjusted<detail::AdjustSaturationOp>(options, images, factor);
}

/// Multiplies each pixel's distance from the mean of its image and channel by `factor`.
constexpr auto adjust_contrast(const Symbolic auto& images, const detail::Operand auto& factor,
                               OpOptions options = {}) {
  return detail::adjusted<detail::AdjustContrastOp>(options, images, factor);
}

}  // namespace FUSEFLOW_ISA

namespace image {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::adjust_contrast;
using fuseflow::adjust_hue;
using fuseflow::adjust_saturation;
using fuseflow::hsv_to_rgb;
using fuseflow::rgb_to_hsv;
// NOLINTEND(misc-unused-using-decls)

}  // namespace image
}  // namespace fuseflow
