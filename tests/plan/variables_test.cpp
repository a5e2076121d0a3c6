#include <doctest/doctest.h>

#include <tuple>
#include <vector>

#include "fuseflow/fuseflow.hpp"
#include "support/graph_names.hpp"

namespace {

using Scalar = ff::Tensor<float, Shape<>>;

template <class Build>
Scalar after(const ff::GraphElement& first, const Build& build) {
  const auto scope = ff::control_dependencies({first});
  return build();
}

/// The values of `fetches` in a first run, which must be the same with and without optimisation.
Floats first_run(const std::vector<Scalar>& fetches, const ff::Feeds& feeds = {}) {
  Floats values[2];
  for (const bool optimize : {false, true}) {
    ff::Session session({.optimize = optimize});
    session.run(ff::global_variables_initializer());
    for (const auto& value : session.run(fetches, feeds)) values[optimize].push_back(value.item());
  }
  CHECK(values[0] == values[1]);
  return values[0];
}

TEST_CASE_FIXTURE(NewGraph, "a variable has no value until a session gives it one") {
  const auto v = ff::variable(1.5f, {.name = "v"});
  const auto y = ff::constant(2.5f) * v;
  ff::Session session;
  check_error(Code::FailedPrecondition, {"'v'", "initialized"}, [&] { session.run(y); });
  check_error(Code::FailedPrecondition, {"'v'"}, [&] { session.run(v.assign_add(1)); });
  CHECK(session.run(v.assign(2)).item() == 2);
  CHECK(session.run(y).item() == 5);
  session.run(ff::global_variables_initializer());
  CHECK(session.run(y).item() == 3.75f);
  check_error(Code::FailedPrecondition, {"'v'"}, [&] { ff::Session().run(y); });
}

TEST_CASE_FIXTURE(NewGraph, "an initializer covers only the variables made before it") {
  const ff::Operation nothing = ff::global_variables_initializer();
  const auto early = ff::variable(1.f);
  const ff::Operation init = ff::global_variables_initializer();
  const auto late = ff::variable(2.f, {.name = "late"});
  ff::Session session;
  session.run(std::tuple{nothing, init});
  CHECK(session.run(early).item() == 1);
  check_error(Code::FailedPrecondition, {"'late'"}, [&] { session.run(late); });
}

TEST_CASE_FIXTURE(NewGraph, "an initial value sees the initial values of the variables that it reads") {
  const auto a = ff::variable(2.f);
  const auto b = ff::variable(3 * a);
  const auto c = ff::variable(b);
  CHECK(first_run({a, b, c}) == Floats{2, 6, 6});

  ff::Session session;
  session.run(a.assign(10));
  session.run(b.initializer());
  CHECK(session.run(b).item() == 30);
  CHECK(std::get<0>(session.run(std::tuple{a + 0, ff::global_variables_initializer()})).item() == 10);
  CHECK(session.run(b).item() == 6);
}

TEST_CASE_FIXTURE(NewGraph, "a write runs once, and yields the new value") {
  const auto v = ff::variable(0.f);
  const Scalar step = v.assign_add(1);
  CHECK(first_run({step, step, step * 10, step + 10}) == Floats{1, 1, 10, 11});
}

TEST_CASE_FIXTURE(NewGraph, "a read that nothing orders sees the value from the start of the run") {
  const auto v = ff::variable(0.f);
  const Scalar before = v.read_value();
  const Scalar step = after(before, [&] { return v.assign_add(1); });
  CHECK(first_run({before, step, v, v.read_value(), step + v}) == Floats{0, 1, 0, 0, 1});

  ff::Session session;
  session.run(v.initializer());
  session.run(step);
  const auto [old_value, new_value] = session.run(std::tuple{before, step});
  CHECK(Floats{old_value.item(), new_value.item()} == Floats{1, 2});
}

TEST_CASE_FIXTURE(NewGraph, "an edge orders a read after a write, however indirectly") {
  const auto v = ff::variable(1.f);
  const Scalar step = v.assign_add(1);
  const Scalar read = after(step, [&] { return v.read_value(); });
  const Scalar used = after(step, [&] { return v * 10; });
  const Scalar grouped = after(ff::group({step * 2}), [&] { return v + 0; });
  CHECK(first_run({read, used, grouped, v * 10}) == Floats{2, 20, 2, 10});
}

TEST_CASE_FIXTURE(NewGraph, "an edge from one variable's write does not order reads of another") {
  const auto u = ff::variable(1.f);
  const auto v = ff::variable(10.f);
  const Scalar u_step = u.assign_add(1);
  const Scalar v_step = v.assign_add(10);
  const auto sum = [&] { return u + v; };
  CHECK(first_run({after(u_step, sum), after(v_step, sum), after(u_step + v_step, sum)}) ==
        Floats{12, 21, 22});
}

TEST_CASE_FIXTURE(NewGraph, "unordered writes all apply, in creation order") {
  const auto v = ff::variable(1.f);
  const Scalar add = v.assign_add(2);
  const Scalar add_again = v.assign_add(2);
  const Scalar set = v.assign(v * 100);
  const Scalar subtract = v.assign_sub(7);
  const Scalar between = after(add_again, [&] { return v.read_value(); });
  CHECK(first_run({subtract, set, add_again, add, between}) == Floats{93, 100, 5, 3, 5});

  ff::Session session;
  session.run(v.initializer());
  session.run(ff::group({subtract, add}));
  CHECK(session.run(v).item() == -4);
}

TEST_CASE_FIXTURE(NewGraph, "a long chain of ordered writes is planned in linear time") {
  const auto v = ff::variable(0.f);
  Scalar step = v.assign(1);
  for (int i = 1; i < 20'000; ++i) step = after(step, [&] { return v.assign(v + 1); });
  CHECK(first_run({step}) == Floats{20'000});
}

TEST_CASE_FIXTURE(NewGraph, "feeding a variable leaves its stored value alone") {
  const auto v = ff::variable(1.f);
  ff::Session session;
  CHECK(session.run(v * 2, {{v, 5}}).item() == 10);
  session.run(v.initializer());
  CHECK(session.run(v * 2, {{v, 5}}).item() == 10);
  CHECK(session.run(v).item() == 1);
  CHECK(session.run(v.assign_add(v), {{v, 5}}).item() == 6);
}

TEST_CASE_FIXTURE(NewGraph, "a variable may be assigned any function of itself") {
  const auto square = ff::variable({{1.f, 2.f}, {3.f, 4.f}});
  const auto weights = ff::variable({1.f, 3.f});
  const auto others = ff::variable({5.f, 7.f});
  ff::Session session;
  session.run(ff::global_variables_initializer());
  session.run(square.assign(ff::transpose(square)).op());
  CHECK(flat(session.run(square)) == Floats{1, 3, 2, 4});
  session.run(weights.assign(weights / ff::reduce_sum(weights)).op());
  CHECK(flat(session.run(weights)) == Floats{0.25, 0.75});
  session.run(ff::group({weights.assign(others), others.assign(weights)}));
  CHECK(flat(session.run(weights)) == Floats{5, 7});
  CHECK(flat(session.run(others)) == Floats{0.25, 0.75});

  const auto squared = session.make_callable(square.assign(ff::matmul(square, square)));
  CHECK(flat(squared()) == Floats{7, 15, 10, 22});
  CHECK(flat(squared()) == Floats{199, 435, 290, 634});
}

TEST_CASE_FIXTURE(NewGraph, "results and feeds never share memory with a variable") {
  const auto v = ff::variable({0.f, 0.f});
  const auto x = ff::placeholder<float, Shape<2>>();
  Floats fed{1, 2};
  ff::Session session;
  auto assigned = session.run(v.assign(x), {{x, fed}});
  fed[0] = assigned(1) = -1;
  const auto read = session.run(v);
  session.run(v.assign_add({10, 10}));
  CHECK(flat(read) == Floats{1, 2});
}

TEST_CASE_FIXTURE(NewGraph, "a failed run leaves every variable whole") {
  const auto count = ff::variable(0);
  const auto values = ff::variable(std::vector<int>(10'000, 12));
  const auto divisors = ff::placeholder<int, Shape<dyn>>();
  const auto step = std::tuple{count.assign_add(1), values.assign(ff::floordiv(values, divisors))};
  ff::Session session;
  session.run(ff::global_variables_initializer());
  std::vector<int> twos(10'000, 2);
  session.run(step, {{divisors, twos}});
  twos.back() = 0;
  check_error(Code::InvalidArgument, {"FloorDiv"}, [&] { session.run(step, {{divisors, twos}}); });
  CHECK(session.run(count).item() == 1);
  CHECK(flat(session.run(values)) == std::vector<int>(10'000, 6));
}

TEST_CASE_FIXTURE(NewGraph, "a write does not broadcast or change the shape") {
  const auto v = ff::variable({1.f, 2.f});
  const auto x = ff::placeholder<float>();
  ff::Session session;
  session.run(v.initializer());
  for (const auto& write : {v.assign(x), v.assign_add(x)}) {
    check_error(Code::InvalidArgument, {"Assign", "(2,)", "(1,)"},
                [&] { session.run(write, {{x, Floats{1}}}); });
  }
  CHECK(flat(session.run(v)) == Floats{1, 2});
}

}  // namespace
