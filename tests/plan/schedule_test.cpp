// How kernels are combined and ordered: epilogues, by-products and concurrent branches.
#include <doctest/doctest.h>

#include <array>
#include <cstdint>
#include <random>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"
#include "support/graph_names.hpp"
#include "support/scattered.hpp"

using support::Scattered;

namespace {

ff::Array<float> random_matrix(const Dims& shape, std::mt19937& random) {
  Scattered<float> values(shape, random);
  return ff::Array<float>(values.view());
}

/// Runs each loop backwards on the calling thread, which shows up any order that tasks wrongly rely on.
struct Backwards {
  static int threads() { return 2; }
  void parallel_for(std::int64_t count, ff::Task task) {
    for (loops.push_back(count); count > 0;) task(--count);
  }
  std::vector<std::int64_t> loops;
};

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "elementwise work on a product happens in place, by any method of matmul") {
  const Matrix x = ff::placeholder<float, ff::Shape<dyn, dyn>>(),
               w = ff::placeholder<float, ff::Shape<dyn, dyn>>();
  const auto bias = ff::placeholder<float, ff::Shape<dyn>>();
  const auto y = relu(matmul(x, w) + bias);
  ff::Session session({.threads = 3}), plain({.optimize = false});
  const auto typed = session.make_callable(y, std::tuple{x, w, bias});
  const auto tiled = session.make_callable(support::erased(y), std::tuple{x, w, bias});
  std::mt19937 random(1);
  for (const auto [rows, depth, columns] :
       {std::array{1, 700, 300}, {7, 5, 3}, {300, 200, 2}, {9, 0, 4}, {530, 300, 131}}) {
    const auto a = random_matrix({rows, depth}, random), b = random_matrix({depth, columns}, random);
    const auto c = random_matrix({columns}, random);
    const auto expected = plain.run(y, {{x, a}, {w, b}, {bias, c}});
    CHECK(typed(a, b, c) == expected);
    CHECK(tiled(a, b, c) == expected);
    CHECK(support::occurrences(typed.explain() + tiled.explain(), "temporaries: 0") == 2);
  }
}

TEST_CASE("an epilogue may update one of its own operands, or a factor") {
  constexpr auto update = ff::fuse([](auto w, auto a, auto b) { return w - matmul(a, b); });
  std::mt19937 random(2);
  using Square = ff::Array<float, ff::Shape<dyn, dyn>>;
  const Square start(random_matrix({300, 300}, random)), other(random_matrix({300, 300}, random));
  Square w = start;
  CHECK(update.into(w, w, other, other));
  CHECK(w == update(start, other, other));
  w = start;
  CHECK(update.into(w, other, w, other));
  CHECK(w == update(other, start, other));
  CHECK(support::allocations_during([&] { update.into(w, start, start, other).check(); }) == 0);
}

TEST_CASE_FIXTURE(NewGraph,
                  "a typed expression also gives the fetched values inside it, if their shapes agree") {
  const auto a = ff::placeholder<float, ff::Shape<dyn>>(), b = ff::placeholder<float, ff::Shape<dyn>>();
  const auto inner = a * a + 1;
  const auto middle = 2 * inner;
  ff::Session session;
  const auto all = session.make_callable(std::tuple{inner, middle - b, middle}, std::tuple{a, b});
  const std::vector<float> two{1, 2}, one{3};
  using Floats = ff::Array<float>;
  CHECK((all(two, two) == std::tuple{Floats{2, 5}, Floats{3, 8}, Floats{4, 10}}));
  support::check_mentions(all.explain(), {"kernel 1: one compiled loop"});
  CHECK(all.kernel_count() == 1);
  CHECK((all(one, two) == std::tuple{Floats{10}, Floats{19, 18}, Floats{20}}));

  // Something else needs it first.
  const auto [first, total, last] =
      session.run(std::tuple{inner, reduce_sum(support::erased(inner)), inner - b}, {{a, two}, {b, two}});
  CHECK((first == Floats{2, 5} && total.item() == 7 && last == Floats{1, 3}));
}

TEST_CASE_FIXTURE(NewGraph, "a product of two expressions of one type may or may not be a square") {
  const auto a = ff::placeholder<float, ff::Shape<dyn>>(), b = ff::placeholder<float, ff::Shape<dyn>>();
  const auto difference = a - b;
  ff::Session session;
  for (const auto& [product, expected] :
       {std::pair{difference * difference, 4}, {difference * (b - a), -4}}) {
    const auto call = session.make_callable(product, std::tuple{a, b});
    CHECK(call(std::array{5.f}, std::array{3.f})(0) == expected);
    support::check_mentions(call.explain(), {"one compiled loop"});
  }
}

TEST_CASE("independent branches become tasks, unless they are tiny") {
  constexpr auto towers = ff::fuse([](auto x, auto a, auto b) {
    auto left = tanh(matmul(x, a)), right = tanh(matmul(x, b));
    return matmul(matmul(matmul(left, a), a), a) + matmul(matmul(matmul(right, b), b), b);
  });
  std::mt19937 random(3);
  for (const int size : {4, 72}) {
    const ff::Array<float, ff::Shape<dyn, dyn>> x(random_matrix({size, size}, random)),
        a(random_matrix({size, size}, random));
    Backwards pool;
    CHECK(towers.on(pool)(x, a, x) == towers(x, a, x));
    CHECK(pool.loops == (size == 4 ? std::vector<std::int64_t>{} : std::vector<std::int64_t>{2}));
  }
}

TEST_CASE_FIXTURE(NewGraph, "random webs of kernels and writes give the same bits on several threads") {
  std::mt19937 random(4);
  const Matrix x = ff::placeholder<float, ff::Shape<dyn, dyn>>();
  const auto input = random_matrix({64, 64}, random);
  for (int trial = 0; trial < 20; ++trial) {
    const auto state = ff::variable(ff::Array<float, ff::Shape<64, 64>>(input));
    std::vector<Matrix> values{x, state};
    const auto pick = [&] {
      return values[values.size() - 1 - random() % std::min<std::size_t>(values.size(), 6)];
    };
    for (int step = 0; step < 60; ++step) {
      const Matrix a = pick(), b = pick();
      const auto choice = random() % 4;
      values.push_back(choice == 0   ? Matrix(matmul(a, b))
                       : choice == 1 ? Matrix(reshape(reshape(transpose(a), {32, 128}), {64, 64}))
                       : choice == 2 ? Matrix(a + transpose(b))
                                     : Matrix(relu(matmul(a, b) + b)));
      values.back() = tanh(values.back());
    }
    const std::vector<Matrix> fetches{values[20], pick(), pick(), state.assign(pick()), values[40]};
    ff::Session alone, together({.threads = 4});
    alone.run(state.initializer());
    together.run(state.initializer());
    for (int run = 0; run < 3; ++run)
      CHECK(together.run(fetches, {{x, input}}) == alone.run(fetches, {{x, input}}));
  }
}

TEST_CASE_FIXTURE(NewGraph, "a dear op on a reduction's result does not split its nest") {
  const Matrix x = ff::placeholder<float, ff::Shape<dyn, dyn>>();
  const auto standardised = [&](auto axes) -> Matrix {
    const Matrix centred = x - reduce_mean(x, axes, ff::keepdims);
    return centred * rsqrt(reduce_mean(square(centred), axes, ff::keepdims) + 1e-5);
  };
  std::mt19937 random(5);
  const auto input = random_matrix({300, 200}, random);
  ff::Session session;
  for (const Matrix& y : {standardised(ff::axes<0>), standardised(ff::axes<1>)}) {
    const auto call = session.make_callable(y, std::tuple{x});
    call(input);
    CHECK(call.kernel_count() == 1);
    support::check_mentions(call.explain(), {"temporaries: 0"});
  }
}
