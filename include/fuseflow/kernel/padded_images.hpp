// The images of a convolution, as the rows and columns of a matrix.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/kernel/window.hpp"

namespace fuseflow::detail {

/// A matrix whose rows and columns each have an offset of their own, as the patches of an image do.
template <class T>
struct Indexed {
  Indexed from(std::int64_t row, std::int64_t column) const {
    return {data, rows + row, columns + column, run};
  }

  const T* row(std::int64_t number) const { return data + rows[number]; }
  std::int64_t column(std::int64_t number) const { return columns[number]; }
  bool is_dense_in_groups_of(std::int64_t count) const { return run % count == 0; }

  const T* data;
  const std::int64_t* rows;
  const std::int64_t* columns;
  std::int64_t run;  ///< The columns come in contiguous runs of this many.
};

/// A batch of images with their padding written out, so that every window is inside and sees the same
/// offsets. It is a list of lines, along the last spatial axis, of which a few at a time are made.
class PaddedImages {
 public:
  explicit PaddedImages(const Window& window) : window_(window) {
    for (int i = 0; i < 3; ++i) {
      const Window::Axis& axis = window.axes[i];
      extents_[i] = (axis.output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
      is_input_ &= axis.before == 0 && extents_[i] <= axis.input;
    }
    for (int i = 0; i < 3 && is_input_; ++i) extents_[i] = window.axes[i].input;
  }

  /// The most pixels that a block of this many outputs needs. It is -1 if their patches would take less.
  std::int64_t pixels_for_blocks(std::int64_t block) const {
    if (is_input_) return 0;
    const double image = static_cast<double>(extents_[0]) * static_cast<double>(extents_[1]) *
                         static_cast<double>(extents_[2]);
    if (image > static_cast<double>(window_.pixels_out()) * static_cast<double>(window_.taps())) return -1;
    const std::int64_t most = most_pixels(0, window_.batch * window_.pixels_out(), block);
    return most <= block * window_.taps() ? most : -1;
  }

  /// The most that any block of the outputs from `first` to `last` needs.
  std::int64_t most_pixels(std::int64_t first, std::int64_t last, std::int64_t block) const {
    std::int64_t most = 0;
    for (; first < last && !is_input_; first += block)
      most = greater_of(most, (end_line(lesser(first + block, last)) - first_line(first)) * extents_[2]);
    return most;
  }

  /// For each tap and each of `width` channels, how many elements it is from its window's corner.
  void write_term_offsets(std::int64_t width, std::int64_t* offsets) const {
    const auto& [depth, height, across] = window_.axes;
    for (std::int64_t row = 0; row < depth.size * height.size; ++row) {
      const std::int64_t line =
          row / height.size * depth.dilation * extents_[1] + row % height.size * height.dilation;
      for (std::int64_t x = 0; x < across.size; ++x) {
        for (std::int64_t channel = 0; channel < width; ++channel)
          *offsets++ = (line * extents_[2] + x * across.dilation) * window_.channels + channel;
      }
    }
  }

  /// For each of these outputs, how many elements its window's corner is from the first line that they need.
  void write_corner_offsets(std::int64_t first, std::int64_t last, std::int64_t* offsets) const {
    const Window::Axis& across = window_.axes[2];
    for (std::int64_t pixel = first, origin = first_line(first); pixel < last;) {
      const std::int64_t line = first_line(pixel) - origin;
      for (std::int64_t x = pixel % across.output; x < across.output && pixel < last; ++x, ++pixel)
        *offsets++ = (line * extents_[2] + x * across.stride) * window_.channels;
    }
  }

  /// The lines that these outputs need, in `input` if it has no padding and otherwise made in `spare`.
  const std::byte* lines_for(std::int64_t first, std::int64_t last, const std::byte* input,
                             std::int64_t pixel_bytes, std::byte* spare) const {
    const auto bytes = [&](std::int64_t pixels) { return static_cast<std::size_t>(pixels * pixel_bytes); };
    if (is_input_) return input + bytes(first_line(first) * extents_[2]);
    const auto& [depth, height, across] = window_.axes;
    const std::int64_t left = lesser(across.before, extents_[2]);
    const std::int64_t kept = lesser(across.input, extents_[2] - left);
    std::byte* next = spare;
    for (std::int64_t line = first_line(first), end = end_line(last); line < end;
         ++line, next += bytes(extents_[2])) {
      const std::int64_t plane = line / extents_[1];
      const std::int64_t z = plane % extents_[0] - depth.before;
      const std::int64_t y = line % extents_[1] - height.before;
      if (z < 0 || z >= depth.input || y < 0 || y >= height.input) {
        std::memset(next, 0, bytes(extents_[2]));
        continue;
      }
      const std::int64_t source = (plane / extents_[0] * depth.input + z) * height.input + y;
      std::memset(next, 0, bytes(left));
      if (kept > 0) std::memcpy(next + bytes(left), input + bytes(source * across.input), bytes(kept));
      std::memset(next + bytes(left + kept), 0, bytes(extents_[2] - left - kept));
    }
    return spare;
  }

 private:
  /// The first line that the window of this output sees.
  std::int64_t first_line(std::int64_t pixel) const {
    const auto& [depth, height, across] = window_.axes;
    const std::int64_t row = pixel / across.output;
    const std::int64_t plane = row / height.output;
    return (plane / depth.output * extents_[0] + plane % depth.output * depth.stride) * extents_[1] +
           row % height.output * height.stride;
  }

  /// The line after the last that the outputs before this one see.
  std::int64_t end_line(std::int64_t pixel) const {
    const auto& [depth, height, across] = window_.axes;
    return first_line(pixel - 1) + (depth.size - 1) * depth.dilation * extents_[1] +
           (height.size - 1) * height.dilation + 1;
  }

  const Window& window_;
  std::int64_t extents_[3] = {};
  bool is_input_ = true;  ///< Whether there is no padding, so that the input serves as it is.
};

}  // namespace fuseflow::detail
