// What the loops of the catalogue's ops share.
#pragma once

#include <cstdint>

#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail {

/// Starts the result of an op that `overwrites`.
inline void copy_first_operand(const Call& call) {
  if (call.output.data != call.inputs[0].data)
    move_bytes(call.output.data, call.inputs[0].data, bytes_from(call.output, 0));
}

/// Writes an element of int32 or int64.
inline void set_integer(const RawView& view, std::int64_t offset, std::int64_t value) {
  if (view.dtype == DType::Int64) {
    view.as<std::int64_t>()[offset] = value;
  } else {
    view.as<std::int32_t>()[offset] = static_cast<std::int32_t>(value);
  }
}

/// Integers wrap, as they do in Packs.
template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (Integer<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) +
                          static_cast<std::uint64_t>(b));  // NOLINT(bugprone-signed-char-misuse)
  } else {
    return static_cast<T>(a + b);
  }
}

template <class T>
T wrapping_product(T a, T b) {
  if constexpr (Integer<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) *
                          static_cast<std::uint64_t>(b));  // NOLINT(bugprone-signed-char-misuse)
  } else {
    return static_cast<T>(a * b);
  }
}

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
