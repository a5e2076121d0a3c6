// `lazy` among Eigen's arrays and matrices, and their expressions as arguments.
#include <doctest/doctest.h>

#include <cstdint>

#include "fuseflow/fuse.hpp"
#include "fuseflow/interop/eigen.hpp"
#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;
using Eigen::ArrayXf;
using Eigen::ArrayXXf;
using RowsXXf = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr auto squared = ff::fuse([](auto x) { return x * x; });
constexpr auto row_sums = ff::fuse([](auto x) { return reduce_sum(x, ff::axes<1>); });
constexpr auto tail = ff::fuse([](auto x) { return x(ff::Slice{.start = 1}) * 2; });

/// Small whole numbers, so that every order of arithmetic gives the same bits.
template <class Dense>
Dense numbered(auto... extents) {
  Dense dense(extents...);
  for (Eigen::Index i = 0; i < dense.size(); ++i) dense.data()[i] = static_cast<float>(i * 7 % 13 - 6);
  return dense;
}

bool are_equal(const ArrayXXf& a, const ArrayXXf& b) {
  return a.rows() == b.rows() && a.cols() == b.cols() && (a == b).all();
}

}  // namespace

TEST_CASE_TEMPLATE("a lazy call is an array expression", A, ArrayXXf, RowsXXf) {
  const A a = numbered<A>(37, 21);
  const A square = a * a;
  const auto lazy = ff::lazy(squared, a);
  A c(37, 21);
  CHECK(support::allocations_during([&] { c = a * lazy + 1; }) == 0);
  CHECK(are_equal(c, a * square + 1));
  CHECK(are_equal(lazy, square));
  CHECK(lazy.sum() == square.sum());
  CHECK(lazy(3, 4) == square(3, 4));
  CHECK(are_equal(lazy.block(2, 3, 30, 11).transpose(), square.block(2, 3, 30, 11).transpose()));
  CHECK(are_equal(lazy.colwise().maxCoeff(), square.colwise().maxCoeff()));
  CHECK(are_equal((lazy.matrix().transpose() * a.matrix()).array(),
                  (square.matrix().transpose() * a.matrix()).array()));
  CHECK(are_equal(ff::lazy(row_sums, a) + 1, a.rowwise().sum() + 1));
  CHECK(are_equal(ff::lazy(squared, a.block(1, 2, 33, 18)) + 1, square.block(1, 2, 33, 18) + 1));
  CHECK(are_equal(ff::lazy(squared, a.row(5)), square.row(5)));
}

TEST_CASE("fixed sizes and other dtypes") {
  const Eigen::Matrix3f m = Eigen::Matrix3f::Constant(3);
  const Eigen::Matrix3f square = ff::lazy(squared, m);
  CHECK(square == Eigen::Matrix3f::Constant(9));

  constexpr auto widened = ff::fuse([](auto x, auto k) { return ff::cast<double>(x) * k; });
  const Eigen::ArrayXi whole = Eigen::ArrayXi::LinSpaced(35, 0, 34);
  const Eigen::ArrayXd halves = -ff::lazy(widened, whole, 0.5);
  CHECK((halves == whole.cast<double>() / -2).all());
  CHECK(ff::lazy(ff::fuse([](auto x) { return x > 30; }), whole).count() == 4);
}

TEST_CASE("an array expression is an argument") {
  const auto v = numbered<ArrayXf>(100'003);
  const auto a = numbered<ArrayXXf>(40, 30);
  ArrayXf r(v.size());
  ArrayXf shorter(v.size() - 1);
  CHECK(support::allocations_during([&] {
          squared.into(r, v * 2 + 1).check();
          tail.into(shorter, v + 1).check();
        }) == 0);
  CHECK(are_equal(r, (v * 2 + 1).square()));
  CHECK(are_equal(shorter, (v.tail(v.size() - 1) + 1) * 2));
  CHECK(
      are_equal(ff::lazy(squared, a.block(1, 1, 35, 20) + 1) + 1, (a.block(1, 1, 35, 20) + 1).square() + 1));
  CHECK(are_equal(ff::lazy(row_sums, a.matrix() * a.matrix().transpose()),
                  (a.matrix() * a.matrix().transpose()).array().rowwise().sum()));
  CHECK(are_equal(ff::lazy(squared, ff::lazy(squared, v)), v.square().square()));
}

TEST_CASE("an array destination is resized, checked, and may overlap the arguments") {
  const auto old = numbered<ArrayXf>(5000);
  ArrayXf v = old;
  v = ff::lazy(tail, v);
  CHECK(are_equal(v, old.tail(4999) * 2));
  v = old;
  v.tail(4999) = ff::lazy(squared, v.head(4999));
  CHECK(are_equal(v.tail(4999), old.head(4999).square()));
  v = old;
  squared.into(v, v.reverse()).check();
  CHECK(are_equal(v, old.reverse().square()));
  CHECK_THROWS_WITH_AS(v.head(7) = ff::lazy(squared, old),
                       "lazy: the result has shape (5000, 1), but its destination has (7, 1)", ff::Error);
}
