// Counts what the test program takes from the heap through operator new.
#pragma once

#include <cstdint>

namespace support {

std::int64_t allocation_count();
std::int64_t bytes_allocated();
std::int64_t live_bytes();

/// Makes one allocation fail, on whatever thread: the next for 1, and none for 0. Returns whether the last
/// one that was asked for has yet to happen.
bool fail_allocation(std::int64_t number);

std::int64_t allocations_during(const auto& action) {
  const std::int64_t before = allocation_count();
  action();
  return allocation_count() - before;
}

}  // namespace support
