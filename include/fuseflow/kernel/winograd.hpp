// Convolutions of floats with 3x3 filters, by Winograd's F(4x4, 3x3): each 4x4 tile of the output takes 36
// products for each pair of channels, in place of 144.

#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/matmul.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/totals.hpp"
#include "fuseflow/kernel/window.hpp"

namespace FUSEFLOW_KERNELS {

/// Patches of 6x6 pixels and the filter are each turned into 36 planes. The planes are multiplied in pairs,
/// as matrices, and the products are turned back. Filters are turned a part at a time, so that the cache
/// holds them and nothing is kept between calls.
template <class T>
class Winograd {
 public:
  static constexpr std::int64_t fewest_channels = 16;

  /// It depends only on shapes.
  static bool repays(const Window& window, std::int64_t outputs) {
    bool suits = window.axes[0].size == 1 && window.axes[0].input == 1 && window.axes[0].output == 1 &&
                 window.axes[0].before == 0;
    for (const Window::Axis& axis : Span(window.axes).subspan(1))
      suits &= axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
    for (const std::int64_t count : {window.channels, outputs})
      suits &= count >= fewest_channels && count % P::lanes == 0;
    // The turns cost about half as much again as the products, and the filter's about as much as 8 tiles.
    const std::int64_t tiles =
        window.batch * ceil_div(window.axes[1].output, side) * ceil_div(window.axes[2].output, side);
    return suits && (tiles + tiles / 2 + 8) * planes < window.batch * window.pixels_out() * 9;
  }

  Winograd(const Window& window, std::int64_t outputs, const T* input, const T* filter, T* output,
           const Epilogue& epilogue)
      : height_(window.axes[1]),
        width_(window.axes[2]),
        channels_(window.channels),
        outputs_(outputs),
        across_(ceil_div(width_.output, side)),
        down_(ceil_div(height_.output, side)),
        tiles_(window.batch * across_ * down_),
        keeps_filter_(channels_ * outputs_ <= panel * panel),
        block_(
            round_up(ceil_div(tiles_, ceil_div(tiles_, keeps_filter_ ? greater_of<std::int64_t>(
                                                                           3072 / (channels_ + outputs_), 12)
                                                                     : 54)),
                     tile_rows)),
        input_(input),
        filter_(filter),
        output_(output),
        epilogue_(epilogue) {}

  void run(Workers workers) const {
    const std::int64_t blocks = ceil_div(tiles_, block_), panels = ceil_div(outputs_, panel);
    const double cycles =
        static_cast<double>(tiles_ * planes) * static_cast<double>(channels_ * outputs_) / P::lanes;
    const std::int64_t tasks =
        lesser(lesser<std::int64_t>(workers.tasks_for(cycles), workers.threads()), blocks * panels);
    const std::int64_t weights = plane_size(keeps_filter_ ? channels_ * outputs_ : chunk * panel);
    const std::int64_t patches = plane_size(block_ * channels_),
                       sums = plane_size(block_ * lesser(outputs_, panel));
    const Scratch scratch(tasks * planes * (weights + patches + sums) * std::int64_t{sizeof(T)});
    workers.parallel_for(tasks, [&](std::int64_t task) {
      T* const own = reinterpret_cast<T*>(scratch.data()) + task * planes * (weights + patches + sums);
      run_parts(blocks * panels * task / tasks, blocks * panels * (task + 1) / tasks, {own, weights},
                {own + planes * weights, patches}, {own + planes * (weights + patches), sums},
                workers.alone());
    });
  }

 private:
  using P = Register<T>;

  static constexpr std::int64_t side = 4;
  static constexpr int patch = 6;
  static constexpr std::int64_t planes = std::int64_t{patch} * patch;
  static constexpr std::int64_t tile_rows = MatMulTiles<T>::most_rows;

  // A part of the filter has this many channels and outputs.
  static constexpr std::int64_t chunk = 32;
  static constexpr std::int64_t panel = 64;

  // Its polynomials are evaluated at 0, at these and their negatives, and at infinity. These round several
  // times less than 1 and 2 do.
  static constexpr T a = 0.625;
  static constexpr T b = 1.5;

  struct Planes {
    T* operator[](std::int64_t plane) const { return data + plane * size; }

    T* data;
    std::int64_t size;
  };

  /// An odd number of cache lines, so that the planes do not compete for places in the cache.
  static std::int64_t plane_size(std::int64_t elements) {
    constexpr std::int64_t line = 64 / sizeof(T);
    return (ceil_div(elements, line) | 1) * line;
  }

  struct Corner {
    std::int64_t image;
    std::int64_t row;
    std::int64_t column;
  };

  Corner corner_of(std::int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * side, tile % across_ * side};
  }
  std::int64_t pixel_at(Corner at) const {
    return (at.image * height_.output + at.row) * width_.output + at.column;
  }

  /// Null in the padding.
  const T* input_at(std::int64_t image, std::int64_t row, std::int64_t column) const {
    const std::int64_t y = row - height_.before, x = column - width_.before;
    if (y < 0 || y >= height_.input || x < 0 || x >= width_.input) return nullptr;
    return input_ + ((image * height_.input + y) * width_.input + x) * channels_;
  }

  /// A part is one panel of outputs for one block of tiles.
  void run_parts(std::int64_t first, std::int64_t last, Planes weights, Planes patches, Planes sums,
                 Workers workers) const {
    const std::int64_t panels = ceil_div(outputs_, panel);
    if (keeps_filter_) turn_filter(0, channels_, 0, outputs_, weights);
    for (std::int64_t part = first; part < last && !workers.is_overdue(); ++part) {
      const std::int64_t tile = part / panels * block_, count = lesser(block_, tiles_ - tile);
      const std::int64_t column = part % panels * panel, columns = lesser(panel, outputs_ - column);
      if (part == first || column == 0) turn_patches(tile, count, patches);
      const std::int64_t deepest = keeps_filter_ ? channels_ : chunk;
      for (std::int64_t k = 0; k < channels_; k += deepest) {
        const std::int64_t depth = lesser(deepest, channels_ - k);
        if (!keeps_filter_) turn_filter(k, depth, column, columns, weights);
        for (std::int64_t plane = 0; plane < planes; ++plane) {
          const Strided<const T> factors{weights[plane] + (keeps_filter_ ? column : 0),
                                         keeps_filter_ ? outputs_ : columns, 1};
          MatMul<T>::run_in_cache(
              {count, depth, columns, {patches[plane] + k, channels_, 1}, factors, {sums[plane], columns, 1}},
              k > 0);
        }
      }
      for (std::int64_t i = 0; i < count; ++i)
        turn_back(corner_of(tile + i), column, columns, {sums.data + i * columns, sums.size});
      apply_later_steps(tile, count, column, columns);
    }
  }

  /// The even and the odd terms of a polynomial give its values at a point and at its negative.
  FUSEFLOW_INLINE static void at_both(P even, P odd, T point, P* values) {
    values[0] = multiply_add(odd, P(point), even);
    values[1] = multiply_add(odd, P(-point), even);
  }

  FUSEFLOW_INLINE static void turn_taps(P first, P middle, P last, P (&turned)[patch]) {
    constexpr T for_a = 1 / (2 * a * a * (a * a - b * b)), for_b = 1 / (2 * b * b * (b * b - a * a));
    turned[0] = first * P(1 / (a * a * b * b));
    at_both(multiply_add(last, P(a * a), first) * P(for_a), middle, a * for_a, turned + 1);
    at_both(multiply_add(last, P(b * b), first) * P(for_b), middle, b * for_b, turned + 3);
    turned[5] = last;
  }

  FUSEFLOW_INLINE static void turn_pixels(const P (&d)[patch], P (&turned)[patch]) {
    const P product(a * a * b * b), sum(-a * a - b * b), for_a(-b * b), for_b(-a * a);
    turned[0] = multiply_add(d[0], product, multiply_add(d[2], sum, d[4]));
    at_both(multiply_add(d[2], for_a, d[4]), multiply_add(d[1], for_a, d[3]), a, turned + 1);
    at_both(multiply_add(d[2], for_b, d[4]), multiply_add(d[1], for_b, d[3]), b, turned + 3);
    turned[5] = multiply_add(d[1], product, multiply_add(d[3], sum, d[5]));
  }

  FUSEFLOW_INLINE static void turn_sums(const P (&m)[patch], P (&y)[side]) {
    const P even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = multiply_add(odd_a, P(a), odd_b * P(b));
    y[2] = multiply_add(even_a, P(a * a), even_b * P(b * b));
    y[3] = multiply_add(odd_a, P(a * a * a), multiply_add(odd_b, P(b * b * b), m[5]));
  }

  FUSEFLOW_KERNEL void turn_filter(std::int64_t first, std::int64_t depth, std::int64_t column,
                                   std::int64_t columns, Planes to) const {
    const std::int64_t tap_size = channels_ * outputs_;
    for (std::int64_t k = 0; k < depth; ++k) {
      for (std::int64_t i = 0; i < columns; i += P::lanes) {
        const T* const taps = filter_ + (first + k) * outputs_ + column + i;
        P half[3][patch];
        unrolled<3>([&](int x) __attribute__((always_inline)) {
          // The rows are too far apart for the processor to foresee.
          unrolled<3>([&](int y) __attribute__((always_inline)) {
            prefetch(taps, ((3 * y + x) * tap_size + 4 * outputs_) * std::int64_t{sizeof(T)});
          });
          turn_taps(P::load(taps + x * tap_size), P::load(taps + (3 + x) * tap_size),
                    P::load(taps + (6 + x) * tap_size), half[x]);
        });
        T* out = to.data + k * columns + i;
        unrolled<patch>([&](int y) __attribute__((always_inline)) {
          P line[patch];
          turn_taps(half[0][y], half[1][y], half[2][y], line);
          unrolled<patch>([&](int x) __attribute__((always_inline)) {
            line[x].store(std::exchange(out, out + to.size));
          });
        });
      }
    }
  }

  FUSEFLOW_KERNEL void turn_patches(std::int64_t first, std::int64_t count, Planes to) const {
    for (std::int64_t tile = 0; tile < count; ++tile) {
      const Corner corner = corner_of(first + tile);
      const T* pixels[patch][patch];
      for (int i = 0; i < planes; ++i)
        pixels[i % patch][i / patch] =
            input_at(corner.image, corner.row + i / patch, corner.column + i % patch);
      for (std::int64_t channel = 0; channel < channels_; channel += P::lanes) {
        P half[patch][patch];
        for (int x = 0; x < patch; ++x) {
          P line[patch];
          unrolled<patch>([&](int y) __attribute__((always_inline)) {
            line[y] = pixels[x][y] != nullptr ? P::load(pixels[x][y] + channel) : P(0);
          });
          turn_pixels(line, half[x]);
        }
        T* out = to.data + tile * channels_ + channel;
        for (int y = 0; y < patch; ++y) {
          P line[patch];
          turn_pixels({half[0][y], half[1][y], half[2][y], half[3][y], half[4][y], half[5][y]}, line);
          unrolled<patch>([&](int x) __attribute__((always_inline)) {
            line[x].store(std::exchange(out, out + to.size));
          });
        }
      }
    }
  }

  FUSEFLOW_KERNEL void turn_back(Corner corner, std::int64_t column, std::int64_t columns,
                                 Planes from) const {
    const std::int64_t rows = lesser(side, height_.output - corner.row),
                       count = lesser(side, width_.output - corner.column);
    for (std::int64_t i = 0; i < columns; i += P::lanes) {
      P half[patch][side];
      unrolled<patch>([&](int x) __attribute__((always_inline)) {
        P line[patch];
        unrolled<patch>([&](int y)
                            __attribute__((always_inline)) { line[y] = P::load(from[y * patch + x] + i); });
        turn_sums(line, half[x]);
      });
      for (std::int64_t y = 0; y < rows; ++y) {
        P line[side];
        turn_sums({half[0][y], half[1][y], half[2][y], half[3][y], half[4][y], half[5][y]}, line);
        P sums[side][1] = {{line[0]}, {line[1]}, {line[2]}, {line[3]}};
        if (((headroom<T>(line[0]) | headroom<T>(line[1]) | headroom<T>(line[2]) | headroom<T>(line[3])) < 0)
                .any()) [[unlikely]] {
          unrolled<side>([&](int x) __attribute__((always_inline)) {
            T direct[P::lanes];
            sum_directly({corner.image, corner.row + y, corner.column + x}, column + i, direct);
            sums[x][0] = P::load(direct);
          });
        }
        const std::int64_t pixel = pixel_at({corner.image, corner.row + y, corner.column});
        finish_sums(sums, epilogue_, pixel, column + i, count);
        unrolled<side>([&](int x) __attribute__((always_inline)) {
          if (x < count) sums[x][0].store(output_ + (pixel + x) * outputs_ + column + i);
        });
      }
    }
  }

  /// A NaN or an infinity spreads through its tile, so such sums are done again as they are defined.
  FUSEFLOW_COLD void sum_directly(Corner at, std::int64_t column, T* result) const {
    P sum = 0;
    for (std::int64_t tap = 0; tap < 9; ++tap) {
      const T* const pixel = input_at(at.image, at.row + tap / 3, at.column + tap % 3);
      for (std::int64_t k = 0; k < channels_; ++k)
        sum = multiply_add(P(pixel != nullptr ? pixel[k] : 0),
                           P::load(filter_ + (tap * channels_ + k) * outputs_ + column), sum);
    }
    sum.store(result);
  }

  /// Takes together the tiles that are side by side.
  void apply_later_steps(std::int64_t first, std::int64_t count, std::int64_t column,
                         std::int64_t columns) const {
    const Epilogue later = epilogue_.after_storing();
    for (std::int64_t tile = first; tile < first + count && !later.steps.empty();) {
      Corner at = corner_of(tile);
      const std::int64_t together = lesser(first + count - tile, across_ - tile % across_);
      for (const std::int64_t end = lesser(at.row + side, height_.output); at.row < end; ++at.row)
        later.apply(pixel_at(at), column, lesser(together * side, width_.output - at.column), columns);
      tile += together;
    }
  }

  Window::Axis height_;
  Window::Axis width_;
  std::int64_t channels_;
  std::int64_t outputs_;
  std::int64_t across_;  ///< Tiles in a row of an image.
  std::int64_t down_;
  std::int64_t tiles_;
  bool keeps_filter_;   ///< Whether it is small enough to turn whole, and only once.
  std::int64_t block_;  ///< How many tiles are multiplied at a time.
  const T* input_;
  const T* filter_;
  T* output_;
  Epilogue epilogue_;
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/winograd.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
