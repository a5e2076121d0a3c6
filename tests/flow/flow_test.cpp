// cond, while_loop and TensorArray, and the limits on a run.
#include <fuseflow/catalog/control.hpp>
#include <fuseflow/catalog/gather.hpp>

#include <chrono>
#include <random>
#include <thread>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"
#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::dyn;
using support::check_tensor;
using support::NewGraph;
using Int = ff::Tensor<int, ff::Shape<>>;
using namespace std::chrono_literals;

namespace {

Int fed(int value) { return ff::placeholder_with_default(ff::constant(value)); }

/// The same nest of loops and conditionals, on tensors and on plain numbers.
template <class X>
X random_program(unsigned seed, int depth, X x, X outer) {
  constexpr bool is_plain = std::is_same_v<X, int>;
  std::mt19937 random(seed);
  const auto inner = [&, seeds = std::array{random(), random()}](int which, X value, X other) {
    return random_program<X>(static_cast<unsigned>(seeds[which]), depth - 1, value, other);
  };
  switch (depth == 0 ? random() % 3 : 3 + random() % 3) {
    case 0:
      return (x * 3 + outer) % 1009;
    case 1:
      return outer;
    case 2:
      return x;
    case 3:
      return inner(0, inner(1, x, outer), x);
    case 4:
      if constexpr (is_plain) {
        return x % 2 == 0 ? inner(0, x, outer) : inner(1, outer, x + 1);
      } else {
        return ff::cond(
            equal(x % 2, 0), [&] { return inner(0, x, outer); }, [&] { return inner(1, outer, x + 1); });
      }
    default:
      if constexpr (is_plain) {
        for (int i = 0; i < outer % 3; ++i) x = inner(0, x + i, outer);
        return x;
      } else {
        return std::get<1>(ff::while_loop([&](X i, X) { return i < outer % 3; },
                                          [&](X i, X y) { return std::tuple{i + 1, inner(0, y + i, outer)}; },
                                          std::tuple{ff::constant(0), x}));
      }
  }
}

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "cond runs only the branch that it takes") {
  const Int x = fed(0);
  const auto y =
      ff::cond(x > 0, [&] { return floordiv(12, x); }, [] { return ff::constant(-1); }, {.name = "safe"});
  CHECK(y.name() == "safe/Merge:0");
  check_tensor(y, {}, {-1});
  CHECK(ff::Session().run(y, {{x, 4}}).item() == 3);
}

TEST_CASE_FIXTURE(NewGraph, "the type of a cond has what both branches' types know") {
  const auto [matrix, number] = ff::cond(
      fed(1) > 0, [] { return std::tuple{ff::ones<float, ff::Shape<2, 1>>(), fed(5)}; },
      [] { return std::tuple{ff::zeros<float, ff::Shape<2, 3>>(), fed(6)}; });
  CHECK_SHAPE(matrix, (2, dyn));
  check_tensor(matrix * ff::cast<float>(number), {2, 1}, {5, 5});
  CHECK_FAILS(
      InvalidArgument, "give 2 and 1 results",
      ff::cond(fed(1) > 0, [] { return std::vector{fed(1), fed(2)}; }, [] { return std::vector{fed(1)}; }));
}

TEST_CASE_FIXTURE(NewGraph, "a branch's writes happen only if it is taken") {
  const auto a = ff::variable(0);
  const auto b = ff::variable(0);
  const ff::Operation step =
      ff::cond(a < 2, [&] { return a.assign_add(1).op(); }, [&] { return ff::group({b.assign_add(10)}); });
  check_tensor(a * 100 + b, {}, {210}, {ff::global_variables_initializer(), step, step, step});
}

TEST_CASE_FIXTURE(NewGraph, "a tensor of a branch that is not taken cannot be fetched") {
  Int inside;
  const auto y = ff::cond(fed(0) > 0, [&] { return inside = fed(1) + 1; }, [] { return fed(7); });
  ff::Session session;
  CHECK_FAILS(InvalidArgument, "on a branch that was not taken", session.run(std::tuple{y, inside}));
  CHECK(session.run(y).item() == 7);
}

TEST_CASE_FIXTURE(NewGraph, "while_loop carries a tuple, a vector or one tensor") {
  const Int limit = fed(10);
  const auto [count, a, b] =
      ff::while_loop([&](auto i, auto, auto) { return i < limit; },
                     [](auto i, auto x, auto y) { return std::tuple{i + 1, y, x + y}; },
                     std::tuple{ff::constant(0), ff::constant(0), ff::constant(1)});
  check_tensor(a, {}, {55});
  CHECK(ff::Session().run(b, {{limit, 0}}).item() == 1);
  check_tensor(ff::while_loop([](auto x) { return x < 100; }, [](auto x) { return x * 3; }, fed(1)), {},
               {243});
  const auto rotate = [](const std::vector<Int>& all) { return std::vector<Int>{all[1], all[0] + 1}; };
  check_tensor(
      ff::while_loop([](const auto& all) { return all[0] < 3; }, rotate, std::vector{fed(0), fed(0)})[1], {},
      {3});
}

TEST_CASE_FIXTURE(NewGraph, "a loop's variable keeps the shape of its type") {
  const auto grow = [](auto x) { return concat(std::tuple{x, x * 2}, 0); };
  const auto is_short = [](auto x) { return ff::size(x) < 4; };
  check_tensor(ff::while_loop(is_short, grow, ff::Tensor<int, ff::Shape<dyn>>(ff::constant({1}))), {4},
               {1, 2, 2, 4});
  CHECK_FAILS(InvalidArgument, "is int32 of shape (1,), but its body gives int32 of shape (2,)",
              ff::while_loop(is_short, grow, ff::constant({1})));
  const auto unknown = ff::placeholder<int>();
  const auto checked =
      ff::while_loop([](auto x) { return x < 1; }, [&](auto) { return identity(unknown); }, fed(0));
  CHECK_FAILS(InvalidArgument, "expected shape (), but got (2,)",
              ff::Session().run(checked, {{unknown, {1, 2}}}));
}

TEST_CASE_FIXTURE(NewGraph, "a loop sees its own writes, and waits for the control inputs around it") {
  const auto v = ff::variable(1);
  const auto after = ff::control_dependencies({v.assign(2)});
  const auto [count, total] = ff::while_loop([](auto i, auto) { return i < 3; },
                                             [&](auto i, auto sum) {
                                               const auto doubled =
                                                   ff::control_dependencies({v.assign(v * 2)});
                                               return std::tuple{i + 1, sum + v};
                                             },
                                             std::tuple{ff::constant(0), ff::constant(0)});
  check_tensor(total, {}, {4 + 8 + 16}, {v.initializer()});
}

TEST_CASE_FIXTURE(NewGraph, "a read that nothing orders after a loop's writes sees the start of the run") {
  const auto v = ff::variable(1);
  const auto loop =
      ff::while_loop([](auto i) { return i < 5; }, [&](auto i) { return i + v.assign_add(1); }, fed(0));
  ff::Session session;
  session.run(v.initializer());
  CHECK(session.run(loop * 100 + v).item() == 501);
  CHECK(session.run(v).item() == 3);
}

TEST_CASE_FIXTURE(NewGraph, "a loop's tensors cannot be fed or fetched, and its random ops draw anew") {
  Int inside;
  const auto last = ff::while_loop(
      [](auto x) { return x < 990; },
      [&](auto) { return inside = ff::random_uniform<int, ff::Shape<>>({.maxval = 1000}); }, fed(0));
  ff::Session session({.timeout = 60s});
  CHECK(session.run(last).item() >= 990);
  CHECK_FAILS(InvalidArgument, "cannot be fetched: it is inside the loop 'while/while_context'",
              session.run(inside + 1));
  CHECK_FAILS(InvalidArgument, "cannot be fed", session.run(last, {{inside, 1}}));
}

TEST_CASE("random nests of loops and conditionals give what plain code does") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const NewGraph fresh;
    CAPTURE(seed);
    check_tensor(identity(random_program<Int>(seed, 4, fed(7), fed(8))), {},
                 {static_cast<double>(random_program(seed, 4, 7, 8))});
  }
}

TEST_CASE_FIXTURE(NewGraph, "TensorArray") {
  using Pairs = ff::TensorArray<float, ff::Shape<2>>;
  const Pairs rows = Pairs(3).unstack(ff::constant({{1.f, 2.f}, {3.f, 4.f}, {5.f, 6.f}}));
  const auto [count, total, totals] = ff::while_loop(
      [&](auto i, auto, auto) { return i < rows.size(); },
      [&](auto i, auto sum, auto all) {
        const auto next = sum + rows.read(i);
        return std::tuple{i + 1, next, all.write(i, next)};
      },
      std::tuple{ff::constant(0), ff::zeros<float, ff::Shape<2>>(), Pairs(0, {.dynamic_size = true})});
  CHECK_SHAPE(totals.stack(), (dyn, 2));
  check_tensor(totals.stack(), {3, 2}, {1, 2, 4, 6, 9, 12});
  const auto pieces = ff::TensorArray<int, ff::Shape<dyn>>(2).split(ff::constant({1, 2, 3}),
                                                                    ff::constant<std::int64_t>({1, 2}));
  check_tensor(pieces.concat(), {3}, {1, 2, 3});
  CHECK_FAILS(InvalidArgument, "index 3 is out of range for size 3", ff::Session().run(rows.read(3)));
}

TEST_CASE_FIXTURE(NewGraph, "a loop's body is fused, allocates nothing when warm, and serves many threads") {
  const auto start = ff::placeholder<float, ff::Shape<dyn>>();
  const auto [count, x] = ff::while_loop([](auto i, auto) { return i < 50; },
                                         [](auto i, auto y) { return std::tuple{i + 1, y * 1 + y * 0 + 1}; },
                                         std::tuple{ff::constant(0), start});
  const auto callable = ff::Session().make_callable(x, std::tuple{start});
  const std::vector<float> zeros(100);
  std::vector<float> out(100);
  for (int warming = 0; warming < 2; ++warming) callable.into(out, zeros).check();
  CHECK(support::allocations_during([&] { callable.into(out, zeros).check(); }) == 0);
  CHECK(callable.kernel_count() <= 3);

  std::vector<float> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (float& result : results)
      threads.emplace_back([&] {
        for (int call = 0; call < 50; ++call) result = callable(std::vector{result})(0);
      });
  }
  CHECK(results == std::vector<float>(4, 2500));
}

TEST_CASE_FIXTURE(NewGraph, "a run stops at its time limit, and the session goes on") {
  const Int step = fed(0);
  const auto endless = ff::while_loop([](auto i) { return i < 5; }, [&](auto i) { return i + step; }, fed(0));
  ff::Session session;
  CHECK_FAILS(DeadlineExceeded, "time limit", session.run(endless, {}, {.timeout = 5ms}));
  CHECK(session.run(endless, {{step, 2}}, {.timeout = 1h}).item() == 6);
  CHECK_FAILS(DeadlineExceeded, "time limit", ff::Session({.timeout = 5ms}).make_callable(endless)());

  const auto v = ff::variable(1);
  session.run(v.initializer());
  CHECK_FAILS(DeadlineExceeded, "time limit", session.run(v.assign_add(1), {}, {.timeout = -1ns}));
  CHECK(session.run(v).item() == 1);
}

TEST_CASE_FIXTURE(NewGraph, "a run stops at its memory limit") {
  const Int count = fed(1 << 20);
  ff::Session session({.memory_limit = 1 << 20});
  CHECK_FAILS(ResourceExhausted, "memory limit", session.run(fill(expand_dims(count, 0), count)));
  CHECK_FAILS(ResourceExhausted, "out of memory", session.run(reduce_sum(ff::range(count))));
  using List = ff::TensorArray<int, ff::Shape<>>;
  const auto [last, list] =
      ff::while_loop([](auto i, auto) { return i >= 0; },
                     [](auto i, auto all) { return std::tuple{i + 1, all.write(i, i)}; },
                     std::tuple{fed(0), List(0, {.dynamic_size = true})});
  CHECK_FAILS(ResourceExhausted, "memory limit", session.run(list.size()));
}

TEST_CASE_FIXTURE(NewGraph, "checks fail with their messages") {
  const auto x = ff::placeholder_with_default(ff::constant({1.f, 2.f, 3.f, 4.f}));
  const auto after =
      ff::control_dependencies({ff::assert_true(reduce_all(x > 0), {ff::constant("x is"), x})});
  const auto y = check_numerics(x * x, "squares");
  check_tensor(y, {4}, {1, 4, 9, 16});
  CHECK_FAILS(InvalidArgument, "assertion failed: [x is] [-1 2 3...]",
              ff::Session().run(y, {{x, {-1, 2, 3, 4}}}));
  CHECK_FAILS(InvalidArgument, "squares: element 1 is infinite",
              ff::Session().run(y, {{x, {1, 1e30, 1, 1}}}));
}
