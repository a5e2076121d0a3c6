// Tiny static shapes run as straight-line code, which must agree with the loop nests.
#include <doctest/doctest.h>

#include <array>
#include <cstdint>
#include <random>
#include <tuple>

#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/decompose.hpp"
#include "support/scattered.hpp"

namespace ff = fuseflow;
using ff::Dims;
using ff::Shape;
using support::Scattered;

namespace {

/// Checks a function on arguments of static shapes, in several layouts, against the same with dynamic ones.
template <class T, class... Shapes, class Function>
void check_against_nests(const Function& function) {
  static_assert(ff::detail::Fixed<ff::detail::Trace<Function, ff::detail::Traced<T, Shapes>...>>::applies);
  const auto fused = ff::fuse(function);
  std::mt19937 random(1);
  for (int trial = 0; trial < 12; ++trial) {
    const auto layout = trial == 0 ? support::Layout::Dense : support::Layout::Any;
    const auto check = [&](auto... arguments) {
      const auto expected = fused(ff::View<T, ff::detail::DynamicShape<Shapes::rank>>(
          arguments.view().data(), Shapes::dims, arguments.view().strides())...);
      Scattered<T> out(expected.shape(), random, layout);
      fused
          .into(out.view(),
                ff::View<T, Shapes>(arguments.view().data(), Shapes::dims, arguments.view().strides())...)
          .check();
      const T* next = expected.data();
      out.check([&](const Dims&) { return *next++; });
    };
    check(Scattered<T>(Shapes::dims, random, layout)...);
  }
}

}  // namespace

TEST_CASE("fixed-size layers, reductions and views") {
  check_against_nests<float, Shape<3, 5>, Shape<5, 21>, Shape<21>>(
      [](auto x, auto w, auto bias) { return softmax(tanh(matmul(x, w) + bias)); });
  check_against_nests<double, Shape<4, 3, 2>, Shape<3, 1>>([](auto x, auto y) {
    return reduce_mean(where(x > y, x, 2 * y), ff::axes<0, 2>) * ff::cast<double>(argmax(y)(0) + 1);
  });
  check_against_nests<float, Shape<4, 6>>([](auto x) {
    auto odd = x(ff::Slice{.step = -1}, ff::Slice{.start = 1, .step = 2});
    return matmul(ff::concat({odd, odd}, 1), transpose(x)) + matmul(x, x, ff::transpose_b);
  });
}

TEST_CASE("fixed-size outputs are checked, and may be the arguments") {
  constexpr auto swap_and_add = ff::fuse([](auto a, auto b) { return std::tuple{b, a, a + b}; });
  std::array<int, 3> a{1, 2, 3}, b{4, 5, 6}, sum{};
  CHECK(swap_and_add.into(std::tie(a, b, sum), a, b));
  CHECK((a == std::array{4, 5, 6} && b == std::array{1, 2, 3} && sum == std::array{5, 7, 9}));
  CHECK(swap_and_add.into(std::tie(a, sum, sum), a, b).message() ==
        "an output overlaps itself or another output");
  const auto two = ff::view<ff::dyn>(sum.data(), 2);
  CHECK(swap_and_add.into(std::tie(a, b, two), a, b).message() ==
        "output 2 should have shape (3,), but has (2,)");

  b[2] = 0;
  CHECK_FALSE(ff::fuse([](auto x, auto y) { return x % y; }).into(sum, a, b));
  CHECK(sum == std::array{5, 7, 9});
}

TEST_CASE("each result of an op on tiny static shapes is its own") {
  constexpr auto signed_logarithm = ff::fuse([](auto a) {
    const auto [sign, logarithm] = ff::slogdet(a);
    return std::tuple{sign, logarithm};
  });
  const std::array<double, 4> matrix{-2, 0, 0, 3};
  const auto [sign, logarithm] = signed_logarithm(ff::view<2, 2>(matrix.data()));
  CHECK(*sign.data() == -1);
  CHECK(*logarithm.data() == doctest::Approx(1.791759469));
}
