// What a call of a fused function takes, gives and refuses.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "support/allocations.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using Floats = std::vector<float>;

namespace {

constexpr auto plus = ff::fuse([](auto a, auto b) { return a + b; });
constexpr auto sum_and_product = ff::fuse([](auto a, auto b) { return std::tuple{a + b, a * b}; });
constexpr auto shares = ff::fuse([](auto x) { return x / reduce_sum(x, ff::axes<-1>, ff::keepdims); });

Floats counting(std::size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.f);
  return values;
}

/// How many kernels a function of one float matrix is compiled to.
template <class Function>
constexpr int kernels_of(const Function& /*function*/) {
  using Source = ff::detail::Trace<Function, ff::detail::Traced<float, Shape<dyn, dyn>>>;
  return ff::detail::Pieces<Source, true>::count;
}

}  // namespace

TEST_CASE("arguments and outputs may be any containers") {
  const std::array<float, 3> a{1, 2, 3};
  const float b[] = {10, 20, 30};
  Floats out(3);
  CHECK(plus.into(out, a, b));
  CHECK(out == Floats{11, 22, 33});
  CHECK(plus.into(std::span(out), std::span(a), ff::view<dyn>(b, 1)));
  CHECK(out == Floats{11, 12, 13});

  const auto fixed = plus(a, out);
  static_assert(std::same_as<decltype(fixed), const ff::Array<float, Shape<3>>>);
  CHECK(fixed == ff::Array<float>{12, 14, 16});
}

TEST_CASE("a scalar argument has rank 0, and adopts the tensors' dtype") {
  const auto shifted = plus(Floats{1, 2}, 0.5);
  static_assert(std::same_as<decltype(shifted), const ff::Array<float, Shape<dyn>>>);
  CHECK(shifted == ff::Array<float>{1.5, 2.5});

  double sum = 0, product = 0;
  CHECK(sum_and_product.into(std::tie(sum, product), 5, 3.0));
  CHECK(sum + product == 23);

  std::vector<std::uint8_t> bytes{1};
  CHECK(plus.into(bytes, bytes, 256).code() == ff::Code::InvalidArgument);
  CHECK(bytes[0] == 1);
}

TEST_CASE("a mismatch is reported without allocating, and leaves the outputs alone") {
  const Floats two(2), three(3);
  Floats out{7, 7, 7};
  ff::Result result;
  CHECK(support::allocations_during([&] { result = plus.into(out, two, three); }) == 0);
  CHECK(result.message() == "AddV2: the shapes do not broadcast: got (2,) and (3,)");
  CHECK(plus.into(out, two, two).message() == "output 0 should have shape (2,), but has (3,)");
  CHECK(plus.into(out, ff::view<dyn>(two.data(), -2), three).code() == ff::Code::InvalidArgument);
  CHECK(out == Floats{7, 7, 7});
  CHECK_THROWS_AS(plus(two, three), ff::Error);
}

TEST_CASE("an extent of 0 broadcasts with 1 only") {
  const float values[] = {1, 2};
  const auto empty = ff::view<dyn, 1>(values, 0);
  CHECK(plus(ff::view<dyn, 1>(values, 1), empty).shape() == ff::Dims{0, 1});
  CHECK_THROWS_AS(plus(ff::view<dyn, 1>(values, 2), empty), ff::Error);
  static_assert(std::same_as<decltype(plus(ff::view<1, 1>(values), ff::view<0, 1>(values))),
                             ff::Array<float, Shape<0, 1>>>);
}

TEST_CASE("an output may overlap the arguments in any way") {
  for (const std::int64_t count : {5, 3000}) {
    const Floats before = counting(count + 1);
    for (const auto [from, to] : {std::array{0, 0}, std::array{0, 1}, std::array{1, 0}}) {
      Floats line = before, grid = before;
      const auto argument = ff::view<dyn>(line.data() + from, count);
      CHECK(plus.into(ff::view<dyn>(line.data() + to, count), argument, argument));
      const auto rows = ff::view<dyn, 5>(grid.data() + from, count / 5);
      CHECK(plus.into(ff::view<dyn, 5>(grid.data() + to, count / 5), rows, rows));
      Floats expected = before;
      for (std::int64_t i = 0; i < count; ++i) expected[to + i] = 2 * before[from + i];
      CHECK(line == expected);
      CHECK(grid == expected);
    }
  }

  ff::Array<float, Shape<dyn, dyn>> square{{1, 2}, {3, 4}};
  CHECK(ff::fuse([](auto x) { return transpose(x); }).into(square, square));
  CHECK(square == ff::Array<float, Shape<2, 2>>{{1, 3}, {2, 4}});
  CHECK(plus.into(square, square, ff::view<2>(square.data())));
  CHECK(square == ff::Array<float, Shape<2, 2>>{{2, 6}, {3, 7}});
  CHECK(ff::fuse([](auto x) { return matmul(x, x); }).into(square, square));
  CHECK(square == ff::Array<float, Shape<2, 2>>{{22, 54}, {27, 67}});

  Floats a{1, 3}, b{5, 7};
  CHECK(shares.into(a, a));
  CHECK(a == Floats{0.25, 0.75});
  CHECK(ff::fuse([](auto x, auto y) { return std::tuple{y, x}; }).into(std::tie(a, b), a, b));
  CHECK(a == Floats{5, 7});
  CHECK(b == Floats{0.25, 0.75});
}

TEST_CASE("working in place allocates nothing") {
  Floats a = counting(60'000), b = counting(60'000);
  const auto rows = ff::view<dyn, dyn>(a.data(), 2, 30'000);
  CHECK(support::allocations_during([&] {
          sum_and_product.into(std::tie(b, a), a, b).check();
          shares.into(rows, rows).check();
        }) == 0);
  CHECK(b[100] == 200);
  CHECK(std::accumulate(a.begin(), a.end(), 0.0) == doctest::Approx(2));
}

TEST_CASE("outputs may interleave, but not overlap") {
  Floats a{1, 2}, out(4);
  using Line = ff::View<float, Shape<dyn>>;
  CHECK(sum_and_product.into(std::tuple{Line(&out[0], {2}, {2}), Line(&out[1], {2}, {2})}, a, a));
  CHECK(out == Floats{2, 1, 4, 4});
  CHECK_FALSE(sum_and_product.into(std::tuple{Line(&out[0], {2}), Line(&out[1], {2})}, a, a));
  CHECK_FALSE(plus.into(Line(&out[0], {2}, {0}), a, a));
}

TEST_CASE("a result may be an argument, or be given twice") {
  const auto [same, first, second] = ff::fuse([](auto x) { return std::tuple{x, -x, -x}; })(Floats{1, 2});
  CHECK(same == ff::Array<float>{1, 2});
  CHECK(first == ff::Array<float>{-1, -2});
  CHECK(second == first);
}

TEST_CASE("shared values are computed once, in as few kernels as reductions allow") {
  static_assert(kernels_of([](auto x) { return std::tuple{tanh(x) + 1, tanh(x) * tanh(x)}; }) == 1);
  static_assert(kernels_of([](auto x) { return reduce_sum(square(x - 1)); }) == 1);

  static constexpr auto rounds = [](auto t) {
    for (int i = 0; i < 40; ++i) t = t * t + t;
    return t;
  };
  static_assert(kernels_of(rounds) == 1);
  const std::vector<double> start{-0.5, 0.01, -1};
  const auto result = ff::fuse(rounds)(start);
  for (int i = 0; i < 3; ++i) CHECK(result(i) == doctest::Approx(rounds(start[i])));
}

TEST_CASE("fused functions call each other") {
  static constexpr auto twice = ff::fuse([](auto x) { return plus(plus(x, x), 1); });
  CHECK(twice(Floats{1, 2}) == ff::Array<float>{3, 5});
}

TEST_CASE("the bits depend on neither threads nor alignment") {
  static constexpr auto statistics = ff::fuse(
      [](auto x) { return std::tuple{reduce_sum(sin(x)), reduce_mean(x, ff::axes<0>), softmax(x)}; });
  for (const auto [rows, columns] : {std::array{1, 700'001}, std::array{100'001, 7}, std::array{701, 1001}}) {
    Floats values(rows * columns + 1);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    const auto alone = statistics(ff::view<dyn, dyn>(values.data() + 1, rows, columns));
    values.erase(values.begin());
    for (const int threads : {2, 3, 8}) {
      ff::ThreadPool pool(threads);
      CHECK((statistics.on(pool)(ff::view<dyn, dyn>(values.data(), rows, columns)) == alone));
    }
  }
}

TEST_CASE("a pool of the caller's own gets large work only") {
  struct Backwards {
    static int threads() { return 4; }
    void parallel_for(std::int64_t count, ff::Task task) {
      for (tasks += count; count > 0;) task(--count);
    }
    std::int64_t tasks = 0;
  } pool;
  CHECK(plus.on(pool)(counting(100), 1)(99) == 100);
  CHECK(pool.tasks == 0);
  CHECK(plus.on(pool)(counting(2'000'000), 1)(1'999'999) == 2'000'000);
  CHECK(pool.tasks > 1);
}
