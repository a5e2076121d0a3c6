// Convolutions of dense images with their channels last, as matrix products.

#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/matmul.hpp"
#include "fuseflow/kernel/padded_images.hpp"
#include "fuseflow/kernel/partial_sums.hpp"
#include "fuseflow/kernel/scratch.hpp"

namespace FUSEFLOW_KERNELS {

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

  void forward(const T* input, const T* filter, T* output, Workers workers, const Epilogue& epilogue) const {
    const Operands operands{input, filter, output, epilogue};
    if (is_pointwise()) return MatMul<T>::run(as_product(operands), workers, epilogue);
    reads_in_place(window_) ? in_place(operands, {0, pixels_}, workers) : through_patches(operands, workers);
  }

  /// Some pixels alone, each with the same bits whichever those are.
  void forward(const T* input, const T* filter, T* output, RowRange pixels, Workers workers,
               const Epilogue& epilogue) const {
    const Operands operands{input, filter, output, epilogue};
    if (!is_pointwise()) return in_place(operands, pixels, workers);
    MatMul<T>::run_in_tiles(as_product(operands).part(pixels.first, 0, pixels.last - pixels.first, outputs_),
                            workers, epilogue.from(pixels.first, 0));
  }

  /// Otherwise a padded copy of the images would be larger than their patches.
  static bool reads_in_place(const Window& window) {
    return PaddedImages(window).pixels_for_blocks(MatMul<T>::block_rows) >= 0;
  }

  /// Adds to `input`. Threads take whole images if there are enough, and otherwise share each product.
  void input_gradient(T* input, const T* filter, const T* gradient, Workers workers) const {
    const std::int64_t together =
        greater_of<std::int64_t>(block_ / window_.pixels_out(), 1) * window_.pixels_out();
    const std::int64_t tasks =
        pixels_ / together < workers.threads() ? 1 : lesser(pixels_ / together, workers.tasks_for(cycles()));
    const Scratch patches = buffers(tasks);
    share_blocks(workers, tasks, {0, pixels_}, together,
                 [&](std::int64_t task, std::int64_t first, std::int64_t count) {
                   scatter(input, filter, gradient, {first, first + count},
                           reinterpret_cast<T*>(patches.data()) + task * block_ * depth_,
                           tasks == 1 ? workers : workers.alone());
                 });
  }

  /// Adds to `filter`.
  void filter_gradient(const T* input, T* filter, const T* gradient, Workers workers) const {
    const std::int64_t columns = outputs_ / groups_;
    PartialSums<T>::add_up(
        filter, depth_ * outputs_, ceil_div(pixels_, block_), cycles(), workers,
        [&](T* sums, RowRange blocks, Workers own) {
          const Scratch scratch((block_ + columns) * depth_ * size);
          T* const rows = reinterpret_cast<T*>(scratch.data());
          T* const part = rows + block_ * depth_;
          const RowRange pixels{blocks.first * block_, lesser(blocks.last * block_, pixels_)};
          for_each_block(pixels, own, [&](std::int64_t group, std::int64_t first, std::int64_t count) {
            gather(input, group, first, count, rows);
            MatMul<T>::run({depth_,
                            count,
                            columns,
                            {rows, 1, depth_},
                            {gradient + first * outputs_ + group * columns, outputs_, 1},
                            {part, columns, 1}},
                           own);
            for (std::int64_t k = 0; k < depth_; ++k)
              add_to(sums + k * outputs_ + group * columns, part + k * columns, columns);
          });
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

  bool is_pointwise() const { return groups_ == 1 && window_.is_pointwise(); }

  Product<T> as_product(const Operands& operands) const {
    return {pixels_,
            depth_,
            outputs_,
            {operands.input, depth_, 1},
            {operands.filter, outputs_, 1},
            {operands.output, outputs_, 1}};
  }

  void in_place(const Operands& operands, RowRange pixels, Workers workers) const {
    constexpr std::int64_t block = MatMul<T>::block_rows;
    const PaddedImages padded(window_);
    const std::int64_t spare_pixels = padded.most_pixels(pixels.first, pixels.last, block);
    const std::int64_t blocks = ceil_div(pixels.last - pixels.first, block);
    // With too few blocks to go round, the threads share each in turn.
    const std::int64_t tasks =
        blocks < 2 * workers.threads() ? 1 : lesser(blocks, workers.tasks_for(cycles()));
    const std::int64_t spare_bytes =
        round_up<std::int64_t>(spare_pixels * window_.channels * size, buffer_alignment);
    const Scratch scratch(tasks * spare_bytes + depth_ * std::int64_t{sizeof(std::int64_t)});
    auto* const terms = reinterpret_cast<std::int64_t*>(scratch.data() + tasks * spare_bytes);
    padded.write_term_offsets(width_, terms);
    share_blocks(
        workers, tasks, pixels, block, [&](std::int64_t task, std::int64_t first, std::int64_t count) {
          std::int64_t corners[block];
          padded.write_corner_offsets(first, first + count, corners);
          const auto* const lines = reinterpret_cast<const T*>(
              padded.lines_for(first, first + count, reinterpret_cast<const std::byte*>(operands.input),
                               window_.channels * size, scratch.data() + task * spare_bytes));
          for_each_group(operands, first,
                         [&](std::int64_t group, auto filter, auto output, const Epilogue& epilogue) {
                           MatMul<T>::run_in_tiles(
                               Product<T, Indexed<T>>{count,
                                                      depth_,
                                                      outputs_ / groups_,
                                                      {lines + group * width_, corners, terms, width_},
                                                      filter,
                                                      output},
                               tasks == 1 ? workers : workers.alone(), epilogue);
                         });
        });
  }

  void through_patches(const Operands& operands, Workers workers) const {
    const std::int64_t tasks = lesser(ceil_div(pixels_, block_), workers.tasks_for(cycles()));
    const Scratch patches = buffers(tasks);
    share_blocks(
        workers, tasks, {0, pixels_}, block_, [&](std::int64_t task, std::int64_t first, std::int64_t count) {
          T* const rows = reinterpret_cast<T*>(patches.data()) + task * block_ * depth_;
          for_each_group(
              operands, first, [&](std::int64_t group, auto filter, auto output, const Epilogue& epilogue) {
                gather(operands.input, group, first, count, rows);
                MatMul<T>::run({count, depth_, outputs_ / groups_, {rows, depth_, 1}, filter, output},
                               workers.alone(), epilogue);
              });
        });
  }

  /// Calls `visit(task, first, count)` on blocks of the output's pixels.
  static void share_blocks(Workers workers, std::int64_t tasks, RowRange pixels, std::int64_t block,
                           const auto& visit) {
    const std::int64_t blocks = ceil_div(pixels.last - pixels.first, block);
    workers.parallel_for(tasks, [&](std::int64_t task) {
      for (std::int64_t i = blocks * task / tasks; i < blocks * (task + 1) / tasks && !workers.is_overdue();
           ++i)
        visit(task, pixels.first + i * block, lesser(block, pixels.last - pixels.first - i * block));
    });
  }

  /// Calls `multiply(group, filter, output, epilogue)` with each group's columns of a block.
  void for_each_group(const Operands& operands, std::int64_t first, const auto& multiply) const {
    for (std::int64_t group = 0; group < groups_; ++group) {
      const std::int64_t column = group * (outputs_ / groups_);
      multiply(group, Strided<const T>{operands.filter + column, outputs_, 1},
               Strided<T>{operands.output + first * outputs_ + column, outputs_, 1},
               operands.epilogue.from(first, column));
    }
  }

  double cycles() const {
    return static_cast<double>(pixels_) * static_cast<double>(depth_) * static_cast<double>(outputs_) /
           (2 * full_lanes<T>);
  }
  Scratch buffers(std::int64_t count) const { return Scratch(count * block_ * depth_ * size); }

  void for_each_block(RowRange pixels, Workers workers, const auto& visit) const {
    for (std::int64_t first = pixels.first; first < pixels.last && !workers.is_overdue(); first += block_) {
      for (std::int64_t group = 0; group < groups_; ++group)
        visit(group, first, lesser(block_, pixels.last - first));
    }
  }

  void gather(const T* input, std::int64_t group, std::int64_t first, std::int64_t count, T* rows) const {
    window_.gather(first, first + count, reinterpret_cast<const std::byte*>(input + group * width_),
                   window_.channels * size, width_ * size, reinterpret_cast<std::byte*>(rows));
  }

  /// Adds these pixels' share of the input's gradient, by way of a block of `rows`.
  void scatter(T* input, const T* filter, const T* gradient, RowRange pixels, T* rows,
               Workers workers) const {
    const std::int64_t columns = outputs_ / groups_;
    for_each_block(pixels, workers, [&](std::int64_t group, std::int64_t first, std::int64_t count) {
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

  const Window& window_;
  std::int64_t width_;  ///< The channels of one group.
  std::int64_t groups_;
  std::int64_t outputs_;
  std::int64_t depth_;
  std::int64_t pixels_;
  std::int64_t block_;
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/convolution.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
