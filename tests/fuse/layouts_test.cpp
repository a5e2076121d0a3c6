// Fused functions on random shapes and strides. With an unknown rank, one compiled function covers them all.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <random>
#include <tuple>

#include "fuseflow/fuse.hpp"
#include "support/allocations.hpp"
#include "support/scattered.hpp"

namespace ff = fuseflow;
using ff::Dims;
using support::random_shape;
using support::Scattered;
using support::thinned;

namespace {

/// The sum of `term(index)` along one axis through `index`.
double sum_along(int axis, std::int64_t extent, Dims index, const auto& term) {
  double sum = 0;
  for (index[axis] = 0; index[axis] < extent; ++index[axis]) sum += term(index);
  return sum;
}

Dims with_unit(Dims shape, int axis) {
  shape[axis] = 1;
  return shape;
}

template <int Axis>
constexpr auto standardize = ff::fuse([](auto x, auto gain) {
  auto centred = x - reduce_mean(x, ff::axes<Axis>, ff::keepdims);
  auto variance = reduce_mean(square(centred), ff::axes<Axis>, ff::keepdims);
  return std::tuple{centred * rsqrt(variance + 1) * gain, variance};
});

template <int Axis>
void check_standardize(std::mt19937& random, const Dims& shape, ff::ThreadPool& pool) {
  const int axis = Axis < 0 ? shape.rank() + Axis : Axis;
  const auto count = static_cast<double>(shape[axis]);
  Scattered<float> x(shape, random), gain(thinned(shape, random), random), out(shape, random);
  Scattered<float> variance(with_unit(shape, axis), random);
  INFO("x ", shape, " with strides ", x.view().strides(), ", gain ", gain.shape());
  CHECK(support::
            allocations_during(
                [&] {
                  standardize<Axis>.on(pool).into(std::tuple{out.view(), variance.view()}, x.view(), gain.view()).check();
                }) == 0);

  Scattered<double> mean(variance.shape(), random, support::Layout::Dense);
  double* next = mean.view().data();
  support::for_each_index(mean.shape(), [&](const Dims& index) {
    *next++ = sum_along(axis, shape[axis], index, [&](const Dims& at) { return x[at]; }) / count;
  });
  variance.check([&](const Dims& index) {
    return sum_along(axis, shape[axis], index,
                     [&](const Dims& at) { return std::pow(x[at] - mean[at], 2); }) /
           count;
  });
  out.check([&](const Dims& at) { return (x[at] - mean[at]) / std::sqrt(variance[at] + 1) * gain[at]; });
}

}  // namespace

TEST_CASE_TEMPLATE("elementwise programs broadcast over any layout, and allocate nothing", T, float, double) {
  static constexpr auto blend = ff::fuse([](auto a, auto b, auto c) { return tanh(a) * b + c; });
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const Dims shape = random_shape(random, trial % 5);
    Scattered<T> a(thinned(shape, random), random), b(thinned(shape, random), random), c(shape, random);
    Scattered<T> out(shape, random);
    INFO("trial ", trial, ": ", a.shape(), b.shape(), c.shape());
    CHECK(support::allocations_during(
              [&] { blend.into(out.view(), a.view(), b.view(), c.view()).check(); }) == 0);
    out.check([&](const Dims& at) { return std::tanh(a[at]) * b[at] + c[at]; });
  }
}

TEST_CASE("a bias of known rank is repeated for each row, and may be 1 wide") {
  static constexpr auto shifted = ff::fuse([](auto x, auto bias) { return x + bias; });
  std::mt19937 random(8);
  for (int trial = 0; trial < 100; ++trial) {
    const Dims shape = random_shape(random, 3);
    const auto layout = support::Layout::Dense;
    Scattered<float> x(trial % 4 == 0 ? thinned(shape, random) : shape, random, layout),
        bias({shape[1], shape[2]}, random, layout);
    Scattered<float> out({x.shape()[0], shape[1], shape[2]}, random, layout);
    shifted
        .into(out.view(), ff::View<float, ff::Shape<ff::dyn, ff::dyn, ff::dyn>>(x.view().data(), x.shape()),
              ff::view<ff::dyn, ff::dyn>(bias.view().data(), shape[1], shape[2]))
        .check();
    out.check([&](const Dims& at) { return x[at] + bias[at]; });
  }
}

TEST_CASE_TEMPLATE("interleaved data is split and joined, for any number of channels", T, float, double) {
  static constexpr auto turned = ff::fuse([](auto x) { return transpose(x) + 1; });
  std::mt19937 random(9);
  for (std::int64_t channels = 2; channels <= 6; ++channels) {
    for (const std::int64_t count : {15, 16, 17, 48, 1001}) {
      Scattered<T> points({count, channels}, random, support::Layout::Dense),
          planes({channels, count}, random, support::Layout::Dense);
      turned.into(planes.view(), points.view()).check();
      planes.check([&](const Dims& at) { return points[{at[1], at[0]}] + 1; });
      turned.into(points.view(), planes.view()).check();
      points.check([&](const Dims& at) { return planes[{at[1], at[0]}] + 1; });
    }
  }
}

TEST_CASE("results that the types cannot tell apart may differ in shape") {
  static constexpr auto both = ff::fuse([](auto a, auto b) {
    auto shared = exp(a);
    return std::tuple{shared + 1, shared * b};
  });
  std::mt19937 random(2);
  for (int trial = 0; trial < 150; ++trial) {
    const Dims shape = random_shape(random, 1 + trial % 3);
    Scattered<float> a(thinned(shape, random), random), b(shape, random);
    Scattered<float> small(a.shape(), random), large(shape, random);
    INFO("trial ", trial, ": ", a.shape(), b.shape());
    both.into(std::tuple{small.view(), large.view()}, a.view(), b.view()).check();
    small.check([&](const Dims& at) { return std::exp(a[at]) + 1; });
    large.check([&](const Dims& at) { return std::exp(a[at]) * b[at]; });
  }
}

TEST_CASE("reductions in mid-expression work along the first and last axes of any layout") {
  std::mt19937 random(3);
  ff::ThreadPool pool(3);
  for (int trial = 0; trial < 240; ++trial) {
    const Dims shape = random_shape(random, 1 + trial % 3, trial % 16 == 0 ? 400'000 : 40'000);
    INFO("trial ", trial);
    trial % 2 == 0 ? check_standardize<-1>(random, shape, pool) : check_standardize<0>(random, shape, pool);
  }
}

TEST_CASE("a row longer than the scratch space is still reduced and used without allocating") {
  std::mt19937 random(4);
  ff::ThreadPool pool(1);
  check_standardize<-1>(random, {3, 200'003}, pool);
  check_standardize<0>(random, {200'003, 3}, pool);
}

TEST_CASE("a reduction of a broadcast never stores its operand") {
  static constexpr auto distances = ff::fuse([](auto points, auto centres) {
    return reduce_sum(square(points(ff::all, ff::newaxis) - centres), ff::axes<2>);
  });
  std::mt19937 random(5);
  for (int trial = 0; trial < 100; ++trial) {
    const Dims sizes = random_shape(random, 3, 100'000);
    Scattered<float> points({sizes[0], sizes[2]}, random), centres({sizes[1], sizes[2]}, random);
    Scattered<float> out({sizes[0], sizes[1]}, random);
    INFO("trial ", trial, ": ", sizes);
    CHECK(support::allocations_during(
              [&] { distances.into(out.view(), points.view(), centres.view()).check(); }) == 0);
    out.check([&](const Dims& at) {
      return sum_along(2, sizes[2], {at[0], at[1], 0}, [&](const Dims& term) {
        return std::pow(points[{term[0], term[2]}] - centres[{term[1], term[2]}], 2);
      });
    });
  }
}

TEST_CASE("transposes, slices and matmul mix with elementwise ops") {
  static constexpr auto mixed = ff::fuse([](auto x, auto w, auto bias) {
    auto product = relu(matmul(x, w) + bias);
    return std::tuple{transpose(product) * 2, product(ff::Slice{.step = -1}) - product};
  });
  std::mt19937 random(6);
  for (int trial = 0; trial < 80; ++trial) {
    const Dims sizes = random_shape(random, 3, 300'000);
    const std::int64_t rows = sizes[0], depth = sizes[1], columns = sizes[2];
    Scattered<double> x({rows, depth}, random), w({depth, columns}, random), bias({columns}, random);
    Scattered<double> turned({columns, rows}, random), difference({rows, columns}, random);
    INFO("trial ", trial, ": ", sizes);
    mixed.into(std::tuple{turned.view(), difference.view()}, x.view(), w.view(), bias.view()).check();
    const auto product = [&](std::int64_t row, std::int64_t column) {
      const auto term = [&](const Dims& k) { return x[{row, k[0]}] * w[{k[0], column}]; };
      return std::max(sum_along(0, depth, {0}, term) + bias[{column}], 0.0);
    };
    turned.check([&](const Dims& at) { return 2 * product(at[1], at[0]); });
    difference.check(
        [&](const Dims& at) { return product(rows - 1 - at[0], at[1]) - product(at[0], at[1]); });
  }
}

TEST_CASE("results past the cache are whole, whatever their alignment") {
  static constexpr auto shifted = ff::fuse([](auto x, auto y) { return std::tuple{x + y, x - y}; });
  std::mt19937 random(7);
  for (const Dims& shape : {Dims{1'100'003}, Dims{1001, 1027}, Dims{350'001, 3}}) {
    using support::Layout;
    Scattered<float> x(shape, random, Layout::Dense), y({shape[shape.rank() - 1]}, random, Layout::Dense);
    Scattered<float> sum(shape, random, Layout::Dense), difference(shape, random, Layout::Dense);
    shifted.into(std::tuple{sum.view(), difference.view()}, x.view(), y.view()).check();
    sum.check([&](const Dims& at) { return x[at] + y[at]; });
    difference.check([&](const Dims& at) { return x[at] - y[at]; });
  }
}
