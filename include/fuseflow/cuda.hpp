// NVIDIA GPUs. Including this in any one file of a program lets its Sessions use "/gpu:0" and so on, and
// `function.on(cuda::Stream())` runs a fused function on one. Any C++20 compiler will do, nvcc too. Link
// cudart, nvrtc, cublas and cudnn.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include <string>

#include "fuseflow/cuda/fused.hpp"
#include "fuseflow/cuda/runtime.hpp"
#include "fuseflow/fuse.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")

namespace fuseflow {
namespace detail::gpu {

// Never destroyed, as a Session with static lifetime may still hold its memory.
inline const bool is_installed = installed_devices() != nullptr || Backend::install(*new CudaDriver);

}  // namespace detail::gpu

namespace cuda {

/// How many GPUs there are: 0 without a driver.
inline int gpu_count() {
  std::string problem;
  return detail::gpu::Backend::installed().driver.count(problem);
}

}  // namespace cuda
}  // namespace fuseflow
