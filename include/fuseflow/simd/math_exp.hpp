// Exponentials and logarithms of Packs, and the functions built on them.
//
// Eigen's packet functions mishandle infinities or denormals in one version or another, so these are our
// own. Each polynomial is a minimax fit, for relative error, on the stated interval. No lane's result
// depends on the other lanes.

#include <limits>

#include "fuseflow/simd/math.hpp"

namespace FUSEFLOW_KERNELS {

template <class T>
inline constexpr T ln2 = static_cast<T>(0.6931471805599453);

template <class T>
inline constexpr T log2e = static_cast<T>(1.4426950408889634);

template <class T>
inline constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;

/// The real whose biased exponent is in the low bits.
template <class T>
FUSEFLOW_INLINE Register<T> power_of_two(Register<SignedOfSize<sizeof(T)>> bits) {
  return reinterpret<T>(bits << fraction_bits<T>);
}

/// `x - n ln 2` for a whole number `n`. The first part of ln 2 is short, so that its product is exact.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> minus_ln2_times(Pack<T, N> x, Pack<T, N> n) {
  if constexpr (is_float<T>) {
    return pack_fma(n, -0x1.7f7d1cp-20f, pack_fma(n, -0x1.62e4p-1f, x));
  } else {
    return pack_fma(n, 0x1.8432a1b0e2634p-43, pack_fma(n, -0x1.62e42fefa4p-1, x));
  }
}

/// `exp(r) - 1` for `|r| <= ln(2) / 2`.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> expm1_near_zero(Pack<T, N> r) {
  if constexpr (is_float<T>) {
    return pack_fma(
        r * r, paired_polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366272f, 0.0013870691f), r);
  } else {
    return pack_fma(r * r,
                    paired_polynomial(r, 0.5000000000000006, 0.1666666666666664, 0.041666666666575716,
                                      0.008333333333364666, 0.0013888888931630292, 0.00019841269761936874,
                                      2.480150528795761e-05, 2.755737581376654e-06, 2.762602473170531e-07,
                                      2.5062328976237098e-08),
                    r);
  }
}

/// `exp(r)` on the same interval.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> exp_near_zero(Pack<T, N> r) {
  if constexpr (is_float<T>) {
    return polynomial(r, 1.f, 0.9999997f, 0.49999148f, 0.16667649f, 0.041898247f, 0.008289682f);
  } else {
    return expm1_near_zero(r) + 1;
  }
}

/// Beyond these, `exp` is zero and infinite.
template <class T>
inline constexpr T exp_floor = is_float<T> ? -104 : -746;
template <class T>
inline constexpr T exp_ceiling = is_float<T> ? 89 : 710;

/// `x 2^n`, where `n` and its `bits` are from `nearest_whole` with twice the bias.
template <class T>
FUSEFLOW_INLINE Register<T> times_power_of_two(Register<T> x, [[maybe_unused]] Register<T> n,
                                               [[maybe_unused]] Register<SignedOfSize<sizeof(T)>> bits) {
#if FUSEFLOW_REGISTER_BYTES == 64
  if constexpr (is_float<T>) {
    return Register<T>(_mm512_scalef_ps(x.v, n.v));
  } else {
    return Register<T>(_mm512_scalef_pd(x.v, n.v));
  }
#else
  // 2^n comes as two factors, since it may itself be out of range.
  const auto half = unsigned_shift(bits, 1);
  return as_rounded(x * power_of_two<T>(half)) * power_of_two<T>(bits - half);
#endif
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_exp(Pack<T, N> given) {
  // Processors are slow to underflow, as every masked score of a softmax would. So the floor is where the
  // factors of 2^n are themselves zero.
  const auto x = at_most(at_least(widened(given), is_float<T> ? -176 : -1418), exp_ceiling<T>);
  const auto [n, bits] = nearest_whole<2 * exponent_bias<T>>(x, log2e<T>);
  auto mantissa = exp_near_zero(minus_ln2_times(x, n));
  if constexpr (register_bytes == 64) mantissa = choose(x <= exp_floor<T>, Register<T>(0), mantissa);
  return resized<N>(times_power_of_two<T>(mantissa, n, bits));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_expm1(Pack<T, N> given) {
  const auto x = at_most(at_least(widened(given), -40), exp_ceiling<T>);
  // Half of the result comes first, since 2^n may overflow where the result does not.
  const auto [n, bits] = nearest_whole<exponent_bias<T> - 1>(x, log2e<T>);
  const auto half_scale = power_of_two<T>(bits);
  const auto excess = expm1_near_zero(minus_ln2_times(x, n));
  const auto half = pack_fma(half_scale, excess, half_scale - 0.5);
  return resized<N>(choose(pack_abs(x) < std::numeric_limits<T>::epsilon() / 4, x, half + half));
}

/// As `t / (t + 2)` with `t = expm1(2 |x|)`, which neither cancels near 0 nor passes 1.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_tanh(Pack<T, N> given) {
  const auto x = widened(given);
  const auto size = at_most(pack_abs(x), is_float<T> ? 10 : 20);
  const auto [n, bits] = nearest_whole<exponent_bias<T>>(size, 2 * log2e<T>);
  const auto scale = power_of_two<T>(bits);
  // One part of ln 2 is enough, as tanh flattens faster than the error grows.
  const auto excess = expm1_near_zero(pack_fma(n, -ln2<T>, size + size));
  const auto t = pack_fma(scale, excess, scale - 1);
  return resized<N>(times_sign(t / (t + 2), x));
}

/// As `1 / (1 + e)` or `e / (1 + e)` with `e = exp(-|x|)`. Scaling both sides by 2^64 keeps `e` normal.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_sigmoid(Pack<T, N> given) {
  constexpr T one = 0x1p64;
  const auto x = widened(given);
  const auto minus_abs = reinterpret<T>(bits_of(x) | sign_bit<T>);
  const auto power = at_least(minus_abs, exp_floor<T>);
  const auto [n, bits] = nearest_whole<exponent_bias<T> + 64>(power, log2e<T>);
  const auto e = exp_near_zero(minus_ln2_times(power, n)) * power_of_two<T>(bits);
  return resized<N>(choose(x < 0, e, one) / (e + one));
}

/// A number as `(1 + offset) 2^exponent`, with `offset` in [-1/4, 1/2). For a number that is not positive
/// and finite, the two still add up to its logarithm.
template <class T>
struct Binade {
  Register<T> offset;
  Register<T> exponent;
};

#if FUSEFLOW_REGISTER_BYTES == 64

template <class T>
FUSEFLOW_INLINE Binade<T> binade_of(Register<T> x) {
  using P = Register<T>;
  if constexpr (is_float<T>) {
    const P mantissa(_mm512_maskz_getmant_ps(0xffff, x.v, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan));
    return {mantissa - 1, P(_mm512_getexp_ps(x.v)) - P(_mm512_getexp_ps(mantissa.v))};
  } else {
    const P mantissa(_mm512_maskz_getmant_pd(0xff, x.v, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan));
    return {mantissa - 1, P(_mm512_getexp_pd(x.v)) - P(_mm512_getexp_pd(mantissa.v))};
  }
}

#else

template <class T>
FUSEFLOW_INLINE Binade<T> binade_of_normal(Register<T> x) {
  using P = Register<T>;
  const auto lowest = bits_of(P(0.75));
  const auto bits = bits_of(x) + (bits_of(P(1)) - lowest);
  const auto mantissa = reinterpret<T>((bits & (bits_of(P((std::numeric_limits<T>::min)())) - 1)) + lowest);
  const auto shifted_exponent =
      reinterpret<T>(unsigned_shift(bits, fraction_bits<T>) | bits_of(P(all_whole<T>)));
  return {mantissa - 1, shifted_exponent - (all_whole<T> + exponent_bias<T>)};
}

template <class T>
FUSEFLOW_INLINE Binade<T> binade_of(Register<T> x) {
  using P = Register<T>;
  const auto normal = is_positive_normal(x);
  if (!(~normal).any()) [[likely]] {
    return binade_of_normal<T>(x);
  }
  auto [offset, exponent] =
      binade_of_normal<T>(x * choose(pack_abs(x) < (std::numeric_limits<T>::min)(), P(all_whole<T>), 1));
  exponent = choose(normal, exponent, exponent - fraction_bits<T>);
  const P of_zero = from_special_bits<T>(infinity_bits<T> | sign_bit<T>);
  exponent = choose(x > 0, exponent, choose(x == 0, of_zero, from_special_bits<T>(nan_bits<T>)));
  return {offset, choose(x > largest_finite<T>, x, exponent)};
}

#endif

/// `log(1 + f)` for `f` in [-1/4, 1/2].
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> log1p_near_zero(Pack<T, N> f) {
  if constexpr (is_float<T>) {
    return pack_fma(f * f,
                    paired_polynomial(f, -0.5000006f, 0.3333355f, -0.24993494f, 0.19977106f, -0.16822092f,
                                      0.14983028f, -0.12069941f, 0.054172385f),
                    f);
  } else {
    // It is 2 atanh(s), whose first term 2s equals f - sf.
    const auto s = f / (f + 2);
    const auto series =
        polynomial(s * s, 0.6666666666667271, 0.3999999999616058, 0.28571429395440084, 0.22222138491718682,
                   0.1818635640384231, 0.15250182886094535, 0.15368229399243577);
    return pack_fma(s, pack_fma(s * s, series, -f), f);
  }
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_log(Pack<T, N> x) {
  const auto [offset, exponent] = binade_of<T>(widened(x));
  return resized<N>(pack_fma(exponent, ln2<T>, log1p_near_zero(offset)));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_log1p(Pack<T, N> given) {
  const auto x = widened(given);
  const auto sum = x + 1;
  const auto lost = choose(is_positive_normal(sum), (x - (sum - 1)) / sum, 0);
  return resized<N>(choose(sum == 1, x, pack_log(sum) + lost));
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math_exp.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
