// `lazy` in each place of an Eigen::Tensor expression, and those expressions as arguments.
#define EIGEN_USE_THREADS
#include <doctest/doctest.h>

#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <future>
#include <type_traits>
#include <unsupported/Eigen/CXX11/ThreadPool>

#include "fuseflow/fuse.hpp"
#include "fuseflow/interop/eigen.hpp"
#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;
using Eigen::Index;
using support::allocations_during;
using Pair = Eigen::array<Index, 2>;

template <int Layout = Eigen::ColMajor>
using Matrix = Eigen::Tensor<float, 2, Layout>;

constexpr auto affine = ff::fuse([](auto x, auto y, auto k) { return x * k + y; });
constexpr auto squared = ff::fuse([](auto x) { return x * x; });
constexpr auto centred = ff::fuse([](auto x) { return x - reduce_max(x, ff::axes<1>, ff::keepdims); });
constexpr auto steps =
    ff::fuse([](auto x) { return x(ff::all, ff::Slice{.start = 1}) - x(ff::all, ff::Slice{.stop = -1}); });

/// Small whole numbers, so that every order of arithmetic gives the same bits.
template <class Tensor>
Tensor numbered(auto... extents) {
  Tensor tensor(extents...);
  for (Index i = 0; i < tensor.size(); ++i) tensor.data()[i] = static_cast<float>(i * 7 % 13 - 6);
  return tensor;
}

template <class Left, class Right>
bool are_equal(const Left& left, const Right& right) {
  using Traits = Eigen::internal::traits<Left>;
  using Plain = Eigen::Tensor<float, Traits::NumDimensions, Traits::Layout>;
  const Plain& a = left;
  const Plain& b = right;
  return ff::view(a).shape() == ff::view(b).shape() && std::equal(a.data(), a.data() + a.size(), b.data());
}

/// Counts the coefficients that Eigen's evaluator asks it for.
struct Counted {
  float operator()(float x) const { return ++*calls, x; }

  std::atomic<int>* calls;
};

struct CountingPool : Eigen::ThreadPool {
  using Eigen::ThreadPool::ThreadPool;

  void Schedule(std::function<void()> task) override {
    ++tasks;
    Eigen::ThreadPool::Schedule(std::move(task));
  }

  std::atomic<int> tasks = 0;
};

}  // namespace

TEST_CASE_TEMPLATE("a lazy call stands anywhere in a tensor expression", M, Matrix<>,
                   Matrix<Eigen::RowMajor>) {
  const M a = numbered<M>(37, 21);
  const M square = a * a;
  const M highest = a.maximum(Eigen::array<int, 1>{1}).reshape(Pair{37, 1}).broadcast(Pair{1, 21});
  const auto check_places = [&](const auto& lazy, const M& expected) {
    const Eigen::array<Eigen::IndexPair<int>, 1> inner{{{0, 0}}};
    CHECK(are_equal(lazy, expected));
    CHECK(are_equal(lazy * 2.F + a, expected * 2.F + a));
    CHECK(are_equal(lazy.sum(), expected.sum()));
    CHECK(are_equal(lazy.slice(Pair{3, 2}, Pair{30, 17}), expected.slice(Pair{3, 2}, Pair{30, 17})));
    CHECK(are_equal(lazy.broadcast(Pair{2, 3}), expected.broadcast(Pair{2, 3})));
    CHECK(are_equal(lazy.contract(a, inner), expected.contract(a, inner)));
  };
  check_places(ff::lazy(squared, a), square);
  check_places(ff::lazy(centred, a), a - highest);
}

TEST_CASE("an elementwise call stores nothing, and any other is stored once or goes to its destination") {
  const auto a = numbered<Matrix<>>(300, 200);
  const auto bias = numbered<Eigen::Tensor<float, 1>>(200);
  Matrix<> c(300, 200);
  const float* const memory = c.data();
  Eigen::Tensor<float, 0> total;
  CHECK(allocations_during([&] {
          total = ff::lazy(squared, a).sum();
          c = ff::lazy(centred, a);
          c = ff::lazy(affine, a + a, bias, 3) * 2.F;
        }) == 0);
  CHECK(c.data() == memory);
  CHECK(are_equal(c, (a * 6.F + bias.reshape(Pair{1, 200}).broadcast(Pair{300, 1})) * 2.F));
  CHECK(are_equal(total, a.square().sum()));

  const auto large = numbered<Matrix<>>(700, 600);
  Matrix<> twice(700, 600);
  for (const int new_arrays : {1, 0}) {
    const std::int64_t before = support::bytes_allocated();
    twice = ff::lazy(centred, large) * 2.F;
    CHECK((support::bytes_allocated() - before) / (large.size() * 4) == new_arrays);
  }
}

TEST_CASE_TEMPLATE("arguments broadcast along rows of any length", M, Matrix<>, Matrix<Eigen::RowMajor>) {
  for (const Index length : {1, 3, 16, 129, 300}) {
    CAPTURE(length);
    const M a = numbered<M>(41, length);
    const M row = numbered<M>(1, length);
    const M column = numbered<M>(41, 1);
    const M expected = -(a * row.broadcast(Pair{41, 1}) + column.broadcast(Pair{1, length}));
    const auto lazy = ff::lazy(affine, a, column, ff::view<ff::dyn>(row.data(), length));
    CHECK(are_equal(-lazy, expected));
    CHECK(are_equal((-lazy).broadcast(Pair{1, 2}), expected.broadcast(Pair{1, 2})));
  }
}

TEST_CASE("Eigen's evaluator asks an elementwise call for only the coefficients that it needs") {
  const auto a = numbered<Matrix<>>(40, 50);
  std::atomic<int> calls = 0;
  const auto lazy = ff::lazy(squared, a.unaryExpr(Counted{&calls}));
  CHECK(calls == 0);
  const Eigen::Tensor<float, 1> row = lazy.chip<0>(3);
  CHECK(calls == 50);
  CHECK(are_equal(row, a.square().chip<0>(3)));

  using Evaluator = Eigen::TensorEvaluator<decltype(lazy), Eigen::DefaultDevice>;
  static_assert(Evaluator::PacketAccess);
  const Eigen::DefaultDevice device;
  Evaluator evaluator(lazy, device);
  evaluator.evalSubExprsIfNeeded(nullptr);
  CHECK(Eigen::internal::pfirst(evaluator.packet<Eigen::Unaligned>(41)) == a(1, 1) * a(1, 1));
  CHECK(evaluator.costPerCoeff(true).bytes_loaded() == sizeof(float));
  evaluator.cleanup();
}

TEST_CASE("packets have the bits of a call, in any rounding mode") {
  constexpr auto swish = ff::fuse([](auto x) { return x * sigmoid(x); });
  const auto a = numbered<Eigen::Tensor<float, 1>>(1003);
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    CHECK(are_equal(
        -ff::lazy(swish, a),
        -ff::as_eigen(static_cast<const ff::Array<float, ff::Shape<ff::dyn>>&>(swish(a))).swap_layout()));
  }
}

TEST_CASE("an expression is an argument that is not stored whole") {
  const auto a = numbered<Matrix<>>(300, 500);
  const Matrix<> twice = a + a;
  Matrix<> c(300, 500);
  Matrix<> narrow(300, 499);
  CHECK(allocations_during([&] {
          squared.into(c, a + a).check();
          steps.into(narrow, a + a).check();
        }) == 0);
  CHECK(are_equal(c, twice * twice));
  CHECK(are_equal(narrow, ff::lazy(steps, twice)));
  CHECK(squared(a + a)(5, 7) == c(5, 7));

  auto bound = steps.bind(narrow, a + a);
  CHECK(bound.explain().find("in a ring") != std::string::npos);
  bound.into(narrow, twice + a).check();
  CHECK(are_equal(narrow, ff::lazy(steps, a) * 3.F));
  CHECK_FALSE(squared.into(narrow, a + a));
}

TEST_CASE("a destination may overlap the arguments") {
  const auto old = numbered<Matrix<>>(300, 300);
  Matrix<> a = old;
  a = ff::lazy(steps, a);  // It is resized.
  CHECK(are_equal(a, ff::lazy(steps, old)));
  a = old;
  a = ff::lazy(squared, a.shuffle(Pair{1, 0}));
  CHECK(are_equal(a, old.square().shuffle(Pair{1, 0})));
  a = old;
  a.slice(Pair{1, 0}, Pair{299, 300}) = ff::lazy(squared, a.slice(Pair{0, 0}, Pair{299, 300}));
  CHECK(are_equal(a.slice(Pair{1, 0}, Pair{299, 300}), old.square().slice(Pair{0, 0}, Pair{299, 300})));
  a = old;
  CHECK(allocations_during([&] { squared.into(a, a + old).check(); }) == 0);
  CHECK(are_equal(a, old.square() * 4.F));
}

TEST_CASE("shapes that do not match are errors, and a temporary argument lasts") {
  auto a = numbered<Matrix<>>(4, 5);
  Matrix<> c(4, 4);
  const Eigen::DefaultDevice device;
  CHECK_THROWS_WITH_AS((void)ff::lazy(affine, a, c, 3),
                       "AddV2: the shapes do not broadcast: got (4, 5) and (4, 4)", ff::Error);
  CHECK_THROWS_WITH_AS(c.device(device) = ff::lazy(squared, a),
                       "lazy: the result has shape (4, 5), but its destination has (4, 4)", ff::Error);
  const auto kept = ff::lazy(squared, numbered<Matrix<>>(4, 5));
  CHECK(are_equal(kept, a * a));

  const auto stale = ff::lazy(squared, a);
  a.resize(2, 2);
  CHECK_THROWS_AS(c = stale * 2.F, ff::Error);
}

TEST_CASE("Eigen's thread pool shares the work") {
  CountingPool pool(2);
  const Eigen::ThreadPoolDevice device(&pool, 2);
  const auto a = numbered<Matrix<>>(1000, 1000);
  const Matrix<> square = a * a;
  Matrix<> c(1000, 1000);
  const auto uses_threads = [&](const auto& action) {
    c.setZero();
    pool.tasks = 0;
    action();
    return pool.tasks > 0 && are_equal(c, square);
  };
  CHECK(uses_threads([&] { c.device(device) = ff::lazy(squared, a); }));
  CHECK(uses_threads([&] { c.device(device) = ff::lazy(squared, a).abs(); }));
  CHECK(uses_threads([&] { squared.on(pool).into(c, a).check(); }));
  CHECK(uses_threads([&] {
    std::promise<void> done;
    c.device(device, [&] { done.set_value(); }) = ff::lazy(squared, a).abs();
    done.get_future().wait();
  }));

  Matrix<> small(10, 10);
  pool.tasks = 0;
  small.device(device) = ff::lazy(squared, numbered<Matrix<>>(10, 10)).abs();
  CHECK(pool.tasks == 0);
}
