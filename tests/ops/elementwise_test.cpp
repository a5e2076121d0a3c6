#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>

#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;

template <class T>
using List = ff::Array<T, Shape<dyn>>;
using Floats = List<float>;
using Doubles = List<double>;
using Ints = List<std::int32_t>;
using Longs = List<std::int64_t>;
using Bytes = List<std::uint8_t>;
using Bools = List<bool>;

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float qnan = std::numeric_limits<float>::quiet_NaN();
constexpr int int_min = std::numeric_limits<int>::min();
constexpr int int_max = std::numeric_limits<int>::max();

/// The same values, where NaN equals NaN, or each within a relative `tolerance`. The dtypes must be the same.
template <class T>
[[gnu::noinline]] bool same(const List<T>& actual, const List<T>& expected, double tolerance = 0) {
  return std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), [&](T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isfinite(b)) return std::abs(a - b) <= tolerance * std::abs(b);
      if (std::isnan(b)) return std::isnan(a);
    }
    return a == b;
  });
}

// Each fuses an expression of `x` and `y`, and applies it to the variables `xs` and `ys`.
#define CHECK_OP(expression, ...)                                                                           \
  CHECK(same(ff::fuse([]([[maybe_unused]] auto x, [[maybe_unused]] auto y) { return expression; })(xs, ys), \
             __VA_ARGS__))
#define CHECK_FAULT(expression, text)                                                                \
  CHECK_THROWS_WITH_AS(                                                                              \
      ff::fuse([]([[maybe_unused]] auto x, [[maybe_unused]] auto y) { return expression; })(xs, ys), \
      doctest::Contains(text), ff::Error)

TEST_CASE("real arithmetic") {
  const Floats xs{7, -7, 1, 0};
  const Floats ys{2, 2, 0, -4};
  CHECK_OP(x + y, Floats{9, -5, 1, -4});
  CHECK_OP(1 - x * 2, Floats{-13, 15, -1, 1});
  CHECK_OP(x / y, Floats{3.5, -3.5, inf, 0});
  CHECK_OP(div(multiply(x, y), subtract(add(y, 8), y)), Floats{1.75, -1.75, 0, 0});
  CHECK_OP(floordiv(x, y), Floats{3, -4, inf, 0});
  CHECK_OP(truncatediv(x, y), Floats{3, -3, inf, 0});
  CHECK_OP(x % y, Floats{1, 1, qnan, 0});
  CHECK_OP(pow(x, y), Floats{49, 49, 1, inf});
  CHECK_OP(-abs(x), Floats{-7, -7, -1, 0});
  CHECK_OP(sign(x / y * y), Floats{1, -1, qnan, 0});
  CHECK_OP(square(x) + squared_difference(x, y), Floats{74, 130, 2, 16});
  CHECK_OP(clip_by_value(x, y, 3), Floats{3, 2, 1, 0});
  CHECK_OP(add_n(x, y, x), Floats{16, -12, 2, -4});
  CHECK_OP(add_n(std::array{x, y, x, x}) + ff::add_n({y}), Floats{25, -17, 3, -8});
  CHECK_OP((x += y, x *= 3, x -= 1, x /= 2, x %= 5), Floats{3, 2, 1, 3.5});
}

TEST_CASE("integer arithmetic wraps, and the lowest value over -1 does not trap") {
  const Ints xs{-7, 7, -7, 6, int_min};
  const Ints ys{2, -2, -2, -3, -1};
  CHECK_OP(floordiv(x, y), Ints{-4, -4, 3, -2, int_min});
  CHECK_OP(div(x, 2), Ints{-4, 3, -4, 3, int_min / 2});
  CHECK_OP(x % y, Ints{1, -1, -1, 0, 0});
  CHECK_OP(truncatediv(x, y), Ints{-3, -3, 3, -2, int_min});
  CHECK_OP(truncatemod(x, y), Ints{-1, 1, -1, 0, 0});
  CHECK_OP(x / y, Doubles{-3.5, -3.5, 3.5, -2, 0x1p31});
  CHECK_OP(3 / y, Doubles{1.5, -1.5, -1.5, -1, -3});
  CHECK_OP(abs(x) - 1, Ints{6, 6, 6, 5, int_max});
  CHECK_OP(pow(x, y + 3), Ints{-16807, 7, -7, 1, 0});
  CHECK_OP(maximum(sign(x), minimum(y, 0)), Ints{0, 1, -1, 1, -1});
}

TEST_CASE("int64 keeps all its bits") {
  const Longs xs{(1LL << 60) + 1, -7};
  const Longs ys{-1, 2};
  CHECK_OP(floordiv(x, y), Longs{-(1LL << 60) - 1, -4});
}

TEST_CASE("uint8 has no negative values") {
  const Bytes xs{200, 7, 0};
  const Bytes ys{255, 2, 1};
  CHECK_OP(floordiv(x, y) + x % y * 2, Bytes{144, 5, 0});
  CHECK_OP(abs(x) + sign(x), Bytes{201, 8, 0});
}

TEST_CASE("integer division by zero and negative integer powers are errors") {
  const Ints xs{1, 2, -3};
  const Ints ys{1, 0, 1};
  CHECK_FAULT(floordiv(x, y), "integer division by zero");
  CHECK_FAULT(x % y, "integer division by zero");
  CHECK_FAULT(pow(y, x), "negative integer powers");
  CHECK_OP(x / y, Doubles{1, inf, -3});
}

TEST_CASE("comparisons and selection") {
  const Floats xs{1, 2, 3, qnan, -inf};
  const Floats ys{2, 2, 2, qnan, 2};
  CHECK_OP(x < y, Bools{true, false, false, false, true});
  CHECK_OP(x <= 2, Bools{true, true, false, false, true});
  CHECK_OP(x > y, Bools{false, false, true, false, false});
  CHECK_OP(2 >= x, Bools{true, true, false, false, true});
  CHECK_OP(equal(x, y), Bools{false, true, false, false, false});
  CHECK_OP(not_equal(x, y), Bools{true, false, true, true, true});
  CHECK_OP(where(is_nan(x), 1, 0) + where(is_inf(x), 2, 0) + where(is_finite(x), 4, 0), Ints{4, 4, 4, 1, 2});
  CHECK_OP(where(x > 1, x, -1), Floats{-1, 2, 3, -1, -1});
}

TEST_CASE("where broadcasts all three operands") {
  const ff::Array<bool, Shape<2, 1>> condition{{true}, {false}};
  const auto chosen =
      ff::fuse([](auto c, auto x, auto y) { return where(c, x, y); })(condition, Ints{1, 2}, 9);
  CHECK((chosen == ff::Array<int, Shape<2, 2>>{{1, 2}, {9, 9}}));
}

TEST_CASE("& | ^ ~ are logical on bool") {
  const Bools xs{false, false, true, true};
  const Bools ys{false, true, false, true};
  CHECK_OP(x & ~y, Bools{false, false, true, false});
  CHECK_OP(x | y, Bools{false, true, true, true});
  CHECK_OP(x ^ y ^ true, Bools{true, false, false, true});
  CHECK_OP(logical_xor(logical_or(x, y), logical_and(logical_not(x), y)), Bools{false, false, true, true});
}

TEST_CASE("& | ^ ~ are bitwise on integers") {
  const Ints xs{0b1100, -1};
  const Ints ys{0b1010, 5};
  CHECK_OP(x & ~y, Ints{0b0100, -6});
  CHECK_OP((x ^= y, x |= 1), Ints{0b0111, -5});
  CHECK_OP(bitwise_xor(bitwise_or(x, y), bitwise_and(invert(x), y)), Ints{0b1100, -1});
}

TEST_CASE("casts truncate, saturate and wrap") {
  const Floats xs{1.7f, -1.7f, 0, 3e9f, -inf, qnan};
  const Ints ys{1, -1, 0, 256, 300, 16777217};
  CHECK_OP(ff::cast<int>(x), Ints{1, -1, 0, int_max, int_min, 0});
  CHECK_OP(ff::cast<std::uint8_t>(x), Bytes{1, 0, 0, 255, 0, 0});
  CHECK_OP(ff::cast<double>(ff::cast<bool>(x)), Doubles{1, 1, 0, 1, 1, 1});
  CHECK_OP(ff::cast<std::uint8_t>(y), Bytes{1, 255, 0, 0, 44, 1});
}

TEST_CASE("rounding") {
  const Floats xs{0.5, 1.5, 2.5, -1.25};
  const float ys = 0;
  CHECK_OP(round(x), Floats{0, 2, 2, -1});
  CHECK_OP(floor(x) * 10 + ceil(x), Floats{1, 12, 23, -21});
}

/// `f` on each element, in double precision.
Floats each(const Floats& xs, double (*f)(double)) {
  Floats results(xs.shape());
  std::transform(xs.begin(), xs.end(), results.begin(), [&](float x) { return static_cast<float>(f(x)); });
  return results;
}

#define CHECK_NEAR(expression, reference) \
  CHECK_OP(expression, each(xs, [](double x) -> double { return reference; }), 1e-6)
#define CHECK_AS_CMATH(function) CHECK_NEAR(function(x), std::function(x))

TEST_CASE("each elementary function computes what it is named after") {
  const Floats xs{-2, -0.5, 0, 0.25, 3, qnan};
  const float ys = 2;
  CHECK_AS_CMATH(exp);
  CHECK_AS_CMATH(expm1);
  CHECK_AS_CMATH(log);
  CHECK_AS_CMATH(log1p);
  CHECK_AS_CMATH(sqrt);
  CHECK_AS_CMATH(sin);
  CHECK_AS_CMATH(cos);
  CHECK_AS_CMATH(tan);
  CHECK_AS_CMATH(sinh);
  CHECK_AS_CMATH(cosh);
  CHECK_AS_CMATH(tanh);
  CHECK_AS_CMATH(asin);
  CHECK_AS_CMATH(acos);
  CHECK_AS_CMATH(atan);
  CHECK_AS_CMATH(erf);
  CHECK_AS_CMATH(erfc);
  CHECK_NEAR(atan2(x, y), std::atan2(x, 2));
  CHECK_NEAR(rsqrt(x), 1 / std::sqrt(x));
  CHECK_NEAR(reciprocal(x), 1 / x);
}

TEST_CASE("activations") {
  const Floats xs{-1, -1e-6f, 0, 0.25, 7, 200, qnan};
  const float ys = 0;
  CHECK_NEAR(ff::nn::relu6(x), x < 0 ? 0 : (x > 6 ? 6 : x));
  CHECK_NEAR(leaky_relu(x), x < 0 ? 0.2 * x : x);
  CHECK_NEAR(leaky_relu(x, {.alpha = 2}), x < 0 ? 2 * x : x);
  CHECK_NEAR(elu(x), x < 0 ? std::expm1(x) : x);
  CHECK_NEAR(selu(x), 1.05070098735548 * (x < 0 ? 1.67326324235438 * std::expm1(x) : x));
  CHECK_NEAR(softplus(x), std::log1p(std::exp(x)));
  CHECK_NEAR(softsign(x), x / (1 + std::abs(x)));
  CHECK_NEAR(silu(x), x / (1 + std::exp(-x)));
  CHECK_NEAR(gelu(x), x * std::erfc(-x / std::sqrt(2)) / 2);
  CHECK_NEAR(gelu(x, ff::nn::approximate),
             x * (1 + std::tanh(0.797884560802865 * (x + 0.044715 * x * x * x))) / 2);
}

constexpr auto curves = ff::fuse([](auto x) { return std::tuple{sigmoid(x), tanh(x), exp(x)}; });

TEST_CASE("sigmoid keeps NaN and saturates, and tanh stays in its range") {
  Floats nans(ff::Dims{17});
  std::fill(nans.begin(), nans.end(), qnan);
  CHECK(same(std::get<0>(curves(nans)), nans));
  CHECK(same(std::get<0>(curves(Floats{89, -1662, 3212})), Floats{1, 0, 1}));

  Floats dense(ff::Dims{600'000});
  for (int i = 0; i < 300'000; ++i) dense(2 * i + 1) = -(dense(2 * i) = 7 + 1e-5f * static_cast<float>(i));
  const Floats tanhs = std::get<1>(curves(dense));
  CHECK(std::all_of(tanhs.begin(), tanhs.end(),
                    [](float t) { return std::abs(t) <= 1 && std::abs(t) > 0.99999f; }));
}

TEST_CASE("a result has the same bits wherever it falls") {
  const auto [sigmoid, tanh, exp] = curves(Floats{0.2f});
  for (int length = 1; length <= 139; ++length) {
    Floats xs(ff::Dims{length});
    std::fill(xs.begin(), xs.end(), 0.2f);
    const auto [sigmoids, tanhs, exps] = curves(xs);
    CHECK(std::count(sigmoids.begin(), sigmoids.end(), sigmoid(0)) == length);
    CHECK(std::count(tanhs.begin(), tanhs.end(), tanh(0)) == length);
    CHECK(std::count(exps.begin(), exps.end(), exp(0)) == length);
  }
}

TEST_CASE("maximum, minimum and relu keep a NaN at its position, in either operand") {
  constexpr auto extremes = ff::fuse([](auto x, auto y) {
    return std::tuple{maximum(x, y), maximum(y, x), minimum(x, y + 2), minimum(y + 2, x), relu(x)};
  });
  int wrong = 0;
  for (int length = 1; length <= 67; ++length) {
    for (int position = 0; position < length; ++position) {
      Floats xs(ff::Dims{length});
      std::fill(xs.begin(), xs.end(), 1);
      xs(position) = qnan;
      std::apply([&](const auto&... results) { wrong += (!same(results, xs) + ...); },
                 extremes(xs, Floats(xs.shape())));
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
