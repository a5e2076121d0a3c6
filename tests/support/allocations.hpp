// Counts what the test program takes from the heap through operator new.
#pragma once

#include <cstdint>

namespace support {

std::int64_t allocation_count();
std::int64_t live_bytes();

std::int64_t allocations_during(const auto& action) {
  const std::int64_t before = allocation_count();
  action();
  return allocation_count() - before;
}

}  // namespace support
