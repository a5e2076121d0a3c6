// The bits of reals, and tests for NaN and infinity that go by them. Those of <cmath> fold to constants under
// -ffast-math, and the linker may then give that copy to every file.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "fuseflow/core/dtype.hpp"

namespace fuseflow::detail {

template <Real T>
using RealBits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

/// The bits of 2 to this power.
template <Real T>
constexpr RealBits<T> power_bits(int exponent) {
  using Limits = std::numeric_limits<T>;
  return RealBits<T>{exponent + Limits::max_exponent - 1} << (Limits::digits - 1);
}

/// As an integer, these are between the bits of finite numbers and those of NaNs.
template <Real T>
inline constexpr RealBits<T> infinity_bits = power_bits<T>(std::numeric_limits<T>::max_exponent);

/// The bits of -0, which -ffast-math does not tell from 0 as a real.
template <Real T>
inline constexpr RealBits<T> sign_bit = (std::numeric_limits<RealBits<T>>::min)();

/// The bits of a magnitude. As integers, they are in the order of the magnitudes, with NaN last.
template <Real T>
FUSEFLOW_INLINE RealBits<T> magnitude_bits(T value) {
  return __builtin_bit_cast(RealBits<T>, value) & ~sign_bit<T>;
}

/// Negative for a finite number, 0 for an infinity, and positive for NaN.
template <Real T>
std::int64_t beyond_infinity(const T& value) {
  auto bits = magnitude_bits(value);
  asm("" : "+r"(bits));  // Hides where the bits came from.
  return bits - infinity_bits<T>;
}

bool is_finite_number(const Real auto& value) { return beyond_infinity(value) < 0; }
bool is_infinite_number(const Real auto& value) { return beyond_infinity(value) == 0; }
bool is_not_a_number(const Real auto& value) { return beyond_infinity(value) > 0; }

}  // namespace fuseflow::detail
