// Packs of 16-bit reals against the scalar conversions.
#include "fuseflow/simd/half.hpp"

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <cstdint>

namespace {

namespace halves = fuseflow::detail;

bool is_same_real(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

TEST_CASE_TEMPLATE("every 16-bit real widens, and the floats around it round, as scalars do", T,
                   fuseflow::Half, fuseflow::BFloat16) {
  constexpr int lanes = halves::full_lanes<float>;
  int wrong = 0;
  for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
    const auto value = std::bit_cast<T>(static_cast<std::uint16_t>(bits));
    wrong += !is_same_real(halves::convert<float>(halves::Pack<T, lanes>(value))[1], value);

    const auto next = std::bit_cast<T>(static_cast<std::uint16_t>(bits + 1));
    const float tie = value / 2 + next / 2;
    for (const float real : {float{value}, tie, std::nextafter(tie, value), std::nextafter(tie, next),
                             std::bit_cast<float>(bits * 0x10001)}) {
      wrong += !is_same_real(halves::convert<T>(halves::Register<float>(real))[1], T(real));
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
