// Which pixels of its input some pixels of a convolution's output need.
#pragma once

#include <cstdint>

#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

/// Each line of an image of the output has `width` pixels, and sees whole lines of the input.
struct Banding {
  /// Both ends grow with those of `pixels`, which is not empty.
  RowRange needed_for(RowRange pixels) const {
    const auto input_line = [&](std::int64_t pixel, std::int64_t further) {
      const std::int64_t line = pixel / width;
      const std::int64_t within = line % lines * stride - before + further;
      return line / lines * input_lines + lesser(greater_of<std::int64_t>(within, 0), input_lines);
    };
    return {input_line(pixels.first, 0) * input_width, input_line(pixels.last - 1, reach) * input_width};
  }

  /// A bound for any `count` pixels. From one image to the next, a window may leap over more lines than its
  /// stride.
  std::int64_t most_needed_for(std::int64_t count) const {
    const std::int64_t steps = ceil_div(count - 1, width);
    const std::int64_t leap = greater_of<std::int64_t>(input_lines - lines * stride, 0);
    return (steps * stride + ceil_div(steps, lines) * leap + reach + before) * input_width;
  }

  bool applies = false;  ///< Whether the op can compute some pixels alone.
  std::int64_t width = 1;
  std::int64_t input_width = 1;
  std::int64_t lines = 1;
  std::int64_t input_lines = 1;
  std::int64_t stride = 1;
  std::int64_t reach = 1;   ///< From a window's first line to after its last.
  std::int64_t before = 0;  ///< Padding.
};

}  // namespace fuseflow::detail
