// The source that comes before every generated kernel, and that the ops' `device_code` may use. NVRTC has no
// standard headers, and takes every function here as device code.
#pragma once

#include <string>
#include <string_view>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/cuda/prelude/calls.hpp"
#include "fuseflow/cuda/prelude/loops.hpp"
#include "fuseflow/cuda/prelude/random.hpp"
#include "fuseflow/cuda/prelude/scalars.hpp"

namespace fuseflow::detail::gpu {

/// Its name in the prelude. Empty if GPUs do not handle it.
constexpr std::string_view type_name(DType dtype) {
  if (dtype == DType::Boolean) return "bool";
  const bool is_real = dtype == DType::Float32 || dtype == DType::Float64 || dtype == DType::Float16 ||
                       dtype == DType::BFloat16;
  return is_real || is_integer(dtype) ? info(dtype).name : "";
}

inline std::string prelude() { return text(scalar_prelude, loop_prelude, call_prelude, random_prelude); }

}  // namespace fuseflow::detail::gpu
