// Each optimizer against its formula, and what they share.
#include <fuseflow/train.hpp>

#include <cmath>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"
#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::Shape;
using support::check_tensor;
using support::NewGraph;

namespace {

/// Three steps down w^2 from 2. `change(gradient, step)` is what each should subtract.
void check_steps(auto optimizer, auto change) {
  const NewGraph graph;
  const auto w = ff::variable(ff::constant({2., 2.}), {.name = "w"});
  const ff::Operation train = optimizer.minimize(reduce_sum(square(w)));
  double wanted = 2;
  for (int step = 1; step <= 3; ++step) wanted -= change(2 * wanted, step);
  check_tensor(w, {2}, {wanted, wanted}, {ff::global_variables_initializer(), train, train, train});
}

}  // namespace

TEST_CASE("each optimizer follows its formula") {
  using namespace ff::train;
  check_steps(GradientDescentOptimizer({.learning_rate = 0.1}), [](double g, int) { return 0.1 * g; });
  check_steps(MomentumOptimizer({.learning_rate = 0.1, .momentum = 0.5}),
              [sum = 0.](double g, int) mutable { return 0.1 * (sum = 0.5 * sum + g); });
  check_steps(MomentumOptimizer({.learning_rate = 0.1, .use_nesterov = true}),
              [sum = 0.](double g, int) mutable { return 0.1 * (g + 0.9 * (sum = 0.9 * sum + g)); });
  check_steps(AdagradOptimizer({.learning_rate = 0.5}),
              [sum = 0.1](double g, int) mutable { return 0.5 * g / std::sqrt(sum += g * g); });
  check_steps(RMSPropOptimizer({.learning_rate = 0.1, .momentum = 0.5}),
              [mean = 1., last = 0.](double g, int) mutable {
                mean = 0.9 * mean + 0.1 * g * g;
                return last = 0.5 * last + 0.1 * g / std::sqrt(mean + 1e-10);
              });
  check_steps(AdamOptimizer({.learning_rate = 0.1}), [m = 0., v = 0.](double g, int step) mutable {
    m = 0.9 * m + 0.1 * g;
    v = 0.999 * v + 0.001 * g * g;
    return 0.1 * std::sqrt(1 - std::pow(0.999, step)) / (1 - std::pow(0.9, step)) * m / (std::sqrt(v) + 1e-8);
  });
}

TEST_CASE_FIXTURE(NewGraph, "an optimizer's variables have TensorFlow's names, and are not trainable") {
  const auto scope = ff::name_scope("layer");
  const auto w = ff::variable(1.f, {.name = "w"});
  const auto unused = ff::variable(1.f, {.name = "unused"});
  ff::train::AdamOptimizer adam;
  CHECK(adam.minimize(w * w).name() == "layer/Adam");
  CHECK(support::names(adam.variables()) == "beta1_power:0, beta2_power:0, layer/w/Adam:0, layer/w/Adam_1:0");
  adam.minimize(w * w * w);
  CHECK(ff::global_variables().size() == 6);
  CHECK(ff::trainable_variables().size() == 2);
  CHECK_FAILS(InvalidArgument, "no variable has a gradient", adam.minimize(w * w, {.var_list = {unused}}));
  CHECK_FAILS(InvalidArgument, "beta1", ff::train::AdamOptimizer({.beta1 = 1}).minimize(w * w));
}

TEST_CASE_FIXTURE(NewGraph, "all gradients and the loss are those of the values before the step") {
  const auto a = ff::variable(2.f), b = ff::variable(3.f);
  ff::Tensor<float, Shape<>> loss = a * b;
  SUBCASE("alone") {}
  SUBCASE("under a conditional") {
    loss = ff::cond(a > 0, [&] { return a * b; }, [&] { return a + 0; });
  }
  const ff::Operation train = ff::train::GradientDescentOptimizer({.learning_rate = 1}).minimize(loss);
  ff::Session session;
  session.run(ff::global_variables_initializer());
  CHECK(std::get<0>(session.run(std::tuple{loss, train})).item() == 6);
  CHECK(session.run(a).item() == -1);
  CHECK(session.run(b).item() == 1);
}

TEST_CASE_FIXTURE(NewGraph, "a learning rate may follow the global step") {
  const auto step = ff::train::get_or_create_global_step();
  CHECK(ff::train::get_or_create_global_step().name() == "global_step:0");
  const auto w = ff::variable(0.f);
  const auto rate = ff::train::exponential_decay(8, step, 2, 0.5, {.staircase = true});
  const ff::Operation train =
      ff::train::GradientDescentOptimizer({.learning_rate = rate}).minimize(-w, {.global_step = step});
  const std::vector steps{ff::global_variables_initializer(), train, train, train};
  check_tensor(w, {}, {8 + 8 + 4}, steps);
  check_tensor(step, {}, {3}, steps);
  check_tensor(ff::train::exponential_decay(8, step, 6, 0.25), {}, {4}, steps);
}

TEST_CASE_FIXTURE(NewGraph, "gradients may be clipped before they are applied") {
  const auto a = ff::variable(0.f), b = ff::variable(0.f), unused = ff::variable(0.f);
  ff::train::GradientDescentOptimizer optimizer({.learning_rate = 1});
  const auto pairs = optimizer.compute_gradients(3 * a + 4 * b);
  CHECK(!pairs.at(2).gradient);
  const auto [clipped, norm] = ff::clip_by_global_norm(pairs, 1);
  const std::vector steps{ff::global_variables_initializer(), optimizer.apply_gradients(clipped)};
  check_tensor(norm, {}, {5}, steps);
  check_tensor(ff::stack(std::tuple{a, b, unused}), {3}, {-0.6, -0.8, 0}, steps);
  check_tensor(clip_by_norm(ff::constant({3.f, 4.f}), 2.5), {2}, {1.5, 2});
  check_tensor(clip_by_norm(ff::constant({3.f, 4.f}), 6), {2}, {3, 4});
  check_tensor(clip_by_norm(ff::constant({0.f, 0.f}), 1), {2}, {0, 0});
}

TEST_CASE_FIXTURE(NewGraph, "an update is one pass in place, and a warm step allocates nothing") {
  const auto w = ff::variable(ff::ones<float, Shape<5000>>(), {.name = "w"});
  const auto g = ff::placeholder<float, Shape<5000>>();
  const ff::Operation train = ff::train::AdamOptimizer().apply_gradients({{g, w}});
  ff::Session session;
  session.run(ff::global_variables_initializer());
  const auto step = session.make_callable(train, std::tuple{g});
  const std::vector<float> ones(5000, 1);
  step.into(std::tuple{}, ones).check();
  CHECK(support::allocations_during([&] { step.into(std::tuple{}, ones).check(); }) == 0);
  INFO(step.explain());
  CHECK(support::occurrences(step.explain(), "over (5000,)") == 1);
  CHECK(session.run(w)(4999) == doctest::Approx(0.998));
}

TEST_CASE_FIXTURE(NewGraph, "dropout keeps the mean, and its gradient has the same mask") {
  const auto x = ff::ones<float, Shape<20000>>();
  const auto rate = ff::placeholder_with_default(ff::constant(0.75f));
  const auto y = ff::nn::dropout(x, rate, {.seed = 1});
  const auto [dx] = ff::gradients(y, std::tuple{x});
  ff::Session session;
  const auto [values, slopes, mean, most] = session.run(std::tuple{y, dx, reduce_mean(y), reduce_max(y)});
  CHECK(values == slopes);
  CHECK(mean.item() == doctest::Approx(1).epsilon(0.03));
  CHECK(most.item() == 4);
  CHECK(session.run(y) != values);
  CHECK(session.run(y, {{rate, 0}}) == session.run(x));
  CHECK_FAILS(InvalidArgument, "below 1", ff::dropout(x, 1));
}

TEST_CASE_FIXTURE(NewGraph, "a moving average whose gradient stays zero decays to zero, not to a denormal") {
  const auto w = ff::variable(1.f, {.name = "w"});
  const auto slope = ff::placeholder_with_default(ff::constant(0.f));
  const auto step = ff::train::AdamOptimizer({.beta2 = 0.9}).minimize(w * slope);
  ff::Session session;
  session.run(ff::global_variables_initializer());
  session.run(step, {{slope, 1}});
  CHECK(session.run("w/Adam:0").as<float>().item() > 0);
  for (int i = 0; i < 1000; ++i) session.run(step);
  CHECK(session.run("w/Adam:0").as<float>().item() == 0);
  CHECK(session.run("w/Adam_1:0").as<float>().item() == 0);
}
