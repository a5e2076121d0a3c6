// Depthwise convolutions of dense images with two spatial axes. Lanes run along the channels.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/kernel/matmul_tile.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/window.hpp"

namespace FUSEFLOW_KERNELS {

/// A group of pixels in one row of the output shares each load of the weights, and most loads of the input.
/// They find their inputs in a table, in which the padding points to zeros, so one loop serves every size,
/// stride and dilation.
template <class T>
class DepthwiseConvolution {
 public:
  DepthwiseConvolution(const Window& window, const T* input, const T* filter, T* output,
                       const Epilogue& epilogue)
      : height_(window.axes[1]),
        width_(window.axes[2]),
        channels_(window.channels),
        input_(input),
        filter_(filter),
        output_(output),
        epilogue_(epilogue) {
    // An image of one column is stored as one of one row is.
    if (width_.input == 1 && width_.output == 1 && width_.size == 1) std::swap(height_, width_);
    spacing_ = width_.stride % width_.dilation == 0 ? width_.stride / width_.dilation : width_.size;
  }

  /// The pixels of the output from `first` to `last`, which count through the batch.
  FUSEFLOW_KERNEL void run(std::int64_t first, std::int64_t last) const {
    const std::int64_t table_bytes =
        round_up<std::int64_t>(height_.size * width_.size * std::int64_t{sizeof(Strip)}, buffer_alignment);
    const Scratch scratch(table_bytes + channels_ * std::int64_t{sizeof(T)});
    const Span<Strip> strips = cut_into_strips(reinterpret_cast<Strip*>(scratch.data()));
    const auto* const zeros = static_cast<const T*>(
        std::memset(scratch.data() + table_bytes, 0, static_cast<std::size_t>(channels_) * sizeof(T)));
    const Epilogue later = epilogue_.after_storing();
    Position at{first / width_.output / height_.output, first / width_.output % height_.output,
                first % width_.output};
    for (std::int64_t pixel = first, finished = first, shift = 0; pixel < last;) {
      const std::int64_t count = lesser<std::int64_t>(lesser(width_.output - at.column, last - pixel), group);
      // Where neither this group nor the last sees padding, its inputs are only further along.
      if (pixel > first && count == group && at.column >= group &&
          is_inside(at.row, at.column - group, 2 * group)) {
        shift += group * width_.stride * channels_;
      } else {
        shift = 0;
        for (Strip& strip : strips) find_inputs(strip, at, count, zeros);
      }
      std::int64_t channel = 0;
      for (; channel + widest * P::lanes <= channels_; channel += widest * P::lanes)
        tile<widest, true>(strips, shift, pixel, count, channel);
      for (; channel < channels_; channel += P::lanes) tile<1, false>(strips, shift, pixel, count, channel);
      pixel += count;
      advance(at, count);
      if (pixel < last && (pixel - finished) * channels_ < cached_elements) continue;
      later.apply(finished, 0, pixel - finished, channels_);
      finished = pixel;
    }
  }

 private:
  using P = Register<T>;

  static constexpr int group = 8;
  static constexpr int longest_strip = 3;
  static constexpr int widest = MatMulTiles<T>::most_registers / 2;
  static constexpr std::int64_t cached_elements = 2048;

  /// Taps in one row of the window, each of which sees what the one before it does for the next pixel.
  struct Strip {
    std::int64_t row;
    std::int64_t column;
    std::int64_t taps;
    const T* weights;
    const T*
        inputs[group + longest_strip - 1];  ///< For each pixel's first tap, then the last pixel's others.
  };

  struct Position {
    std::int64_t image;
    std::int64_t row;
    std::int64_t column;
  };

  Span<Strip> cut_into_strips(Strip* strips) const {
    std::size_t count = 0;
    for (std::int64_t row = 0; row < height_.size; ++row) {
      for (std::int64_t start = 0; start < lesser(spacing_, width_.size); ++start) {
        for (std::int64_t column = start; column < width_.size; column += longest_strip * spacing_) {
          const auto taps = lesser<std::int64_t>(ceil_div(width_.size - column, spacing_), longest_strip);
          strips[count++] = {row, column, taps, filter_ + (row * width_.size + column) * channels_, {}};
        }
      }
    }
    return {strips, count};
  }

  /// By no more than the rest of its row.
  FUSEFLOW_INLINE void advance(Position& at, std::int64_t count) const {
    at.column += count;
    if (at.column < width_.output) return;
    at = at.row + 1 < height_.output ? Position{at.image, at.row + 1, 0} : Position{at.image + 1, 0, 0};
  }

  /// Whether `count` pixels are in one row of the output, and see no padding.
  FUSEFLOW_INLINE bool is_inside(std::int64_t row, std::int64_t column, std::int64_t count) const {
    const auto fits = [](const Window::Axis& axis, std::int64_t from, std::int64_t to) {
      return to < axis.output && from * axis.stride >= axis.before &&
             to * axis.stride - axis.before + (axis.size - 1) * axis.dilation < axis.input;
    };
    return fits(height_, row, row) && fits(width_, column, column + count - 1);
  }

  /// What only the pixels after the first `count` would see is zeros too.
  FUSEFLOW_INLINE void find_inputs(Strip& strip, Position at, std::int64_t count, const T* zeros) const {
    const std::int64_t y = at.row * height_.stride - height_.before + strip.row * height_.dilation,
                       left = at.column * width_.stride - width_.before + strip.column * width_.dilation;
    const std::int64_t stride = width_.stride, step = stride * channels_;
    const std::int64_t end =
        y >= 0 && y < height_.input ? lesser(width_.input, left + (count + strip.taps - 1) * stride) : 0;
    std::int64_t x = left, offset = ((at.image * height_.input + y) * width_.input + left) * channels_;
    FUSEFLOW_UNROLL(64)
    for (const T*& source : strip.inputs) {
      source = static_cast<std::uint64_t>(x) < static_cast<std::uint64_t>(greater_of<std::int64_t>(end, 0))
                   ? input_ + offset
                   : zeros;
      x += stride;
      offset += step;
    }
  }

  /// Unless it is `Whole`, its one register may reach past the last channel.
  template <int Registers, bool Whole>
  FUSEFLOW_INLINE void tile(Span<const Strip> strips, std::int64_t shift, std::int64_t pixel,
                            std::int64_t count, std::int64_t channel) const {
    const std::int64_t channels = channels_, tap_step = spacing_ * channels;
    const auto lanes = static_cast<int>(lesser<std::int64_t>(channels - channel, P::lanes));
    const auto load = [&](const T* from) __attribute__((always_inline)) {
      return Whole ? P::load(from) : load_first<T, P::lanes>(from, lanes);
    };
    P sums[group][Registers];
    FUSEFLOW_UNROLL(64)
    for (int i = 0; i < group * Registers; ++i) sums[i / Registers][i % Registers] = P(0);
    const auto add = [&]<int Taps>(const Strip& strip) __attribute__((always_inline)) {
      P factors[Taps][Registers];
      FUSEFLOW_UNROLL(64)
      for (int i = 0; i < Taps * Registers; ++i)
        factors[i / Registers][i % Registers] =
            load(strip.weights + i / Registers * tap_step + channel + i % Registers * P::lanes);
      FUSEFLOW_UNROLL(64)
      for (int i = 0; i < (group + Taps - 1) * Registers; ++i) {
        const int place = i / Registers, j = i % Registers;
        P value = load(strip.inputs[place] + (shift + channel) + j * P::lanes);
        hold_in_register(value.v);
        FUSEFLOW_UNROLL(64)
        for (int tap = 0; tap < Taps; ++tap) {
          if (place >= tap && place - tap < group)
            sums[place - tap][j] = multiply_add(value, factors[tap][j], sums[place - tap][j]);
        }
      }
    };
    for (const Strip& strip : strips) {
      if (strip.taps == 3) {
        add.template operator()<3>(strip);
      } else if (strip.taps == 2) {
        add.template operator()<2>(strip);
      } else {
        add.template operator()<1>(strip);
      }
    }
    finish_sums<Whole>(sums, epilogue_, pixel, channel, count, lanes);
    T* out = output_ + pixel * channels + channel;
    FUSEFLOW_UNROLL(64)
    for (int i = 0; i < group; ++i) {
      if (i == count) return;
      FUSEFLOW_UNROLL(64)
      for (int j = 0; j < Registers; ++j)
        Whole ? sums[i][j].store(out + j * P::lanes) : store_first(sums[i][j], out, lanes);
      out += channels;
    }
  }

  Window::Axis height_;
  Window::Axis width_;
  std::int64_t channels_;
  std::int64_t spacing_;  ///< Between the taps of a strip.
  const T* input_;
  const T* filter_;
  T* output_;
  Epilogue epilogue_;
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/depthwise.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
