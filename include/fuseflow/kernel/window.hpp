// A window that slides over images of up to three spatial axes, and the kernels that use one. Here images are
// dense, with their channels last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/kernel/evaluate.hpp"
#include "fuseflow/kernel/matmul.hpp"

namespace fuseflow::detail {

struct Window {
  struct Axis {
    /// The first of the window's places that lies inside the input, and the one after the last.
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

  /// Places of the window along its last axis that lie inside the input.
  struct Run {
    std::int64_t pixel;  ///< Of the input, for the first. The next is `dilation` further.
    std::int64_t tap;    ///< Its number within the window.
    std::int64_t count;
  };

  constexpr std::int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  constexpr std::int64_t pixels_in() const { return axes[0].input * axes[1].input * axes[2].input; }
  constexpr std::int64_t pixels_out() const { return axes[0].output * axes[1].output * axes[2].output; }

  /// Calls `visit(pixel, runs)` for these pixels of the output, which count through the batch.
  void for_each_pixel(std::int64_t first, std::int64_t last, const auto& visit) const {
    if (first >= last) return;
    const auto& [depth, height, width] = axes;
    std::vector<Run> runs(
        static_cast<std::size_t>(lesser(depth.size, depth.input) * lesser(height.size, height.input)));
    for (std::int64_t row = first / width.output, pixel = first; pixel < last; ++row) {
      const std::int64_t image = row / (height.output * depth.output);
      const std::int64_t front = row / height.output % depth.output * depth.stride - depth.before;
      const std::int64_t top = row % height.output * height.stride - height.before;
      for (std::int64_t column = pixel - row * width.output; column < width.output && pixel < last;
           ++column, ++pixel) {
        const std::int64_t left = column * width.stride - width.before;
        const std::int64_t skipped = width.first_tap(left);
        const std::int64_t count = width.end_tap(left) - skipped;
        Run* next = runs.data();
        for (std::int64_t z = depth.first_tap(front), z_end = depth.end_tap(front); z < z_end && count > 0;
             ++z) {
          for (std::int64_t y = height.first_tap(top), y_end = height.end_tap(top); y < y_end; ++y) {
            const std::int64_t line =
                (image * depth.input + front + z * depth.dilation) * height.input + top + y * height.dilation;
            *next++ = {line * width.input + left + skipped * width.dilation,
                       (z * height.size + y) * width.size + skipped, count};
          }
        }
        visit(pixel, Span<const Run>(runs.data(), static_cast<std::size_t>(next - runs.data())));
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

inline namespace FUSEFLOW_ISA {

/// Calls `f(first, part, packs)` on ranges that cover `channels`: `packs`, a constant, is how many registers
/// they fill.
template <class T>
FUSEFLOW_INLINE void for_each_registers(std::int64_t channels, const auto& f) {
  constexpr int lanes = full_lanes<T>;
  std::int64_t first = 0;
  for (; first + 4 * lanes <= channels; first += 4 * lanes)
    f(first, WholePack{}, std::integral_constant<int, 4>{});
  for (; first < channels; first += lanes)
    f(first, PartOfPack{0, static_cast<int>(lesser<std::int64_t>(channels - first, lanes))},
      std::integral_constant<int, 1>{});
}

/// Sets each channel of `out` to `finish` of a fold over the window, with `step(total, value, weight_at)`.
template <class T>
FUSEFLOW_INLINE void fold_window(const Window& window, Span<const Window::Run> runs, const T* input, T* out,
                                 T start, const auto& step, const auto& finish) {
  using P = Register<T>;
  for_each_registers<T>(window.channels, [&](std::int64_t first, auto part,
                                             auto packs) __attribute__((always_inline)) {
    const auto load = [&](const T* from) {
      return part.template load<T, P::lanes>(reinterpret_cast<const std::byte*>(from));
    };
    P totals[packs()];
    unrolled<packs()>([&](int i) { totals[i] = start; });
    window.for_each_tap(runs, [&](std::int64_t pixel, std::int64_t tap) __attribute__((always_inline)) {
      unrolled<packs()>([&](int i) {
        const std::int64_t channel = first + i * P::lanes;
        totals[i] = step(totals[i], load(input + pixel * window.channels + channel),
                         [&](const T* weights) { return load(weights + tap * window.channels + channel); });
      });
    });
    if constexpr (packs() == 1) {
      store_first(finish(totals[0]), out + first, part.count);
    } else {
      unrolled<packs()>([&](int i) { finish(totals[i]).store(out + first + i * P::lanes); });
    }
  });
}

/// A filter is taps x (channels / groups) x outputs. Blocks of patches, small enough for the cache, go
/// through MatMul.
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
    const std::int64_t columns = outputs_ / groups_;
    if (window_.taps() == 1 && groups_ == 1 && is_in_step()) {
      return MatMul<T>::run(
          {pixels_, depth_, columns, {input, depth_, 1}, {filter, outputs_, 1}, {output, outputs_, 1}},
          workers, epilogue);
    }
    const std::int64_t blocks = ceil_div(pixels_, block_);
    const std::int64_t tasks = lesser(blocks, workers.tasks_for(cycles()));
    const Buffer patches = buffers(tasks);
    workers.parallel_for(tasks, [&](std::int64_t task) {
      T* const rows = reinterpret_cast<T*>(patches.data()) + task * block_ * depth_;
      for (std::int64_t first = blocks * task / tasks * block_; first < blocks * (task + 1) / tasks * block_;
           first += block_) {
        const std::int64_t count = lesser(block_, pixels_ - first);
        const Epilogue shifted{epilogue != nullptr ? epilogue->steps : Span<Epilogue::Step>(), first};
        for (std::int64_t group = 0; group < groups_; ++group) {
          gather(input, group, first, count, rows);
          MatMul<T>::run({count,
                          depth_,
                          columns,
                          {rows, depth_, 1},
                          {filter + group * columns, outputs_, 1},
                          {output + first * outputs_ + group * columns, outputs_, 1}},
                         {}, groups_ == 1 && epilogue != nullptr ? &shifted : nullptr);
        }
        if (groups_ > 1) shifted.apply(0, 0, count, outputs_);
      }
    });
  }

  /// Adds to `input`.
  void input_gradient(T* input, const T* filter, const T* gradient, Workers workers) const {
    const std::int64_t columns = outputs_ / groups_;
    const Buffer patches = buffers(1);
    T* const rows = reinterpret_cast<T*>(patches.data());
    for_each_block([&](std::int64_t group, std::int64_t first, std::int64_t count) {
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
    const Buffer patches = buffers(1);
    T* const rows = reinterpret_cast<T*>(patches.data());
    std::vector<T> part(static_cast<std::size_t>(depth_ * columns));
    for_each_block([&](std::int64_t group, std::int64_t first, std::int64_t count) {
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
  Buffer buffers(std::int64_t count) const { return {dtype_of<T>, {count, block_, depth_}}; }

  void for_each_block(const auto& visit) const {
    for (std::int64_t first = 0; first < pixels_; first += block_) {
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
