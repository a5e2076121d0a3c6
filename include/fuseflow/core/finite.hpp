// Tests for NaN and infinity that go by the bits. Those of <cmath> fold to constants under -ffast-math, and the
// linker may then give that copy to every file.
#pragma once

#include <cstdint>
#include <limits>

namespace fuseflow::detail {

/// Negative for a finite number, 0 for an infinity, and positive for NaN.
inline std::int64_t beyond_infinity(const double& value) {
  auto bits = __builtin_bit_cast(std::int64_t, value);
  asm("" : "+r"(bits));  // Hides where the bits came from.
  return (bits & (std::numeric_limits<std::int64_t>::max)()) - 0x7ff0000000000000;
}

inline bool is_finite_number(const double& value) { return beyond_infinity(value) < 0; }
inline bool is_infinite_number(const double& value) { return beyond_infinity(value) == 0; }
inline bool is_not_a_number(const double& value) { return beyond_infinity(value) > 0; }

}  // namespace fuseflow::detail
