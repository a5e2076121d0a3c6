// Results that fit their dtype are right, however large or small the values on the way to them.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"

namespace {
namespace range_tests {

namespace ff = fuseflow;

template <class T>
using Table = ff::Array<T, ff::Shape<ff::dyn, ff::dyn>>;

template <class T>
constexpr T largest = (std::numeric_limits<T>::max)();

constexpr auto row_means = ff::fuse([](auto x) { return reduce_mean(x, ff::axes<1>); });
constexpr auto row_norms = ff::fuse([](auto x) { return reduce_euclidean_norm(x, ff::axes<1>); });

/// Calls `check` with the table, and with a copy in column-major order, which is folded across its lanes.
template <class T>
void in_both_orders(const Table<T>& table, const auto& check) {
  using View = ff::View<const T, ff::Shape<ff::dyn, ff::dyn>>;
  const std::int64_t rows = table.shape()[0];
  const std::int64_t columns = table.shape()[1];
  const Table<T> turned(View(table.data(), {columns, rows}, {1, columns}));
  check(table.view());
  check(View(turned.data(), {rows, columns}, {1, rows}));
}

/// Within a few roundings, or one step of a denormal.
template <class T>
bool is_near(T got, long double wanted) {
  using Limits = std::numeric_limits<T>;
  return std::abs(got - wanted) <= 16 * Limits::epsilon() * std::abs(wanted) + Limits::denorm_min();
}

TEST_CASE_TEMPLATE("means and norms are right at every scale, whatever the other rows hold", T, float,
                   double) {
  using Limits = std::numeric_limits<T>;
  constexpr int lowest = Limits::min_exponent - Limits::digits + 4;
  constexpr int rows = 37;
  std::mt19937 random(1);
  ff::ThreadPool pool(3);
  for (const std::int64_t columns : {1, 2, 13, 300, 20000}) {
    Table<T> table(ff::Dims{rows, columns});
    std::vector<long double> means, norms;
    for (int row = 0; row < rows; ++row) {
      const int exponent = lowest + (Limits::max_exponent - 4 - lowest) * row / (rows - 1);
      long double sum = 0, squares = 0;
      for (std::int64_t column = 0; column < columns; ++column) {
        // Some rows begin with zeros, and some with far smaller values.
        const bool is_early = column < columns * 9 / 10;
        const auto digit = static_cast<T>(is_early && row % 3 == 1 ? 0 : 1 + random() % 15);
        table(row, column) = std::ldexp(digit, exponent - (is_early && row % 3 == 2 ? 70 : 0));
        const long double unscaled = std::ldexp(table(row, column), -exponent);
        sum += unscaled;
        squares += unscaled * unscaled;
      }
      means.push_back(std::ldexp(sum / columns, exponent));
      norms.push_back(std::ldexp(std::sqrt(squares), exponent));
    }
    in_both_orders(table, [&](auto x) {
      const auto got_means = row_means(x);
      const auto got_norms = row_norms(x);
      for (int row = 0; row < rows; ++row) {
        INFO(columns, " columns, row ", row);
        CHECK(is_near(got_means(row), means[row]));
        CHECK((norms[row] > largest<T> ? std::isinf(got_norms(row)) : is_near(got_norms(row), norms[row])));
      }
      CHECK(row_means.on(pool)(x) == got_means);
      CHECK(row_norms.on(pool)(x) == got_norms);
    });
  }
}

TEST_CASE("a sum that is done again is as accurate as any") {
  Table<float> table(ff::Dims{2, 40000});
  std::ranges::fill(table, 2e37F);
  in_both_orders(table, [](auto x) { CHECK(is_near(row_means(x)(1), 2e37F)); });
}

TEST_CASE("means and norms keep infinities and NaNs, and make none") {
  constexpr float big = largest<float>;
  const Table<float> table{{big, big, big}, {big, -big, 0}, {1, INFINITY, 1}, {1, NAN, 1}, {0, 0, 0}};
  in_both_orders(table, [](auto x) {
    const auto means = row_means(x);
    const auto norms = row_norms(x);
    CHECK(
        (means(0) == big && means(1) == 0 && std::isinf(means(2)) && std::isnan(means(3)) && means(4) == 0));
    CHECK((std::isinf(norms(0)) && std::isinf(norms(2)) && std::isnan(norms(3)) && norms(4) == 0));
  });
}

TEST_CASE("means and norms of ordinary data raise no floating-point exception") {
  const Table<float> table{{3, 4, 0}, {0, 0, 0}, {-1e10F, 1, 1e-10F}};
  in_both_orders(table, [](auto x) {
    std::feclearexcept(FE_ALL_EXCEPT);
    CHECK(row_norms(x)(0) == 5);
    CHECK(row_means(x)(1) == 0);
    CHECK(std::fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW) == 0);
  });
}

TEST_CASE_TEMPLATE("the mean of 64-bit integers is exact", T, std::int64_t, std::uint64_t) {
  constexpr T least = (std::numeric_limits<T>::min)();
  for (const std::int64_t columns : {2, 7, 20001}) {
    Table<T> table(ff::Dims{5, columns});
    for (std::int64_t column = 0; column < columns; ++column) {
      table(0, column) = largest<T>;
      table(1, column) = least;
      table(2, column) = largest<T> - static_cast<T>(2 * column);
      table(3, column) = least + (column == 0 ? 1 : 0);
    }
    const T truncated = least < 0 ? least + 1 : 0;
    in_both_orders(table, [&](auto x) {
      CHECK(row_means(x) ==
            ff::Array<T>{largest<T>, least, largest<T> - static_cast<T>(columns - 1), truncated, 0});
    });
  }
}

TEST_CASE_TEMPLATE("a product is right though its partial products are out of range", T, float, double) {
  constexpr auto row_products = ff::fuse([](auto x) { return reduce_prod(x, ff::axes<1>); });
  const T big = std::ldexp(T(1), std::numeric_limits<T>::max_exponent * 17 / 32);
  for (const std::int64_t columns : {4, 38, 20002}) {
    Table<T> table(ff::Dims{9, columns});
    for (std::int64_t column = 0; column < columns; ++column) {
      for (int row = 0; row < 9; ++row) table(row, column) = 1;
      table(0, column) = column % 2 == 0 ? big : 1 / big;
      table(1, column) = column < columns / 2 ? 1 / big : big;
      table(2, column) = column < columns / 2 ? 2 : T(0.5);
      table(3, column) = column == 3 ? 0 : big;
      table(4, column) = big;
      table(5, column) = 1 / big;
    }
    table(1, 0) *= T(-1.1);  // A denormal on the way would lose some of its digits.
    table(6, 1) = 0;
    table(7, 2) = 3;
    in_both_orders(table, [&](auto x) {
      CHECK(row_products(x) == ff::Array<T>{1, T(-1.1), 1, 0, INFINITY, 0, 0, 3, 1});
    });
  }
}

TEST_CASE("a unit vector, a clipped one and their gradients are right at every scale") {
  constexpr auto length = ff::fuse([](auto x) { return norm(x); });
  constexpr auto unit = ff::fuse([](auto x) { return x / norm(x); });
  constexpr auto clip = ff::fuse([](auto x, auto limit) { return clip_by_norm(x, limit); });
  for (const float scale : {1e-30F, 1.F, 1e30F}) {
    const std::array x{3 * scale, 4 * scale};
    INFO(scale);
    CHECK(is_near(unit(x)(0), 0.6L));
    CHECK(is_near(ff::grad(length)(x, 1e20)(1), 0.8e20L));
    CHECK(is_near(ff::grad(unit)(x, std::array{1.F, 0.F})(0), 0.128L / scale));
    CHECK(is_near(clip(x, scale)(0), 0.6L * scale));
    CHECK(clip(x, 6 * scale)(0) == x[0]);
  }
  CHECK(is_near(clip(std::array{2.4e38F, 3.2e38F}, 1e-20)(1), 0.8e-20L));
}

TEST_CASE("the gradients of atan2 and reciprocal square nothing out of range") {
  constexpr auto angle = ff::grad(ff::fuse([](auto y, auto x) { return atan2(y, x); }));
  const auto slopes = angle(std::array{3e30F, -3e-30F}, std::array{4e30F, 4e-30F}, 1);
  CHECK(is_near(slopes(0), 0.16e-30L));
  CHECK(is_near(slopes(1), 0.16e30L));
  CHECK(is_near(ff::grad(ff::fuse([](auto x) { return reciprocal(x); }))(std::array{1e-25F}, 1e-25)(0),
                -1e25L));
}

}  // namespace range_tests
}  // namespace

TEST_CASE("the mean of more than 2^32 32-bit integers is exact") {
  // Merging a row's total with itself stands for a row that would take minutes to read.
  using Mean = fuseflow::detail::WideMean<std::int32_t>;
  constexpr int lanes = fuseflow::detail::full_lanes<std::int64_t>;
  for (const std::int32_t value : {-2147483647 - 1, -5, 2147483647}) {
    Mean::Lanes<lanes> row;
    row.add(value, 0);
    Mean::State total = row.folded(0);
    auto* const state = reinterpret_cast<std::byte*>(&total);
    for (int doubling = 0; doubling < 36; ++doubling) Mean::merge(state, state, 1);
    std::int32_t mean = 0;
    Mean::finish(state, reinterpret_cast<std::byte*>(&mean), 1, std::int64_t{lanes} << 36);
    CHECK(mean == value);
  }
}
