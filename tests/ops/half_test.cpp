// 16-bit reals as the arguments and results of `fuse`.
#include <doctest/doctest.h>

#include <array>
#include <cstdint>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;

template <class T>
std::vector<T> thirds(int count) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = T(static_cast<float>(i - 20) / 3);
  return values;
}

TEST_CASE("each op on 16-bit reals computes in float, and rounds") {
  using ff::Half;
  constexpr auto formula = ff::fuse([](auto x, auto scale) {
    return std::tuple{where(x > 0, x * scale, x) + 0.1, ff::cast<std::int8_t>(x(ff::Slice{.step = -1})),
                      ff::cast<ff::BFloat16>(x)};
  });
  const auto x = thirds<Half>(77);
  const auto [sums, reversed, coarse] = formula(x, 1.7);
  for (int i = 0; i < 77; ++i) {
    const Half scaled = x[i] > 0 ? Half(x[i] * Half(1.7)) : x[i];
    CHECK(sums(i).bits == Half(scaled + Half(0.1)).bits);
    CHECK(reversed(i) == static_cast<std::int8_t>(x[76 - i]));
    CHECK(coarse(i).bits == ff::BFloat16(float{x[i]}).bits);
  }
}

TEST_CASE("sums of 16-bit reals are rounded once") {
  using ff::BFloat16;
  constexpr int depth = 1001;
  const std::vector<BFloat16> weights(2 * std::size_t{depth}, BFloat16(1));
  const std::vector<float> x(depth, 3);
  constexpr auto sums =
      ff::fuse([](auto w, auto v) { return std::tuple{matmul(ff::cast<float>(w), v), reduce_sum(w)}; });
  const auto [product, total] = sums(ff::view<ff::dyn, ff::dyn>(weights.data(), 2, depth), x);
  CHECK(product(1) == 3 * depth);
  CHECK(total().bits == BFloat16(2 * depth).bits);
}

TEST_CASE("16-bit reals of a static shape") {
  const std::array x{ff::Half(1), ff::Half(2), ff::Half(3)};
  const auto squares = ff::fuse([](auto a) { return a * a; })(x);
  CHECK(float{squares(2)} == 9);
}

}  // namespace
