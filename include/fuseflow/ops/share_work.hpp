// Spreads an op's own loop over threads, and stops it at a deadline.
#pragma once

#include <cstdint>

#include "fuseflow/ops/own_loops.hpp"

namespace fuseflow::detail {

/// Calls `body(first, last)` on ranges that together cover `count` items of about `cycles` each.
inline void share_work(const Call& call, std::int64_t count, double cycles, const auto& body) {
  const std::int64_t tasks = lesser(call.workers.tasks_for(cycles * static_cast<double>(count)), count);
  constexpr double cycles_between_checks = 1e7;
  const auto stretch = static_cast<std::int64_t>(cycles_between_checks / (cycles + 1)) + 1;
  call.workers.parallel_for(tasks, [&](std::int64_t task) {
    const std::int64_t last = count * (task + 1) / tasks;
    for (std::int64_t first = count * task / tasks; first < last && !call.workers.is_overdue();
         first += stretch)
      body(first, lesser(first + stretch, last));
  });
}

}  // namespace fuseflow::detail
