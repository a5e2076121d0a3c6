// A window that slides over images of up to three spatial axes. Here images are
// dense, with their channels last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/kernel/scratch.hpp"

namespace fuseflow::detail {

struct Window {
  struct Axis {
    /// The first of the window's places that is inside the input, and the one after the last.
    constexpr std::int64_t first_tap(std::int64_t start) const {
      return start >= 0 ? 0 : dilation == 1 ? -start : ceil_div(-start, dilation);
    }
    constexpr std::int64_t end_tap(std::int64_t start) const {
      return start + (size - 1) * dilation < input ? size
             : start >= input                      ? 0
                                                   : ceil_div(input - start, dilation);
    }

    std::int64_t input = 1;
    std::int64_t output = 1;
    std::int64_t size = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t before = 0;  ///< Padding.
  };

  /// Places of the window along its last axis that are inside the input.
  struct Run {
    std::int64_t pixel;  ///< Of the input, for the first. The next is `dilation` further.
    std::int64_t tap;    ///< Its number within the window.
    std::int64_t count;
  };

  constexpr std::int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  constexpr std::int64_t pixels_in() const { return axes[0].input * axes[1].input * axes[2].input; }
  constexpr std::int64_t pixels_out() const { return axes[0].output * axes[1].output * axes[2].output; }

  /// Whether each pixel of the output sees just the same pixel of the input.
  constexpr bool is_pointwise() const {
    bool is_in_step = taps() == 1;
    for (const Axis& axis : axes) is_in_step &= axis.stride == 1 && axis.input == axis.output;
    return is_in_step;
  }

  /// Calls `visit(pixel, runs)` for these pixels of the output, which count through the batch.
  void for_each_pixel(std::int64_t first, std::int64_t last, const auto& visit) const {
    if (first >= last) return;
    const auto& [depth, height, width] = axes;
    Run few[32];
    const auto most =
        static_cast<std::size_t>(lesser(depth.size, depth.input) * lesser(height.size, height.input));
    ScratchVector<Run> many(most > std::size(few) ? most : 0);
    Run* const runs = many.empty() ? few : many.data();
    for (std::int64_t row = first / width.output, pixel = first; pixel < last; ++row) {
      const std::int64_t image = row / (height.output * depth.output);
      const std::int64_t front = row / height.output % depth.output * depth.stride - depth.before;
      const std::int64_t top = row % height.output * height.stride - height.before;
      for (std::int64_t column = pixel - row * width.output; column < width.output && pixel < last;
           ++column, ++pixel) {
        const std::int64_t left = column * width.stride - width.before;
        const std::int64_t skipped = width.first_tap(left);
        const std::int64_t count = width.end_tap(left) - skipped;
        Run* next = runs;
        for (std::int64_t z = depth.first_tap(front), z_end = depth.end_tap(front); z < z_end && count > 0;
             ++z) {
          for (std::int64_t y = height.first_tap(top), y_end = height.end_tap(top); y < y_end; ++y) {
            const std::int64_t line =
                (image * depth.input + front + z * depth.dilation) * height.input + top + y * height.dilation;
            *next++ = {line * width.input + left + skipped * width.dilation,
                       (z * height.size + y) * width.size + skipped, count};
          }
        }
        visit(pixel, Span<const Run>(runs, static_cast<std::size_t>(next - runs)));
      }
    }
  }

  /// Calls `visit(input_pixel, tap)` for each place in `runs`.
  FUSEFLOW_INLINE void for_each_tap(Span<const Run> runs, const auto& visit) const {
    for (const Run& run : runs) {
      for (std::int64_t i = 0; i < run.count; ++i) visit(run.pixel + i * axes[2].dilation, run.tap + i);
    }
  }

  static std::int64_t taps_in(Span<const Run> runs) {
    return runs.empty() ? 0 : static_cast<std::int64_t>(runs.size()) * runs[0].count;
  }

  /// For each of these pixels, writes a row of what its window sees: `bytes` of each pixel, and zeros for the
  /// padding.
  void gather(std::int64_t first, std::int64_t last, const std::byte* input, std::int64_t pixel_bytes,
              std::int64_t bytes, std::byte* rows) const {
    const bool is_adjacent = bytes == pixel_bytes && axes[2].dilation == 1;
    for_each_pixel(first, last, [&](std::int64_t pixel, Span<const Run> runs) {
      std::byte* const row = rows + (pixel - first) * taps() * bytes;
      const auto copy = [&](std::int64_t from, std::int64_t tap, std::int64_t count = 1) {
        std::memcpy(row + tap * bytes, input + from * pixel_bytes, static_cast<std::size_t>(count * bytes));
      };
      if (taps_in(runs) != taps()) std::memset(row, 0, static_cast<std::size_t>(taps() * bytes));
      if (!is_adjacent) return for_each_tap(runs, copy);
      for (const Run& run : runs) copy(run.pixel, run.tap, run.count);
    });
  }

  std::int64_t batch = 0;
  std::int64_t channels = 0;  ///< Of the input.
  Axis axes[3];               ///< An image with fewer has axes of extent 1 in front.
};

}  // namespace fuseflow::detail
