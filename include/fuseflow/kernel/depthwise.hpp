// Depthwise convolutions of dense images with two spatial axes. Lanes run along the channels.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/kernel/matmul_tile.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/window.hpp"

namespace FUSEFLOW_KERNELS {

/// A few pixels of the output share each load of the weights. They find their inputs in a table, in which the
/// padding points to zeros, so one loop serves every size, stride and dilation.
template <class T>
class DepthwiseConvolution {
 public:
  DepthwiseConvolution(const Window& window, const T* input, const T* filter, T* output,
                       const Epilogue& epilogue)
      : window_(window), input_(input), filter_(filter), output_(output), epilogue_(epilogue) {}

  /// The pixels of the output from `first` to `last`, which count through the batch.
  FUSEFLOW_KERNEL void run(std::int64_t first, std::int64_t last) const {
    const std::int64_t channels = window_.channels;
    const std::int64_t table_bytes =
        round_up<std::int64_t>(window_.taps() * std::int64_t{sizeof(Sources)}, buffer_alignment);
    const Scratch scratch(table_bytes + channels * std::int64_t{sizeof(T)});
    auto* const table = reinterpret_cast<Sources*>(scratch.data());
    const auto* const zeros = static_cast<const T*>(
        std::memset(scratch.data() + table_bytes, 0, static_cast<std::size_t>(channels) * sizeof(T)));
    const Epilogue later = epilogue_.after_storing();
    const auto& [depth, height, width] = window_.axes;
    Position at{first / width.output / height.output, first / width.output % height.output,
                first % width.output};
    for (std::int64_t pixel = first, finished = first, shift = 0; pixel < last;) {
      const std::int64_t count = lesser<std::int64_t>(group, last - pixel);
      // Where neither this group nor the last sees padding, its inputs are only further along.
      if (pixel > first && count == group && at.column >= group &&
          is_inside(at.row, at.column - group, 2 * group)) {
        shift += group * width.stride * channels;
        advance(at, group);
      } else {
        shift = 0;
        find_sources(at, count, zeros, table);
      }
      std::int64_t channel = 0;
      for (; channel + widest * P::lanes <= channels; channel += widest * P::lanes)
        tile<widest>(table, shift, pixel, count, channel);
      for (; widest > 2 && channel + 2 * P::lanes <= channels; channel += 2 * P::lanes)
        tile<2>(table, shift, pixel, count, channel);
      for (; channel < channels; channel += P::lanes) tile<1>(table, shift, pixel, count, channel);
      pixel += count;
      if (pixel < last && (pixel - finished) * channels < cached_elements) continue;
      later.apply(finished, 0, pixel - finished, channels);
      finished = pixel;
    }
  }

 private:
  using P = Register<T>;

  static constexpr int group = 6;
  static constexpr int widest = MatMulTiles<T>::most_registers;
  static constexpr std::int64_t cached_elements = 2048;

  /// For one tap, the input of each pixel of a group.
  using Sources = const T* [group];

  struct Position {
    std::int64_t image;
    std::int64_t row;
    std::int64_t column;
  };

  /// By no more than the rest of its row.
  FUSEFLOW_INLINE void advance(Position& at, std::int64_t count) const {
    at.column += count;
    if (at.column < window_.axes[2].output) return;
    at = at.row + 1 < window_.axes[1].output ? Position{at.image, at.row + 1, 0}
                                             : Position{at.image + 1, 0, 0};
  }

  /// Whether `count` pixels are in one row of the output, and see no padding.
  FUSEFLOW_INLINE bool is_inside(std::int64_t row, std::int64_t column, std::int64_t count) const {
    const auto fits = [](const Window::Axis& axis, std::int64_t from, std::int64_t to) {
      return to < axis.output && from * axis.stride >= axis.before &&
             to * axis.stride - axis.before + (axis.size - 1) * axis.dilation < axis.input;
    };
    return fits(window_.axes[1], row, row) && fits(window_.axes[2], column, column + count - 1);
  }

  /// Moves `at` past the pixels. The last of them repeats.
  FUSEFLOW_INLINE void find_sources(Position& at, std::int64_t count, const T* zeros, Sources* table) const {
    const Window::Axis height = window_.axes[1], width = window_.axes[2];
    const std::int64_t channels = window_.channels;
    for (std::int64_t member = 0; member < count;) {
      const std::int64_t together = lesser(count - member, width.output - at.column);
      const std::int64_t top = at.row * height.stride - height.before,
                         left = at.column * width.stride - width.before;
      Sources* tap = table;
      for (std::int64_t i = 0, y = top; i < height.size; ++i, y += height.dilation) {
        const std::int64_t length = y >= 0 && y < height.input ? width.input : 0;
        const std::int64_t line = (at.image * height.input + y) * width.input;
        for (std::int64_t j = 0, x = left; j < width.size; ++j, x += width.dilation, ++tap) {
          if (together == group && x >= 0 && x + (group - 1) * width.stride < length) {
            FUSEFLOW_UNROLL(64)
            for (int k = 0; k < group; ++k) (*tap)[k] = input_ + (line + x + k * width.stride) * channels;
            continue;
          }
          for (std::int64_t k = 0, place = x; k < together; ++k, place += width.stride)
            (*tap)[member + k] = place >= 0 && place < length ? input_ + (line + place) * channels : zeros;
        }
      }
      member += together;
      advance(at, together);
    }
    for (std::int64_t member = count; member < group; ++member) {
      for (std::int64_t tap = 0; tap < window_.taps(); ++tap) table[tap][member] = table[tap][count - 1];
    }
  }

  /// A tile of one register may reach past the last channel.
  template <int Registers>
  FUSEFLOW_INLINE void tile(const Sources* table, std::int64_t shift, std::int64_t pixel, std::int64_t count,
                            std::int64_t channel) const {
    const std::int64_t channels = window_.channels;
    const auto lanes = static_cast<int>(lesser<std::int64_t>(channels - channel, P::lanes));
    const auto load = [&](const T* from) __attribute__((always_inline)) {
      return Registers > 1 ? P::load(from) : load_first<T, P::lanes>(from, lanes);
    };
    P sums[group][Registers];
    FUSEFLOW_UNROLL(64)
    for (int i = 0; i < group * Registers; ++i) sums[i / Registers][i % Registers] = P(0);
    const T* weights = filter_ + channel;
    for (const Sources& sources : Span(table, static_cast<std::size_t>(window_.taps()))) {
      P factors[Registers];
      FUSEFLOW_UNROLL(64)
      for (int j = 0; j < Registers; ++j) factors[j] = load(weights + j * P::lanes);
      FUSEFLOW_UNROLL(64)
      for (int i = 0; i < group; ++i) {
        const T* const values = sources[i] + (shift + channel);
        FUSEFLOW_UNROLL(64)
        for (int j = 0; j < Registers; ++j)
          sums[i][j] = multiply_add(load(values + j * P::lanes), factors[j], sums[i][j]);
      }
      weights += channels;
    }
    finish_sums<(Registers > 1)>(sums, epilogue_, pixel, channel, count, lanes);
    T* out = output_ + pixel * channels + channel;
    FUSEFLOW_UNROLL(64)
    for (int i = 0; i < group; ++i) {
      FUSEFLOW_UNROLL(64)
      for (int j = 0; j < Registers; ++j)
        Registers > 1 ? sums[i][j].store(out + j * P::lanes) : store_first(sums[i][j], out, lanes);
      out += i + 1 < count ? channels : 0;
    }
  }

  const Window& window_;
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
