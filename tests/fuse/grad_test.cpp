// `grad` of fused functions, against finite differences.
#include <doctest/doctest.h>

#include <fuseflow/fuse.hpp>

#include <array>
#include <cmath>
#include <numeric>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;

namespace {

template <class S>
ff::Array<double, S> filled(const ff::Dims& extents, double phase) {
  ff::Array<double, S> array(extents);
  for (double& value : array) value = std::sin(phase += 1.7);
  return array;
}

/// Checks the gradients of both arguments, and that they take no memory unless `may_allocate`.
template <class X, class W>
void check_gradients(const auto& function, const ff::Dims& x_extents, const ff::Dims& w_extents,
                     bool may_allocate = false) {
  CAPTURE(x_extents);
  CAPTURE(w_extents);
  auto x = filled<X>(x_extents, 1);
  auto w = filled<W>(w_extents, 2);
  auto dy = function(x, w);
  for (double phase = 3; double& value : dy) value = std::cos(++phase);
  auto dx = x;
  auto dw = w;
  const auto taken =
      support::allocations_during([&] { ff::grad<0, 1>(function).into(std::tie(dx, dw), x, w, dy).check(); });
  CHECK((may_allocate || taken == 0));
  const auto compare = [&](auto& argument, const auto& gradient) {
    for (std::int64_t i = 0; i < argument.size(); i += 1 + argument.size() / 40) {
      const auto loss = [&](double shift) {
        const double was = std::exchange(argument.data()[i], argument.data()[i] + shift);
        const auto y = function(x, w);
        argument.data()[i] = was;
        return std::inner_product(y.begin(), y.end(), dy.begin(), 0.0);
      };
      CHECK(gradient.data()[i] == doctest::Approx((loss(1e-6) - loss(-1e-6)) / 2e-6));
    }
  };
  compare(x, dx);
  compare(w, dw);
}

using Vector = Shape<dyn>;
using Matrix = Shape<dyn, dyn>;

constexpr auto layer = ff::fuse([](auto x, auto w) {
  auto h = tanh(x * w + 1);
  return h * h + 0.5 * h;
});

}  // namespace

TEST_CASE("an elementwise function's gradient follows what each call broadcasts") {
  check_gradients<Vector, Vector>(layer, {5000}, {5000});
  check_gradients<Vector, Vector>(layer, {5000}, {1});
  check_gradients<Vector, Vector>(layer, {1}, {7});
  check_gradients<Vector, Vector>(layer, {0}, {1});
  check_gradients<Matrix, Vector>(layer, {300, 40}, {40});
  check_gradients<Matrix, Vector>(layer, {3, 1}, {4});
  check_gradients<Matrix, Vector>(layer, {1, 4}, {4});
  check_gradients<ff::AnyShape, ff::AnyShape>(layer, {1, 5, 4}, {5, 1});
  check_gradients<ff::AnyShape, ff::AnyShape>(layer, {30, 50, 4}, {50, 1});
  check_gradients<ff::AnyShape, ff::AnyShape>(layer, {3, 1, 2}, {4, 1});
  check_gradients<Shape<2, 3>, Shape<2, 1>>(layer, {2, 3}, {2, 1});
  check_gradients<Shape<dyn, 3>, Shape<>>(layer, {2000, 3}, {});
}

TEST_CASE("row reductions have gradients") {
  constexpr auto softmax = ff::fuse([](auto x, auto scale) { return ff::softmax(x * scale); });
  constexpr auto normalize = ff::fuse([](auto x, auto gain) {
    auto centred = x - reduce_mean(x, ff::axes<-1>, ff::keepdims);
    return centred * rsqrt(reduce_mean(square(centred), ff::axes<-1>, ff::keepdims) + 1e-5) * gain;
  });
  constexpr auto folds = ff::fuse([](auto x, auto w) {
    return reduce_max(x, ff::axes<1>) * reduce_prod(w) + reduce_sum(x, ff::axes<1>);
  });
  check_gradients<Matrix, Shape<>>(softmax, {30, 7}, {});
  check_gradients<Matrix, Vector>(normalize, {10, 33}, {33});
  check_gradients<Matrix, Vector>(folds, {4, 5}, {3});

  const auto x = filled<Matrix>({200, 300}, 0);
  const auto gain = filled<Vector>({300}, 0);
  auto dx = x;
  CHECK(support::allocations_during([&] { ff::grad<0>(softmax).into(dx, x, 2., x).check(); }) == 0);
  CHECK(support::allocations_during([&] { ff::grad<0>(normalize).into(dx, x, gain, x).check(); }) == 0);
}

TEST_CASE("products and views have gradients") {
  constexpr auto dense = ff::fuse([](auto x, auto w) { return sigmoid(matmul(x, w, ff::transpose_b)); });
  constexpr auto moves = ff::fuse([](auto x, auto w) { return transpose(x) * expand_dims(w, ff::axes<1>); });
  check_gradients<Matrix, Matrix>(dense, {5, 4}, {3, 4}, true);
  check_gradients<Matrix, Vector>(moves, {5, 4}, {4}, true);
}

TEST_CASE("slices and joins have gradients, whatever the types know of their shapes") {
  constexpr auto gates = ff::fuse([](auto x, auto w) {
    const auto [a, b] = ff::split<2>(concat(std::tuple{x, w}, ff::axes<1>), ff::axes<1>);
    return sigmoid(a) * b(ff::Slice{.step = -1});
  });
  check_gradients<Matrix, Matrix>(gates, {3, 1}, {3, 5}, true);
  check_gradients<Matrix, Matrix>(gates, {3, 0}, {3, 2}, true);
  check_gradients<Shape<2, 3>, Shape<2, 1>>(gates, {2, 3}, {2, 1});

  // The parts of a gradient are views of it, and nothing is joined again.
  constexpr auto joined = ff::fuse([](auto x, auto w) { return concat(std::tuple{x, w, x}, 0); });
  check_gradients<Vector, Vector>(joined, {30000}, {20000});
}

TEST_CASE("value_and_grad gives the results too, and grad has a gradient of its own") {
  constexpr auto loss =
      ff::fuse([](auto x, auto target) { return reduce_sum(square(x - stop_gradient(x * target))); });
  const auto [value, dx] = ff::value_and_grad(loss)(std::vector{1.f, 2.f}, 3.f);
  CHECK(value.item() == 20);
  CHECK(dx == ff::Array<float>{-4, -8});

  constexpr auto cube = ff::fuse([](auto x) { return x * x * x; });
  CHECK(ff::grad(ff::grad(cube))(3., 1., 1.).item() == 18);
  constexpr auto both = ff::fuse([](auto a, auto b) { return std::tuple{a + b, a * b}; });
  CHECK(ff::grad<1>(both)(std::array{1., 2.}, std::array{3., 4.}, 10., std::array{1., 100.}) ==
        ff::Array<double>{11, 210});
}

TEST_CASE("a gradient of another shape than the result's is refused") {
  const std::vector<float> three(3), one(1);
  std::vector<float> out(3);
  const ff::Result result = ff::grad(layer).into(out, three, three, one);
  CHECK(!result);
  CHECK(std::string(result.message()).find("the shape of its result") != std::string::npos);
}

TEST_CASE("a gradient passes through 16-bit reals") {
  constexpr auto loss = ff::fuse([](auto x) {
    return reduce_sum(ff::cast<float>(square(ff::cast<ff::Half>(x)(ff::Slice{.start = 1}))));
  });
  const std::vector<float> x{1, 2, -3};
  const auto slope = ff::grad(loss)(x, 1.f);
  CHECK(std::vector(slope.begin(), slope.end()) == std::vector<float>{0, 4, -6});
}
