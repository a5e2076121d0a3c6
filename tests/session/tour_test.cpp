// The public spellings, end to end, as a user writes them.
#include <doctest/doctest.h>

#include <fuseflow/fuseflow.hpp>

#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <sstream>
#include <tuple>
#include <vector>

#include "support/runs.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;

namespace {

constexpr auto layer = ff::fuse([](auto x, auto w) {
  auto h = tanh(x * w + 1);
  return h * h + 0.5 * h;
});

double plain_layer(double x, double w) {
  const double h = std::tanh(x * w + 1);
  return h * h + 0.5 * h;
}

ff::Result hot_loop(float* out, const float* in, std::int64_t rows, const std::array<float, 3>& w) noexcept {
  return layer.into(ff::view<dyn, 3>(out, rows), ff::view<dyn, 3>(in, rows), w);
}

}  // namespace

TEST_CASE("a fused layer runs on pointers, containers and a pool") {
  const std::vector<float> a{1, 2, 3, -1, -2, -3};
  std::vector<float> out(6);
  REQUIRE(hot_loop(out.data(), a.data(), 2, {0.1f, 0.2f, 0.3f}));
  CHECK(out[4] == doctest::Approx(plain_layer(-2, 0.2)));

  const ff::Array<float, Shape<dyn>> y = layer(a, 2.f);
  CHECK(y(3) == doctest::Approx(plain_layer(-1, 2)));

  const auto dx = ff::grad<0>(layer)(a, 2.f, a);
  CHECK(dx(3) == doctest::Approx(-(plain_layer(-1 + 1e-6, 2) - plain_layer(-1 - 1e-6, 2)) / 2e-6));

  ff::ThreadPool pool(2);
  layer.on(pool).into(out, a, a).check();
  CHECK(out[0] == doctest::Approx(plain_layer(1, 1)));
}

TEST_CASE_FIXTURE(support::NewGraph, "a graph is built, searched, run and explained") {
  auto x = ff::placeholder<float, Shape<dyn, 3>>({.name = "x"});
  auto w = ff::variable(ff::ones<float, Shape<3>>(), {.name = "w"});
  auto b = ff::constant({1.f, 2.f, 3.f}, {.name = "b"});
  auto y = tanh(ff::add(x * w, b, {.name = "sum"}));
  static_assert(std::same_as<ff::dtype_t<decltype(y)>, float>);
  static_assert(std::same_as<ff::shape_t<decltype(y)>, Shape<dyn, 3>>);

  ff::Tensor<float, Shape<dyn, 3>> t = y + layer(x, w);
  for (int i = 0; i < 40; ++i) t = tanh(t * t + t);
  auto odd_rows = t(ff::Slice{.start = 1, .step = 2}, ff::newaxis);
  auto by_row = ff::reduce_sum(t, ff::axes<1>);
  auto by_any = ff::reduce_sum(t, std::vector{1});
  auto loss = [&] {
    auto scope = ff::name_scope("train");
    return ff::reduce_mean(square(y), {.name = "loss"});
  }();
  auto [dw] = ff::gradients(reduce_sum(w * b), std::tuple{w});
  auto step = w.assign_sub(0.25f * dw);
  auto updated = [&] {
    auto after = ff::control_dependencies({step});
    return w.read_value();
  }();

  auto capped = ff::cond(loss > 1.f, [&] { return sqrt(loss); }, [&] { return loss; });
  auto [count] = ff::while_loop([](auto i) { return i < 10; }, [](auto i) { return std::tuple{i + 1}; },
                                std::tuple{ff::constant(0)});

  const ff::Operation op = graph.get_operation_by_name("sum");
  CHECK((op.type() == "AddV2" && op.inputs()[1].name() == "b:0" && op.graph() == graph));
  std::ostringstream text;
  text << y << op.get_attr("T");
  support::check_mentions(text.str(), {"Tensor(\"Tanh:0\", shape=(?, 3), dtype=float32)"});

  ff::Session session(graph, {.threads = 2});
  session.run(ff::global_variables_initializer());
  const ff::Array<float, Shape<dyn, 3>> batch{{-1, -2, -3}, {0, -1, -2}};
  const auto [column, rows, sums, same_sums] =
      session.run(std::tuple{t(ff::all, 0), odd_rows, by_row, by_any}, {{x, batch}});
  double plain = std::tanh(1.0) + plain_layer(0, 1);
  for (int i = 0; i < 40; ++i) plain = std::tanh(plain * plain + plain);
  CHECK(column(1) == doctest::Approx(plain));
  CHECK(rows.shape() == ff::Dims{1, 1, 3});
  CHECK(sums == same_sums);

  const auto [before, weights] = session.run(std::tuple{loss, updated}, {{x, batch}});
  CHECK(before.item() == doctest::Approx(std::pow(std::tanh(1.0), 2) / 2));
  CHECK(weights == ff::Array<float>{0.75, 0.5, 0.25});
  CHECK(session.run(capped, {{x, batch}}) == session.run(loss, {{x, batch}}));
  CHECK(session.run(capped, {{loss, 9}}).item() == 3);
  CHECK(session.run(count).item() == 10);
  const ff::AnyTensor found = graph.get_tensor_by_name("train/loss:0");
  CHECK(session.run(found.as<float>(), {{"x:0", batch}}).item() > before.item());
  CHECK(session.run("sum:0", {{x, batch}}).as<float>()(0, 0) == 0.25);

  auto predict = session.make_callable(y, std::tuple{x});
  auto out = predict(batch);
  predict.into(out, batch).check();
  const auto in_session = session.as_default();
  CHECK(out == y.eval({{x, batch}}));
  CHECK(predict.kernel_count() == 1);
  CHECK(support::occurrences(predict.explain(), "one compiled loop") == 1);
  CHECK(support::occurrences(predict.explain(), "tiles") == 0);
  support::check_error(ff::Code::InvalidArgument, {"'x'"}, [&] { session.run(y); });
}
