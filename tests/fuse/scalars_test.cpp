// Scalar arguments keep their precision, and take a dtype where they are used.
#include <doctest/doctest.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"

namespace {
namespace scalar_tests {

namespace ff = fuseflow;
using ff::cast;

// Static shapes keep the loop nests out of this file.
constexpr std::array<float, 2> floats{1, -2};
constexpr std::array<double, 2> doubles{0, 1};
constexpr std::array<std::uint8_t, 2> bytes{200, 7};
constexpr double moment = 1700000001.5;

TEST_CASE("a scalar argument is not narrowed by a tensor that it does not meet") {
  constexpr auto apart = ff::fuse([](auto x, auto p, auto t, auto seed, auto k) {
    return std::tuple{cast<double>(x) + cast<double>(t), cast<int>(x) + cast<int>(seed), cast<int>(p) + k, t};
  });
  const auto [times, seeds, sums, same] = apart(floats, bytes, moment, 123456789, -5);
  CHECK(times == ff::Array<double>{moment + 1, moment - 2});
  CHECK(seeds == ff::Array<int>{123456790, 123456787});
  CHECK(sums == ff::Array<int>{195, 2});
  CHECK(same.item() == moment);
}

TEST_CASE("one scalar argument meets tensors of several dtypes") {
  constexpr auto each = ff::fuse([](auto x, auto t, auto p, auto w, auto n) {
    return std::tuple{w * x, t + w, x * n, p + n, p / (n * 100)};
  });
  const auto [products, sums, multiples, shifted, shares] = each(floats, doubles, bytes, 0.1, 4);
  CHECK(products == ff::Array<float>{0.1F, -0.2F});
  CHECK(sums == ff::Array<double>{0.1, 1.1});
  CHECK(multiples == ff::Array<float>{4, -8});
  CHECK(shifted == ff::Array<std::uint8_t>{204, 11});
  CHECK(shares == ff::Array<double>{200.0 / 400, 7.0 / 400});
}

TEST_CASE("arithmetic on scalar arguments is done before they are narrowed") {
  constexpr auto mixed = ff::fuse([](auto x, auto t, auto start, auto n, auto size) {
    return std::tuple{x * (t - start),  x * (n * n),  x * sqrt(n * 10),      x * (1 - size),
                      x * (size * 0.5), div(size, x), where(t > start, x, 0)};
  });
  const auto [elapsed, squares, roots, negated, halves, quotients, chosen] =
      mixed(floats, moment, moment - 0.25, 100000, std::size_t{3});
  CHECK(elapsed(0) == 0.25F);
  CHECK(squares(0) == 1e10F);
  CHECK(roots(0) == 1000);
  CHECK(negated(0) == -2);
  CHECK(halves(0) == 1.5F);
  CHECK(quotients(1) == -1.5F);
  CHECK(chosen(0) == 1);
}

TEST_CASE("what is made of scalar arguments alone has no dtype either") {
  constexpr auto spread = ff::fuse([](auto x, auto t, auto a, auto b) {
    const auto either = where(x > 0, a, b);
    auto times = t;
    times = either;
    return std::tuple{x * either, t + times, x + ff::fill<ff::Shape<2>>(b), x * ff::stack({b, b})};
  });
  const auto [narrow, wide, filled, stacked] = spread(floats, doubles, moment, 0.5);
  CHECK(narrow == ff::Array<float>{static_cast<float>(moment), -1});
  CHECK(wide == ff::Array<double>{moment, 1.5});
  CHECK(filled == ff::Array<float>{1.5, -1.5});
  CHECK(stacked == ff::Array<float>{0.5, -1});
}

TEST_CASE("a scalar argument may start a recurrence") {
  constexpr auto smooth = ff::fuse([](auto x, auto state) {
    for (int i = 0; i < 2; ++i) state = state * 0.5 + x(i);
    return state;
  });
  float last = 0;
  CHECK(smooth.into(last, floats, 4.0));
  CHECK(last == -0.5F);
}

TEST_CASE("an integer that does not fit the tensor that it meets is an error") {
  constexpr auto shift = ff::fuse([](auto p, auto a, auto b) { return p + (a - b); });
  std::array<std::uint8_t, 2> out{};
  CHECK(shift.into(out, bytes, 1000, 744).code() == ff::Code::InvalidArgument);
  CHECK(shift.into(out, bytes, 0, 1).code() == ff::Code::InvalidArgument);
  CHECK(out[0] == 0);
  CHECK(shift.into(out, bytes, 1000, 999));
  CHECK(out[0] == 201);
}

TEST_CASE("a gradient may be of a scalar argument, or be one") {
  constexpr auto slopes = ff::grad<0, 1>(ff::fuse([](auto x, auto w) { return x * (w * w); }));
  const auto [dx, dw] = slopes(floats, 3.0, 2);
  CHECK(dx == ff::Array<float>{18, 18});
  CHECK(dw == ff::Array<double, ff::Shape<>>{-12});

  std::array<float, 2> out{};
  float narrow = 0;
  CHECK(slopes.into(std::tie(out, narrow), floats, 3, 0.5));
  CHECK(narrow == -3);
}

TEST_CASE("a number that one fused function passes to another is a scalar argument") {
  static constexpr auto inner = ff::fuse([](auto x, auto t) { return x * (t - 1700000001); });
  CHECK(ff::fuse([](auto x) { return inner(x, moment); })(floats)(0) == 0.5F);
}

template <class Function, class... Arguments>
using KernelOf = ff::detail::Pieces<ff::detail::TraceFor<Function, std::tuple<>, Arguments...>, true>;

template <class Pieces>
constexpr bool is_one_kernel_of_floats =
    Pieces::count == 1 &&
    ff::detail::PieceProgram<ff::detail::PieceAt<Pieces, Pieces::heads[0]>>::widest == 4;

using Blend = decltype([](auto x, auto w, auto n) { return where(x > n, w, 1 - w) * x + w * exp(w / n); });
static_assert(is_one_kernel_of_floats<KernelOf<Blend, std::vector<float>, double, int>>);

}  // namespace scalar_tests
}  // namespace
