// Several reductions of the same elements, which share a kernel.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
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

template <int Axis>
constexpr auto weighted_sums = ff::fuse([](auto x, auto y) {
  const auto weight = exp(-x * x);
  constexpr auto axis = ff::axes<Axis>;
  return std::tuple{reduce_sum(weight, axis), reduce_sum(weight * x, axis), reduce_sum(weight * y, axis)};
});

/// The sum of `term(index)` along one axis of a matrix, as a function of the place along the other.
auto sums_of(const Dims& shape, int axis, auto term) {
  return [=](const Dims& at) {
    double sum = 0;
    for (std::int64_t i = 0; i < shape[axis]; ++i) sum += term(axis == 0 ? Dims{i, at[0]} : Dims{at[0], i});
    return sum;
  };
}

}  // namespace

TEST_CASE("sums of one expensive term agree with plain loops, along and across rows, and on threads") {
  std::mt19937 random(1);
  ff::ThreadPool pool(2);
  for (int round = 0; round < 60; ++round) {
    const Dims shape = support::random_shape(random, 2, 150'000);
    const int axis = round % 2;
    CAPTURE(shape);
    CAPTURE(axis);
    support::Scattered<float> x(shape, random),
        y(round % 3 == 0 ? support::thinned(shape, random) : shape, random);
    support::Scattered<float> mass({shape[1 - axis]}, random), of_x = mass, of_y = mass;
    const auto run = [&](const auto& function) {
      auto outputs = std::tuple{mass.view(), of_x.view(), of_y.view()};
      (round % 4 < 2 ? function : function.on(pool))
          .into(outputs, support::shaped<dyn, dyn>(x), support::shaped<dyn, dyn>(y))
          .check();
    };
    axis == 0 ? run(weighted_sums<0>) : run(weighted_sums<1>);
    const auto weight = [&](const Dims& at) { return std::exp(-x[at] * x[at]); };
    mass.check(sums_of(shape, axis, weight));
    of_x.check(sums_of(shape, axis, [&](const Dims& at) { return weight(at) * x[at]; }), 1e-4);
    of_y.check(sums_of(shape, axis, [&](const Dims& at) { return weight(at) * y[at]; }), 1e-4);
  }
}

TEST_CASE("folds that share a kernel keep their own domains, where a broadcast makes those differ") {
  constexpr auto totals =
      ff::fuse([](auto x, auto y) { return std::tuple{reduce_sum(x * x), reduce_sum(x * y)}; });
  const auto [squares, products] = totals(std::vector<float>{3}, std::vector<float>(100, 2));
  CHECK(squares.item() == 9);
  CHECK(products.item() == 600);

  const auto [none, neither] = totals(std::vector<float>{}, std::vector<float>{});
  CHECK(none.item() == 0);
  CHECK(neither.item() == 0);

  const auto [fixed_squares, fixed_products] =
      totals(std::array<float, 11>{1, 2, 3}, std::array<float, 11>{4, 5, 6});
  CHECK(fixed_squares.item() == 14);
  CHECK(fixed_products.item() == 32);
}

TEST_CASE("each of several means survives an overflow of its own sum") {
  constexpr auto means = ff::fuse([](auto x) { return std::tuple{reduce_mean(x / x), reduce_mean(-x)}; });
  constexpr float huge = std::numeric_limits<float>::max() / 2;
  const auto [one, lowest] = means(std::vector<float>(1000, huge));
  CHECK(one.item() == 1);
  CHECK(lowest.item() == doctest::Approx(-huge).epsilon(1e-6));
}

TEST_CASE("each of several searches finds its own first extreme") {
  constexpr auto peaks = ff::fuse(
      [](auto x) { return std::tuple{ff::argmax(x, ff::axes<0>), ff::argmax(abs(x), ff::axes<0>)}; });
  for (const std::size_t length : {9U, 1000U, 70'001U}) {
    std::vector<float> x(length, 1);
    x[length / 2] = x[length - 1] = 2;
    x[length / 3] = -3;
    const auto [highest, loudest] = peaks(x);
    CHECK(highest.item() == length / 2);
    CHECK(loudest.item() == length / 3);
  }
}

TEST_CASE("a count of bytes takes a narrow kernel and a wide total") {
  constexpr auto either = ff::fuse([](auto text) {
    return reduce_sum(ff::cast<std::int64_t>(logical_or(equal(text, int{'C'}), equal(text, int{'G'}))));
  });
  std::vector<std::uint8_t> text(100'003);
  for (std::size_t i = 0; i < text.size(); ++i) text[i] = static_cast<std::uint8_t>("ACGTC"[i % 5]);
  CHECK(either(text).item() == 60'002);
}

TEST_CASE("a tiny product over a long axis is sums of the loop before it") {
  constexpr auto flagged = ff::fuse([](auto p, auto q) { return matmul(p + 1, q, ff::transpose_a); });
  constexpr auto turned = ff::fuse([](auto p, auto q) { return matmul(transpose(p + 1), q); });
  std::mt19937 random(2);
  for (const std::int64_t count : {0, 1, 7, 1000, 20'001}) {
    support::Scattered<float> p({count, 3}, random), q({count, 2}, random), first({3, 2}, random),
        second = first;
    const auto points = support::shaped<dyn, 3>(p);
    flagged.into(first.view(), points, support::shaped<dyn, 2>(q)).check();
    turned.into(second.view(), points, support::shaped<dyn, 2>(q)).check();
    const auto product = [&](const Dims& at) {
      return sums_of({count, 1}, 0,
                     [&](const Dims& i) { return (p[{i[0], at[0]}] + 1) * q[{i[0], at[1]}]; })({0});
    };
    first.check(product, 1e-4);
    second.check(product, 1e-4);
    CHECK(flagged.explain(points, support::shaped<dyn, 2>(q)).find("stores") == std::string::npos);

    support::Scattered<float> other({count == 1 ? 2 : 1, 2}, random);
    CHECK(flagged.into(first.view(), points, support::shaped<dyn, 2>(other))
              .message()
              .starts_with("MatMul: the inner extents differ"));
  }
}

TEST_CASE("a fold over pixels and a few channels of each group agrees with plain loops") {
  const auto centred = ff::fuse([](auto x) { return x - ff::reduce_sum(x, ff::axes<0, 2>, ff::keepdims); });
  for (const ff::Dims& shape : {ff::Dims{64, 8, 2}, {301, 5, 3}, {70, 33, 4}, {63, 8, 2}}) {
    CAPTURE(shape);
    ff::Array<float, ff::Shape<ff::dyn, ff::dyn, ff::dyn>> x(shape), got(shape);
    std::vector<float> sums(shape[1]);
    const auto group_of = [&](std::int64_t i) { return i / shape[2] % shape[1]; };
    for (std::int64_t i = 0; i < x.size(); ++i)
      sums[group_of(i)] += x.data()[i] = static_cast<float>(i * 7 % 13);
    centred.into(got, x).check();
    for (std::int64_t i = 0; i < x.size(); ++i) x.data()[i] -= sums[group_of(i)];
    CHECK(got == x);
  }
}
