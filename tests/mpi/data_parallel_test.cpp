#include <vector>

#include "mpi/world.hpp"
#include "support/catalog.hpp"

namespace {

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using support::World;

template <class T>
struct Network {
  /// Each of its layers has 16 weights.
  explicit Network(T scale) {
    ff::Tensor<T, Shape<dyn, 4>> value = x;
    for (int layer = 0; layer < 3; ++layer) {
      ff::Array<T, Shape<4, 4>> initial;
      for (int i = 0; T & weight : initial) weight = scale * static_cast<T>((++i * 7 + layer) % 5 - 2) / 4;
      weights.push_back(ff::variable(initial));
      value = tanh(matmul(value, weights.back().template as<T, Shape<4, 4>>()));
    }
    loss = reduce_mean(square(value - 0.5));
  }

  ff::Tensor<T, Shape<dyn, 4>> x = ff::placeholder<T, Shape<dyn, 4>>();
  std::vector<ff::AnyTensor> weights;
  ff::Tensor<T, Shape<>> loss;
};

template <class T, class Optimizer>
void compare_with_one_process(const World& ranks, const Optimizer& optimizer, std::int64_t bucket_bytes) {
  ff::Array<T> batch(ff::Dims{3 * ranks.size, 4});
  for (int i = 0; T & value : batch) value = static_cast<T>(++i * 11 % 13 - 6) / 5;
  const auto train = [&](bool is_parallel) {
    const support::NewGraph graph;
    const Network<T> network(is_parallel ? static_cast<T>(ranks.rank + 1) : 1);
    ff::dist::DataParallel parallel(optimizer, ranks.world, {.bucket_bytes = bucket_bytes});
    const ff::Operation step =
        is_parallel ? parallel.minimize(network.loss) : Optimizer(optimizer).minimize(network.loss);
    ff::SessionOptions options;
    if (is_parallel) options.communicator = ranks.world;
    ff::Session session(options);
    session.run(is_parallel ? parallel.initializer() : ff::global_variables_initializer());
    const auto share = ff::view<dyn, 4>(batch.data() + (is_parallel ? 12 * ranks.rank : 0),
                                        is_parallel ? 3 : 3 * ranks.size);
    for (int round = 0; round < 5; ++round) session.run(step, {{network.x, share}});
    return session.run(network.weights);
  };
  const auto wanted = train(false), got = train(true);
  for (std::size_t i = 0; i < got.size(); ++i) CHECK(support::difference(got[i], wanted[i]) == "");
}

TEST_CASE_FIXTURE(World,
                  "ranks start from the weights of rank 0, and step as one process does on the whole batch") {
  compare_with_one_process<float>(*this, ff::train::GradientDescentOptimizer({.learning_rate = 0.5}),
                                  1 << 20);
  compare_with_one_process<float>(*this, ff::train::MomentumOptimizer({.learning_rate = 0.1}), 100);
  compare_with_one_process<double>(*this, ff::train::AdamOptimizer({.learning_rate = 0.05}), 1);
}

TEST_CASE_FIXTURE(
    World, "buckets start during the backward pass, and a failure while they are under way is an error") {
  const Network<float> network(1);
  const auto index = ff::placeholder<int, Shape<>>();
  auto pairs = ff::train::GradientDescentOptimizer().compute_gradients(network.loss);
  const auto late = ff::gather(network.weights[0].as<float>(), index, {.name = "late"});
  ff::detail::mpi::average<float>(pairs, world, 1);
  const ff::Operation update = ff::train::GradientDescentOptimizer().apply_gradients(pairs);
  const auto step = session.make_callable(std::tuple{update, late}, std::tuple{network.x, index});
  session.run(ff::global_variables_initializer());
  const ff::Array<float> batch(ff::Dims{2, 4});
  step(batch, 0);
  const std::string plan = step.explain();
  CHECK(plan.find("MpiStartSum") < plan.rfind("(MatMul)"));
  CHECK(plan.rfind("MpiStartSum") < plan.find("late"));
  CHECK(plan.find("late") < plan.find("MpiFinishSum"));
  CHECK_FAILS(InvalidArgument, "rank 1: node 'late'", step(batch, rank == 1 ? 9 : 0));
  step(batch, 0);
}

TEST_CASE_FIXTURE(World, "a sparse gradient has every rank's rows, however many each has") {
  const auto table = ff::variable(ff::zeros<float>({3, 1}));
  const auto ids = ff::placeholder<int>();
  ff::dist::DataParallel optimizer(ff::train::MomentumOptimizer({.learning_rate = 1, .momentum = 0.5}),
                                   world);
  const ff::Operation step = optimizer.minimize(reduce_sum(ff::embedding_lookup(table, ids)) * size);
  session.run(optimizer.initializer());
  const std::vector<int> none, first{0}, twice{1, 1}, second{1};
  session.run(step, {{ids, rank == 0 ? first : rank == 1 ? twice : none}});
  session.run(step, {{ids, rank == last ? second : none}});
  session.run(step, {{ids, none}});
  CHECK(support::flat(session.run(table)) == std::vector<float>{-1, -4, 0});
}

TEST_CASE_FIXTURE(support::NewGraph, "the manual's snippets for ranks") {
  const auto x = ff::placeholder<float>();
  const auto w = ff::variable(1.f);
  const auto loss = reduce_sum(w * x);
  const std::vector<float> this_ranks_share{2};
#include "manual/mpi/mpi.inc"
  CHECK(session.run(w).item() == doctest::Approx(0.999));
  const auto layer = [](const auto& input) { return input * 3; };
#include "manual/mpi/placing_ops.inc"
  CHECK(session.run(y, {{x, this_ranks_share}}).item() == 18);
}

}  // namespace
