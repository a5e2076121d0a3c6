// Convolutions of dense images with their channels last, as matrix products.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "fuseflow/kernel/matmul.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/window.hpp"

namespace fuseflow::detail {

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
    std::int64_t most = 0;
    for (std::int64_t first = 0, end = window_.batch * window_.pixels_out(); first < end; first += block)
      most = greater_of(most, (end_line(lesser(first + block, end)) - first_line(first)) * extents_[2]);
    return most <= block * window_.taps() ? most : -1;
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

inline namespace FUSEFLOW_ISA {

/// A filter is taps x (channels / groups) x outputs. It multiplies the matrix of patches, which has a row for
/// each pixel of the output. That is read in place from the padded images, or else copied a block at a
/// time.
template <class T>
class Convolution {
 public:
  Convolution(const Window& window, std::int64_t group_channels, std::int64_t outputs)
      : window_(window),
        width_(group_channels),
        groups_(window.channels / group_channels),
        outputs_(outputs),
        depth_(window.taps() * group_channels),
        pixels_(window.batch * window.pixels_out()),
        block_(lesser(pixels_,
                      greater_of<std::int64_t>(block_bytes / (depth_ * size) / tile_rows, 8) * tile_rows)) {}

  void forward(const T* input, const T* filter, T* output, Workers workers, const Epilogue* epilogue) const {
    if (window_.taps() == 1 && groups_ == 1 && is_in_step()) {
      return MatMul<T>::run(
          {pixels_, depth_, outputs_, {input, depth_, 1}, {filter, outputs_, 1}, {output, outputs_, 1}},
          workers, epilogue);
    }
    const PaddedImages padded(window_);
    const std::int64_t spare_pixels = padded.pixels_for_blocks(MatMul<T>::block_rows);
    const Operands operands{input, filter, output, epilogue != nullptr ? *epilogue : Epilogue{}};
    spare_pixels < 0 ? through_patches(operands, workers) : in_place(operands, padded, spare_pixels, workers);
  }

  /// Adds to `input`.
  void input_gradient(T* input, const T* filter, const T* gradient, Workers workers) const {
    const std::int64_t columns = outputs_ / groups_;
    const Scratch patches = buffers(1);
    T* const rows = reinterpret_cast<T*>(patches.data());
    for_each_block(workers, [&](std::int64_t group, std::int64_t first, std::int64_t count) {
      MatMul<T>::run({count,
                      columns,
                      depth_,
                      {gradient + first * outputs_ + group * columns, outputs_, 1},
                      {filter + group * columns, 1, outputs_},
                      {rows, depth_, 1}},
                     workers);
      window_.for_each_pixel(first, first + count, [&](std::int64_t pixel, Span<const Window::Run> runs) {
        window_.for_each_tap(runs, [&](std::int64_t target, std::int64_t tap) {
          add_to(input + target * window_.channels + group * width_,
                 rows + (pixel - first) * depth_ + tap * width_, width_);
        });
      });
    });
  }

  /// Adds to `filter`.
  void filter_gradient(const T* input, T* filter, const T* gradient, Workers workers) const {
    const std::int64_t columns = outputs_ / groups_;
    const Scratch patches = buffers(1);
    T* const rows = reinterpret_cast<T*>(patches.data());
    std::vector<T> part(static_cast<std::size_t>(depth_ * columns));
    for_each_block(workers, [&](std::int64_t group, std::int64_t first, std::int64_t count) {
      gather(input, group, first, count, rows);
      MatMul<T>::run({depth_,
                      count,
                      columns,
                      {rows, 1, depth_},
                      {gradient + first * outputs_ + group * columns, outputs_, 1},
                      {part.data(), columns, 1}},
                     workers);
      for (std::int64_t k = 0; k < depth_; ++k)
        add_to(filter + k * outputs_ + group * columns, part.data() + k * columns, columns);
    });
  }

 private:
  static constexpr std::int64_t size = sizeof(T);
  static constexpr std::int64_t tile_rows = MatMulTiles<T>::most_rows;
  static constexpr std::int64_t block_bytes = 256 << 10;

  struct Operands {
    const T* input;
    const T* filter;
    T* output;
    Epilogue epilogue;
  };

  void in_place(const Operands& operands, const PaddedImages& padded, std::int64_t spare_pixels,
                Workers workers) const {
    constexpr std::int64_t block = MatMul<T>::block_rows;
    const std::int64_t blocks = ceil_div(pixels_, block);
    // With too few blocks to go round, the threads share each in turn.
    const std::int64_t tasks =
        blocks < 2 * workers.threads() ? 1 : lesser(blocks, workers.tasks_for(cycles()));
    const std::int64_t spare_bytes =
        round_up<std::int64_t>(spare_pixels * window_.channels * size, buffer_alignment);
    const Scratch scratch(tasks * spare_bytes + depth_ * std::int64_t{sizeof(std::int64_t)});
    auto* const terms = reinterpret_cast<std::int64_t*>(scratch.data() + tasks * spare_bytes);
    padded.write_term_offsets(width_, terms);
    share_blocks(workers, tasks, block, [&](std::int64_t task, std::int64_t first, std::int64_t count) {
      std::int64_t corners[block];
      padded.write_corner_offsets(first, first + count, corners);
      const auto* const lines = reinterpret_cast<const T*>(
          padded.lines_for(first, first + count, reinterpret_cast<const std::byte*>(operands.input),
                           window_.channels * size, scratch.data() + task * spare_bytes));
      for_each_group(
          operands, first, count,
          [&](std::int64_t group, auto filter, auto output, const Epilogue* epilogue) {
            MatMul<T>::run_indexed(
                {count, depth_, outputs_ / groups_, {lines + group * width_, corners, terms}, filter, output},
                tasks == 1 ? workers : workers.alone(), epilogue);
          });
    });
  }

  void through_patches(const Operands& operands, Workers workers) const {
    const std::int64_t tasks = lesser(ceil_div(pixels_, block_), workers.tasks_for(cycles()));
    const Scratch patches = buffers(tasks);
    share_blocks(workers, tasks, block_, [&](std::int64_t task, std::int64_t first, std::int64_t count) {
      T* const rows = reinterpret_cast<T*>(patches.data()) + task * block_ * depth_;
      for_each_group(operands, first, count,
                     [&](std::int64_t group, auto filter, auto output, const Epilogue* epilogue) {
                       gather(operands.input, group, first, count, rows);
                       MatMul<T>::run({count, depth_, outputs_ / groups_, {rows, depth_, 1}, filter, output},
                                      workers.alone(), epilogue);
                     });
    });
  }

  /// Calls `visit(task, first, count)` on blocks of the output's pixels.
  void share_blocks(Workers workers, std::int64_t tasks, std::int64_t block, const auto& visit) const {
    const std::int64_t blocks = ceil_div(pixels_, block);
    workers.parallel_for(tasks, [&](std::int64_t task) {
      for (std::int64_t i = blocks * task / tasks; i < blocks * (task + 1) / tasks && !workers.is_overdue();
           ++i)
        visit(task, i * block, lesser(block, pixels_ - i * block));
    });
  }

  /// Calls `multiply(group, filter, output, epilogue)` with each group's columns of a block.
  void for_each_group(const Operands& operands, std::int64_t first, std::int64_t count,
                      const auto& multiply) const {
    const Epilogue shifted{operands.epilogue.steps, first};
    for (std::int64_t group = 0; group < groups_; ++group) {
      const std::int64_t column = group * (outputs_ / groups_);
      multiply(group, Strided<const T>{operands.filter + column, outputs_, 1},
               Strided<T>{operands.output + first * outputs_ + column, outputs_, 1},
               groups_ == 1 && !shifted.steps.empty() ? &shifted : nullptr);
    }
    if (groups_ > 1) shifted.apply(0, 0, count, outputs_);
  }

  /// Whether each pixel of the output sees just the same pixel of the input.
  bool is_in_step() const {
    for (const Window::Axis& axis : window_.axes) {
      if (axis.stride != 1 || axis.input != axis.output) return false;
    }
    return true;
  }

  double cycles() const {
    return static_cast<double>(pixels_) * static_cast<double>(depth_) * static_cast<double>(outputs_) /
           (2 * full_lanes<T>);
  }
  Scratch buffers(std::int64_t count) const { return Scratch(count * block_ * depth_ * size); }

  void for_each_block(Workers workers, const auto& visit) const {
    for (std::int64_t first = 0; first < pixels_ && !workers.is_overdue(); first += block_) {
      for (std::int64_t group = 0; group < groups_; ++group)
        visit(group, first, lesser(block_, pixels_ - first));
    }
  }

  void gather(const T* input, std::int64_t group, std::int64_t first, std::int64_t count, T* rows) const {
    window_.gather(first, first + count, reinterpret_cast<const std::byte*>(input + group * width_),
                   window_.channels * size, width_ * size, reinterpret_cast<std::byte*>(rows));
  }

  static void add_to(T* to, const T* from, std::int64_t count) {
    using P = Register<T>;
    for (; count >= P::lanes; count -= P::lanes, to += P::lanes, from += P::lanes)
      (P::load(to) + P::load(from)).store(to);
    for (; count > 0; --count, ++to, ++from) (Pack<T, 1>::load(to) + Pack<T, 1>::load(from)).store(to);
  }

  const Window& window_;
  std::int64_t width_;  ///< The channels of one group.
  std::int64_t groups_;
  std::int64_t outputs_;
  std::int64_t depth_;
  std::int64_t pixels_;
  std::int64_t block_;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
