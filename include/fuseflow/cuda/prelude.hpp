// The source that comes before every generated kernel, and that the ops' `device_code` may use. NVRTC has no
// standard headers, and takes every function here as device code.
#pragma once

#include <string>
#include <string_view>

#include "fuseflow/core/error.hpp"
#include "fuseflow/core/op.hpp"
#include "fuseflow/cuda/prelude/calls.hpp"
#include "fuseflow/cuda/prelude/complex.hpp"
#include "fuseflow/cuda/prelude/images.hpp"
#include "fuseflow/cuda/prelude/loops.hpp"
#include "fuseflow/cuda/prelude/random.hpp"
#include "fuseflow/cuda/prelude/scalars.hpp"

namespace fuseflow::detail::gpu {

/// Its name in the prelude. Empty if GPUs do not handle it.
constexpr std::string_view type_name(DType dtype) {
  if (dtype == DType::Boolean) return "bool";
  const bool is_real = dtype == DType::Float32 || dtype == DType::Float64 || dtype == DType::Float16 ||
                       dtype == DType::BFloat16;
  return is_real || is_integer(dtype) || is_complex(dtype) ? info(dtype).name : "";
}

/// Whether a GPU can run an op that gives this dtype, if it handles those of the operands.
inline bool has_device_kernel(const OpDef& def, DType dtype) {
  if (type_name(dtype).empty()) return false;
  if (def.kind == OpKind::View) return true;
  const bool is_wide_real = dtype == DType::Float32 || dtype == DType::Float64;
  if (def.device.kind >= DeviceKind::Convolution) return is_wide_real;
  return def.device.exists() && (def.device.kind != DeviceKind::Scatter || dtype_size(dtype) >= 4);
}

inline void require_device_kernel(const OpDef& def, DType dtype) {
  if (!has_device_kernel(def, dtype))
    fail(Code::Unimplemented, "there is no GPU kernel of ", def.type, " for ", dtype);
}

inline std::string prelude() {
  return text(scalar_prelude, loop_prelude, call_prelude, complex_prelude, image_prelude, random_prelude);
}

}  // namespace fuseflow::detail::gpu
