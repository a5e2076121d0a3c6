// `lazy` among xtensor's containers, and their expressions as arguments.
#include <doctest/doctest.h>

#include <numeric>

#include "fuseflow/fuse.hpp"
#include "fuseflow/interop/xtensor.hpp"
#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;

constexpr auto squared = ff::fuse([](auto x) { return x * x; });
constexpr auto row_sums = ff::fuse([](auto x) { return reduce_sum(x, ff::axes<1>); });

template <class Container>
Container numbered(std::size_t rows, std::size_t columns) {
  auto container = Container::from_shape({rows, columns});
  for (std::size_t i = 0; i < container.size(); ++i) container.data()[i] = static_cast<float>(i * 7 % 13) - 6;
  return container;
}

}  // namespace

TEST_CASE_TEMPLATE("a lazy call is an xexpression", X, xt::xtensor<float, 2, xt::layout_type::column_major>,
                   xt::xarray<float>) {
  const X a = numbered<X>(9, 21);
  const X square = a * a;
  const auto lazy = ff::lazy(squared, a);
  CHECK((X(lazy) == square));
  CHECK((X(lazy * 2 + a) == square * 2 + a));
  CHECK(xt::sum(lazy)() == xt::sum(square)());
  CHECK(lazy(3, 4) == square(3, 4));
  CHECK(std::accumulate(lazy.crbegin(), lazy.crend(), 0.F) == xt::sum(square)());
  CHECK((xt::view(lazy, 2) == xt::view(square, 2)));
  CHECK((xt::xarray<float>(xt::ones<float>({2, 1, 9}) * ff::lazy(row_sums, a)) ==
         xt::ones<float>({2, 1, 9}) * xt::sum(a, {1})));
}

TEST_CASE("an xexpression is an argument, and a destination may overlap it") {
  using Matrix = xt::xtensor<float, 2>;
  const auto a = numbered<Matrix>(300, 400);
  const xt::xtensor<float, 1> bias = xt::view(a, 1);
  Matrix c = a;
  auto sums = xt::xtensor<float, 1>::from_shape({300});
  CHECK(support::allocations_during([&] {
          squared.into(c, a + a).check();
          row_sums.into(sums, a + bias).check();
        }) == 0);
  CHECK((c == a * a * 4));
  CHECK((sums == xt::sum(a + bias, {1})));

  c = a;
  squared.into(c, c + xt::view(c, 0)).check();
  CHECK((c == xt::square(a + xt::view(a, 0))));
  xt::xarray<float> shrinks = a;
  shrinks.assign(ff::lazy(row_sums, shrinks));
  CHECK((shrinks == xt::sum(a, {1})));
}
