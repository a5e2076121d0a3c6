// Shifts and division of Packs of integers, for which machines have few instructions or none.

#include <cstdint>
#include <type_traits>

#include "fuseflow/simd/math.hpp"

namespace FUSEFLOW_KERNELS {

/// Shifts every lane by the same distance, which is below the width of T.
template <Shift Direction, class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_shift(Pack<T, N> x, int bits) {
  const auto all = resized<(Pack<T, N>::is_few_bytes ? 16 : N)>(x);
  return resized<N>(Direction == Shift::Left ? all << bits : all >> bits);
}

/// Shifts each lane by a distance of its own, which is below the width of T.
template <Shift Direction, class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_shift(Pack<T, N> x, Pack<T, N> bits) {
  if constexpr (FUSEFLOW_X86 && sizeof(T) < (register_bytes == 64 ? 2 : 4)) {
    // There is no instruction for lanes this narrow, so each bit of the distance takes a step.
    FUSEFLOW_UNROLL(4)
    for (int step = 4 * sizeof(T); step > 0; step /= 2)
      x = Pack<T, N>((bits & step).v == 0 ? x.v : pack_shift<Direction>(x, step).v);
    return x;
  } else if constexpr (Direction == Shift::Left) {
    using Unsigned = std::make_unsigned_t<T>;
    return reinterpret<T>(Pack<Unsigned, N>(reinterpret<Unsigned>(x).v << reinterpret<Unsigned>(bits).v));
  } else {
    return Pack<T, N>(x.v >> bits.v);
  }
}

/// Divides as reals of twice the width or more, in which the quotient truncates to the right integer.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> quotient_through_reals(Pack<T, N> x, Pack<T, N> y) {
  using R = std::conditional_t<sizeof(T) == 4, double, float>;
  if constexpr (N > full_lanes<R>) {
    const auto low = quotient_through_reals(resized<N / 2>(x), resized<N / 2>(y));
    const auto high = quotient_through_reals(resized<N / 2, N / 2>(x), resized<N / 2, N / 2>(y));
    return spliced<0>(low, high, std::make_integer_sequence<int, N>{});
  } else {
    return Pack<T, N>(convert_lanes<T, N, R>((convert<R>(x) / convert<R>(y)).v));
  }
}

/// Division toward zero that never traps: the lowest value over -1 wraps, and x / 0 is x.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_quotient(Pack<T, N> x, Pack<T, N> y) {
  if constexpr (std::is_signed_v<T>) {
    x = choose(y == -1, -x, x);
    y = choose(y == -1, Pack<T, N>(1), y);
  }
  // The compiler divides by a literal with a multiplication and a shift.
  const T first = y[0];
  if (__builtin_constant_p(first)) return x / choose(y == 0, Pack<T, N>(1), y);
  y = made_harmless(y, y == 0, 1);
  if constexpr (sizeof(T) <= 4) {
    return quotient_through_reals(x, y);
  } else {
    return x / y;
  }
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/integer.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
