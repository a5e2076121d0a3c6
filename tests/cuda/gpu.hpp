// What the tests that run on both real and simulated GPUs share.
#pragma once

#include <fuseflow/plan/devices.hpp>

#include <string>

namespace support {

inline int gpu_count() {
  for (int count = 0;; ++count) {
    if (!fuseflow::detail::result_of(
            [&] { fuseflow::detail::installed_devices()->check("/gpu:" + std::to_string(count)); }))
      return count;
  }
}

}  // namespace support
