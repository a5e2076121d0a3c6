// The variants of SIMD functions that ops choose among.
#pragma once

#include <cstdint>

namespace fuseflow::detail {

/// The numbers are those of x86's rounding instructions.
enum class Rounding : std::uint8_t { HalfToEven = 0, Down = 1, Up = 2, TowardZero = 3 };

enum class Shift : std::uint8_t { Left, Right };

}  // namespace fuseflow::detail
