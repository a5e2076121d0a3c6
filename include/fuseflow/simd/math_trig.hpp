// Sines, cosines and tangents of Packs.

#include <cmath>

#include "fuseflow/simd/math.hpp"

namespace FUSEFLOW_KERNELS {

/// An angle as a number of quarter turns, in the low bits of `quarters`, and a rest in [-pi/4, pi/4].
template <class T>
struct ReducedAngle {
  using P = Register<T>;

  /// The reduction is accurate up to here.
  static constexpr T limit = is_float<T> ? 0x1p17 : 0x1p20;

  // Pi/2 comes in parts whose products are exact: inside a fused multiply-add, or as doubles of 33 bits.
  FUSEFLOW_INLINE explicit ReducedAngle(P x) {
    const auto [n, bits] = nearest_whole<0>(x, static_cast<T>(0.6366197723675814));
    const auto minus = [](auto angle, auto turns, auto... parts) {
      ((angle = pack_fma(turns, -parts, angle)), ...);
      return angle;
    };
    quarters = bits;
    if constexpr (is_float<T> && FUSEFLOW_FMA) {
      rest = minus(x, n, 0x1.921fb6p+0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f);
    } else if constexpr (is_float<T>) {
      rest = through_doubles(
          [&](auto angle, auto turns) { return minus(angle, turns, 0x1.921fb544p+0, 0x1.0b4611a626331p-34); },
          x, n);
    } else {
      rest = minus(x, n, 0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104);
    }
  }

  FUSEFLOW_INLINE P sin_of_rest() const {
    const P z = rest * rest;
    if constexpr (is_float<T>) {
      return pack_fma(rest * z, polynomial(z, -0.16666655f, 0.00833219f, -0.00019518408f), rest);
    } else {
      return pack_fma(rest * z,
                      polynomial(z, -0.16666666666666632, 0.008333333333322455, -0.00019841269829813464,
                                 2.755731368760488e-06, -2.5050756721149848e-08, 1.5896682324437451e-10),
                      rest);
    }
  }

  FUSEFLOW_INLINE P cos_of_rest() const {
    if constexpr (is_float<T>) {
      return polynomial(rest * rest, 1.f, -0.5f, 0.041666646f, -0.001388731f, 2.4432327e-05f);
    } else {
      return polynomial(rest * rest, 1.0, -0.5, 0.041666666666666595, -0.0013888888888873307,
                        2.480158728896526e-05, -2.7557314203098615e-07, 2.0875703143483388e-09,
                        -1.1358617268044641e-11);
    }
  }

  /// The sine of the angle that is `further` quarter turns on.
  FUSEFLOW_INLINE P sin(int further) const {
    const auto quadrant = quarters + further;
    const P sign = reinterpret<T>(quadrant << (8 * int{sizeof(T)} - 2));
    return times_sign(choose((quadrant & 1) == 0, sin_of_rest(), cos_of_rest()), sign);
  }

  FUSEFLOW_INLINE P tan() const {
    const auto even = (quarters & 1) == 0;
    return choose(even, sin_of_rest(), -cos_of_rest()) / choose(even, cos_of_rest(), sin_of_rest());
  }

  Register<SignedOfSize<sizeof(T)>> quarters;
  P rest;
};

/// `reduced(angle)`, but the scalar function `f` in the lanes whose angles are too large to reduce.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> of_angle(Pack<T, N> given, auto reduced, auto f) {
  const auto angle = widened(given);
  const auto large = pack_abs(angle) > ReducedAngle<T>::limit;
  auto moderate = angle;
  if (large.any()) [[unlikely]] {
    moderate = choose(large, Register<T>(0), angle);  // Their powers would overflow.
  }
  const auto result = reduced(moderate);
  if (large.any()) [[unlikely]] {
    return resized<N>(choose(large, each_lane(f, angle), result));
  }
  return resized<N>(result);
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_sin(Pack<T, N> x) {
  return of_angle(
      x, [](auto angle) { return times_sign(ReducedAngle<T>(pack_abs(angle)).sin(0), angle); },
      [](T lane) { return std::sin(lane); });
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_cos(Pack<T, N> x) {
  return of_angle(
      x, [](auto angle) { return ReducedAngle<T>(angle).sin(1); }, [](T lane) { return std::cos(lane); });
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_tan(Pack<T, N> x) {
  return of_angle(
      x, [](auto angle) { return times_sign(ReducedAngle<T>(pack_abs(angle)).tan(), angle); },
      [](T lane) { return std::tan(lane); });
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math_trig.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
