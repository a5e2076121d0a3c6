// Tells a child of `fork` from the process that made an object, whose other threads the child lacks.
#pragma once

#include <pthread.h>

#include <atomic>

#include "fuseflow/core/config.hpp"

namespace fuseflow::detail {

/// How many forks lie between this process and the first that asked.
FUSEFLOW_SHARED inline unsigned fork_depth() noexcept {
  static constinit std::atomic<unsigned> depth = 0;
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { depth.fetch_add(1, std::memory_order_relaxed); });
  return depth.load(std::memory_order_relaxed);
}

}  // namespace fuseflow::detail
