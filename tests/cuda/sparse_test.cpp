// Sparse updates of a table on a GPU, as the simulator counts them.
#include <fuseflow/catalog/gather.hpp>
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/train/optimizers.hpp>

#include <vector>

#include "cuda/simulator.hpp"
#include "support/graphs.hpp"

namespace ff = fuseflow;

TEST_CASE_FIXTURE(support::NewGraph, "a sparse step leaves its table on the GPU") {
  const auto on_gpu = ff::device("/gpu:0");
  const auto table = ff::variable(ff::zeros<float>({700, 256}));
  const auto ids = ff::placeholder<int>();
  const ff::Tensor<float> loss = reduce_sum(ff::embedding_lookup(table, ids));
  const ff::Operation plain = ff::train::GradientDescentOptimizer({.learning_rate = 1}).minimize(loss);
  const ff::Operation heavy =
      ff::train::MomentumOptimizer({.learning_rate = 1, .momentum = 0.5}).minimize(loss);
  ff::Session session;
  session.run(ff::global_variables_initializer());
  simulator::counts() = {};
  session.run(plain, {{ids, {699, 3, 699}}});
  session.run(heavy, {{ids, {699, 3, 699}}});
  session.run(heavy, {{ids, {3, 259, 259}}});
  CHECK_FAILS(InvalidArgument, "out of range", session.run(plain, {{ids, {3, 700, 3}}}));
  CHECK(simulator::counts().bytes_up + simulator::counts().bytes_down < 1000);

  std::vector<float> wanted(700);
  wanted[3] = -3.5;
  wanted[259] = -2;
  wanted[699] = -4;
  CHECK(support::flat(session.run(reduce_mean(table, ff::axes<1>))) == wanted);
}
