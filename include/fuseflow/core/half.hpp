// The two 16-bit floating-point types. They only store values: arithmetic on them is done in float.
#pragma once

#include <cstdint>
#include <type_traits>

namespace fuseflow {

/// IEEE binary16. Conversion to it rounds to nearest, ties to even.
struct Half {
  static constexpr float largest = 0x1.ffcp15F;

  Half() = default;

  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr explicit Half(T number) {
    const auto value = __builtin_bit_cast(std::uint32_t, static_cast<float>(number));
    const std::uint32_t size = value & 0x7fffffffU;
    std::uint32_t rounded = 0;
    if (size >= 0x47800000U) {
      rounded = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (size < 0x38800000U) {
      // The result is denormal. It is rounded with integers, as the program may have changed the rounding
      // mode.
      const std::uint32_t dropped = size < 0x32800000U ? 25 : 126 - (size >> 23);
      const std::uint32_t digits = (size & 0x7fffffU) | 0x800000U;
      rounded = (digits + (1U << (dropped - 1)) - 1 + (digits >> dropped & 1U)) >> dropped;
    } else {
      rounded = (size - 0x38000000U + 0xfffU + (size >> 13 & 1U)) >> 13;
    }
    bits = static_cast<std::uint16_t>((value >> 16 & 0x8000U) | rounded);
  }

  constexpr operator float() const {
    const std::uint32_t size = bits & 0x7fffU;
    const float magnitude =
        size < 0x400U
            ? static_cast<float>(size) * 0x1p-24F
            : __builtin_bit_cast(float, (size << 13) + (size >= 0x7c00U ? 0x70000000U : 0x38000000U));
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }

  std::uint16_t bits;
};

/// The upper half of a float. Conversion to it rounds to nearest, ties to even.
struct BFloat16 {
  static constexpr float largest = 0x1.fep127F;

  BFloat16() = default;

  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr explicit BFloat16(T number) {
    const auto value = __builtin_bit_cast(std::uint32_t, static_cast<float>(number));
    const bool is_nan = (value & 0x7fffffffU) > 0x7f800000U;
    bits =
        static_cast<std::uint16_t>((is_nan ? value | 0x400000U : value + 0x7fffU + (value >> 16 & 1U)) >> 16);
  }

  constexpr operator float() const { return __builtin_bit_cast(float, std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

}  // namespace fuseflow
