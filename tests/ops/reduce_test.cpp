#include "fuseflow/ops/reduce.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "support/typed.hpp"

namespace {

namespace ff = fuseflow;
using ff::axes;
using ff::Dims;
using ff::dyn;
using ff::keepdims;
using ff::Shape;
using support::floats;
using support::has_shape;
using support::is_unranked;
using support::unranked;

template <class T>
using Vector = ff::Array<T, Shape<dyn>>;
template <class T>
using Matrix = ff::Array<T, Shape<dyn, dyn>>;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

static_assert(has_shape<>(ff::reduce_sum(floats<2, dyn, 4>)));
static_assert(has_shape<>(ff::reduce_sum(unranked, {.name = "total"})));
static_assert(has_shape<1, 1, 1>(ff::reduce_sum(floats<2, dyn, 4>, keepdims)));
static_assert(has_shape<dyn>(ff::reduce_sum(floats<2, dyn, 4>, axes<0, -1>)));
static_assert(has_shape<2, 1, 4>(ff::reduce_max(floats<2, dyn, 4>, axes<1>, keepdims, {.name = "top"})));
static_assert(has_shape<2, 3>(ff::reduce_sum(floats<2, 3>, axes<>)));
static_assert(has_shape<dyn>(ff::reduce_sum(floats<2, 3>, 0)));
static_assert(has_shape<dyn>(ff::reduce_sum(floats<2, 3>, {0})));
static_assert(has_shape<3, dyn>(ff::reduce_sum(floats<3, 3, 4>, 0)));
static_assert(has_shape<dyn>(ff::reduce_sum(floats<2, 3, 4>, {0, 2}, {.name = "sum"})));
static_assert(has_shape<dyn, 1, dyn>(ff::reduce_sum(floats<2, 1, 4>, {0, 2}, keepdims)));
static_assert(has_shape<dyn, dyn>(ff::reduce_sum(floats<2, 3>, Dims{1}, keepdims)));
static_assert(is_unranked(ff::reduce_sum(floats<2, 3>, Dims{1})));
static_assert(is_unranked(ff::reduce_sum(floats<2, 3>, axes<1>, true)));
static_assert(is_unranked(ff::reduce_sum(unranked, axes<1>)));
static_assert(has_shape<3>(ff::argmax(floats<2, 3>)));
static_assert(has_shape<3>(ff::argmax(floats<2, 3>, {.name = "best"})));
static_assert(has_shape<2, 1>(ff::argmin(floats<2, 3>, axes<-1>, keepdims)));
static_assert(has_shape<dyn>(ff::argmin(floats<2, 3>, {1})));
static_assert(std::is_same_v<ff::dtype_t<decltype(ff::argmax(floats<2>))>, std::int64_t>);

template <class T>
ff::Array<T> scrambled(const Dims& shape) {
  ff::Array<T> x(shape);
  unsigned state = 1;
  for (T& value : x) value = static_cast<T>((state = state * 1103515245 + 12345) >> 16 & 15) - 5;
  return x;
}

// For each element of a result, in order, the elements of `x` that reduce to it.
template <class T>
std::vector<std::vector<T>> groups_of(const ff::Array<T>& x, const Dims& folded) {
  Dims kept = x.shape();
  for (const std::int64_t axis : folded) kept[static_cast<int>(axis)] = 1;
  std::vector<std::vector<T>> groups(static_cast<std::size_t>(kept.num_elements()));
  for (std::int64_t flat = 0; flat < x.size(); ++flat) {
    std::int64_t group = 0;
    std::int64_t rest = flat;
    std::int64_t scale = 1;
    for (int axis = x.rank() - 1; axis >= 0; rest /= x.shape()[axis], scale *= kept[axis--]) {
      group += rest % x.shape()[axis] % kept[axis] * scale;
    }
    groups[static_cast<std::size_t>(group)].push_back(x.data()[flat]);
  }
  return groups;
}

template <class T, std::int64_t... Axes>
void check_folds() {
  constexpr auto folds = ff::fuse([](auto x) {
    return std::tuple{reduce_sum(x, axes<Axes...>), reduce_mean(x, axes<Axes...>),
                      reduce_max(x, axes<Axes...>), reduce_min(x, axes<Axes...>, keepdims)};
  });
  for (const Dims& shape : {Dims{2, 3, 4}, {1, 1, 1}, {5, 67, 3}, {19, 2, 131}, {70, 33, 1}}) {
    INFO("shape ", shape, ", axes ", Dims{Axes...});
    const auto x = scrambled<T>(shape);
    const auto [sums, means, greatest, least] = folds(x);
    const auto groups = groups_of(x, {Axes...});
    REQUIRE(sums.size() == std::ssize(groups));
    CHECK(sums.rank() == 3 - static_cast<int>(sizeof...(Axes)));
    CHECK(least.rank() == 3);
    for (std::size_t i = 0; i < groups.size(); ++i) {
      T total = 0;
      for (const T value : groups[i]) total += value;
      CHECK(sums.data()[i] == total);
      CHECK(means.data()[i] == total / static_cast<T>(groups[i].size()));
      CHECK(greatest.data()[i] == *std::max_element(groups[i].begin(), groups[i].end()));
      CHECK(least.data()[i] == *std::min_element(groups[i].begin(), groups[i].end()));
    }
  }
}

template <int Axis>
void check_searches() {
  constexpr auto search = ff::fuse([](auto x) { return std::tuple{argmax(x, Axis), argmin(x, axes<Axis>)}; });
  for (const Dims& shape : {Dims{1, 1}, {3, 5}, {67, 19}, {2, 5000}, {5000, 3}}) {
    const auto x = scrambled<float>(shape);
    const auto [greatest, least] = search(x);
    const auto groups = groups_of(x, {Axis});
    REQUIRE(greatest.size() == std::ssize(groups));
    for (std::size_t i = 0; i < groups.size(); ++i) {
      const std::vector<float>& group = groups[i];
      CHECK(greatest.data()[i] == std::max_element(group.begin(), group.end()) - group.begin());
      CHECK(least.data()[i] == std::min_element(group.begin(), group.end()) - group.begin());
    }
  }
}

constexpr auto sum = ff::fuse([](auto x) { return reduce_sum(x); });
constexpr auto extremes = ff::fuse([](auto x) { return std::tuple{reduce_max(x), reduce_min(x)}; });
constexpr auto column_means = ff::fuse([](auto x) { return reduce_mean(x, {0}); });
constexpr auto positions = ff::fuse([](auto x) { return std::tuple{argmax(x), argmin(x)}; });

}  // namespace

TEST_CASE("reductions agree with plain loops along any axes") {
  check_folds<float, 0>();
  check_folds<float, 1>();
  check_folds<float, 2>();
  check_folds<float, 2, 0>();
  check_folds<float, 0, 1, 2>();
  check_folds<std::int32_t, 1, 2>();
}

TEST_CASE("argmax and argmin find the first of equal values along either axis") {
  check_searches<0>();
  check_searches<1>();
}

TEST_CASE("every way to give axes means the same") {
  const auto [tag, integer, braces, list, flag, kept, none] = ff::fuse([](auto x) {
    return std::tuple{reduce_prod(x, axes<-2>),       reduce_prod(x, 0),        reduce_prod(x, {0}),
                      reduce_prod(x, std::vector{0}), reduce_prod(x, 0, false), reduce_prod(x, {0}, true),
                      reduce_prod(x, axes<>)};
  })(Matrix<float>{{1, 2, 3}, {4, 5, 6}});
  const Vector<float> expected{4, 10, 18};
  CHECK(
      (tag == expected && integer == expected && braces == expected && list == expected && flag == expected));
  CHECK(kept == Matrix<float>{{4, 10, 18}});
  CHECK(none == Matrix<float>{{1, 2, 3}, {4, 5, 6}});
}

TEST_CASE("reduce_all and reduce_any see every element") {
  constexpr auto logic = ff::fuse([](auto x) { return std::tuple{reduce_all(x, 1), reduce_any(x, 0)}; });
  for (int position = 0; position < 67; ++position) {
    Matrix<bool> x(Dims{2, 67});
    std::fill(x.begin(), x.begin() + 67, true);
    CHECK(std::get<0>(logic(x)) == Vector<bool>{true, false});
    x(0, position) = false;
    const auto [all, any] = logic(x);
    CHECK(all == Vector<bool>{false, false});
    CHECK((std::count(any.begin(), any.end(), true) == 66 && !any(position)));
  }
  CHECK(std::get<0>(logic(Matrix<bool>(Dims{1, 0}))) == Vector<bool>{true});
  CHECK(std::get<1>(logic(Matrix<bool>(Dims{0, 1}))) == Vector<bool>{false});
}

TEST_CASE("reducing nothing gives the identity") {
  const auto [by_row, total, product] = ff::fuse([](auto x) {
    return std::tuple{reduce_mean(x, 1), reduce_sum(x, {0, 1}, keepdims), reduce_prod(x)};
  })(Matrix<float>(Dims{0, 2}));
  CHECK(by_row.shape() == Dims{0});
  CHECK(total == Matrix<float>{{0}});
  CHECK(product.item() == 1);

  const auto means = column_means(Matrix<float>(Dims{0, 2}));
  CHECK((means.size() == 2 && std::isnan(means(0)) && std::isnan(means(1))));
  CHECK(column_means(Matrix<std::int32_t>(Dims{0, 2})) == Vector<std::int32_t>{0, 0});

  const auto [greatest, least] = extremes(Vector<float>());
  CHECK(greatest.item() == -infinity);
  CHECK(least.item() == infinity);
  CHECK_THROWS_WITH_AS(positions(Vector<float>()), doctest::Contains("the axis to search is empty"),
                       ff::Error);
}

TEST_CASE("a softmax of countless empty rows takes no time") {
  const fuseflow::Array<float> rows(fuseflow::Dims{1LL << 50, 0});
  CHECK(fuseflow::fuse([](auto x) { return softmax(x); })(rows).shape() == rows.shape());
}

TEST_CASE("an integer mean truncates and does not overflow") {
  CHECK(column_means(Matrix<std::int32_t>{{1, -1, 2'000'000'000}, {2, -2, 2'000'000'002}}) ==
        Vector<std::int32_t>{1, -1, 2'000'000'001});
}

TEST_CASE("reduce_max and reduce_min see a NaN at any position") {
  for (int length = 1; length <= 67; ++length) {
    for (int position = 0; position < length; ++position) {
      Vector<float> x(scrambled<float>({length}));
      x(position) = not_a_number;
      const auto [greatest, least] = extremes(x);
      CHECK((std::isnan(greatest.item()) && std::isnan(least.item())));
    }
  }
}

TEST_CASE("argmax and argmin pass over NaN") {
  const auto both = [](const Vector<float>& x) {
    const auto [greatest, least] = positions(x);
    return Dims{greatest.item(), least.item()};
  };
  CHECK(both({1, not_a_number, 3}) == Dims{2, 0});
  CHECK(both({not_a_number, 3, 1}) == Dims{1, 2});
  CHECK(both({1, 3, 3}) == Dims{1, 0});
  CHECK(both({not_a_number, not_a_number}) == Dims{0, 0});
  CHECK(both({-infinity, -infinity}) == Dims{0, 0});
}

TEST_CASE("float sums are accurate along every axis") {
  Vector<float> copies(Dims{62'500});
  std::fill(copies.begin(), copies.end(), 1.23456F);
  CHECK(std::abs(sum(copies).item() - 77160.0) < 0.1);

  Matrix<float> ones(Dims{1 << 25, 2});
  std::fill(ones.begin(), ones.end(), 1.F);
  CHECK(column_means(ones) == Vector<float>{1, 1});
}

TEST_CASE("a reduction counts past 2^31 elements") {
  // calloc maps one shared page of zeros, so this takes almost no memory.
  constexpr std::int64_t count = (std::int64_t{1} << 31) + 5;
  const std::unique_ptr<void, void (*)(void*)> memory(std::calloc(count, 1), std::free);
  REQUIRE(memory != nullptr);
  const auto bytes = ff::view<dyn>(static_cast<std::uint8_t*>(memory.get()), count);
  bytes(count - 1) = 7;
  CHECK(ff::fuse([](auto x) { return reduce_max(x); })(bytes).item() == 7);
}

TEST_CASE("reduce_logsumexp neither overflows nor loses infinities") {
  const auto result = ff::fuse([](auto x) { return reduce_logsumexp(x, axes<1>); })(
      Matrix<float>{{1000, 1000}, {1, 2}, {-infinity, -infinity}, {infinity, 0}, {not_a_number, 0}});
  REQUIRE(result.shape() == Dims{5});
  CHECK(result(0) == doctest::Approx(1000 + std::log(2.0)).epsilon(1e-7));
  CHECK(result(1) == doctest::Approx(std::log(std::exp(1.0) + std::exp(2.0))).epsilon(1e-6));
  CHECK(result(2) == -infinity);
  CHECK(result(3) == infinity);
  CHECK(std::isnan(result(4)));
}

TEST_CASE("softmax and log_softmax agree with plain loops") {
  constexpr auto normalized = ff::fuse([](auto x) {
    return std::tuple{softmax(x), ff::nn::log_softmax(x), transpose(softmax(transpose(x), axes<0>))};
  });
  const Matrix<float> x(scrambled<float>({5, 37}));
  const auto [weights, logarithms, by_columns] = normalized(x);
  for (int row = 0; row < 5; ++row) {
    double total = 0;
    for (int i = 0; i < 37; ++i) total += std::exp(double{x(row, i)});
    for (int i = 0; i < 37; ++i) {
      const double expected = std::exp(double{x(row, i)}) / total;
      CHECK(std::abs(weights(row, i) / expected - 1) < 1e-6);
      CHECK(std::abs(by_columns(row, i) / expected - 1) < 1e-6);
      CHECK(logarithms(row, i) == doctest::Approx(std::log(expected)).epsilon(1e-6));
    }
  }

  CHECK(std::get<0>(normalized(Matrix<float>{{1000, 1000, -infinity}})) == Matrix<float>{{0.5, 0.5, 0}});
  CHECK(std::get<1>(normalized(Matrix<float>{{0, -1000}})) == Matrix<float>{{0, -1000}});
}

TEST_CASE("bad axes are reported with the op, the shape and the axes") {
  constexpr auto third_axis = ff::fuse([](auto x) { return reduce_sum(x, 2); });
  constexpr auto twice = ff::fuse([](auto x) { return reduce_sum(x, {1, -1}); });
  const ff::Array<float> x(Dims{2, 3});
  CHECK_THROWS_WITH_AS(third_axis(x),
                       doctest::Contains("Sum: an axis is out of range: got (2, 3), reduction_indices = [2]"),
                       ff::Error);
  CHECK_THROWS_WITH_AS(twice(x), doctest::Contains("an axis is given twice"), ff::Error);
}
