#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "fuseflow/fuseflow.hpp"
#include "support/allocations.hpp"
#include "support/graph_names.hpp"

namespace {

struct TwoVectors : NewGraph {
  Vector a = ff::placeholder<float, Shape<dyn>>({.name = "a"});
  Vector b = ff::placeholder<float, Shape<dyn>>({.name = "b"});
  ff::Session session;
};

void check_refusal(const ff::Result& result, std::initializer_list<std::string_view> parts) {
  CHECK(result.code() == Code::InvalidArgument);
  check_mentions(result.message(), parts);
}

TEST_CASE_FIXTURE(TwoVectors, "a callable takes arguments of any shape that fits") {
  const auto diamond = session.make_callable(a * b + (a + b), std::tuple{a, b});
  CHECK(flat(diamond(Floats{5}, Floats{3})) == Floats{23});
  CHECK(flat(diamond(std::array{1.f, 2.f}, Floats{3, 4})) == Floats{7, 14});
  CHECK(flat(diamond(Floats{5, 6}, Floats{3, 0})) == Floats{23, 6});

  const Floats interleaved{1, 3, 2, 4};
  using Strided = ff::View<const float, Shape<dyn>>;
  CHECK(flat(diamond(Strided(&interleaved[0], {2}, {2}), Strided(&interleaved[3], {2}, {-2}))) ==
        Floats{9, 11});
  check_error(Code::InvalidArgument, {"(2,)", "(3,)"}, [&] { diamond(Floats(2), Floats(3)); });
  CHECK(flat(diamond(Floats{5}, Floats{3})) == Floats{23});
}

TEST_CASE_FIXTURE(NewGraph, "numbers are scalar arguments and outputs") {
  const auto x = ff::placeholder<float, Shape<>>({.name = "x"});
  const auto twice = ff::Session().make_callable(x + x, std::tuple{x});
  CHECK(twice(2).item() == 4);
  CHECK(twice(ff::Array<float, Shape<>>{4}).item() == 8);
  float out = 0;
  twice.into(out, 1.5).check();
  CHECK(out == 3);
  check_refusal(ff::Session().make_callable(x, {"x:0"}).into(out, true), {"'x'", "float32"});
}

TEST_CASE_FIXTURE(TwoVectors, "feeds, fetches, arguments and outputs may be run-time lists") {
  const std::vector<ff::AnyTensor> fetches{a + b, a * b};
  const auto both = session.make_callable(fetches, std::vector<std::string>{"a:0", "b:0"});
  const std::vector<ff::AnyArray> arguments{ff::Array<float>{1, 2}, ff::Array<float>{3, 4}};
  std::vector<ff::AnyArray> results = both(arguments);
  REQUIRE(results.size() == 2);
  CHECK(flat<float>(results[1]) == Floats{3, 8});
  both.into(results, Floats{5, 6}, arguments[0]).check();
  CHECK(flat<float>(results[0]) == Floats{6, 8});
  CHECK(flat<float>(session.make_callable({a, "b:0"}, {b, a})(arguments).at(0)) == Floats{3, 4});

  check_refusal(both.into(results, arguments[0]), {"2 feeds", "got 1"});
  check_refusal(both.into(results, arguments, 1), {"2 feeds", "got 3"});
  check_refusal(both.into(results[0], arguments), {"2 outputs", "got 1"});
  check_refusal(both.into(results, arguments[0], std::vector{1, 2}), {"'b'", "float32", "int32"});
  check_refusal(both.into(results, arguments[0], ff::AnyArray()), {"no value"});
  check_error(Code::InvalidArgument, {"'a'", "operation"}, [&] { session.make_callable(a, {"a"}); });
  check_error(Code::InvalidArgument, {"'b'", "must be fed"}, [&] { session.make_callable(fetches, {a}); });
}

TEST_CASE_FIXTURE(TwoVectors, "into checks its outputs") {
  const auto sum = session.make_callable(ff::add(a, b, {.name = "sum"}), std::tuple{a, b});
  const Floats x{1, 2};
  Floats out(2);
  Floats long_out(3);
  std::vector<int> integers(2);
  sum.into(out, x, x).check();
  check_refusal(sum.into(long_out, x, x), {"'sum'", "(2,)", "(3,)"});
  check_refusal(sum.into(integers, x, x), {"'sum'", "float32", "int32"});
  check_refusal(sum.into(out, long_out, long_out), {"'sum'", "(3,)", "(2,)"});
  check_refusal(sum.into(out, ff::view<dyn>(x.data(), -2), x), {"'a'"});
  CHECK(out == Floats{2, 4});

  const auto both = session.make_callable(std::tuple{a + b, a * b}, std::tuple{a, b});
  Floats other(2);
  both.into(std::tie(out, other), x, x).check();
  check_refusal(both.into(std::tie(out, out), x, x), {"overlap"});
}

TEST_CASE_FIXTURE(TwoVectors, "outputs may be strided, and operations take none") {
  const auto y = a + b;
  const auto both = session.make_callable(std::tuple{y, y.op(), a, y}, std::tuple{a, b});
  Floats spaced(3, -1);
  Floats copy(2);
  Floats again(2);
  ff::View<float, Shape<dyn>> ends(&spaced[2], {2}, {-2});
  both.into(std::tie(ends, copy, again), Floats{1, 2}, Floats{10, 20}).check();
  CHECK(spaced == Floats{22, -1, 11});
  CHECK(copy == Floats{1, 2});
  CHECK(again == Floats{11, 22});
}

TEST_CASE_FIXTURE(TwoVectors, "outputs may overlap the arguments, differently in each call") {
  const auto reversed = session.make_callable(a(ff::Slice{.step = -1}) + 1, std::tuple{a});
  Floats x(1000);
  Floats expected(1000);
  Floats apart(1000);
  for (std::size_t i = 0; i < x.size(); ++i) expected[999 - i] = (x[i] = static_cast<float>(i)) + 1;
  reversed.into(apart, x).check();
  reversed.into(x, x).check();
  CHECK(apart == expected);
  CHECK(x == expected);

  Floats left{1, 2};
  Floats right{3, 4};
  session.make_callable(std::tuple{b, a}, std::tuple{a, b}).into(std::tie(left, right), left, right).check();
  CHECK(left == Floats{3, 4});
  CHECK(right == Floats{1, 2});
}

TEST_CASE_FIXTURE(NewGraph, "a warm into allocates nothing") {
  const Matrix x = ff::placeholder<float, Shape<dyn, dyn>>();
  const auto calls = ff::variable(0.f);
  ff::Session session;
  session.run(calls.initializer());
  ff::Array<float, Shape<dyn, dyn>> in(Dims{64, 64});
  ff::Array<float, Shape<dyn, dyn>> out = in;
  ff::Array<float, Shape<dyn, dyn>> elsewhere = in;
  const auto allocations = [&](const auto& callable) {
    callable.into(out, in).check();
    return support::allocations_during([&] {
      callable.into(out, in).check();
      callable.into(elsewhere, out).check();
    });
  };

  CHECK(allocations(session.make_callable(x + 1, std::tuple{x})) == 0);
  CHECK(elsewhere(63, 63) == 2);
  CHECK(allocations(session.make_callable(ff::softmax(ff::matmul(x, x)), std::tuple{x})) == 0);
  CHECK(elsewhere(63, 63) == 1.f / 64);
  CHECK(allocations(session.make_callable(std::tuple{x + calls, calls.assign_add(1).op()}, std::tuple{x})) ==
        0);
  CHECK(elsewhere(63, 63) == 3);
}

TEST_CASE_FIXTURE(NewGraph, "a callable outlives its session, but not a close") {
  const auto count = ff::variable(0);
  const auto next = [&] {
    ff::Session session(graph, {.threads = 2});
    session.run(count.initializer());
    return session.make_callable(count.assign_add(1));
  }();
  CHECK(next().item() == 1);
  CHECK(next().item() == 2);

  ff::Session session;
  const auto reset = session.make_callable(count.initializer());
  reset.into(std::tie()).check();
  session.close();
  CHECK(reset.into(std::tie()).code() == Code::FailedPrecondition);
  check_error(Code::FailedPrecondition, {"closed"}, [&] { reset(); });
}

TEST_CASE_FIXTURE(NewGraph, "explain has static shapes before a call, and real ones after") {
  const Matrix x = ff::placeholder<float, Shape<dyn, dyn>>({.name = "x"});
  const auto layer = ff::Session().make_callable(
      ff::matmul(ff::matmul(x, x, {.name = "inner"}), x, {.name = "outer"}), std::tuple{x});
  CHECK(layer.kernel_count() == 2);
  check_mentions(layer.explain(),
                 {"inner (MatMul)", "feed x: float32 (?, ?)", "result outer: float32 (?, ?)"});
  layer(ff::Array<float, Shape<dyn, dyn>>(Dims{8, 8}));
  CHECK(layer.kernel_count() == 2);
  check_mentions(layer.explain(), {"feed x: float32 (8, 8)", "temporaries: 1, in 256 bytes"});
}

TEST_CASE_FIXTURE(TwoVectors, "threads may share a session and a callable") {
  const auto y = a * b + a;
  const auto shared = session.make_callable(y, std::tuple{a, b});
  const auto pair = ff::variable({0.f, 0.f});
  const ff::Operation step = pair.assign_add({1, 2}).op();
  session.run(pair.initializer());

  constexpr int rounds = 500;
  std::atomic<int> wrong = 0;
  const auto work = [&](int id) {
    for (int round = 0; round < rounds; ++round) {
      const Floats x(static_cast<std::size_t>(100 * id + round % 3), static_cast<float>(id));
      const Floats expected(x.size(), static_cast<float>(id * id + id));
      wrong += flat(shared(x, x)) != expected;
      wrong += flat(session.run(y, {{a, x}, {b, x}})) != expected;
      wrong += flat(session.run(y + 0, {{a, x}, {b, x}})) != expected;
      session.run(step);
      const auto seen = session.run(pair);
      wrong += seen(1) != 2 * seen(0);
    }
  };
  std::array<std::thread, 4> threads;
  for (int id = 0; std::thread & thread : threads) thread = std::thread(work, ++id);
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
  CHECK(flat(session.run(pair)) == Floats{4 * rounds, 8 * rounds});
}

TEST_CASE_FIXTURE(NewGraph, "a session can borrow a pool") {
  struct CountingPool {
    static int threads() { return 2; }
    void parallel_for(std::int64_t count, ff::Task task) {
      for (std::int64_t i = 0; i < count; ++i, ++tasks) task(i);
    }

    int tasks = 0;
  } pool;
  const Matrix x = ff::placeholder<float, Shape<dyn, dyn>>();
  CHECK(ff::Session({.pool = pool}).run(ff::exp(x), {{x, ff::Array<float>(Dims{1501, 203})}})(1500, 202) ==
        1);
  CHECK(pool.tasks > 1);
  CHECK_THROWS_WITH(ff::Session({.threads = 2, .pool = pool}),
                    "a session takes either threads or a pool, but got both");
}

TEST_CASE_FIXTURE(NewGraph, "the bits do not depend on the number of threads") {
  const Matrix x = ff::placeholder<float, Shape<dyn, dyn>>();
  const std::vector<ff::AnyTensor> fetches{ff::softmax(x), ff::reduce_sum(x * x),
                                           ff::reduce_sum(x, ff::axes<0>), ff::matmul(ff::transpose(x), x),
                                           ff::random_normal<float, Shape<300'001>>({.seed = 1})};
  ff::Array<float> data(Dims{1501, 203});
  for (int i = 0; float& element : data) element = std::sin(static_cast<float>(++i));
  const auto alone = ff::Session({.threads = 1}).run(fetches, {{x, data}});
  const auto shared = ff::Session({.threads = 2}).run(fetches, {{x, data}});
  for (std::size_t i = 0; i < fetches.size(); ++i) {
    CAPTURE(i);
    CHECK(std::memcmp(alone[i].data(), shared[i].data(), alone[i].size() * sizeof(float)) == 0);
  }
}

}  // namespace
