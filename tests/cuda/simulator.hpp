// Two GPUs made of the host. The files in simulator/ define the functions of CUDA's runtime, NVRTC, cuBLAS
// and cuDNN that the backend calls, and are linked in place of those libraries. docs/cuda.md lists their
// rules.
#pragma once

#include <cstdint>

namespace simulator {

/// The first has few multiprocessors, so that small tensors get the kernels of large ones. The second is like
/// an H100.
inline constexpr int gpu_count = 2;

struct Counts {
  std::int64_t compiled = 0;  ///< Kernels.
  std::int64_t launches = 0;  ///< Of kernels, other than by a graph.
  std::int64_t replays = 0;   ///< Of graphs.
  std::int64_t captures = 0;
  std::int64_t waits = 0;
  std::int64_t bytes_up = 0;
  std::int64_t bytes_down = 0;
  std::int64_t allocations = 0;
};

struct Machine {
  std::int64_t capacity = std::int64_t{1} << 31;  ///< Of both GPUs' memory.
  bool has_pools = true;
  bool is_started[gpu_count] = {};  ///< Whether a GPU has a context, which takes much of its memory.
};

Counts& counts();
Machine& machine();

/// Of both GPUs' memory, less what will be freed when the streams have run.
std::int64_t bytes_in_use();

}  // namespace simulator
