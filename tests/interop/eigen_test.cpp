#include "fuseflow/interop/eigen.hpp"

#include <doctest/doctest.h>

#include <type_traits>
#include <utility>

#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;

template <class C, class T, class S>
constexpr bool views_as = std::is_same_v<decltype(ff::view(std::declval<C&>())), ff::View<T, S>>;

using Fixed = Eigen::TensorFixedSize<int, Eigen::Sizes<2, 3>>;

static_assert(views_as<Eigen::MatrixXf, float, Shape<dyn, dyn>>);
static_assert(views_as<const Eigen::Matrix3Xd, const double, Shape<3, dyn>>);
static_assert(views_as<Eigen::Array4i, int, Shape<4>>);
static_assert(views_as<Eigen::RowVectorXf, float, Shape<dyn>>);
static_assert(views_as<Eigen::Map<const Eigen::Matrix2f>, const float, Shape<2, 2>>);
static_assert(views_as<Eigen::Ref<const Eigen::VectorXf>, const float, Shape<dyn>>);
static_assert(views_as<Eigen::Tensor<bool, 3>, bool, Shape<dyn, dyn, dyn>>);
static_assert(views_as<const Eigen::Tensor<float, 0>, const float, Shape<>>);
static_assert(views_as<Fixed, int, Shape<2, 3>>);
static_assert(views_as<Eigen::TensorMap<const Fixed>, const int, Shape<2, 3>>);
static_assert(views_as<Eigen::TensorMap<Eigen::Tensor<const float, 1>>, const float, Shape<dyn>>);
static_assert(!ff::Viewable<decltype(Eigen::MatrixXf() * 2)>);
static_assert(ff::Viewable<Eigen::MatrixXcf> && !ff::Viewable<Eigen::MatrixX<long double>>);
static_assert(ff::ViewAdapter<Eigen::MatrixXf>::owns && ff::ViewAdapter<Fixed>::owns);
static_assert(ff::ViewAdapter<Eigen::Ref<const Eigen::VectorXf>>::owns);
static_assert(!ff::ViewAdapter<Eigen::Ref<Eigen::VectorXf>>::owns);

/// Whether the view of a matrix or vector has each of its elements at the same address.
bool aliases(auto&& dense) {
  const auto view = ff::view(dense);
  bool same = view.size() == dense.size();
  for (int row = 0; row < dense.rows(); ++row) {
    for (int column = 0; column < dense.cols(); ++column) {
      if constexpr (ff::shape_t<decltype(view)>::rank == 1) {
        same &= &view(row + column) == &dense(row + column);
      } else {
        same &= &view(row, column) == &dense(row, column);
      }
    }
  }
  return same;
}

TEST_CASE_TEMPLATE("matrices and their parts are viewed in place", Matrix, Eigen::MatrixXf,
                   Eigen::Array<double, 4, 5, Eigen::RowMajor>) {
  Matrix m(4, 5);
  CHECK(aliases(m));
  CHECK(aliases(m.block(1, 2, 3, 2)));
  CHECK(aliases(m.transpose()));
  CHECK(aliases(m.row(2)));
  CHECK(aliases(m.col(3).tail(2)));
  CHECK(aliases(Eigen::Ref<Matrix>(m)));
}

TEST_CASE("a map keeps both of its strides") {
  float data[32];
  CHECK(aliases(Eigen::Map<Eigen::MatrixXf, 0, Eigen::Stride<8, 2>>(data, 3, 4)));
}

TEST_CASE_TEMPLATE("tensors are viewed in place", Tensor, Eigen::Tensor<float, 3>,
                   Eigen::Tensor<float, 3, Eigen::RowMajor>) {
  Tensor tensor(2, 3, 4);
  CHECK(ff::view(tensor).shape() == ff::Dims{2, 3, 4});
  CHECK(&ff::view(tensor)(1, 1, 2) == &tensor(1, 1, 2));
  CHECK(&ff::view(Eigen::TensorMap<Tensor>(tensor.data(), 2, 3, 4))(0, 2, 1) == &tensor(0, 2, 1));
}

TEST_CASE("fused functions read and write Eigen's types in either order") {
  constexpr auto affine = ff::fuse([](auto x, auto bias) { return 10 * x + bias; });
  Fixed x;
  x.setValues({{1, 2, 3}, {4, 5, 6}});
  const Eigen::Vector3i bias(7, 8, 9);

  Eigen::MatrixXi out = Eigen::MatrixXi::Zero(3, 4);
  affine.into(out.block<2, 3>(1, 1), x, bias).check();
  CHECK((out == Eigen::MatrixXi{{0, 0, 0, 0}, {0, 17, 28, 39}, {0, 47, 58, 69}}));

  Eigen::Tensor<int, 2, Eigen::RowMajor> tensor(2, 3);
  affine.into(tensor, out.block<2, 3>(1, 1), bias).check();
  CHECK(tensor(0, 2) == 399);
  CHECK(tensor(1, 0) == 477);
}

TEST_CASE("as_eigen shares the elements") {
  ff::Array<float, Shape<2, 3>> array{{1, 2, 3}, {4, 5, 6}};
  ff::as_eigen(array) = ff::as_eigen(array).square();
  CHECK(array(1, 0) == 16);
  CHECK(&ff::as_eigen(std::as_const(array))(0, 1) == &array(0, 1));

  const ff::View<const float> any_shape = array.view();
  CHECK(ff::as_eigen<2>(any_shape).dimension(1) == 3);
  CHECK(ff::as_eigen(ff::view<>(array.data() + 1))() == 4);
}

TEST_CASE("as_eigen refuses what a TensorMap cannot express") {
  float data[6] = {};
  CHECK_THROWS_WITH_AS(ff::as_eigen<1>(ff::View<float>(data, {2, 3})),
                       "as_eigen expected rank 1, but the shape is (2, 3)", ff::Error);
  CHECK_THROWS_WITH_AS(ff::as_eigen<2>(ff::View<float>(data, {2, 3}, {1, 2})),
                       doctest::Contains("has strides (1, 2)"), ff::Error);
}

}  // namespace
