// Random stencils on a GPU, against the CPU's unfused schedule.
#include <fuseflow/cuda/array.hpp>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "support/random_stencil.hpp"

TEST_CASE("random stencils agree with the CPU, in place too") {
  namespace gpu = fuseflow::detail::gpu;
  const char* const count = std::getenv("FUSEFLOW_RANDOM_GRAPHS");
  const fuseflow::cuda::Stream stream;
  gpu::Backend& backend = gpu::Backend::installed();
  for (unsigned seed = 0; seed < std::stoul(count != nullptr ? count : "60"); ++seed) {
    CAPTURE(seed);
    support::RandomStencil stencil(seed);
    support::RandomStencil::Spared spared;
    const auto expected = stencil.run(false, {}, spared);
    fuseflow::cuda::Array memory(stream, stencil.initial());
    gpu::GpuSchedule schedule(backend.driver, backend.kernels, false);
    schedule.prepare(stencil.job(memory.data(), 0));
    CHECK(schedule.run({}).fault == nullptr);
    CHECK(std::ranges::equal(memory.to_host(), expected));
  }
}
