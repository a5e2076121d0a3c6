// Tests for NaN and infinity that go by the bits. Those of <cmath> fold to constants under -ffast-math, and
// the linker may then give that copy to every file.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "fuseflow/core/dtype.hpp"

namespace fuseflow::detail {

/// Negative for a finite number, 0 for an infinity, and positive for NaN.
template <Real T>
std::int64_t beyond_infinity(const T& value) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  auto bits = __builtin_bit_cast(Bits, value);
  asm("" : "+r"(bits));  // Hides where the bits came from.
  return (bits & (std::numeric_limits<Bits>::max)()) - (sizeof(T) == 4 ? 0x7f800000 : 0x7ff0000000000000);
}

bool is_finite_number(const Real auto& value) { return beyond_infinity(value) < 0; }
bool is_infinite_number(const Real auto& value) { return beyond_infinity(value) == 0; }
bool is_not_a_number(const Real auto& value) { return beyond_infinity(value) > 0; }

}  // namespace fuseflow::detail
