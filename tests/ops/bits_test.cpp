// Small integers through `fuse`, against plain loops.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;

/// Spread over the whole range of T. No register's width divides their number.
template <class T>
std::vector<T> spread_integers() {
  std::vector<T> values(331);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(i * 40503);
  return values;
}

template <class T>
bool is_image_of(const auto& results, const std::vector<T>& inputs, auto function) {
  return std::equal(results.begin(), results.end(), inputs.begin(), inputs.end(),
                    [&](auto result, T input) { return result == function(input); });
}

TEST_CASE("shifts by a literal, a scalar and a tensor clamp their distance") {
  using T = std::int8_t;
  constexpr auto shifts = ff::fuse([](auto x, auto bits) {
    auto twice = x;
    twice <<= 1;
    twice >>= 100;
    return std::tuple{twice, x >> bits, x << bits, 1 << x};
  });
  const auto x = spread_integers<T>();
  for (const int bits : {-3, 0, 5, 9}) {
    const int distance = std::clamp(bits, 0, 7);
    const auto [literal, right, left, each] = shifts(x, static_cast<T>(bits));
    CHECK(is_image_of(literal, x, [](T value) { return static_cast<T>(value << 1) >> 7; }));
    CHECK(is_image_of(right, x, [&](T value) { return value >> distance; }));
    CHECK(is_image_of(left, x, [&](T value) { return static_cast<T>(value << distance); }));
    CHECK(is_image_of(each, x, [](T value) { return static_cast<T>(1 << std::clamp<int>(value, 0, 7)); }));
  }
}

TEST_CASE("a division by a literal joins the kernel around it") {
  constexpr auto digits = [](auto x) { return floordiv(x, 10) % 10 + truncatediv(x, -1); };
  using Source = ff::detail::Trace<decltype(digits), ff::detail::Traced<std::int16_t, ff::Shape<ff::dyn>>>;
  static_assert(ff::detail::Pieces<Source, true>::count == 1);
  const auto x = spread_integers<std::int16_t>();
  CHECK(is_image_of(ff::fuse(digits)(x), x,
                    [](int value) { return static_cast<std::int16_t>((value + 40000) / 10 % 10 - value); }));
  CHECK_THROWS_WITH_AS(ff::fuse([](auto y) { return y % 0 + 1; })(x), doctest::Contains("division by zero"),
                       ff::Error);
}

TEST_CASE("saturate_cast clamps to the range of its result") {
  constexpr auto narrowed = ff::fuse([](auto x) {
    const auto bits = ff::cast<std::uint16_t>(x);
    return std::tuple{ff::saturate_cast<std::uint8_t>(x), ff::saturate_cast<std::uint32_t>(x),
                      ff::saturate_cast<std::int8_t>(bits), ff::saturate_cast<std::int32_t>(x),
                      ff::saturate_cast<float>(ff::cast<double>(x) * 0x1p120)};
  });
  const auto x = spread_integers<std::int16_t>();
  const auto [both, below, above, neither, reals] = narrowed(x);
  CHECK(is_image_of(both, x, [](int value) { return std::clamp(value, 0, 255); }));
  CHECK(is_image_of(below, x, [](int value) { return value < 0 ? 0U : static_cast<unsigned>(value); }));
  CHECK(is_image_of(above, x, [](int value) { return value < 0 || value > 127 ? 127 : value; }));
  CHECK(is_image_of(neither, x, [](int value) { return value; }));
  constexpr double largest = (std::numeric_limits<float>::max)();
  CHECK(is_image_of(reals, x, [=](int value) { return std::clamp(value * 0x1p120, -largest, +largest); }));
}

}  // namespace
