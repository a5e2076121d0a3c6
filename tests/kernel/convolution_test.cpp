// Convolutions with random windows, against their definition.
#include <doctest/doctest.h>

#include <fuseflow/engine/thread_pool.hpp>
#include <fuseflow/kernel/convolution.hpp>
#include <fuseflow/kernel/depthwise.hpp>
#include <fuseflow/kernel/depthwise_gradients.hpp>
#include <fuseflow/kernel/winograd.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "support/allocations.hpp"

namespace {

using fuseflow::detail::Convolution;
using fuseflow::detail::Window;
using fuseflow::detail::Workers;
using Floats = std::vector<float>;

/// Its values are small integers, so that every sum is exact.
struct Case {
  explicit Case(unsigned seed) : random(seed) {
    const std::int64_t spatial = between(2, 3);
    for (std::int64_t i = 3 - spatial; i < 3; ++i) {
      Window::Axis& axis = window.axes[i];
      axis = {between(1, spatial == 2 ? 40 : 12), 0, between(1, 3), seldom(4), seldom(30),
              seed % 3 == 0 ? 0 : between(0, 4)};
      const std::int64_t room = axis.input + 2 * axis.before - (axis.size - 1) * axis.dilation - 1;
      axis.output = std::max<std::int64_t>(room, 0) / axis.stride + 1;
    }
    window.batch = between(1, 3);
    reshape(groups, width, outputs / groups);
  }

  /// A plain axis has no stride or dilation.
  void redraw_axis(int number, std::int64_t largest_size, bool is_plain) {
    Window::Axis& axis = window.axes[number];
    axis = {0,
            between(1, 11),
            between(1, largest_size),
            is_plain ? 1 : between(1, 3),
            is_plain ? 1 : between(1, 2),
            between(0, 3)};
    const std::int64_t reach = (axis.output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
    axis.input = std::max<std::int64_t>(reach - axis.before - between(0, 3), 1);
  }

  /// Gives it other channels, and values for them.
  void reshape(std::int64_t new_groups, std::int64_t new_width, std::int64_t outputs_of_each) {
    groups = new_groups;
    width = new_width;
    outputs = groups * outputs_of_each;
    window.channels = groups * width;
    input = values(window.batch * window.pixels_in() * window.channels);
    filter = values(window.taps() * width * outputs);
    gradient = values(window.batch * window.pixels_out() * outputs);
  }

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  }
  std::int64_t seldom(std::int64_t most) { return between(0, 3) == 0 ? between(2, most) : 1; }

  Floats values(std::int64_t count) {
    Floats all(count);
    for (float& value : all) value = static_cast<float>(between(-2, 2));
    return all;
  }

  /// The pixel of the input under one tap of one window, or -1 for padding.
  std::int64_t source(std::int64_t pixel, std::int64_t tap) const {
    std::int64_t found = 0;
    std::int64_t step = 1;
    for (int i = 2; i >= 0; --i) {
      const Window::Axis& axis = window.axes[i];
      const std::int64_t place =
          pixel % axis.output * axis.stride + tap % axis.size * axis.dilation - axis.before;
      if (place < 0 || place >= axis.input) return -1;
      found += place * step;
      step *= axis.input;
      pixel /= axis.output;
      tap /= axis.size;
    }
    return pixel * step + found;
  }

  /// Calls `visit(input, weight, output)` with the offsets of each product.
  void for_each_product(const auto& visit) const {
    for (std::int64_t at = 0; at < std::ssize(gradient); ++at) {
      const std::int64_t output = at % outputs;
      for (std::int64_t tap = 0; tap < window.taps(); ++tap) {
        const std::int64_t pixel = source(at / outputs, tap);
        const std::int64_t first = pixel * window.channels + output / (outputs / groups) * width;
        for (std::int64_t i = 0; i < width && pixel >= 0; ++i)
          visit(first + i, (tap * width + i) * outputs + output, at);
      }
    }
  }

  Floats output() const {
    Floats sums(gradient.size());
    for_each_product(
        [&](std::int64_t x, std::int64_t w, std::int64_t y) { sums[y] += input[x] * filter[w]; });
    return sums;
  }

  std::mt19937 random;
  std::int64_t groups = seldom(3);
  std::int64_t width = seldom(70);
  std::int64_t outputs = groups * seldom(70);
  Window window;
  Floats input, filter, gradient;
};

}  // namespace

TEST_CASE("convolutions and their gradients are right for any window, on any number of threads") {
  fuseflow::ThreadPool pool(2);
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const Case c(seed);
    Floats output(c.gradient.size()), by_input(c.input.size()), by_filter(c.filter.size());
    c.for_each_product([&](std::int64_t x, std::int64_t w, std::int64_t y) {
      output[y] += c.input[x] * c.filter[w];
      by_input[x] += c.gradient[y] * c.filter[w];
      by_filter[w] += c.gradient[y] * c.input[x];
    });
    const Convolution<float> convolution(c.window, c.width, c.outputs);
    for (const Workers workers : {Workers(), Workers(pool)}) {
      Floats y(output.size(), 1e9), dx(by_input.size()), dw(by_filter.size());
      convolution.forward(c.input.data(), c.filter.data(), y.data(), workers, {});
      convolution.input_gradient(dx.data(), c.filter.data(), c.gradient.data(), workers);
      convolution.filter_gradient(c.input.data(), dw.data(), c.gradient.data(), workers);
      CHECK((y == output && dx == by_input && dw == by_filter));
      CHECK(support::allocations_during(
                [&] { convolution.forward(c.input.data(), c.filter.data(), y.data(), workers, {}); }) == 0);
    }
  }
}

TEST_CASE("convolutions of many channels into a few are right for any window") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Case c(seed);
    c.reshape(c.between(1, 2), 8 * c.between(2, 12), c.between(1, 8));
    Floats got(c.gradient.size(), 1e9);
    Convolution<float>(c.window, c.width, c.outputs)
        .forward(c.input.data(), c.filter.data(), got.data(), {}, {});
    CHECK(got == c.output());
  }
}

TEST_CASE("depthwise convolutions are right for any window, in any two parts") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Case c(seed);
    c.window.axes[0] = {};
    if (seed % 2 == 0) c.redraw_axis(2, 9, /*is_plain=*/false);
    if (seed % 10 == 1) c.window.axes[2] = {};
    c.reshape(/*new_groups=*/c.between(1, 90), 1, 1);
    const Floats wanted = c.output();
    Floats got(wanted.size(), 1e9);
    const fuseflow::detail::DepthwiseConvolution<float> kernel(c.window, c.input.data(), c.filter.data(),
                                                               got.data(), {});
    const std::int64_t pixels = c.window.batch * c.window.pixels_out(), middle = c.between(0, pixels);
    kernel.run(middle, pixels);
    kernel.run(0, middle);
    CHECK(got == wanted);
  }
}

TEST_CASE("the gradients of depthwise convolutions are right for any multiplier, on any number of threads") {
  fuseflow::ThreadPool pool(2);
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Case c(seed);
    const std::int64_t multiplier = c.seldom(3);
    if (seed == 0)
      c.window = {4, 0, {{}, {48, 48, 3, 1, 1, 1}, {48, 48, 3, 1, 1, 1}}};  // Enough for threads.
    c.reshape(/*new_groups=*/seed == 0 ? 60 : c.between(1, 40), 1, multiplier);
    Floats by_input(c.input.size()), by_filter(c.filter.size());
    c.for_each_product([&](std::int64_t x, std::int64_t w, std::int64_t y) {
      by_input[x] += c.gradient[y] * c.filter[w];
      by_filter[w] += c.gradient[y] * c.input[x];
    });
    const fuseflow::detail::DepthwiseGradients<float> kernels(c.window, multiplier);
    Floats dx(by_input.size()), dw(by_filter.size());
    kernels.input_gradient(dx.data(), c.filter.data(), c.gradient.data(), Workers(pool));
    kernels.filter_gradient(c.input.data(), dw.data(), c.gradient.data(), Workers(pool));
    CHECK((dx == by_input && dw == by_filter));
  }
}

TEST_CASE("a convolution's gradients have the same bits on any number of threads") {
  Case c(1);
  c.window = {6, 0, {{}, {30, 30, 3, 1, 1, 1}, {30, 30, 3, 1, 1, 1}}};
  c.reshape(1, 24, 32);
  for (float& value : c.gradient) value /= 7;
  const Convolution<float> convolution(c.window, c.width, c.outputs);
  const auto gradients = [&](Workers workers) {
    Floats dx(c.input.size()), dw(c.filter.size());
    convolution.input_gradient(dx.data(), c.filter.data(), c.gradient.data(), workers);
    convolution.filter_gradient(c.input.data(), dw.data(), c.gradient.data(), workers);
    return std::pair{dx, dw};
  };
  const auto [dx, dw] = gradients({});
  fuseflow::ThreadPool pool(3);
  CHECK(gradients(Workers(pool)) == std::pair{dx, dw});
  std::vector<double> wanted(dw.size());
  c.for_each_product([&](std::int64_t x, std::int64_t w, std::int64_t y) {
    wanted[w] += double{c.gradient[y]} * c.input[x];
  });
  CHECK(std::ranges::equal(dw, wanted, [](double a, double b) { return std::abs(a - b) < 1e-3; }));
}

TEST_CASE("Winograd's method rounds by a few millionths of the sums' size, for any filter") {
  using fuseflow::detail::Winograd;
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Case c(seed);
    const bool is_along_width = seed % 2 == 0;
    c.window.axes[0] = {};
    c.redraw_axis(1, 5, /*is_plain=*/!is_along_width);
    c.redraw_axis(2, 8, /*is_plain=*/seed % 3 > 0);
    c.window.axes[2].stride = 1;
    c.reshape(1, c.between(8, 70), c.between(8, 90));
    const Floats wanted = c.output();
    Floats got(wanted.size(), 1e9);
    is_along_width
        ? Winograd<float, 1>(c.window, c.outputs, c.input.data(), c.filter.data(), got.data(), {}).run({})
        : Winograd<float, 2>(c.window, c.outputs, c.input.data(), c.filter.data(), got.data(), {}).run({});
    const float typical = 2 * std::sqrt(static_cast<float>(c.window.taps() * c.width));
    CHECK(std::ranges::equal(got, wanted,
                             [&](float a, float b) { return std::abs(a - b) <= 1e-5F * typical; }));
  }
}

TEST_CASE("Winograd's method is used only along axes with no stride, and where it saves much") {
  const auto axes_for = [](Window::Axis height, Window::Axis width, std::int64_t channels = 64) {
    return fuseflow::detail::winograd_axes({1, channels, {{}, height, width}}, 64);
  };
  const Window::Axis three{40, 38, 3}, five{40, 36, 5}, one{40, 40, 1}, strided{40, 19, 3, 2},
      dilated{40, 36, 3, 1, 2};
  CHECK(axes_for(three, three) == 2);
  CHECK(axes_for(five, five) == 2);
  CHECK(axes_for({}, {500, 498, 3}) == 1);
  for (const Window::Axis& other : {one, strided, dilated}) {
    CHECK(axes_for(other, three) == 1);
  }
  CHECK(axes_for(three, dilated) == 2);
  CHECK(axes_for(three, strided) == 0);
  CHECK(axes_for(three, one) == 0);
  CHECK(axes_for(three, three, 7) == 0);
  CHECK(axes_for({5, 3, 3}, {5, 3, 3}) == 0);
}
