// `into` runs a small job without a schedule, and a bound function never does. They must agree bit for bit.
#include <doctest/doctest.h>

#include <array>
#include <cstdint>
#include <random>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "support/allocations.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using support::shaped;
using Floats = support::Scattered<float>;

constexpr ff::Slice but_last{.stop = -1}, but_first{.start = 1};

/// Calls `check(rows, columns, array)` for extents on both sides of each limit.
void for_small_matrices(const auto& check) {
  constexpr std::int64_t extents[] = {1, 2, 4, 5, 8, 9, 31, 63, 64, 65, 127, 128, 300, 1024};
  std::mt19937 random(11);
  for (const std::int64_t rows : extents) {
    for (const std::int64_t columns : extents) {
      for (int trial = 0; trial < 8 && rows * columns < 20'000; ++trial) {
        CAPTURE(rows);
        CAPTURE(columns);
        const auto layout = trial == 0 ? support::Layout::Dense : support::Layout::Any;
        check(rows, columns, [&](const Dims& shape) { return Floats(shape, random, layout); });
      }
    }
  }
}

/// Checks a function that has one result, of the rank that `Extents` give.
template <std::int64_t... Extents>
void check_as_bound(const auto& function, Floats out, const auto&... inputs) {
  Floats scheduled = out;
  function.bind(shaped<Extents...>(scheduled), inputs...)
      .into(shaped<Extents...>(scheduled), inputs...)
      .check();
  function.into(shaped<Extents...>(out), inputs...).check();
  out.check([&](const Dims& at) { return scheduled[at]; }, 0);
}

}  // namespace

TEST_CASE("small folds in each direction give the bits of a schedule") {
  constexpr auto row_norm = ff::fuse([](auto x, auto gain) {
    return exp(x - reduce_max(x, ff::axes<1>, ff::keepdims)) * gain /
           reduce_sum(x * x / 3 + 1, ff::axes<1>, ff::keepdims);
  });
  constexpr auto columns_by =
      ff::fuse([](auto v, auto m) { return matmul(v / 3, m) - reduce_mean(m, ff::axes<0>); });
  constexpr auto spread =
      ff::fuse([](auto x) { return reduce_sum(x * x / 3) - reduce_sum(x) * reduce_min(x); });
  for_small_matrices([&](std::int64_t rows, std::int64_t columns, const auto& array) {
    auto m = array({rows, columns});
    auto row = array({columns});
    auto column = array({rows});
    check_as_bound<dyn, dyn>(row_norm, array({rows, columns}), shaped<dyn, dyn>(m), shaped<dyn>(row));
    check_as_bound<dyn>(columns_by, array({columns}), shaped<dyn>(column), shaped<dyn, dyn>(m));
    check_as_bound<>(spread, array({}), shaped<dyn, dyn>(m));
  });
}

TEST_CASE("small sums over windows, and between two lines, give the bits of a schedule") {
  constexpr auto filter = ff::fuse([](auto windows, auto taps) { return matmul(windows / 3, taps); });
  constexpr auto distances =
      ff::fuse([](auto a, auto b) { return reduce_sum(abs(a(ff::all, ff::newaxis) / 3 - b), ff::axes<1>); });
  for_small_matrices([&](std::int64_t rows, std::int64_t columns, const auto& array) {
    auto signal = array({rows + columns});
    auto taps = array({columns});
    const std::int64_t step = signal.view().stride(0);
    const ff::View<float, ff::Shape<dyn, dyn>> windows(signal.view().data(), {rows, columns}, {step, step});
    check_as_bound<dyn>(filter, array({rows}), windows, shaped<dyn>(taps));
    check_as_bound<dyn>(distances, array({rows + columns}), shaped<dyn>(signal), shaped<dyn>(taps));
  });
}

TEST_CASE("small slices and joins give the bits of a schedule") {
  constexpr auto slopes = ff::fuse([](auto x, auto scale) {
    const auto across = (x(ff::all, but_first) - x(ff::all, but_last)) * scale(ff::all, ff::newaxis);
    return ff::concat(std::tuple{across, x(ff::all, ff::Slice{.step = -1}) + 1}, 1);
  });
  for_small_matrices([&](std::int64_t rows, std::int64_t columns, const auto& array) {
    auto x = array({rows, columns});
    auto scale = array({rows});
    check_as_bound<dyn, dyn>(slopes, array({rows, 2 * columns - 1}), shaped<dyn, dyn>(x), shaped<dyn>(scale));
  });
}

TEST_CASE("a small job reads the old values, however its outputs overlap them") {
  constexpr auto step = ff::fuse([](auto x, auto y) {
    const auto scaled = x * reduce_max(y);
    return std::tuple{scaled, y + reduce_max(scaled)};
  });
  constexpr int count = 40, places[] = {0, 1, count, 2 * count, 3 * count};
  for (const int first : places) {
    for (const int second : places) {
      CAPTURE(first);
      CAPTURE(second);
      std::array<int, 4 * count> memory{};
      for (int i = 0; i < 4 * count; ++i) memory[i] = i % 7 + i / count;
      const auto line = [&](int start) { return ff::view<dyn>(memory.data() + start, count); };
      const auto [scaled, shifted] = step(line(0), line(count));
      const bool are_apart = first + count <= second || second + count <= first;
      REQUIRE(static_cast<bool>(step.into(std::tuple{line(first), line(second)}, line(0), line(count))) ==
              are_apart);
      for (int i = 0; i < count && are_apart; ++i)
        REQUIRE(std::tuple{memory[first + i], memory[second + i]} == std::tuple{scaled(i), shifted(i)});
    }
  }
}

TEST_CASE("a small job allocates nothing, and its faults name their op") {
  constexpr auto ratios =
      ff::fuse([](auto x) { return floordiv(x(but_first), x(but_last)) - reduce_min(x); });
  std::vector<int> x(3000, 2), out(2999);
  CHECK(support::allocations_during([&] { ratios.into(out, x).check(); }) == 0);
  CHECK(out == std::vector<int>(2999, -1));
  x[5] = 0;
  CHECK(ratios.into(out, x).message().starts_with("FloorDiv: "));
}
