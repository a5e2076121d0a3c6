// Convolutions and their gradients. A filter's axes are the spatial ones, the input's channels and the
// output's.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/engine/bands.hpp"
#include "fuseflow/kernel/convolution.hpp"
#include "fuseflow/kernel/depthwise.hpp"
#include "fuseflow/kernel/depthwise_gradients.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/winograd.hpp"
#include "fuseflow/ops/share_work.hpp"
#include "fuseflow/ops/window.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <int Spatial, bool Depthwise = false>
struct ConvOp;
template <int Spatial, bool Depthwise = false>
struct ConvInputGradOp;
template <int Spatial, bool Depthwise = false>
struct ConvFilterGradOp;

template <int Spatial, bool Depthwise = false>
using ConvAndGradients = OpList<ConvOp<Spatial, Depthwise>, ConvInputGradOp<Spatial, Depthwise>,
                                ConvFilterGradOp<Spatial, Depthwise>>;

/// A depthwise filter's last axis is how many outputs each channel has. Otherwise, channels that outnumber
/// the filter's form groups, each with its share of the outputs.
template <int Spatial, bool Depthwise>
struct ConvBase : DenseOp {
  template <class T>
  static constexpr bool accepts = Real<T> || (std::is_same_v<T, std::int32_t> && !Depthwise);

  static constexpr auto attributes = [] {
    constexpr std::array shared{list_attr("strides"), window_padding, window_format<Spatial>,
                                list_attr("dilations")};
    if constexpr (Spatial == 2) {
      return with_more(shared, list_attr("explicit_paddings"));
    } else {
      return shared;
    }
  }();

  static constexpr WindowRule window(Span<const Dims> parameters, const Dims& image, const Dims& filter) {
    const Dims sizes =
        may_have_rank(filter, Spatial + 2) ? ranked(filter, Spatial + 2) : Dims::filled(Spatial, dyn);
    return {Spatial, attributes, parameters, image, &sizes};
  }

  static constexpr Inferred forward(Span<const Dims> parameters, const Dims& image, const Dims& given) {
    const Dims filter = ranked(given, Spatial + 2);
    if (filter.rank() != Spatial + 2) return "the filter must have as many axes as the images";
    const WindowRule rule = window(parameters, image, filter);
    const std::int64_t width = filter[Spatial];
    const std::int64_t outputs = filter[Spatial + 1];
    if (rule.problem == nullptr && rule.channels != dyn && width != dyn && width != rule.channels) {
      if (Depthwise || width == 0 || rule.channels == 0 || rule.channels % width != 0)
        return "the filter does not suit the input's channels";
      if (outputs != dyn && outputs % (rule.channels / width) != 0)
        return "the outputs do not divide among the groups of channels";
    }
    return rule.output(Depthwise ? extent_product(width, outputs) : outputs);
  }

  // The three ops are the derivatives of one sum of products of an image, a filter and an output's gradient.
  static constexpr auto by_image(const auto& op, auto image, auto filter, auto dy) {
    return with_shape_of<ConvInputGradOp<Spatial, Depthwise>>(op, image, filter, dy);
  }
  static constexpr auto by_filter(const auto& op, auto image, auto filter, auto dy) {
    return with_shape_of<ConvFilterGradOp<Spatial, Depthwise>>(op, filter, image, dy);
  }
  static constexpr auto by_gradient(const auto& op, auto image, auto filter) {
    return with_parameters<ConvOp<Spatial, Depthwise>>(op, image, filter);
  }
};

template <int Spatial, bool Depthwise>
struct ConvOp : ConvBase<Spatial, Depthwise> {
  using Base = ConvBase<Spatial, Depthwise>;
  static constexpr std::string_view type = Depthwise      ? "DepthwiseConv2dNative"
                                           : Spatial == 2 ? "Conv2D"
                                                          : "Conv3D";
  static constexpr DeviceKind device_kind = DeviceKind::Convolution;
  static constexpr std::string_view signature = "T T -> T";
  static constexpr bool costly = true;
  static constexpr auto parameters = Base::attributes;

  static constexpr Inferred shape(const OpArguments& args) {
    return Base::forward(args.parameters, args.inputs[0], args.inputs[1]);
  }
  static std::int64_t depth(const Call& call) {
    return count_of(call.inputs[1].shape, 0, Depthwise ? Spatial : Spatial + 1);
  }

  static bool take_padding(Span<Dims> values, const Dims& before, const Dims& after) {
    const int channels = values[2] == Dims{1} ? 1 : 3;
    if (Spatial != 2 || values[1] != Dims{static_cast<int>(Padding::Valid)} || before.rank() != 4 ||
        after.rank() != 4)
      return false;
    values[1] = {static_cast<int>(Padding::Explicit)};
    values[4] = {};
    for (int axis = 0; axis < 4; ++axis) {
      const std::int64_t most = axis == 0 || axis == channels ? 0 : 1 << 16;
      for (const std::int64_t margin : {before[axis], after[axis]}) {
        if (margin < 0 || margin > most) return false;
        values[4].push_back(margin);
      }
    }
    return true;
  }

  static constexpr auto add_group = &add_calls_in_bands;

  /// Winograd's method takes whole images, and gains more than bands do.
  static Banding banding(const Call& call) {
    const Dims& filter = call.inputs[1].shape;
    const WindowRule window = Base::window(call.parameters, call.inputs[0].shape, filter);
    if (Spatial != 2 || window.channels_first || window.channels == 0 || window.pixels_in() == 0) return {};
    if (is_by_channel(window, filter) && multiplier_of(window, filter) > 1) return {};
    const bool suits_winograd =
        filter[Spatial] == window.channels && winograd_axes(window, last_of(filter)) > 0;
    const bool applies = Depthwise || (!suits_winograd && Convolution<float>::reads_in_place(window));
    if (window.is_pointwise()) return {applies};
    const auto& [unused, down, across] = window.axes;
    return {applies,
            across.output,
            across.input,
            down.output,
            down.input,
            down.stride,
            (down.size - 1) * down.dilation + 1,
            down.before};
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    return run_with < T, is_float<T> && Spatial == 2 > (call);
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto image, auto filter) {
    return std::tuple{Base::by_image(op, image, filter, dy), Base::by_filter(op, image, filter, dy)};
  }

 protected:
  /// How many outputs each channel has, in a filter that takes each alone.
  static std::int64_t multiplier_of(const Window& window, const Dims& filter) {
    return Depthwise ? last_of(filter) : last_of(filter) / window.channels;
  }

  /// A filter whose groups are single channels is laid out as a depthwise one. Products would leave their
  /// lanes idle, unless each has many outputs.
  static bool is_by_channel(const Window& window, const Dims& filter) {
    return Depthwise ||
           (Spatial == 2 && filter[Spatial] == 1 && window.channels > 1 && multiplier_of(window, filter) < 8);
  }

  template <class T, bool HasWinograd>
  static Fault run_with(const Call& call) {
    const WindowRule window = Base::window(call.parameters, call.inputs[0].shape, call.inputs[1].shape);
    const bool is_plain = !window.channels_first && window.channels > 0;
    convolve<T, HasWinograd>(call, window, is_plain ? Epilogue::of(call) : Epilogue{});
    const std::int64_t columns = last_of(call.output.shape);
    if (!is_plain && call.epilogue != nullptr)
      call.epilogue->apply(0, 0, call.output.shape.num_elements() / columns, columns);
    return nullptr;
  }

 private:
  template <class T, bool HasWinograd>
  static void convolve(const Call& call, const WindowRule& window, const Epilogue& epilogue) {
    const Image<T> input(window, call.inputs[0]);
    const Image<T> output(window, call.output, Image<T>::Use::Write);
    if (window.channels == 0) return void(output.zeroed());
    if constexpr (Real<T> && Spatial == 2) {
      if (is_by_channel(window, call.inputs[1].shape))
        return convolve_each_channel(call, window, input.data(), output.data(), epilogue);
    }
    if constexpr (!Depthwise) {
      const T* const filter = call.inputs[1].as<T>();
      const std::int64_t width = call.inputs[1].shape[Spatial], outputs = last_of(call.inputs[1].shape);
      if (Spatial == 2 && call.rows.last > 0) {
        return FUSEFLOW_WIDEST(
            Convolution<T>(window, width, outputs)
                .forward(input.data(), filter, output.data(), call.rows, call.workers, epilogue));
      }
      if constexpr (HasWinograd) {
        const int axes = call.has_weights && width == window.channels ? winograd_axes(window, outputs) : 0;
        if (axes == 1)
          return FUSEFLOW_WIDEST(
              Winograd<T, 1>(window, outputs, input.data(), filter, output.data(), epilogue)
                  .run(call.workers));
        if (axes == 2)
          return FUSEFLOW_WIDEST(
              Winograd<T, 2>(window, outputs, input.data(), filter, output.data(), epilogue)
                  .run(call.workers));
      }
      FUSEFLOW_WIDEST(Convolution<T>(window, width, outputs)
                          .forward(input.data(), filter, output.data(), call.workers, epilogue));
    }
  }

  /// A channel that has several outputs is first repeated for each.
  template <class T>
  static void convolve_each_channel(const Call& call, Window window, const T* input, T* output,
                                    const Epilogue& epilogue) {
    const std::int64_t multiplier = multiplier_of(window, call.inputs[1].shape);
    const std::int64_t count = multiplier > 1 ? window.batch * window.pixels_in() * window.channels : 0;
    ScratchVector<T> repeated(static_cast<std::size_t>(count * multiplier));
    for (std::int64_t i = 0; i < count; ++i)
      std::fill_n(repeated.data() + i * multiplier, multiplier, input[i]);
    window.channels *= multiplier;
    const RowRange pixels = call.rows.last > 0 ? call.rows : RowRange{0, window.batch * window.pixels_out()};
    share_work(call, pixels.last - pixels.first,
               static_cast<double>(window.taps() * window.channels) / typical_lanes,
               [&](std::int64_t first, std::int64_t last) {
                 FUSEFLOW_WIDEST(DepthwiseConvolution<T>(window, count > 0 ? repeated.data() : input,
                                                         call.inputs[1].as<T>(), output, epilogue)
                                     .run(pixels.first + first, pixels.first + last));
               });
  }
};

/// Conv2D in less code, for a compiled model's filters that do not suit Winograd's method.
struct DirectConvOp : ConvOp<2> {
  template <class T, class...>
  static Fault run(const Call& call) {
    return run_with<T, false>(call);
  }
};

template <int Spatial, bool Depthwise>
struct ConvInputGradOp : ConvBase<Spatial, Depthwise> {
  using Base = ConvBase<Spatial, Depthwise>;
  static constexpr std::string_view type = Depthwise      ? "DepthwiseConv2dNativeBackpropInput"
                                           : Spatial == 2 ? "Conv2DBackpropInput"
                                                          : "Conv3DBackpropInputV2";
  static constexpr DeviceKind device_kind = DeviceKind::ConvolutionInputGrad;
  static constexpr std::string_view signature = Spatial == 2 ? "int32 T T -> T" : "#Tshape T T -> T";
  static constexpr auto parameters = with_more(Base::attributes, list_input("input_sizes", 0));

  /// The sizes may be those of the spatial axes alone.
  static constexpr Inferred shape(const OpArguments& args) {
    Inferred image = requested_shape(args.parameters.back());
    if (image.shape.rank() == Spatial && may_have_rank(args.inputs[0], Spatial + 2)) {
      const Dims batched = with_inserted(image.shape, 0, ranked(args.inputs[1], 1)[0]);
      image = with_inserted(batched, args.parameters[2] == Dims{1} ? 1 : Spatial + 1,
                            ranked(args.inputs[0], Spatial + 2)[Spatial]);
    }
    if (image.ok()) image = ranked(image.shape, Spatial + 2);
    return shape_of_gradient(Base::forward(args.parameters, image.shape, args.inputs[0]), args.inputs[1],
                             image);
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const Dims& sizes = call.inputs[0].shape;
    const WindowRule window = Base::window(call.parameters, call.output.shape, sizes);
    const Image<T> gradient(window, call.inputs[1]);
    const Image<T> result(window, call.output, Image<T>::Use::Write);
    const T* const filter = call.inputs[0].as<T>();
    T* const sums = result.zeroed();
    if (call.inputs[1].shape.num_elements() == 0) return nullptr;
    if constexpr (Depthwise) {
      FUSEFLOW_WIDEST(DepthwiseGradients<T>(window, last_of(sizes))
                          .input_gradient(sums, filter, gradient.data(), call.workers));
    } else {
      FUSEFLOW_WIDEST(Convolution<T>(window, sizes[Spatial], last_of(sizes))
                          .input_gradient(sums, filter, gradient.data(), call.workers));
    }
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dz, auto /*z*/, auto filter, auto dy) {
    return std::tuple{Base::by_filter(op, dz, filter, dy), Base::by_gradient(op, dz, filter)};
  }
};

template <int Spatial, bool Depthwise>
struct ConvFilterGradOp : ConvBase<Spatial, Depthwise> {
  using Base = ConvBase<Spatial, Depthwise>;
  static constexpr std::string_view type = Depthwise      ? "DepthwiseConv2dNativeBackpropFilter"
                                           : Spatial == 2 ? "Conv2DBackpropFilter"
                                                          : "Conv3DBackpropFilterV2";
  static constexpr DeviceKind device_kind = DeviceKind::ConvolutionFilterGrad;
  static constexpr std::string_view signature = "T int32 T -> T";
  static constexpr auto parameters = with_more(Base::attributes, list_input("filter_sizes", 1));

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred filter = requested_shape(args.parameters.back());
    return shape_of_gradient(Base::forward(args.parameters, args.inputs[0], filter.shape), args.inputs[1],
                             filter.ok() ? ranked(filter.shape, Spatial + 2) : filter);
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const Dims& sizes = call.output.shape;
    const WindowRule window = Base::window(call.parameters, call.inputs[0].shape, sizes);
    const Image<T> input(window, call.inputs[0]);
    const Image<T> gradient(window, call.inputs[1]);
    T* const sums = call.output.as<T>();
    clear(call.output);
    if (call.inputs[1].shape.num_elements() == 0) return nullptr;
    if constexpr (Depthwise) {
      FUSEFLOW_WIDEST(DepthwiseGradients<T>(window, last_of(sizes))
                          .filter_gradient(input.data(), sums, gradient.data(), call.workers));
    } else {
      FUSEFLOW_WIDEST(Convolution<T>(window, sizes[Spatial], last_of(sizes))
                          .filter_gradient(input.data(), sums, gradient.data(), call.workers));
    }
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dz, auto /*z*/, auto image, auto dy) {
    return std::tuple{Base::by_image(op, image, dz, dy), Base::by_gradient(op, image, dz)};
  }
};

struct ExtractImagePatchesOp : DenseOp {
  static constexpr std::string_view type = "ExtractImagePatches";
  static constexpr std::string_view signature = "T -> T";
  static constexpr std::array parameters{list_attr("ksizes"), list_attr("strides"), list_attr("rates"),
                                         window_padding};

  static constexpr Inferred shape(const OpArguments& args) {
    const WindowRule window(2, parameters, args.parameters, args.inputs[0]);
    return window.problem != nullptr
               ? window.problem
               : window.output(extent_product(extent_product(window.axes[1].size, window.axes[2].size),
                                              window.channels));
  }

  static Fault run_any(const Call& call) {
    const WindowRule window(2, parameters, call.parameters, call.inputs[0].shape);
    const std::int64_t bytes = bytes_from(call.inputs[0], 3);
    window.gather(0, window.batch * window.pixels_out(), call.inputs[0].data, bytes, bytes, call.output.data);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto images) {
    return moved_back(op, dy, images);
  }
};

using ConvOps =
    OpList<ConvAndGradients<2>, ConvAndGradients<2, true>, ConvAndGradients<3>, ExtractImagePatchesOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

/// Each list has an entry for each spatial axis, or one for them all.
struct ConvOptions {
  std::string_view name = {};
  Dims strides = {1};
  Padding padding = Padding::Valid;
  Dims dilations = {1};
  Paddings explicit_paddings = {};
};

namespace detail {
inline namespace FUSEFLOW_ISA {

template <class Op, int Spatial, DataFormat Format, class A, class B, class... Sizes>
constexpr auto convolution(const A& a, const B& b, const ConvOptions& options, const Sizes&... sizes) {
  check_same_dtype<A, B>();
  const std::tuple shared(per_axis<Format>(options.strides, Spatial), Dims{static_cast<int>(options.padding)},
                          FormatTag<Format>{}, per_axis<Format>(options.dilations, Spatial));
  if constexpr (Spatial == 2) {
    return record<Op>(
        {options.name, {}},
        std::tuple_cat(shared, std::tuple(flat_margins<Format>(options.explicit_paddings), sizes...)), a, b);
  } else {
    return record<Op>({options.name, {}}, std::tuple_cat(shared, std::tuple<Sizes...>(sizes...)), a, b);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The convolution of images with a filter. The filter is height x width x input channels x output channels.
/// If it has fewer input channels than `x`, those form groups. Elementwise ops on the result, such as a bias
/// and an activation, run in the same kernel.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto conv2d(const Symbolic auto& x, const Symbolic auto& filter, const ConvOptions& options = {}) {
  return detail::convolution<detail::ConvOp<2>, 2, Format>(x, filter, options);
}

/// As `conv2d`, with three spatial axes.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto conv3d(const Symbolic auto& x, const Symbolic auto& filter, const ConvOptions& options = {}) {
  return detail::convolution<detail::ConvOp<3>, 3, Format>(x, filter, options);
}

/// Convolves each channel alone. The filter is height x width x channels x outputs for each channel.
template <DataFormat Format = DataFormat::NHWC>
constexpr auto depthwise_conv2d(const Symbolic auto& x, const Symbolic auto& filter,
                                const ConvOptions& options = {}) {
  return detail::convolution<detail::ConvOp<2, true>, 2, Format>(x, filter, options);
}

/// The gradient of `conv2d` with respect to an input of `output_shape`.
template <DataFormat Format = DataFormat::NHWC, detail::Integers Extents = Dims>
constexpr auto conv2d_transpose(const Symbolic auto& x, const Symbolic auto& filter,
                                const Extents& output_shape, const ConvOptions& options = {}) {
  return detail::convolution<detail::ConvInputGradOp<2>, 2, Format>(filter, x, options, output_shape);
}

/// The same for `conv3d`.
template <DataFormat Format = DataFormat::NHWC, detail::Integers Extents = Dims>
constexpr auto conv3d_transpose(const Symbolic auto& x, const Symbolic auto& filter,
                                const Extents& output_shape, const ConvOptions& options = {}) {
  return detail::convolution<detail::ConvInputGradOp<3>, 3, Format>(filter, x, options, output_shape);
}

/// What a window of `sizes` sees at each place, along the channels.
constexpr auto extract_image_patches(const Symbolic auto& images, const Dims& sizes,
                                     const ConvOptions& options = {}) {
  constexpr auto spread = detail::per_axis<DataFormat::NHWC>;
  return detail::record<detail::ExtractImagePatchesOp>(
      {options.name, {}},
      std::tuple(spread(sizes, 2), spread(options.strides, 2), spread(options.dilations, 2),
                 Dims{static_cast<int>(options.padding)}),
      images);
}

}  // namespace FUSEFLOW_ISA

namespace nn {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::conv2d;
using fuseflow::conv2d_transpose;
using fuseflow::conv3d;
using fuseflow::conv3d_transpose;
using fuseflow::depthwise_conv2d;
// NOLINTEND(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
