// `scan` against plain loops. The values are whole numbers, so that results are exact.
#include <doctest/doctest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/catalog/loops.hpp"
#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/sequence.hpp"
#include "support/allocations.hpp"

namespace ff = fuseflow;
using ff::dyn;

namespace {

std::vector<int> scan_samples(std::int64_t count) {
  std::vector<int> values;
  values.reserve(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) values.push_back(static_cast<int>(i * 7919 % 23) - 11);
  return values;
}

constexpr auto mixed_along_middle = ff::fuse([](auto x, auto state, auto k) {
  return ff::scan([&](auto s, auto sample) { return std::tuple{(s * k + sample) & 1023, s - sample}; }, state,
                  x, ff::axes<1>);
});

/// `x` has the shape (outer, length, inner), `state` (outer, inner) and `k` (inner).
void check_mixed(const auto& function, const auto& x) {
  const std::int64_t outer = x.extent(0), length = x.extent(1), inner = x.extent(2);
  CAPTURE(x.shape());
  const std::vector<int> k = scan_samples(inner);
  std::vector<int> state = scan_samples(outer * inner), want_state = state;
  std::vector<int> outputs(x.size()), want_outputs = outputs;
  for (std::int64_t at = 0; at < x.size(); ++at) {
    const std::int64_t i = at / inner / length, j = at % inner;
    int& s = want_state[i * inner + j];
    const int sample = x(i, at / inner % length, j);
    want_outputs[at] = s - sample;
    s = (s * k[j] + sample) & 1023;
  }
  const auto states = ff::view<dyn, dyn>(state.data(), outer, inner);
  const auto out = ff::view<dyn, dyn, dyn>(outputs.data(), outer, length, inner);
  function.into(std::tie(states, out), x, states, k).check();
  CHECK(state == want_state);
  CHECK(outputs == want_outputs);
}

}  // namespace

TEST_CASE("scan takes any extents and strides, and any number of threads") {
  ff::ThreadPool pool(3);
  const std::array<std::int64_t, 3> shapes[] = {
      {1, 50, 1}, {7, 9, 1}, {3, 5, 2}, {2, 1, 3},    {1, 13, 8},    {2, 9, 21},    {1, 4, 64},
      {2, 0, 19}, {0, 3, 4}, {2, 3, 0}, {1, 7, 2500}, {9, 20000, 1}, {1, 2000, 203}};
  for (const auto [outer, length, inner] : shapes) {
    const std::vector<int> x = scan_samples(2 * outer * length * inner);
    const auto dense = ff::view<dyn, dyn, dyn>(x.data(), outer, length, inner);
    const auto wide = ff::view<dyn, dyn, dyn>(x.data(), outer, length, 2 * inner);
    check_mixed(mixed_along_middle, dense);
    check_mixed(mixed_along_middle.on(pool), dense);
    check_mixed(mixed_along_middle, wide(ff::all, ff::Slice{.step = -1}, ff::Slice{.step = -2}));
  }
}

TEST_CASE("scan writes over its input, and refuses a state that does not fit") {
  std::vector<int> x{1, 2, 3, 4, 5, 6}, state{1, 0};
  const std::vector<int> k{2, 3}, three{1, 2, 3};
  const auto samples = ff::view<dyn, dyn, dyn>(x.data(), 1, 3, 2);
  const auto states = ff::view<dyn, dyn>(state.data(), 1, 2);
  const auto both = std::tie(states, samples);
  CHECK(mixed_along_middle.into(both, samples, states, three).message().find("scan") !=
        std::string_view::npos);
  mixed_along_middle.into(both, samples, states, k).check();
  CHECK(x == std::vector{0, -2, 0, -2, 4, 4});
  CHECK(state == std::vector{23, 36});
}

TEST_CASE("scan keeps a stacked state in registers, and takes no heap") {
  constexpr auto filter = ff::fuse([](auto x, auto state, auto c) {
    return ff::scan(
        [&](auto z, auto sample) {
          const auto y = c(0) * sample + z(0);
          return std::tuple{ff::stack(std::tuple{c(1) * sample - y + z(1), sample - y}), y};
        },
        state, x, ff::axes<0>);
  });
  constexpr int length = 30000, channels = 10;
  const std::vector<int> whole = scan_samples(length * channels);
  const std::vector<float> x(whole.begin(), whole.end()), c{2, 3};
  std::vector<float> y(x.size()), want_y = y, state(2 * channels, 1), want_state = state;
  for (std::size_t at = 0; at < x.size(); ++at) {
    float &z0 = want_state[at % channels], &z1 = want_state[channels + at % channels];
    want_y[at] = 2 * x[at] + z0;
    z0 = 3 * x[at] - want_y[at] + z1;
    z1 = x[at] - want_y[at];
  }
  const auto states = ff::view<2, dyn>(state.data(), channels);
  const auto outputs = ff::view<dyn, dyn>(y.data(), length, channels);
  const auto run = [&] {
    filter.into(std::tie(states, outputs), ff::view<dyn, dyn>(x.data(), length, channels), states, c).check();
  };
  CHECK(support::allocations_during(run) == 0);
  CHECK(y == want_y);
  CHECK(state == want_state);
}

TEST_CASE("scan takes tuples, literal states, and captures that add an axis") {
  constexpr auto delayed = ff::fuse([](auto a, auto b, auto gains) {
    const auto [last, outputs] = ff::scan(
        [&](auto state, auto samples) {
          const auto [older, newer] = state;
          const auto [u, v] = samples;
          return std::tuple{std::tuple{newer, u * gains + v}, std::tuple{older, newer > older}};
        },
        std::tuple{0, 1}, std::tuple{a, b}, ff::axes<0>);
    return std::tuple{std::get<1>(last), std::get<0>(outputs), std::get<1>(outputs)};
  });
  const std::vector<double> a{1, 2, -3, 4}, b{10, 20, 30, 40}, gains{0, 1, 2, 3, 4, 5, 6, 7, 8};
  const auto [last, older, rises] = delayed(a, b, gains);
  REQUIRE(older.shape() == ff::Dims{4, 9});
  for (int lane = 0; lane < 9; ++lane) {
    std::array<double, 2> state{0, 1};
    for (int t = 0; t < 4; ++t) {
      CHECK(older(t, lane) == state[0]);
      CHECK(rises(t, lane) == (state[1] > state[0]));
      state = {state[1], a[t] * gains[lane] + b[t]};
    }
    CHECK(last(lane) == state[1]);
  }
  CHECK_THROWS_WITH(delayed(a, gains, gains), doctest::Contains("the sequences differ in length"));
}

TEST_CASE("scan on static shapes gives only its last state, and reports a fault") {
  constexpr auto quotient = ff::fuse([](auto x, auto first) {
    return std::get<0>(
        ff::scan([](auto s, auto d) { return std::tuple{floordiv(s, d), s}; }, first, x, ff::axes<-1>));
  });
  int last = 0;
  quotient.into(last, std::array{2, 3, 5}, 900).check();
  CHECK(last == 30);
  CHECK(quotient.into(last, std::array{2, 0, 5}, 900).message().find("zero") != std::string_view::npos);
}

TEST_CASE("cumsum and cumprod take rows of any width, and no heap") {
  constexpr auto totals = ff::fuse([](auto x, auto n) {
    return std::tuple{ff::cumsum(x, ff::axes<1>, {.exclusive = true, .reverse = true}),
                      ff::cumprod(n, ff::axes<1>)};
  });
  for (const int width : {1, 3, 19, 1100}) {
    const std::vector<int> n = scan_samples(2 * 5 * width);
    const std::vector<float> x(n.begin(), n.end());
    std::vector<float> sums(n.size()), want_sums = sums;
    std::vector<int> products(n.size()), want_products = n;
    for (int at = 0; at < 2 * 5 * width; ++at) {
      const int row = at / width % 5;
      for (int later = 1; row + later < 5; ++later) want_sums[at] += x[at + later * width];
      if (row > 0) want_products[at] *= want_products[at - width];
    }
    const auto shaped = [&](auto& values) { return ff::view<dyn, dyn, dyn>(values.data(), 2, 5, width); };
    const std::tuple outputs{shaped(sums), shaped(products)};
    CHECK(support::allocations_during([&] { totals.into(outputs, shaped(x), shaped(n)).check(); }) == 0);
    CHECK(sums == want_sums);
    CHECK(products == want_products);
  }
}

TEST_CASE("running totals along the last axis are right for any number and length of rows") {
  constexpr auto totals = ff::fuse([](auto x, auto n) {
    return std::tuple{ff::cumsum(x, ff::axes<1>), ff::cumprod(n, ff::axes<1>, {.exclusive = true})};
  });
  for (int count = 0; count < 9 * 11; ++count) {
    const int rows = 1 + count / 11, length = 1 + count % 11;
    const std::vector<int> n = scan_samples(rows * length);
    std::vector<float> x(n.begin(), n.end()), sums = x;
    std::vector<int> products(n.size()), want_products(n.size(), 1);
    for (int at = 1; at < rows * length; ++at) {
      if (at % length == 0) continue;
      sums[at] += sums[at - 1];
      want_products[at] = want_products[at - 1] * n[at - 1];
    }
    const auto shaped = [&](auto& values) { return ff::view<dyn, dyn>(values.data(), rows, length); };
    totals.into(std::tuple{shaped(x), shaped(products)}, shaped(x), shaped(n)).check();
    CHECK(x == sums);
    CHECK(products == want_products);
  }
}

TEST_CASE("the gradient of scan agrees with finite differences") {
  constexpr auto loss = ff::fuse([](auto x, auto state, auto k) {
    const auto [last, outputs] = ff::scan(
        [&](auto now, auto sample) {
          const auto [s, count] = now;
          const auto next = s * k + sample * s + ff::cast<double>(count);
          return std::tuple{std::tuple{next, count + 1}, next * s};
        },
        std::tuple{state, 0}, x, ff::axes<0>);
    return reduce_sum(outputs) + reduce_sum(std::get<0>(last));
  });
  // The samples and `k` are repeated for the five lanes of the state.
  std::vector<double> x{0.3, -0.2, 0.5, 0.1, -0.4, 0.25}, state{1, -0.5, 0.25, 2, 0}, k{0.4};
  const auto [dx, dstate, dk] = ff::grad<0, 1, 2>(loss)(x, state, k, 1.0);
  const auto check = [&](std::vector<double>& values, const auto& gradient) {
    REQUIRE(gradient.size() == std::ssize(values));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto at = [&](double change) {
        const double old = std::exchange(values[i], values[i] + change);
        const double result = *loss(x, state, k).data();
        values[i] = old;
        return result;
      };
      CHECK(gradient.data()[i] == doctest::Approx((at(1e-5) - at(-1e-5)) / 2e-5).epsilon(1e-6));
    }
  };
  check(x, dx);
  check(state, dstate);
  check(k, dk);
}

TEST_CASE("stop_gradient holds inside the step of scan") {
  constexpr auto products = ff::fuse([](auto x) {
    const auto step = [](auto s, auto sample) { return std::tuple{s + sample, stop_gradient(s) * sample}; };
    return std::get<1>(ff::scan(step, 1, x, ff::axes<1>));
  });
  const std::vector<float> x{1, 2, 3, 4, 5, 6};
  std::vector<float> dx(6);
  ff::grad(products)
      .into(ff::view<dyn, dyn>(dx.data(), 2, 3), ff::view<dyn, dyn>(x.data(), 2, 3), 1.f)
      .check();
  CHECK(dx == std::vector<float>{1, 2, 4, 1, 5, 10});
}
