// Ranks with simulated GPUs, whose memory MPI could not read.
#include "mpi/world.hpp"

namespace ff = fuseflow;
using Floats = ff::Array<float>;

TEST_CASE_FIXTURE(support::World, "tensors on GPUs reach other ranks through the host") {
  const auto on_gpu = ff::device("/gpu:0");
  const auto w = on(0, [] { return ff::variable(Floats{1, 2}); });
  const auto y = on(1, [&] { return w * w; });
  CHECK(y.device() == "/job:worker/task:1/gpu:0");
  const auto sum = ff::dist::all_reduce(y + 1, world) * 2;
  session.run(w.initializer());
  const auto run = session.make_callable(sum);
  for (int round = 0; round < 3; ++round)
    CHECK(run() == Floats{static_cast<float>(4 * size), static_cast<float>(10 * size)});
  support::check_mentions(run.explain(), {"on GPU 0"});

  const auto copy = ff::variable(static_cast<float>(rank + 1));
  ff::dist::DataParallel optimizer(ff::train::GradientDescentOptimizer({.learning_rate = 0.25}), world);
  const ff::Operation step = optimizer.minimize(square(copy), {.var_list = {copy}});
  session.run(optimizer.initializer());
  for (int round = 0; round < 3; ++round) session.run(step);
  CHECK(session.run(copy).item() == 0.125F);
}
