// The error functions of Packs. For `erf` of floats, each polynomial is a minimax fit. The usual single
// rational function is not used, as its rounding errors reach 7 ulps.

#include "fuseflow/simd/math_exp.hpp"

namespace FUSEFLOW_KERNELS {

#if FUSEFLOW_REGISTER_BYTES == 64

inline constexpr float erf_spacing = 17.f / 64;

/// Entry [k][i] is the coefficient of `(x - i erf_spacing)^k`. A row is one register.
alignas(64) inline constexpr float erf_pieces[6][16] = {
    {0.0f, 0.29282323f, 0.54752845f, 0.740237f, 0.8670583f, 0.93965334f, 0.9757977f, 0.9914503f, 0.997346f,
     0.9992774f, 0.9998277f, 0.99996406f, 0.99999344f, 0.999999f, 0.9999999f, 1.0f},
    {1.1283792f, 1.0515082f, 0.850914f, 0.5979623f, 0.36490288f, 0.1933731f, 0.08898772f, 0.03556145f,
     0.01234082f, 0.0037189808f, 0.0009732381f, 0.0002211717f, 4.3647087e-05f, 7.4799086e-06f, 1.1131472e-06f,
     0.0f},
    {-1.3850631e-05f, -0.27929473f, -0.45204177f, -0.4765036f, -0.38771424f, -0.25682017f, -0.14182355f,
     -0.06613246f, -0.02622996f, -0.008899815f, -0.0025785223f, -0.00064435555f, -0.00013620962f,
     -3.892247e-05f, -1.5627234e-05f, 0.0f},
    {-0.37561414f, -0.3010009f, -0.1235598f, 0.05381402f, 0.1529922f, 0.16293994f, 0.12102757f, 0.07011021f,
     0.033037696f, 0.012929801f, 0.004253379f, 0.0011850183f, 0.00028105837f, 5.695579e-05f, 9.888426e-06f,
     0.0f},
    {-0.00602902f, 0.13167034f, 0.18232128f, 0.13715696f, 0.04842347f, -0.022394886f, -0.048925165f,
     -0.042470325f, -0.02607014f, -0.012031453f, -0.0051992787f, -0.001639342f, -0.0005722828f, 0.0006471804f,
     0.00063068134f, 0.0f},
    {0.13461788f, 0.07358832f, -0.0007952783f, -0.059185486f, -0.065972f, -0.036965407f, -0.005170147f,
     0.010946157f, 0.01244711f, 0.008073575f, 0.0038283707f, 0.0014286991f, 0.0004334241f, 0.00010881238f,
     2.2855362e-05f, 0.0f}};

/// For `x` in [0, 4].
FUSEFLOW_INLINE auto bounded_erf(auto x) {
  const auto piece = nearest_whole<0>(x, 1 / erf_spacing);
  const auto r = pack_fma(piece.value, -erf_spacing, x);
  const auto index = __builtin_bit_cast(__m512i, piece.bits.v);
  decltype(x) sum(_mm512_permutexvar_ps(index, _mm512_load_ps(erf_pieces[5])));
  FUSEFLOW_UNROLL(5)
  for (int power = 4; power >= 0; --power) {
    sum = pack_fma(sum, r, decltype(x)(_mm512_permutexvar_ps(index, _mm512_load_ps(erf_pieces[power]))));
  }
  return sum;
}

#else

/// For `x` in [0, 4]. From 7/8 on, the fit is to the eighth root of erfc, which is much smoother.
FUSEFLOW_INLINE auto bounded_erf(auto x) {
  const auto inner = x * polynomial(x * x, 1.1283791f, -0.37612215f, 0.11278919f, -0.026661295f,
                                    0.0048368378f, -0.0005178164f);
  const auto eighth_root = polynomial(x, 1.0005832f, -0.14406802f, -0.06301917f, -0.0100446325f, 0.012318567f,
                                      -0.002325748f, 0.00013602483f);
  const auto fourth_root = eighth_root * eighth_root;
  const auto root = fourth_root * fourth_root;
  return choose(x < 0.875f, inner, pack_fma(-root, root, 1));
}

#endif

/// `(1 + 2x) exp(x^2) erfc(x) - 1` for `x >= 0`, which is small and smooth. These polynomials interpolate at
/// Chebyshev's points.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> scaled_erfc(Pack<T, N> x) {
  if constexpr (is_float<T>) {
    return paired_polynomial(pack_fma(x / (x + 2), 2, -1), 0.27697837f, -0.09276395f, -0.16603042f,
                             0.16405506f, -0.054214075f, -0.00806145f, 0.008663137f, 0.0013282917f,
                             -0.0012623772f, -0.00042332226f);
  } else {
    return polynomial(
        pack_fma(x / (x + 3), 2, -1), 0.25300805826972966, -0.13562110612458067, -0.047562294353446846,
        0.12964515870270404, -0.11927366341550479, 0.06830802734585574, -0.023770514914689324,
        0.002529391787439232, 0.001888690316398722, -0.0007798320304284554, -0.00010515951430802023,
        0.00012509811046590528, 4.948225243188312e-06, -2.0096488951806807e-05, -7.277331693189205e-07,
        3.4636901087184284e-06, 3.491325343220638e-07, -6.045980671336693e-07, -1.3114298770307867e-07,
        9.156244231434985e-08, 3.2852433981759875e-08, -8.405721805214884e-09, -4.170967813794829e-09);
  }
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_erfc(Pack<T, N> given) {
  constexpr SignedOfSize<sizeof(T)> low_half = (1 << (fraction_bits<T> / 2 + 1)) - 1;
  const auto x = widened(given);
  const auto size = at_most(pack_abs(x), is_float<T> ? 10.25 : 27.3);
  // `exp` would magnify the error of a rounded square, and that of `high` is exact.
  const auto high = reinterpret<T>(bits_of(size) & ~low_half);
  const auto [n, bits] = nearest_whole<2 * exponent_bias<T>>(size * size, -log2e<T>);
  const auto excess = expm1_near_zero(pack_fma(high - size, high + size, minus_ln2_times(-high * high, n)));
  const auto scaled = scaled_erfc(size);
  const auto mantissa = (pack_fma(excess, scaled, excess + scaled) + 1) / pack_fma(size, 2, 1);
  const auto tail = times_power_of_two<T>(mantissa, n, bits);
  return resized<N>(choose(x < 0, 2 - tail, tail));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_erf(Pack<T, N> given) {
  const auto x = widened(given);
  if constexpr (is_float<T>) {
    return resized<N>(times_sign(bounded_erf(at_most(pack_abs(x), 4)), x));
  } else {
    const auto size = at_most(pack_abs(x), 6);
    const auto inner = pack_fma(
        size,
        paired_polynomial(size * size, 0.12837916709551256, -0.37612638903183543, 0.11283791670945006,
                          -0.02686617064323777, 0.0052239776071164225, -0.0008548325975389692,
                          0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
                          -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10),
        size);
    return resized<N>(times_sign(choose(size < 1, inner, 1 - pack_erfc(size)), x));
  }
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math_erf.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
