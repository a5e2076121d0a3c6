// What convolutions and pools share: their attributes, and the shapes that follow from those.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/window.hpp"
#include "fuseflow/ops/data_format.hpp"
#include "fuseflow/ops/pad.hpp"

namespace fuseflow {

enum class Padding : std::uint8_t {
  Valid,     ///< None: the window stays inside the image.
  Same,      ///< Enough for an output for each stride of the input. An odd amount has more at the end.
  Explicit,  ///< As the options say.
};

namespace detail {

inline constexpr Parameter window_padding = choice_attr("padding", "VALID SAME EXPLICIT");

template <int Spatial>
inline constexpr Parameter window_format =
    choice_attr("data_format", Spatial == 2 ? "NHWC NCHW" : "NDHWC NCDHW", 0);

/// A Window as an op's parameters describe it. Extents that are not known are `dyn`.
struct WindowRule : Window {
  /// `sizes` are those of a filter's spatial axes, and otherwise come from the parameters.
  constexpr WindowRule(int spatial_axes, Span<const Parameter> declared, Span<const Dims> values,
                       const Dims& image, const Dims* sizes = nullptr)
      : spatial(spatial_axes) {
    const auto named = [&](std::string_view name, std::string_view other = {}) {
      for (std::size_t i = 0; i < declared.size(); ++i) {
        if (declared[i].name == name || declared[i].name == other) return values[i];
      }
      return Dims{};
    };
    channels_first = named("data_format") == Dims{1};
    const Dims input = ranked(image, spatial + 2);
    if (input.rank() != spatial + 2) {
      problem = spatial == 2 ? "the images must have four axes" : "the images must have five axes";
      return;
    }
    batch = input[0];
    channels = input[channel_axis()];
    const Dims strides = spatial_part(named("strides"));
    const Dims dilations = named("dilations", "rates") == Dims{} ? Dims::filled(spatial, 1)
                                                                 : spatial_part(named("dilations", "rates"));
    const Dims window = sizes != nullptr ? *sizes : spatial_part(named("ksize", "ksizes"));
    const Dims margins = named("explicit_paddings");
    const auto padding = static_cast<Padding>(value_or_dyn(named("padding")));
    if (padding == Padding::Explicit) check_margins(margins);
    for (int i = 0; i < spatial && problem == nullptr; ++i) {
      const int at = i + (channels_first ? 2 : 1);
      Axis& axis = axes[3 - spatial + i] = {input[at], dyn, window[i], strides[i], dilations[i]};
      if (axis.size == 0) problem = "the filter is empty";
      if (axis.input == dyn || axis.size < 1 || axis.stride == dyn || axis.dilation == dyn ||
          padding > Padding::Explicit || !margins.has_rank())
        continue;
      const std::int64_t reach = extent_sum(extent_product(axis.size - 1, axis.dilation), 1);
      if (padding == Padding::Explicit) axis.before = margins[2 * at];
      const std::int64_t padded = padding == Padding::Explicit
                                      ? extent_sum(axis.input, axis.before + margins[2 * at + 1])
                                      : axis.input;
      if (greater_of(reach, padded) > largest * largest) problem = "the window or the image is too large";
      if (problem != nullptr) continue;
      if (padding == Padding::Same) {
        axis.output = ceil_div(axis.input, axis.stride);
        axis.before = greater_of<std::int64_t>((axis.output - 1) * axis.stride + reach - axis.input, 0) / 2;
      } else {
        axis.output = (padded - reach + axis.stride) / axis.stride;
        if (axis.output < 0) problem = "the window is larger than the image";
      }
    }
  }

  constexpr int channel_axis() const { return channels_first ? 1 : spatial + 1; }

  constexpr Inferred output(std::int64_t output_channels) const {
    if (problem != nullptr) return problem;
    Dims shape{batch};
    for (int i = 3 - spatial; i < 3; ++i) shape.push_back(axes[i].output);
    return with_inserted(shape, channel_axis(), output_channels);
  }

  int spatial;
  bool channels_first = false;
  const char* problem = nullptr;

 private:
  static constexpr std::int64_t largest = (std::int64_t{1} << 31) - 1;

  /// Of a list with an entry for each axis, which must be 1 for the batch and the channels.
  constexpr Dims spatial_part(const Dims& list) {
    if (list.has_rank() && (list.rank() != spatial + 2 || list[0] != 1 || list[channel_axis()] != 1)) {
      problem =
          "sizes, strides and dilations need an entry for each axis, with 1 for the batch and the channels";
    }
    for (const std::int64_t entry : list) {
      if (entry < 1 || entry > largest) problem = "sizes, strides and dilations must be positive int32s";
    }
    return !list.has_rank() || problem != nullptr ? Dims::filled(spatial, dyn)
                                                  : without_axes(list, 1U | 1U << channel_axis());
  }

  constexpr void check_margins(const Dims& margins) {
    if (margins.has_rank() && margins.rank() != 2 * (spatial + 2))
      problem = "explicit padding needs a pair for each axis";
    for (int i = 0; i < margins.rank(); ++i) {
      const bool is_spatial = i / 2 != 0 && i / 2 != channel_axis();
      if (margins[i] < 0 || margins[i] > (is_spatial ? largest : 0))
        problem = "explicit padding must be at least 0, and on spatial axes only";
    }
  }
};

/// An operand or a result, as a dense image with its channels last. If they are first, it is a copy.
template <class T>
class Image {
 public:
  enum class Use : std::uint8_t { Read, Write };

  Image(const WindowRule& window, const RawView& view, Use use = Use::Read)
      : original_(view), last_(view), use_(use), copy_(window.channels_first ? bytes_of({&view, 1}) : 0) {
    if (copy_.data() == nullptr) return;
    const int last = view.shape.rank() - 1;
    original_.shape = with_inserted(without_axes(view.shape, 2), last, view.shape[1]);
    original_.strides = with_inserted(without_axes(view.strides, 2), last, view.strides[1]);
    last_ = {view.dtype, copy_.data(), original_.shape, row_major_strides(original_.shape)};
    if (use == Use::Read) copy_elements(original_, last_);
  }

  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  ~Image() {
    if (use_ == Use::Write && copy_.data() != nullptr) copy_elements(last_, original_);
  }

  T* data() const { return last_.as<T>(); }

  T* zeroed() const {
    clear(last_);
    return data();
  }

 private:
  RawView original_;
  RawView last_;
  Use use_;
  Scratch copy_;
};

/// A list with an entry for each axis, from one for each spatial axis or one for them all.
template <DataFormat Format>
constexpr Dims per_axis(const Dims& spatial, int count) {
  Dims list = with_inserted(spatial.rank() == 1 ? Dims::filled(count, spatial[0]) : spatial, 0, 1);
  return with_inserted(list, Format == DataFormat::NCHW ? 1 : list.rank(), 1);
}

/// The "explicit_paddings" attribute.
template <DataFormat Format>
constexpr Dims flat_margins(const Paddings& spatial) {
  if (spatial.before.rank() == 0) return {};
  Dims flat = Dims::filled(Format == DataFormat::NCHW ? 4 : 2, 0);
  for (int axis = 0; axis < spatial.before.rank(); ++axis) {
    flat.push_back(spatial.before[axis]);
    flat.push_back(spatial.after[axis]);
  }
  return Format == DataFormat::NCHW ? flat : joined_shape(flat, {0, 0}).shape;
}

}  // namespace detail
}  // namespace fuseflow
