// What a program does to a machine from its start, so each test has a process of its own.
#include <fuseflow/cuda/fused.hpp>
#include <fuseflow/fuseflow.hpp>

#include "cuda/simulator.hpp"
#include "support/graphs.hpp"

namespace {

namespace ff = fuseflow;

void use_gpu(int gpu) {
  const support::NewGraph graph;
  const auto x = ff::placeholder<float>();
  const ff::cuda::Array matrix(ff::cuda::Stream({.gpu = gpu}), ff::Array<float>(ff::Dims{4, 4}));
  ff::Session session({.device = "/gpu:" + std::to_string(gpu)});
  const auto run = session.make_callable(reduce_sum(matmul(x + 1, x + 2)), std::tuple{x});
  for (int call = 0; call < 3; ++call) CHECK(run(matrix.view()).item() == 128);
}

TEST_CASE("alone: work on the second GPU does not start the first" * doctest::skip()) {
  use_gpu(1);
  CHECK(simulator::machine().is_started[1]);
  CHECK(!simulator::machine().is_started[0]);
}

TEST_CASE("alone: a GPU without memory pools works" * doctest::skip()) {
  simulator::machine().has_pools = false;
  use_gpu(0);
}

}  // namespace
