// Kernels that rely on what the types say of broadcasts and short rows, on arrays that bear that out or not.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using support::shaped;

/// Calls `check(rows, columns, array)`, where `array(shape)` is dense or has any layout.
void for_matrices(const auto& check) {
  std::mt19937 random(11);
  for (const std::int64_t columns : {0, 1, 3, 4, 7, 8, 9, 17, 33, 64, 75, 300, 1024}) {
    for (const std::int64_t rows : {0, 1, 5, 70}) {
      for (const support::Layout layout : {support::Layout::Dense, support::Layout::Any}) {
        CAPTURE(rows);
        CAPTURE(columns);
        check(rows, columns,
              [&](const Dims& shape) { return support::Scattered<float>(shape, random, layout); });
      }
    }
  }
}

double sum_over(std::int64_t count, const auto& term) {
  double sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

constexpr auto scale_rows = ff::fuse([](auto x, auto s) {
  const auto y = x * s(ff::all, ff::newaxis);
  return std::tuple{y, reduce_sum(y, ff::axes<0>), reduce_sum(abs(y), ff::axes<1>)};
});

constexpr auto sums_both_ways = ff::fuse([](auto x, auto s) {
  const auto column = s(ff::all, ff::newaxis);
  return std::tuple{reduce_sum(x * column, ff::axes<0>), reduce_sum(x - column, ff::axes<1>)};
});

constexpr auto row_measures = ff::fuse([](auto x, auto w) {
  const auto weighted = x * w(ff::all, ff::newaxis);
  return std::tuple{reduce_mean(weighted, ff::axes<2>), ff::cast<float>(argmax(floor(x), ff::axes<2>))};
});

constexpr auto pool_blocks = ff::fuse([](auto x) {
  return std::tuple{reduce_max(x, ff::axes<1, 3>), reduce_mean(x, ff::axes<1, 3>, ff::keepdims)};
});

}  // namespace

TEST_CASE("a value for each row is right in a map and in sums either way, in place too") {
  for_matrices([](std::int64_t rows, std::int64_t columns, const auto& array) {
    auto x = array({rows, columns}), s = array({rows}), down = array({columns}), along = array({rows});
    const auto old = x;
    const auto product = [&](std::int64_t i, std::int64_t j) { return old[{i, j}] * s[{i}]; };
    const auto column_sum = [&](const Dims& at) {
      return sum_over(rows, [&](auto i) { return product(i, at[0]); });
    };
    sums_both_ways
        .into(std::tuple{shaped<dyn>(down), shaped<dyn>(along)}, shaped<dyn, dyn>(x), shaped<dyn>(s))
        .check();
    down.check(column_sum);
    along.check(
        [&](const Dims& at) { return sum_over(columns, [&](auto j) { return x[{at[0], j}] - s[at]; }); },
        1e-4);

    const std::tuple outputs{shaped<dyn, dyn>(x), shaped<dyn>(down), shaped<dyn>(along)};
    scale_rows.into(outputs, shaped<dyn, dyn>(x), shaped<dyn>(s)).check();
    x.check([&](const Dims& at) { return product(at[0], at[1]); });
    down.check(column_sum);
    along.check([&](const Dims& at) {
      return sum_over(columns, [&](auto j) { return std::abs(product(at[0], j)); });
    });
  });
}

TEST_CASE("rows of a static length, in small planes, give their means and their first maxima") {
  for_matrices([](std::int64_t rows, std::int64_t planes, const auto& array) {
    if (planes > 75) return;
    auto x = array({planes, rows, 13}), w = array({planes, 13});
    auto means = array({planes, rows}), places = array({planes, rows});
    const std::tuple outputs{shaped<dyn, dyn>(means), shaped<dyn, dyn>(places)};
    row_measures.into(outputs, shaped<dyn, dyn, 13>(x), shaped<dyn, 13>(w)).check();
    means.check([&](const Dims& at) {
      return sum_over(13, [&](auto k) { return x[{at[0], at[1], k}] * w[{at[0], k}]; }) / 13;
    });
    places.check([&](const Dims& at) {
      int best = 0;
      for (int k = 1; k < 13; ++k)
        best = std::floor(x[{at[0], at[1], k}]) > std::floor(x[{at[0], at[1], best}]) ? k : best;
      return best;
    });
  });
}

TEST_CASE("blocks are folded in two stages, and a maximum's gradient is shared by all of a block's ties") {
  for_matrices([](std::int64_t rows, std::int64_t columns, const auto& array) {
    auto x = array({rows, 3, columns, 2}), most = array({rows, columns}), mean = array({rows, 1, columns, 1});
    const std::tuple outputs{shaped<dyn, dyn>(most), shaped<dyn, 1, dyn, 1>(mean)};
    pool_blocks.into(outputs, shaped<dyn, 3, dyn, 2>(x)).check();
    most.check([&](const Dims& at) {
      double largest = -3;
      for (int k = 0; k < 6; ++k) largest = std::max(largest, x[{at[0], k / 2, at[1], k % 2}]);
      return largest;
    });
    mean.check([&](const Dims& at) {
      return sum_over(6, [&](auto k) { return x[{at[0], k / 2, at[2], k % 2}]; }) / 6;
    });
  });

  const std::vector<float> block{1, 1, 0, 1};
  const auto x = ff::view<dyn, 2, dyn, 2>(block.data(), 1, 1);
  const auto slopes =
      ff::grad(ff::fuse([](auto v) { return reduce_sum(reduce_max(v, ff::axes<1, 3>)); }))(x, 1.F);
  CHECK(std::ranges::equal(slopes, std::vector<float>{1.F / 3, 1.F / 3, 0, 1.F / 3}));
  const std::vector<int> odd{1, 0, 2, 1};
  const auto mean = ff::fuse([](auto v) { return reduce_mean(v, ff::axes<1, 3>); });
  CHECK(mean(ff::view<dyn, 2, dyn, 2>(odd.data(), 1, 1))(0, 0) == 1);
}

TEST_CASE("many points find the nearest of a few, in any layout") {
  constexpr auto nearest = ff::fuse([](auto points, auto centres) {
    return reduce_min(reduce_sum(abs(points(ff::all, ff::newaxis) - centres), ff::axes<2>), ff::axes<1>);
  });
  std::mt19937 random(5);
  for (const std::int64_t count : {1, 127, 128, 128, 333, 333, 1024}) {
    support::Scattered<float> points({count, 2}, random), centres({16, 2}, random),
        distances({count}, random);
    nearest.into(shaped<dyn>(distances), shaped<dyn, 2>(points), shaped<16, 2>(centres)).check();
    distances.check([&](const Dims& at) {
      double least = 100;
      for (int k = 0; k < 16; ++k)
        least = std::min(least, sum_over(2, [&](std::int64_t i) {
                           return std::abs(points[{at[0], i}] - centres[{k, i}]);
                         }));
      return least;
    });
  }
}

TEST_CASE("the distances between two sets of points are right, whichever way the lanes run") {
  constexpr auto between =
      ff::fuse([](auto a, auto b) { return reduce_sum(abs(a(ff::all, ff::newaxis) - b), ff::axes<2>); });
  std::mt19937 random(6);
  for (const std::int64_t count : {15, 16, 40}) {
    for (const std::int64_t axes : {16, 23, 63, 64}) {
      support::Scattered<float> a({count, axes}, random), b({131, axes}, random),
          distances({count, 131}, random);
      between.into(shaped<dyn, dyn>(distances), shaped<dyn, dyn>(a), shaped<dyn, dyn>(b)).check();
      distances.check([&](const Dims& at) {
        return sum_over(axes, [&](std::int64_t i) { return std::abs(a[{at[0], i}] - b[{at[1], i}]); });
      });
    }
  }
}

TEST_CASE("one_hot runs in the loop that reads it") {
  constexpr auto totals = ff::fuse([](auto x, auto labels) {
    return reduce_sum(x(ff::all, ff::newaxis) * ff::one_hot<3>(labels, {.on_value = 2}), ff::axes<0>);
  });
  const std::vector<float> x{1, 2, 4, 8, 16, 32};
  const std::vector<std::int64_t> labels{0, 2, -1, 2, 3, std::int64_t{1} << 32};
  CHECK(std::ranges::equal(totals(x, labels), std::vector<float>{2, 0, 20}));
  CHECK(totals.explain(x, labels).find("(6, 3) whole") == std::string::npos);
}
