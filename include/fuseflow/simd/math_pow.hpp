// Powers and reciprocal square roots of Packs.

#include <cmath>
#include <limits>

#include "fuseflow/simd/math_exp.hpp"

namespace FUSEFLOW_KERNELS {

/// By repeated squaring. It wraps, and takes a negative exponent for 0.
template <Integer T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_pow(Pack<T, N> x, Pack<T, N> y) {
  Pack<T, N> power = 1;
  for (y = at_least(y, 0); (y != 0).any(); y = y >> 1) {
    power = choose((y & 1) != 0, power * x, power);
    x = x * x;
  }
  return power;
}

/// `x^y` for `x >= 0` as doubles, to the 33 bits that it takes to round nearly always to the right float.
struct PowerForFloats {
  template <class P>
  FUSEFLOW_INLINE P operator()(P x, P y) const {
    const auto [offset, exponent] = binade_of<double>(x);
    const auto s = offset / (offset + 2);
    const auto series = polynomial(s * s, 2.8853900818360794, 0.9617966217233793, 0.5770923464376023,
                                   0.4112062951799086, 0.3483927343243454);
    const auto log2 = at_most(at_least(y * pack_fma(s, series, exponent), -200), 200);
    const auto [n, bits] = nearest_whole<exponent_bias<double>>(log2, 1.0);
    const auto mantissa = polynomial(log2 - n, 1.0, 0.6931471807045508, 0.2402265106655664,
                                     0.055504103658987725, 0.009618038132826285, 0.0013333935153224926,
                                     0.00015466756044150228, 1.5196129054995919e-05);
    return mantissa * power_of_two<double>(bits);
  }
};

template <class P>
FUSEFLOW_INLINE P float_power(P x, P y) {
  const P size = pack_abs(x);
  P power = through_doubles(PowerForFloats{}, choose(y == 0, P(1), size), y);
  if ((~(is_positive_normal(x) & (pack_abs(y) <= largest_finite<float>))).any()) {
    const auto whole = pack_round<Rounding::HalfToEven>(y) == y;
    const auto odd = whole & (pack_round<Rounding::HalfToEven>(y * 0.5f) != y * 0.5f);
    power = choose(odd, times_sign(power, x), power);
    power = choose((x < 0) & (size <= largest_finite<float>)&~whole,
                   from_special_bits<float>(nan_bits<float>), power);
    power = choose((y == 0) | (x == 1) | ((size == 1) & pack_is_inf(y)), P(1), power);
  }
  return power;
}

/// As `std::pow`. Squares and cubes are products, which is all that is left of it when `y` is a literal.
template <Real T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_pow(Pack<T, N> x, Pack<T, N> y) {
  const auto general = (y != 2) & (y != 3);
  // A power that is not asked for must not overflow.
  const auto base = choose(general, Pack<T, N>(1), x);
  const auto product = base * base * choose(y == 3, x, 1);
  if (!general.any()) return product;
  // Without fused multiply-add, the C library's tables beat the polynomials.
  if constexpr (is_float<T> && FUSEFLOW_FMA) {
    return choose(general, resized<N>(float_power(widened(x), widened(y))), product);
  } else {
    return choose(general, each_lane([](T a, T b) { return std::pow(a, b); }, x, y), product);
  }
}

/// `1 / sqrt(x)`. For floats on x86, refining the machine's estimate is faster.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_rsqrt(Pack<T, N> given) {
#if FUSEFLOW_X86
  if constexpr (is_float<T>) {
    const auto x = widened(given);
#if FUSEFLOW_REGISTER_BYTES == 64
    const Register<T> estimate(_mm512_rsqrt14_ps(x.v));
    const auto error = pack_fma(-(x * estimate), estimate, 1);
    // The estimate is exact at zero and infinity, where the error is NaN.
    return resized<N>(choose(error == error, pack_fma(estimate * error, 0.5f, estimate), estimate));
#else
    const Register<T> estimate(FUSEFLOW_INTRINSIC(rsqrt_ps)(x.v));
    const auto error = pack_fma(-(x * estimate), estimate, 1);
    const auto refined = pack_fma(estimate * error, polynomial(error, 0.5f, 0.375f), estimate);
    const auto failed = ~(pack_abs(error) < 1);  // The estimate takes denormals for zero.
    if (failed.any()) [[unlikely]] {
      return resized<N>(choose(failed, 1 / pack_sqrt(x), refined));
    }
    return resized<N>(refined);
#endif
  }
#endif
  return 1 / pack_sqrt(given);
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math_pow.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
