#include <doctest/doctest.h>

#include <cmath>
#include <cstdio>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/fuseflow.hpp"
#include "support/graph_names.hpp"
#include "support/standard_error.hpp"

namespace {

struct OneVector : NewGraph {
  /// How often an op type appears in the plan of `y`.
  int planned(const ff::AnyTensor& y, const std::string& type, bool optimize = true) const {
    return occurrences(ff::Session({.optimize = optimize}).make_callable(y, {x}).explain(), "(" + type + ")");
  }

  Floats value(const ff::AnyTensor& y, const Floats& fed) const {
    return flat<float>(ff::Session().run(y, {{x, fed}}));
  }

  Vector x = ff::placeholder<float, Shape<dyn>>({.name = "x"});
};

TEST_CASE_FIXTURE(OneVector, "a plan stops at the feeds") {
  const Vector inner = tanh(x);
  const auto callable = ff::Session().make_callable(inner + 1, {inner});
  CHECK(occurrences(callable.explain(), "(Tanh)") == 0);
  CHECK(flat(callable(Floats{1})) == Floats{2});
}

TEST_CASE_FIXTURE(OneVector, "ops whose results nobody needs still run, in creation order") {
  const auto first = ff::print(x, "first");
  const auto second = ff::print(ff::constant(2.f), "second");
  ff::print(x, "unneeded");
  const auto scope = ff::control_dependencies({second, x});
  const Vector y = x + 1;
  ff::Session session;
  for (int run = 0; run < 2; ++run) {
    CHECK(support::standard_error_of([&] { session.run(std::tuple{y, first.op()}, {{x, Floats{1}}}); }) ==
          "first[1]\nsecond[2]\n");
  }
}

TEST_CASE_FIXTURE(OneVector, "folding and merging keep control inputs") {
  const auto first = ff::print(ff::constant(1.f), "same");
  const auto second = ff::print(ff::constant(1.f), "same");
  const auto two_after = [](const ff::AnyTensor& control) {
    const auto scope = ff::control_dependencies({control});
    return ff::constant(1.f) + 1;
  };
  const auto y = two_after(first) * two_after(second);
  CHECK(support::standard_error_of([&] { CHECK(value(y, {}) == Floats{4}); }) == "same[1]\nsame[1]\n");
}

TEST_CASE_FIXTURE(NewGraph, "an op that is run only for its own sake can fail") {
  const auto a = ff::placeholder<int, Shape<>>();
  const ff::Operation divide = ff::floordiv(1, a).op();
  ff::Session session;
  session.run(divide, {{a, 1}});
  check_error(Code::InvalidArgument, {"FloorDiv"}, [&] { session.run(divide, {{a, 0}}); });
}

TEST_CASE_FIXTURE(OneVector, "constants are folded") {
  const Vector y = x * ff::reduce_sum(square(ff::constant({1.f, 2.f})));
  CHECK(planned(y, "Square") + planned(y, "Sum") == 0);
  CHECK(planned(y, "Square", false) + planned(y, "Sum", false) == 2);
  CHECK(value(y, {1, 2}) == Floats{5, 10});
}

TEST_CASE_FIXTURE(OneVector, "a result much larger than its inputs is not folded") {
  const auto row = ff::constant(Floats(100, 1));
  const Vector y = x * ff::reduce_sum(square(row)(ff::all, ff::newaxis) + row);
  CHECK(planned(y, "Square") == 0);
  CHECK(planned(y, "AddV2") == 1);
  CHECK(value(y, {1}) == Floats{20'000});
}

TEST_CASE_FIXTURE(NewGraph, "a fault while folding is left for the run") {
  const auto ratio = ff::floordiv(ff::constant(1), ff::constant(0), {.name = "ratio"});
  ff::Session session;
  const auto callable = session.make_callable(ratio + 1);
  check_error(Code::InvalidArgument, {"'ratio'"}, [&] { callable(); });
  check_error(Code::InvalidArgument, {"'ratio'"}, [&] { session.run(ratio.op()); });
}

TEST_CASE_FIXTURE(OneVector, "common subexpressions are merged, through equal constants too") {
  const Vector y = square(x + 1) + square(ff::identity(x) + 1) + square(x + 2);
  CHECK(planned(y, "Square") == 2);
  CHECK(planned(y, "Square", false) == 3);
  CHECK(value(y, {1}) == Floats{17});
}

TEST_CASE_FIXTURE(OneVector, "ops that differ only in a parameter, an output or a sign are not merged") {
  const auto halves = ff::split(x, 2);
  CHECK(value(halves[0] - halves[1], {5, 3}) == Floats{2});
  CHECK(value(x(0) - x(1), {5, 3}) == Floats{2});
  CHECK(value(x / 0.f - x / -0.f, {1}) == Floats{INFINITY});
}

TEST_CASE_FIXTURE(OneVector, "a composite runs as its parts") {
  const Vector y = ff::softmax(x, {.name = "p"});
  const auto callable = ff::Session().make_callable(y, std::tuple{x});
  check_mentions(callable.explain(), {"p (Max)", "p (Sub), p (Exp)", "p (Sum)", "p (RealDiv)"});
  CHECK(flat(callable(Floats{1000, 1000, -INFINITY})) == Floats{0.5, 0.5, 0});
  CHECK(callable.kernel_count() == 1);
  CHECK(flat(ff::Session({.optimize = false}).run(y, {{x, {3, 3}}})) == Floats{0.5, 0.5});

  const auto any = ff::placeholder<float>();
  check_error(Code::InvalidArgument, {"'q' (Softmax)"},
              [&] { ff::Session().run(ff::softmax(any, {.name = "q"}), {{any, 1}}); });
}

TEST_CASE_FIXTURE(OneVector, "without optimisation each op is a kernel") {
  const auto y = x * x + (x + 1);
  CHECK(ff::Session().make_callable(y, std::tuple{x}).kernel_count() == 1);
  const auto reference = ff::Session({.optimize = false}).make_callable(y, std::tuple{x});
  CHECK(reference.kernel_count() == 3);
  CHECK(flat(reference(Floats{2})) == Floats{7});
}

TEST_CASE_FIXTURE(NewGraph, "a parameter may be fed") {
  const auto grid = ff::placeholder<float>();
  const auto y = ff::reduce_sum(grid, std::vector{0}, {.name = "y"});
  const ff::AnyTensor axes = y.op().inputs()[1];
  const ff::Array<float, Shape<2, 2>> data{{1, 2}, {3, 4}};
  ff::Session session;
  const auto along = [&](int axis) {
    return flat(session.run(y, {{grid, data}, {axes, std::vector{axis}}}));
  };
  CHECK(along(1) == Floats{3, 7});
  CHECK(along(0) == Floats{4, 6});
  check_error(Code::InvalidArgument, {"'y' (Sum)", "[2]"}, [&] { along(2); });
}

TEST_CASE_FIXTURE(OneVector, "a parameter may be computed") {
  using Reshape = decltype(ff::reshape(x, Dims{}));
  const auto reshaped = [&](const ff::AnyTensor& tensor, const ff::AnyTensor& shape) {
    return graph.create_op("Reshape", {tensor, shape}, ff::op_set<Reshape>()).outputs()[0].as<float>();
  };
  const auto extents = ff::placeholder<int>();
  const Vector doubled = x * 2;
  const auto grid = reshaped(doubled, extents + 1);
  const auto y = ff::reduce_sum(reshaped(grid + 1, extents(ff::Slice{.step = -1}) + 1), std::vector{0});
  const auto callable = ff::Session().make_callable(std::tuple{y, doubled}, std::tuple{x, extents});
  CHECK(callable.kernel_count() >= 3);

  const Floats data{0, 1, 2, 3, 4, 5};
  CHECK(flat(std::get<0>(callable(data, std::vector{1, 2}))) == Floats{15, 21});
  const auto [sums, same] = callable(data, std::vector{2, 1});
  CHECK(flat(sums) == Floats{8, 12, 16});
  CHECK(flat(same) == Floats{0, 2, 4, 6, 8, 10});
  check_mentions(callable.explain(), {"kept mul: float32 (6,)"});
  check_error(Code::InvalidArgument, {"'Reshape'", "(6,)"}, [&] { callable(data, std::vector{1, 1}); });
  check_error(Code::InvalidArgument, {"'Reshape'", "(13,)"}, [&] { callable(data, std::vector<int>(13)); });

  CHECK(flat(ff::Session().run(ff::shape(grid), {{x, data}, {extents, {2, 1}}})) == std::vector{3, 2});

  const auto folded = reshaped(x, ff::constant({1, 2}) + 1);
  CHECK(planned(folded, "AddV2") == 0);
  CHECK(ff::Session().run(folded, {{x, data}}).shape() == Dims{2, 3});
}

TEST_CASE_FIXTURE(OneVector, "a chain of 100,000 nodes runs") {
  Vector fed = x;
  ff::Tensor<float, Shape<>> constant = ff::constant(0.f);
  const auto one = ff::constant(1.f);
  for (int i = 0; i < 100'000; ++i) {
    fed = fed + one;
    constant = constant + one;
  }
  CHECK(value(fed, {0, 1}) == Floats{100'000, 100'001});
  CHECK(value(constant, {}) == Floats{100'000});
}

TEST_CASE_FIXTURE(OneVector, "a shared value is computed once, however deep the sharing") {
  Vector t = x;
  double expected = -0.25;
  for (int round = 0; round < 40; ++round) {
    t = t * t + t;
    expected = expected * expected + expected;
  }
  CHECK(planned(t, "Mul") == 40);
  CHECK(value(t, {-0.25}).at(0) == doctest::Approx(expected).epsilon(1e-5).scale(0));
}

TEST_CASE_FIXTURE(OneVector,
                  "a loop whose ops the op set lacks is refused, although its Merge has a newer input") {
  const ff::AnyTensor merge = graph.create_op("Merge", {x, x}, {}).outputs()[0];
  ff::AnyTensor next = merge;
  for (int i = 0; i < 1000; ++i) next = graph.create_op("NextIteration", {next}, {}).outputs()[0];
  ff::detail::state_of(graph)->close_loop(*ff::detail::port_of(merge).node, 1, ff::detail::port_of(next));
  check_error(Code::Unimplemented, {"no kernel of Merge"}, [&] { value(merge, {1}); });
}

}  // namespace
