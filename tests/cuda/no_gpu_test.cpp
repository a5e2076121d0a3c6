// The real backend where CUDA finds no GPU: the test hides any that the machine has.
#include <fuseflow/cuda.hpp>
#include <fuseflow/fuseflow.hpp>

#include "support/graphs.hpp"

namespace ff = fuseflow;

TEST_CASE_FIXTURE(support::NewGraph, "without a GPU, asking for one is an error and the CPU still works") {
  REQUIRE(ff::cuda::gpu_count() == 0);
  CHECK_FAILS(Unavailable, "there is no ", ff::cuda::Stream());
  CHECK_FAILS(Unavailable, "cannot use the device '/gpu:0': there is no ", ff::Session({.device = "/gpu:0"}));

  const auto on_cpu = ff::constant(2.F) + 1;
  const auto scope = ff::device("/gpu:0");
  const auto placed = ff::variable(on_cpu, {.name = "placed"});
  ff::Session strict, soft({.allow_soft_placement = true});
  CHECK_FAILS(Unavailable, "'placed' (VariableV2) is placed on '/gpu:0', but there is no ",
              strict.run(placed.initializer()));
  CHECK(strict.run(on_cpu).item() == 3);
  soft.run(placed.initializer());
  CHECK(soft.run(placed * 2).item() == 6);
}
