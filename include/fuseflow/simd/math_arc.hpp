// The inverse trigonometric functions of Packs. Each polynomial interpolates at Chebyshev's points.

#include "fuseflow/simd/math.hpp"

namespace FUSEFLOW_KERNELS {

template <class T>
inline constexpr T right_angle = static_cast<T>(1.5707963267948966);

/// `atan(t)` for `t` in [0, 1].
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> atan_of_fraction(Pack<T, N> t) {
  const auto z = t * t;
  if constexpr (is_float<T>) {
    return pack_fma(t * z,
                    polynomial(z, -0.3333333f, 0.1999974f, -0.14278568f, 0.110337645f, -0.0865688f,
                               0.06250169f, -0.03587154f, 0.013507771f, -0.0023869972f),
                    t);
  } else {
    return pack_fma(t * z,
                    paired_polynomial(z, -0.3333333333333333, 0.19999999999999554, -0.14285714285648404,
                                      0.11111111107234799, -0.09090908969557403, 0.07692305354678655,
                                      -0.06666636435777692, 0.05882074956371294, -0.05261265735709454,
                                      0.04752086773576656, -0.04308119655330471, 0.03872640214042632,
                                      -0.033750132001619734, 0.027567942297344678, -0.020238706986393514,
                                      0.012756172907694298, -0.006575683344151699, 0.002622977891906089,
                                      -0.0007518472526973822, 0.0001368724853148122, -1.1832505417555692e-05),
                    t);
  }
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_atan2(Pack<T, N> given_y, Pack<T, N> given_x) {
  const auto x = widened(given_x), y = widened(given_y);
  const auto run = pack_abs(x), rise = pack_abs(y);
  const auto is_steep = rise > run;
  // Two zeros or two infinities have an angle, but no quotient.
  const auto is_diagonal = rise == run;
  const auto shorter = choose(is_diagonal, convert<T>(run != 0), choose(is_steep, run, rise));
  const auto angle = atan_of_fraction(shorter / made_harmless(choose(is_steep, rise, run), is_diagonal, 1));
  const auto to_the_right = choose(is_steep, right_angle<T> - angle, angle);
  return resized<N>(times_sign(choose(bits_of(x) < 0, 2 * right_angle<T> - to_the_right, to_the_right), y));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_atan(Pack<T, N> given) {
  const auto x = widened(given);
  const auto size = pack_abs(x);
  const auto angle = atan_of_fraction(at_most(size, 1) / at_least(size, 1));
  return resized<N>(times_sign(choose(size > 1, right_angle<T> - angle, angle), x));
}

/// Up to `|x| = 1/2`, `angle` is `asin(|x|)`. Beyond, where that is too steep for a polynomial, it is half of
/// `acos(|x|)`.
template <class T>
struct Arc {
  FUSEFLOW_INLINE explicit Arc(Register<T> x) : is_halved(pack_abs(x) > 0.5) {
    const auto z = choose(is_halved, (1 - pack_abs(x)) * 0.5, x * x);
    const auto sine = choose(is_halved, pack_sqrt(z), pack_abs(x));
    if constexpr (is_float<T>) {
      angle = pack_fma(
          sine * z, polynomial(z, 0.16666673f, 0.07498855f, 0.04500138f, 0.026554542f, 0.038085025f), sine);
    } else {
      angle = pack_fma(sine * z,
                       paired_polynomial(z, 0.1666666666666665, 0.07500000000020764, 0.044642857103423646,
                                         0.03038194736709848, 0.02237204763174451, 0.017355259955786323,
                                         0.013929652902326633, 0.011875494382636922, 0.0078029494773533175,
                                         0.01603551434914882, -0.010749050339697808, 0.028169218060881414),
                       sine);
    }
  }

  typename Register<T>::Mask is_halved;
  Register<T> angle;
};

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_asin(Pack<T, N> given) {
  const auto x = widened(given);
  const auto [is_halved, angle] = Arc<T>(x);
  return resized<N>(times_sign(choose(is_halved, right_angle<T> - (angle + angle), angle), x));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_acos(Pack<T, N> given) {
  const auto x = widened(given);
  const auto [is_halved, angle] = Arc<T>(x);
  const auto doubled = angle + angle;
  return resized<N>(choose(is_halved, choose(x < 0, 2 * right_angle<T> - doubled, doubled),
                           right_angle<T> - times_sign(angle, x)));
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math_arc.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
