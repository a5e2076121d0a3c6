// Convolutions of floats by Winograd's F(4, 3): four neighbouring outputs of three taps take 6 products in
// place of 12. Along two axes, they take 36 in place of 144.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/kernel/matmul.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/totals.hpp"
#include "fuseflow/kernel/winograd_cost.hpp"

namespace FUSEFLOW_KERNELS {

/// Patches of 6 pixels along each of `Axes` axes, and the filter, are each turned into as many planes as a
/// patch has pixels. The planes are multiplied in pairs, as matrices, and the products are turned back.
/// Filters are turned a part at a time, so that the cache holds them and nothing is kept between calls.
///
/// A larger filter is cut into pieces of three taps along those axes, which zeros fill up. Each channel of
/// each piece is then one term of the products.
template <class T, int Axes>
class Winograd {
 public:
  Winograd(const Window& window, std::int64_t outputs, const T* input, const T* filter, T* output,
           const Epilogue& epilogue)
      : height_(window.axes[1]),
        width_(window.axes[2]),
        channels_(window.channels),
        outputs_(outputs),
        pieces_across_(ceil_div(width_.size, taps)),
        depth_(ceil_div(height_.size, taps_down) * pieces_across_ * channels_),
        across_(winograd_tiles(width_)),
        down_(ceil_div(height_.output, side_down)),
        tiles_(window.batch * across_ * down_),
        keeps_filter_(planes * depth_ * padded(outputs_) <= cached_elements),
        input_(input),
        filter_(filter),
        output_(output),
        epilogue_(epilogue) {
    const std::int64_t most = keeps_filter_ ? greater_of<std::int64_t>(3072 / (depth_ + outputs_), 12) : 54;
    block_ = round_up(ceil_div(tiles_, ceil_div(tiles_, most)), tile_rows);
  }

  void run(Workers workers) const {
    const std::int64_t blocks = ceil_div(tiles_, block_), panels = ceil_div(outputs_, panel);
    const double cycles =
        static_cast<double>(tiles_ * planes) * static_cast<double>(depth_ * outputs_) / P::lanes;
    const std::int64_t tasks =
        lesser(lesser<std::int64_t>(workers.tasks_for(cycles), workers.threads()), blocks * panels);
    const std::int64_t weights = plane_size(keeps_filter_ ? depth_ * padded(outputs_) : chunk * panel);
    const std::int64_t patches = plane_size(block_ * padded(depth_) + P::lanes),
                       sums = plane_size(block_ * lesser(padded(outputs_), panel));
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

  // Along the width, and then down.
  static constexpr std::int64_t taps = 3;
  static constexpr std::int64_t side = 4;
  static constexpr int patch = 6;
  static constexpr std::int64_t taps_down = Axes == 2 ? taps : 1;
  static constexpr std::int64_t side_down = Axes == 2 ? side : 1;
  static constexpr int patch_down = Axes == 2 ? patch : 1;

  static constexpr std::int64_t planes = std::int64_t{patch_down} * patch;
  static constexpr std::int64_t tile_rows = MatMulTiles<T>::most_rows;

  // A part of the filter has this many terms and outputs.
  static constexpr std::int64_t chunk = Axes == 2 ? 32 : 128;
  static constexpr std::int64_t panel = 64;

  static constexpr std::int64_t cached_elements = 36 * panel * panel;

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

  static std::int64_t padded(std::int64_t count) { return round_up<std::int64_t>(count, P::lanes); }
  static int lanes_of(std::int64_t left) { return static_cast<int>(lesser<std::int64_t>(left, P::lanes)); }

  struct Corner {
    std::int64_t image;
    std::int64_t row;
    std::int64_t column;
  };

  Corner corner_of(std::int64_t tile) const {
    const std::int64_t number = tile % across_, phase = width_.dilation > 1 ? number % width_.dilation : 0;
    return {tile / across_ / down_, tile / across_ % down_ * side_down, (number - phase) * side + phase};
  }
  std::int64_t pixel_at(Corner at) const {
    return (at.image * height_.output + at.row) * width_.output + at.column;
  }

  /// What a tap sees for a pixel of the output. Null in the padding.
  const T* input_at(Corner at, std::int64_t down, std::int64_t across) const {
    const std::int64_t y = at.row * height_.stride + down * height_.dilation - height_.before,
                       x = at.column + across * width_.dilation - width_.before;
    if (y < 0 || y >= height_.input || x < 0 || x >= width_.input) return nullptr;
    return input_ + ((at.image * height_.input + y) * width_.input + x) * channels_;
  }

  /// The first tap of the piece that a term is in.
  std::pair<std::int64_t, std::int64_t> piece_of(std::int64_t term) const {
    return {term / channels_ / pieces_across_ * taps_down, term / channels_ % pieces_across_ * taps};
  }

  /// A part is one panel of outputs for one block of tiles.
  void run_parts(std::int64_t first, std::int64_t last, Planes weights, Planes patches, Planes sums,
                 Workers workers) const {
    const std::int64_t panels = ceil_div(outputs_, panel);
    if (keeps_filter_) turn_filter(0, depth_, 0, outputs_, weights);
    for (std::int64_t part = first; part < last && !workers.is_overdue(); ++part) {
      const std::int64_t tile = part / panels * block_, count = lesser(block_, tiles_ - tile);
      const std::int64_t column = part % panels * panel, columns = lesser(panel, outputs_ - column);
      const std::int64_t width = padded(columns), deepest = keeps_filter_ ? depth_ : chunk;
      if (part == first || column == 0) turn_patches(tile, count, patches);
      for (std::int64_t k = 0; k < depth_; k += deepest) {
        const std::int64_t depth = lesser(deepest, depth_ - k);
        if (!keeps_filter_) turn_filter(k, depth, column, columns, weights);
        for (std::int64_t plane = 0; plane < planes; ++plane) {
          const Strided<const T> factors{weights[plane] + (keeps_filter_ ? column : 0),
                                         keeps_filter_ ? padded(outputs_) : width, 1};
          MatMul<T>::run_in_cache({count,
                                   depth,
                                   width,
                                   {patches[plane] + k, padded(depth_), 1},
                                   factors,
                                   {sums[plane], width, 1}},
                                  k > 0);
        }
      }
      for (std::int64_t i = 0; i < count; ++i)
        turn_back(corner_of(tile + i), column, columns, {sums.data + i * width, sums.size});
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
    const std::int64_t tap_size = channels_ * outputs_, row_size = width_.size * tap_size;
    for (std::int64_t k = 0; k < depth; ++k) {
      const std::pair<std::int64_t, std::int64_t> piece = piece_of(first + k);
      const std::int64_t rows = height_.size - piece.first, count = width_.size - piece.second;
      const T* const corner = filter_ + piece.first * row_size + piece.second * tap_size +
                              (first + k) % channels_ * outputs_ + column;
      for (std::int64_t i = 0; i < columns; i += P::lanes) {
        const int lanes = lanes_of(columns - i);
        const auto tap = [&](int y, int x) __attribute__((always_inline)) {
          if (y >= rows || x >= count) return P(0);
          const T* const weights = corner + y * row_size + x * tap_size + i;
          // The rows are too far apart for the processor to foresee.
          prefetch(weights, 4 * outputs_ * std::int64_t{sizeof(T)});
          return load_first<T, P::lanes>(weights, lanes);
        };
        P half[taps][patch];
        unrolled<taps>([&](int x) __attribute__((always_inline)) {
          Axes == 2 ? turn_taps(tap(0, x), tap(1, x), tap(2, x), half[x]) : void(half[x][0] = tap(0, x));
        });
        T* out = to.data + k * padded(columns) + i;
        unrolled<patch_down>([&](int y) __attribute__((always_inline)) {
          P line[patch];
          turn_taps(half[0][y], half[1][y], half[2][y], line);
          unrolled<patch>([&](int x) __attribute__((always_inline)) {
            line[x].store(std::exchange(out, out + to.size));
          });
        });
      }
    }
  }

  /// It stores whole registers, whose excess the next piece overwrites.
  FUSEFLOW_KERNEL void turn_patches(std::int64_t first, std::int64_t count, Planes to) const {
    for (std::int64_t tile = 0; tile < count; ++tile) {
      const Corner corner = corner_of(first + tile);
      T* terms = to.data + tile * padded(depth_);
      for (std::int64_t top = 0; top < height_.size; top += taps_down) {
        for (std::int64_t left = 0; left < width_.size; left += taps, terms += channels_)
          turn_patch(corner, top, left, {terms, to.size});
      }
    }
  }

  FUSEFLOW_INLINE void turn_patch(Corner corner, std::int64_t top, std::int64_t left, Planes to) const {
    const T* pixels[patch][patch];
    const T* const first = input_at(corner, top, left);
    const bool is_inside =
        first != nullptr && input_at(corner, top + patch_down - 1, left + patch - 1) != nullptr;
    const std::int64_t channels = channels_, line_size = width_.input * channels,
                       step = width_.dilation * channels;
    if (is_inside) {
      unrolled<planes>([&](int i) __attribute__((always_inline)) {
        pixels[i % patch][i / patch] = first + i / patch * line_size + i % patch * step;
      });
    } else {
      for (int i = 0; i < planes; ++i)
        pixels[i % patch][i / patch] = input_at(corner, top + i / patch, left + i % patch);
    }
    for (std::int64_t channel = 0; channel < channels; channel += P::lanes) {
      const int lanes = lanes_of(channels - channel);
      P half[patch][patch];
      unrolled<patch>([&](int x) __attribute__((always_inline)) {
        P line[patch];
        unrolled<patch_down>([&](int y) __attribute__((always_inline)) {
          line[y] = pixels[x][y] != nullptr ? load_first<T, P::lanes>(pixels[x][y] + channel, lanes) : P(0);
        });
        Axes == 2 ? turn_pixels(line, half[x]) : void(half[x][0] = line[0]);
      });
      T* out = to.data + channel;
      for (int y = 0; y < patch_down; ++y) {
        P line[patch];
        turn_pixels({half[0][y], half[1][y], half[2][y], half[3][y], half[4][y], half[5][y]}, line);
        unrolled<patch>(
            [&](int x) __attribute__((always_inline)) { line[x].store(std::exchange(out, out + to.size)); });
      }
    }
  }

  FUSEFLOW_KERNEL void turn_back(Corner corner, std::int64_t column, std::int64_t columns,
                                 Planes from) const {
    const std::int64_t rows = lesser(side_down, height_.output - corner.row), step = width_.dilation;
    std::int64_t count = side;
    while (corner.column + (count - 1) * step >= width_.output) --count;
    for (std::int64_t i = 0; i < columns; i += P::lanes) {
      const int lanes = lanes_of(columns - i);
      P half[patch][side];
      unrolled<patch>([&](int x) __attribute__((always_inline)) {
        P line[patch];
        unrolled<patch_down>(
            [&](int y) __attribute__((always_inline)) { line[y] = P::load(from[y * patch + x] + i); });
        Axes == 2 ? turn_sums(line, half[x]) : void(half[x][0] = line[0]);
      });
      for (std::int64_t y = 0; y < rows; ++y) {
        P line[side];
        turn_sums({half[0][y], half[1][y], half[2][y], half[3][y], half[4][y], half[5][y]}, line);
        P sums[side][1] = {{line[0]}, {line[1]}, {line[2]}, {line[3]}};
        if (((headroom<T>(line[0]) | headroom<T>(line[1]) | headroom<T>(line[2]) | headroom<T>(line[3])) < 0)
                .any()) [[unlikely]] {
          unrolled<side>([&](int x) __attribute__((always_inline)) {
            T direct[P::lanes];
            sum_directly({corner.image, corner.row + y, corner.column + x * step}, column + i, direct);
            sums[x][0] = P::load(direct);
          });
        }
        const std::int64_t pixel = pixel_at({corner.image, corner.row + y, corner.column});
        finish_sums<false>(sums, epilogue_, pixel, column + i, count, lanes, step);
        unrolled<side>([&](int x) __attribute__((always_inline)) {
          if (x < count) store_first(sums[x][0], output_ + (pixel + x * step) * outputs_ + column + i, lanes);
        });
      }
    }
  }

  /// A NaN or an infinity spreads through its tile, so such sums are done again as they are defined.
  FUSEFLOW_COLD void sum_directly(Corner at, std::int64_t column, T* result) const {
    P sum = 0;
    for (std::int64_t tap = 0; tap < height_.size * width_.size; ++tap) {
      const T* const pixel = input_at(at, tap / width_.size, tap % width_.size);
      for (std::int64_t k = 0; k < channels_; ++k) {
        const T* const weights = filter_ + (tap * channels_ + k) * outputs_ + column;
        sum = multiply_add(P(pixel != nullptr ? pixel[k] : 0),
                           load_first<T, P::lanes>(weights, lanes_of(outputs_ - column)), sum);
      }
    }
    sum.store(result);
  }

  /// Takes together the tiles that are side by side.
  void apply_later_steps(std::int64_t first, std::int64_t count, std::int64_t column,
                         std::int64_t columns) const {
    const Epilogue later = epilogue_.after_storing();
    const std::int64_t step = width_.dilation;
    for (std::int64_t tile = first; tile < first + count && !later.steps.empty();) {
      const Corner at = corner_of(tile);
      // With a dilation, the pixels of `step` tiles alternate. Only all of those leave no gaps.
      const std::int64_t in_row = lesser(first + count - tile, across_ - tile % across_),
                         phase = at.column % step;
      const bool has_gaps = phase > 0 || in_row < step;
      const std::int64_t together = has_gaps ? lesser(in_row, step - phase) : in_row - in_row % step;
      const std::int64_t run = has_gaps ? together : together * side,
                         end = lesser(at.column + (has_gaps ? side * step : 1), width_.output);
      for (std::int64_t y = at.row; y < lesser(at.row + side_down, height_.output); ++y) {
        for (std::int64_t x = at.column; x < end; x += step)
          later.apply(pixel_at({at.image, y, x}), column, lesser(run, width_.output - x), columns);
      }
      tile += together;
    }
  }

  Window::Axis height_;
  Window::Axis width_;
  std::int64_t channels_;
  std::int64_t outputs_;
  std::int64_t pieces_across_;
  std::int64_t depth_;
  std::int64_t across_;  ///< Tiles in a row of an image.
  std::int64_t down_;
  std::int64_t tiles_;
  bool keeps_filter_;       ///< Whether it is small enough to turn whole, and only once.
  std::int64_t block_ = 0;  ///< How many tiles are multiplied at a time.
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
