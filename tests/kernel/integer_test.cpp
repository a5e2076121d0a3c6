// Conversions, shifts and division of Packs of integers, against scalar code.
#include "fuseflow/simd/integer.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

namespace {

namespace simd = fuseflow::detail;

/// The ends of the range, small numbers and random bits, in a whole number of registers.
template <class T>
std::vector<T> integer_samples(unsigned seed) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::lowest(), (Limits::max)(), 0, 1, static_cast<T>(-1)};
  std::mt19937_64 bits(seed);
  while (values.size() < 512) {
    const auto value = static_cast<T>(bits());
    values.push_back(static_cast<T>(value >> bits() % (8 * sizeof(T))));
  }
  return values;
}

/// In how many places `on_packs` disagrees with `on_scalars`.
template <int N, class T>
int disagreements(const std::vector<T>& x, const std::vector<T>& y, auto on_packs, auto on_scalars) {
  using P = simd::Pack<T, N>;
  int count = 0;
  for (std::size_t i = 0; i + N <= x.size(); i += N) {
    const auto results = on_packs(P::load(&x[i]), P::load(&y[i]));
    for (int lane = 0; lane < N; ++lane) count += results[lane] != on_scalars(x[i + lane], y[i + lane]);
  }
  return count;
}

/// With as many lanes as the wider type allows, and as few as a program with doubles has.
template <class To, class From>
int wrong_conversions(const std::vector<From>& x, auto reference) {
  const auto convert = [](auto pack, auto /*unused*/) { return simd::convert<To>(pack); };
  constexpr int most = simd::lesser(simd::full_lanes<To>, simd::full_lanes<From>);
  return disagreements<most>(x, x, convert, reference) +
         disagreements<simd::full_lanes<double>>(x, x, convert, reference);
}

template <class From, class... To>
int wrong_casts() {
  const auto x = integer_samples<From>(1);
  return (wrong_conversions<To>(x, [](From value, From /*unused*/) { return static_cast<To>(value); }) + ...);
}

template <class To, class From>
int wrong_saturations() {
  using Limits = std::numeric_limits<To>;
  constexpr From endless = std::numeric_limits<From>::infinity();
  std::vector<From> x{std::numeric_limits<From>::quiet_NaN(), endless, -endless, 1e30F, -1e30F, -0.75};
  for (const To value : integer_samples<To>(2)) x.push_back(static_cast<From>(value) * From(1.25));
  return wrong_conversions<To>(x, [](From value, From /*unused*/) -> To {
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>((Limits::max)())) return (Limits::max)();
    return value <= static_cast<From>(Limits::lowest()) ? Limits::lowest() : static_cast<To>(value);
  });
}

#define FUSEFLOW_SMALL_INTEGERS \
  std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t

TEST_CASE_TEMPLATE("integers convert as static_cast does", T, FUSEFLOW_SMALL_INTEGERS, std::int64_t) {
  CHECK(wrong_casts<T, std::uint8_t, std::int16_t, std::uint32_t, std::int64_t, float, double>() == 0);
}

TEST_CASE_TEMPLATE("reals saturate as they become integers", T, FUSEFLOW_SMALL_INTEGERS) {
  CHECK(wrong_saturations<T, float>() == 0);
  CHECK(wrong_saturations<T, double>() == 0);
}

TEST_CASE_TEMPLATE("each lane shifts by its own distance", T, FUSEFLOW_SMALL_INTEGERS, std::int64_t) {
  constexpr int lanes = simd::full_lanes<T>;
  const auto x = integer_samples<T>(3);
  std::vector<T> distances(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) distances[i] = static_cast<T>(i * 7 % (8 * sizeof(T)));
  CHECK(disagreements<lanes>(
            x, distances, [](auto a, auto b) { return simd::pack_shift<simd::Shift::Left>(a, b); },
            [](T a, T b) { return static_cast<T>(static_cast<std::uint64_t>(a) << b); }) == 0);
  CHECK(disagreements<lanes>(
            x, distances, [](auto a, auto b) { return simd::pack_shift<simd::Shift::Right>(a, b); },
            [](T a, T b) { return static_cast<T>(a >> b); }) == 0);
}

TEST_CASE_TEMPLATE("quotients truncate, whether or not the divisor is a literal", T,
                   FUSEFLOW_SMALL_INTEGERS) {
  constexpr int lanes = simd::full_lanes<T>;
  const auto x = integer_samples<T>(4);
  const auto y = integer_samples<T>(5);
  CHECK(disagreements<lanes>(
            x, y, [](auto a, auto b) { return simd::pack_quotient(a, b); },
            [](T a, T b) { return b == 0 ? a : static_cast<T>(std::int64_t{a} / std::int64_t{b}); }) == 0);
  CHECK(disagreements<lanes>(
            x, y, [](auto a, auto /*b*/) { return simd::pack_quotient(a, decltype(a)(7)); },
            [](T a, T /*b*/) { return static_cast<T>(a / 7); }) == 0);
}

TEST_CASE_TEMPLATE("a few bytes multiply and shift as each does alone", T, std::int8_t, std::uint8_t) {
  const auto x = integer_samples<T>(6);
  const auto y = integer_samples<T>(7);
  const auto together = [](auto a, auto b) {
    return simd::pack_shift<simd::Shift::Right>(a * b, 2) ^ simd::pack_shift<simd::Shift::Left>(a, 3);
  };
  const auto alone = [](T a, T b) { return static_cast<T>((static_cast<T>(a * b) >> 2) ^ (a * 8)); };
  CHECK(disagreements<2>(x, y, together, alone) == 0);
  CHECK(disagreements<4>(x, y, together, alone) == 0);
  CHECK(disagreements<8>(x, y, together, alone) == 0);
}

}  // namespace
