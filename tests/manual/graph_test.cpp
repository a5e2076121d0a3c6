// The manual's snippets about graphs and sessions.
#include <fuseflow/catalog/custom.hpp>
#include <fuseflow/ops/all.hpp>

#include <cmath>
#include <iostream>
#include <vector>

#include "support/runs.hpp"

namespace ff = fuseflow;
using doctest::Approx;
using ff::dyn;
using ff::Shape;
using support::flat;
using support::NewGraph;
using Floats = std::vector<float>;

namespace fuseflow {
#include "manual/contributing/a_structured_op.inc"
#include "manual/contributing/an_elementwise_op.inc"
}  // namespace fuseflow

namespace {

#include "manual/custom-ops/elementwise_ops.inc"

struct SmoothHypot : Hypot {
#include "manual/custom-ops/gradients.inc"
};

struct Triple : ff::CustomOp {
  static constexpr std::string_view type = "Triple";
  static constexpr ff::ShapeResult shape(const ff::ShapeArguments& args) { return args.inputs[0]; }

  template <class T>
  static void compute(ff::KernelContext& context) {
    context.output<T, Shape<>>()() = 3 * context.input<T>(0).item();
  }

#include "manual/custom-ops/gradients_2.inc"
};

auto value_of(const auto& tensor) { return flat(ff::Session().run(tensor)); }

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "a first graph") {
#include "manual/graphs/graphs.inc"
  CHECK(flat(session.run(y, {{x, {{1, 1, 1}}}})) == Floats{2, 3, 4});
#include "manual/graphs/ops_by_name.inc"
  CHECK(flat<float>(session.run(sum.outputs()[0], {{x, {{1, 2, 3}}}})) == Floats{6});
}

TEST_CASE_FIXTURE(NewGraph, "names and scopes") {
  {
#include "manual/graphs/names.inc"
    CHECK((outer.name() == "layer/" && graph.get_operations().back().name() == "layer/c"));
  }
#include "manual/graphs/sharing_by_name.inc"
  CHECK(w.name() == "dense/w:0");
}

TEST_CASE_FIXTURE(NewGraph, "sessions and callables") {
#include "manual/sessions/sessions.inc"
  CHECK(result(0, 2) == Approx(std::tanh(4)));
  const ff::Array<float, Shape<dyn, 3>> batch{{1, 2, 3}};
#include "manual/sessions/callables.inc"
  CHECK(out == result);
}

TEST_CASE_FIXTURE(NewGraph, "an AnyArray") {
  ff::add(ff::constant({{1.f, 2.f, 3.f}}), 1, {.name = "sum"});
  ff::Session session;
#include "manual/arrays/anyarray.inc"
  CHECK((first == 2 && owned(0, 2) == 4));
}

TEST_CASE_FIXTURE(NewGraph, "control flow") {
  const auto loss = ff::constant(9.f);
  const auto x = ff::constant(2.f);
#include "manual/control-flow/control_flow.inc"
  CHECK((value_of(capped) == Floats{3} && value_of(power) == Floats{1024}));
}

TEST_CASE_FIXTURE(NewGraph, "one_hot and matmul") {
  const auto labels = ff::constant({1});
  const int depth = 2;
#include "manual/ops/making_new_tensors.inc"
  CHECK(value_of(signs) == std::vector{-1, 1, -1, -1, -1, -1, -1, -1, -1, -1});
  CHECK(value_of(mask) == std::vector{false, true});
  const auto x = ff::constant({{1.f, 2.f}});
  const auto &a = x, &b = x;
  const auto w = ff::constant({{3.f}, {4.f}});
  const auto dy = ff::constant({{10.f}});
  const bool flip_a = false, flip_b = true;
#include "manual/ops/matmul.inc"
  CHECK((value_of(y) == Floats{11} && value_of(z) == Floats{5}));
  CHECK((value_of(dw) == Floats{10, 20} && value_of(dx) == Floats{30, 40}));
}

TEST_CASE_FIXTURE(NewGraph, "the catalogue") {
  const auto images = ff::ones<float, Shape<1, 4, 4, 1>>();
  const auto filter = ff::constant({{{{1.f, 4.f, 2.f, 3.f}}}});
  const auto bias = ff::constant(1.f);
#include "manual/catalogue/the_catalogue.inc"
  CHECK((value_of(values) == Floats{5, 4, 3} && value_of(places) == std::vector{1, 3, 2}));
  CHECK(ff::Session().run(flat).shape() == ff::Dims{1, 16});
}

TEST_CASE_FIXTURE(NewGraph, "gradients, and their NaNs") {
  const auto w = ff::constant(2.f), b = ff::constant(5.f);
  const auto loss = w * w * b;
#include "manual/gradients/in_a_graph.inc"
  CHECK((value_of(dw) == Floats{20} && value_of(db) == Floats{4} && value_of(ddw) == Floats{10}));
  const auto x = ff::placeholder_with_default(ff::constant({1.f, -1.f}));
#include "manual/gradients/kinks_and_nans.inc"
  const auto slope = [&](const auto& y) { return std::get<0>(ff::gradients(y, std::tuple{x})); };
  CHECK(std::ranges::all_of(value_of(slope(leaky)), [](float each) { return std::isnan(each); }));
  CHECK(value_of(slope(safe)) == Floats{0.5f, 0.25f});
  CHECK(flat(ff::Session().run(slope(length), {{x, {0, 0}}})) == Floats{0, 0});
}

TEST_CASE_FIXTURE(NewGraph, "the ops that a contributor adds, in a graph") {
  const auto x = ff::constant({1.f, 2.f});
  const auto y = decay(cube(x), 0.5f);
  CHECK(value_of(y) == Floats{1, 8.5f});
  CHECK(value_of(std::get<0>(ff::gradients(y, std::tuple{x}))) == Floats{4.5f, 12});
}

TEST_CASE_FIXTURE(NewGraph, "custom ops and kernels") {
  const auto dx = ff::constant(3.f), dy = ff::constant(4.f);
#include "manual/custom-ops/elementwise_ops_2.inc"
  CHECK(value_of(length) == Floats{5});
  const auto y = ff::custom_op<Triple>(ff::custom_op<SmoothHypot>(std::tuple{dx, dy}));
  CHECK(value_of(std::get<0>(ff::gradients(y, std::tuple{dx})))[0] == Approx(1.8));
  const auto my_sgemm = [](ff::KernelContext& context) { context.output<float>()(0, 0) = 42; };
#include "manual/custom-ops/replacing_a_kernel.inc"
  CHECK(value_of(matmul(ff::constant({{1.f}}), ff::constant({{1.f}}))) == Floats{42});
}
