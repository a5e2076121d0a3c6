#include "fuseflow/interop/xtensor.hpp"

#include <doctest/doctest.h>

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using Matrix = xt::xtensor<int, 2>;

template <class C, class T, class S>
constexpr bool views_as = std::is_same_v<decltype(ff::view(std::declval<C&>())), ff::View<T, S>>;

template <class C>
constexpr bool owns = ff::ViewAdapter<C>::owns;

constexpr std::array<std::size_t, 2> two_by_three{2, 3};

static_assert(views_as<Matrix, int, Shape<dyn, dyn>>);
static_assert(views_as<const xt::xarray<bool>, const bool, ff::AnyShape>);
static_assert(views_as<xt::xtensor_fixed<float, xt::xshape<2, 3>>, float, Shape<2, 3>>);
static_assert(!ff::Viewable<decltype(Matrix() + 1)>);
static_assert(!ff::Viewable<decltype(xt::view(Matrix(), xt::keep(0, 2)))>);
static_assert(owns<Matrix> && owns<decltype(xt::view(Matrix(), 0))>);
static_assert(owns<decltype(xt::adapt(std::vector<int>(), two_by_three))>);
static_assert(!owns<decltype(xt::adapt(std::declval<std::vector<int>&>(), two_by_three))>);
static_assert(!owns<decltype(xt::adapt(std::declval<int*>(), 6, xt::no_ownership(), two_by_three))>);

/// Whether the view of a rank-2 expression has each of its elements at the same address.
template <class Expression>
bool aliases(Expression&& expression) {
  const auto view = ff::view(std::forward<Expression>(expression));
  // NOLINTNEXTLINE(bugprone-use-after-move): a view takes nothing away
  bool same = view.shape() == ff::Dims(expression.shape());
  for (int row = 0; row < view.extent(0); ++row) {
    for (int column = 0; column < view.extent(1); ++column)
      same &= &view(row, column) == &expression(row, column);
  }
  return same;
}

TEST_CASE("containers, adaptors and views are viewed in place") {
  Matrix matrix({4, 5}, 0);
  xt::xarray<double, xt::layout_type::column_major> by_column{{1, 2, 3}, {4, 5, 6}};
  xt::xtensor_fixed<float, xt::xshape<2, 3>> fixed;
  std::vector<int> vector(6);
  CHECK(aliases(matrix));
  CHECK(aliases(by_column));
  CHECK(aliases(fixed));
  CHECK(aliases(xt::adapt(vector, two_by_three)));
  CHECK(aliases(xt::view(matrix, xt::range(1, 3))));
  CHECK(aliases(xt::view(matrix, xt::range(3, 0, -1), xt::range(1, 5, 2))));
  CHECK(aliases(xt::view(matrix, xt::all(), xt::newaxis(), 2)));
  CHECK(aliases(xt::transpose(by_column)));
}

TEST_CASE("fused functions read and write xtensor's types") {
  constexpr auto affine = ff::fuse([](auto x, auto bias) { return 10 * x + bias; });
  const Matrix x{{1, 4}, {2, 5}, {3, 6}};
  const xt::xarray<int> bias{{7, 8, 9}};
  Matrix out({3, 3}, 0);
  affine.into(xt::view(out, xt::range(0, 3, 2), xt::all()), xt::transpose(x), bias).check();
  CHECK((out == Matrix{{17, 28, 39}, {0, 0, 0}, {47, 58, 69}}));
}

TEST_CASE("as_xtensor shares an array's elements") {
  ff::Array<int, Shape<2, 3>> array{{1, 2, 3}, {4, 5, 6}};
  ff::as_xtensor(array) = Matrix{{6, 5, 4}, {3, 2, 1}};
  CHECK(array(1, 0) == 3);
  CHECK(&ff::as_xtensor(std::as_const(array))(0, 1) == &array(0, 1));

  const ff::Array<int> scalar(ff::Dims{});
  CHECK(ff::as_xtensor(scalar).dimension() == 0);
}

TEST_CASE("as_xtensor keeps a view's strides") {
  std::array data{1, 2, 3, 4, 5, 6};
  CHECK((ff::as_xtensor(ff::View<const int>(&data[4], {2, 3}, {1, -2})) == Matrix{{5, 3, 1}, {6, 4, 2}}));

  auto odd = ff::as_xtensor(ff::View<int, Shape<1, 3>>(data.data(), {1, 3}, {6, 2}));
  CHECK((Matrix(odd + Matrix{{0}, {10}}) == Matrix{{1, 3, 5}, {11, 13, 15}}));
  odd = Matrix{{7, 8, 9}};
  CHECK((data == std::array{7, 2, 8, 4, 9, 6}));
}

}  // namespace
