// The functions of Packs that take an instruction or a few, and the parts that longer ones share.

#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/simd/modes.hpp"
#include "fuseflow/simd/pack.hpp"

#if FUSEFLOW_ARM64
#include <arm_neon.h>
#endif

namespace FUSEFLOW_KERNELS {

/// A Pack that fills a register. Intrinsics take only these, so narrower Packs are widened for them.
template <class T>
using Register = Pack<T, full_lanes<T>>;

template <class T>
inline constexpr bool is_float = std::is_same_v<T, float>;

template <class T>
inline constexpr auto nan_bits = infinity_bits<T> | infinity_bits<T> >> 1;

/// Under -ffast-math, clang takes code that passes it around for unreachable.
template <class T>
inline constexpr T infinity = __builtin_bit_cast(T, infinity_bits<T>);

template <class T>
inline constexpr T largest_finite = (std::numeric_limits<T>::max)();

template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;

/// From here up, T has no fractions.
template <class T>
inline constexpr T all_whole = 1 / std::numeric_limits<T>::epsilon();

/// Lanes of `a` followed by `b`, from `First` on, going round again if there are too few.
template <int First, class T, int N, int... Lane>
FUSEFLOW_INLINE Pack<T, sizeof...(Lane)> spliced(Pack<T, N> a, Pack<T, N> b,
                                                 std::integer_sequence<int, Lane...>) {
  return shuffled<((First + Lane) % (2 * N))...>(a, b);
}

/// `Lanes` lanes from `First` on, repeated if there are too few.
template <int Lanes, int First = 0, class T, int N>
FUSEFLOW_INLINE Pack<T, Lanes> resized(Pack<T, N> x) {
  if constexpr (Lanes == N) {
    return x;
  } else if constexpr (FUSEFLOW_OWN_CONVERSIONS && First == 0 && Lanes > 2 * N && sizeof x < 16) {
    // g++ would make a vector more than twice as long on the stack, and wait for that.
    using Word = SignedOfSize<sizeof x>;
    return Pack<T, Lanes>(__builtin_bit_cast(typename Pack<T, Lanes>::Vector,
                                             Pack<Word, Lanes / N>(__builtin_bit_cast(Word, x.v)).v));
  } else if constexpr (FUSEFLOW_OWN_CONVERSIONS && First == 0 && Lanes > 2 * N) {
    return resized<Lanes>(resized<2 * N>(x));
  } else {
    return spliced<First>(x, x, std::make_integer_sequence<int, Lanes>{});
  }
}

template <class T, int N>
FUSEFLOW_INLINE Register<T> widened(Pack<T, N> x) {
  return resized<full_lanes<T>>(x);
}

template <class T, int N>
FUSEFLOW_INLINE Pack<SignedOfSize<sizeof(T)>, N> bits_of(Pack<T, N> x) {
  return reinterpret<SignedOfSize<sizeof(T)>>(x);
}

/// The result of comparing vectors of T: all ones where that holds.
template <class T, int N>
FUSEFLOW_INLINE Pack<SignedOfSize<sizeof(T)>, N> mask_bits(auto comparison) {
  using Bits = Pack<SignedOfSize<sizeof(T)>, N>;
  return Bits(__builtin_bit_cast(typename Bits::Vector, comparison));
}

/// Shifts right, bringing in zeros.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> unsigned_shift(Pack<T, N> x, int bits) {
  return reinterpret<T>(reinterpret<std::make_unsigned_t<T>>(x) >> bits);
}

/// Stops -ffast-math from regrouping the operation that gave `x` with the next.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> as_rounded(Pack<T, N> x) {
  return Pack<T, N>(opaque(x.v));
}

/// An infinity or a NaN in each lane, which is safe under -ffast-math too.
template <class T>
FUSEFLOW_INLINE Register<T> from_special_bits(SignedOfSize<sizeof(T)> bits) {
  using Bits = Register<decltype(bits)>;
  return reinterpret<T>(Bits(opaque(Bits(bits).v)));
}

/// `a * b + c`, rounded once where the machine can.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_fma(Pack<T, N> a, std::type_identity_t<Pack<T, N>> b,
                                    std::type_identity_t<Pack<T, N>> c) {
  if constexpr (N != full_lanes<T>) {
    return resized<N>(pack_fma(widened(a), widened(b), widened(c)));
#if FUSEFLOW_X86 && FUSEFLOW_FMA
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(opaque(FUSEFLOW_INTRINSIC(fmadd_ps)(a.v, b.v, c.v)));
  } else {
    return Pack<T, N>(opaque(FUSEFLOW_INTRINSIC(fmadd_pd)(a.v, b.v, c.v)));
#elif FUSEFLOW_ARM64
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(opaque(vfmaq_f32(c.v, a.v, b.v)));
  } else {
    return Pack<T, N>(opaque(vfmaq_f64(c.v, a.v, b.v)));
#else
  } else {
    return a * b + c;
#endif
  }
}

template <class P>
FUSEFLOW_INLINE P polynomial(P /*x*/, typename P::Element c0) {
  return c0;
}

/// `c0 + c1 x + c2 x^2 + ...`
template <class P, class... Higher>
FUSEFLOW_INLINE P polynomial(P x, typename P::Element c0, typename P::Element c1, Higher... higher) {
  return pack_fma(polynomial(x, c1, higher...), x, c0);
}

/// The same by two terms a step, which halves the latency. It is no more work where `x * x` is needed anyway.
template <class P, class... Higher>
FUSEFLOW_INLINE P paired_polynomial(P x, typename P::Element c0, typename P::Element c1, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return polynomial(x, c0, c1);
  } else if constexpr (sizeof...(Higher) == 1) {
    return pack_fma(x * x, P(higher...), polynomial(x, c0, c1));
  } else {
    return pack_fma(x * x, paired_polynomial(x, higher...), polynomial(x, c0, c1));
  }
}

/// `x`, raised to `bound`. One instruction: a NaN in `x` stays, but one in `bound` is ignored.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> at_least(Pack<T, N> x, std::type_identity_t<Pack<T, N>> bound) {
#if FUSEFLOW_X86
  if constexpr (Real<T> && N != full_lanes<T>) {
    return resized<N>(at_least(widened(x), widened(bound)));
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(max_ps)(bound.v, x.v));
  } else if constexpr (Real<T>) {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(max_pd)(bound.v, x.v));
  }
#endif
  const auto a = bound.v, b = x.v;  // g++ spots a maximum only on plain variables.
  return Pack<T, N>(a > b ? a : b);
}

/// `x`, lowered to `bound`, likewise.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> at_most(Pack<T, N> x, std::type_identity_t<Pack<T, N>> bound) {
#if FUSEFLOW_X86
  if constexpr (Real<T> && N != full_lanes<T>) {
    return resized<N>(at_most(widened(x), widened(bound)));
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(min_ps)(bound.v, x.v));
  } else if constexpr (Real<T>) {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(min_pd)(bound.v, x.v));
  }
#endif
  const auto a = bound.v, b = x.v;
  return Pack<T, N>(a < b ? a : b);
}

/// As static_cast on each lane, except that a real which an integer cannot hold saturates, with 0 for NaN.
template <class To, class From, int N>
FUSEFLOW_INLINE Pack<To, N> convert(Pack<From, N> from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (std::is_same_v<To, bool>) {
    return from != 0;
  } else if constexpr (std::is_same_v<From, bool>) {
    return choose(from, Pack<To, N>(1), 0);
  } else if constexpr (Real<From> && Integer<To> && sizeof(To) < sizeof(From)) {
    // The real holds both ends of the range exactly.
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_signed_v<To>) from = choose(from == from, from, 0);
    const auto clamped = at_most(at_least(Pack<From, N>(Limits::lowest()), from), (Limits::max)());
    return Pack<To, N>(convert_lanes<To, N, From>(clamped.v));
  } else if constexpr (Real<From> && Integer<To>) {
    constexpr To highest = (std::numeric_limits<To>::max)();
    constexpr To lowest = std::numeric_limits<To>::lowest();
    constexpr To half_range = highest / 2 + 1;
    const auto too_high = from >= static_cast<From>(half_range) * 2;
    const auto too_low = from < lowest;
    const Pack<From, N> safe = made_harmless(from, too_high | too_low | (from != from), 0);
    const Pack<To, N> truncated(convert_lanes<To, N, From>(safe.v));
    return choose(too_high, Pack<To, N>(highest), choose(too_low, Pack<To, N>(lowest), truncated));
  } else {
    return Pack<To, N>(convert_lanes<To, N, From>(from.v));
  }
}

/// `result`, but NaN where `source` is. It costs nothing if `source` is a literal.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> with_nans_of(Pack<T, N> source, Pack<T, N> result) {
  if constexpr (!Real<T>) {
    return result;
  } else if constexpr (register_bytes == 64) {
    return Pack<T, N>(source.v == source.v ? result.v : source.v);
  } else {
    // All ones is a NaN, and an `or` is cheaper than a blend.
    return reinterpret<T>(bits_of(result) | mask_bits<T, N>(source.v != source.v));
  }
}

/// The greater of each pair, or NaN if either is. A running maximum goes first, for the shorter latency.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_max(Pack<T, N> a, std::type_identity_t<Pack<T, N>> b) {
  return with_nans_of(b, at_least(a, b));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_min(Pack<T, N> a, std::type_identity_t<Pack<T, N>> b) {
  return with_nans_of(b, at_most(a, b));
}

/// The lowest integer wraps to itself.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_abs(Pack<T, N> x) {
  if constexpr (Real<T>) {
    return reinterpret<T>(bits_of(x) & ~sign_bit<T>);
  } else {
    return at_least(x, std::is_signed_v<T> ? -x : x);
  }
}

using detail::magnitude_bits;

/// The bits of `pack_abs(x)`. Only in them can NaNs and infinities be found under -ffast-math.
template <class T, int N>
FUSEFLOW_INLINE Pack<SignedOfSize<sizeof(T)>, N> magnitude_bits(Pack<T, N> x) {
  return decltype(bits_of(x))(opaque(bits_of(x).v)) & ~sign_bit<T>;
}

/// Like the next, it raises no exception.
template <class T, int N>
FUSEFLOW_INLINE Pack<bool, N> pack_is_nan(Pack<T, N> x) {
  if constexpr (FUSEFLOW_FAST_MATH) return magnitude_bits(x) > infinity_bits<T>;
  return x != x;
}

template <class T, int N>
FUSEFLOW_INLINE Pack<bool, N> pack_is_inf(Pack<T, N> x) {
  if constexpr (FUSEFLOW_FAST_MATH) {
    return magnitude_bits(x) == infinity_bits<T>;
  } else {
    return pack_abs(x) == infinity<T>;
  }
}

/// `x`, negated where the sign bit of `sign` is set.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> times_sign(Pack<T, N> x, Pack<T, N> sign) {
  return reinterpret<T>(bits_of(x) ^ (bits_of(sign) & sign_bit<T>));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_sqrt(Pack<T, N> x) {
  if constexpr (N != full_lanes<T>) {
    return resized<N>(pack_sqrt(widened(x)));
#if FUSEFLOW_X86
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(sqrt_ps)(x.v));
  } else {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(sqrt_pd)(x.v));
#elif FUSEFLOW_ARM64
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(vsqrtq_f32(x.v));
  } else {
    return Pack<T, N>(vsqrtq_f64(x.v));
#else
  } else {
    return each_lane([](T lane) { return static_cast<T>(__builtin_sqrt(lane)); }, x);
#endif
  }
}

template <Rounding Mode, class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_round(Pack<T, N> x) {
  [[maybe_unused]] constexpr int quietly = static_cast<int>(Mode) | 8;
  if constexpr (N != full_lanes<T>) {
    return resized<N>(pack_round<Mode>(widened(x)));
#if FUSEFLOW_REGISTER_BYTES == 64
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(_mm512_maskz_roundscale_ps(0xffff, x.v, quietly));
  } else {
    return Pack<T, N>(_mm512_maskz_roundscale_pd(0xff, x.v, quietly));
#elif FUSEFLOW_ARM64
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(Mode == Rounding::HalfToEven ? vrndnq_f32(x.v)
                      : Mode == Rounding::Down     ? vrndmq_f32(x.v)
                      : Mode == Rounding::Up       ? vrndpq_f32(x.v)
                                                   : vrndq_f32(x.v));
  } else {
    return Pack<T, N>(Mode == Rounding::HalfToEven ? vrndnq_f64(x.v)
                      : Mode == Rounding::Down     ? vrndmq_f64(x.v)
                      : Mode == Rounding::Up       ? vrndpq_f64(x.v)
                                                   : vrndq_f64(x.v));
#elif FUSEFLOW_AVX
  } else if constexpr (is_float<T>) {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(round_ps)(x.v, quietly));
  } else {
    return Pack<T, N>(FUSEFLOW_INTRINSIC(round_pd)(x.v, quietly));
#else
  } else {
    // The rounding mode decides which whole neighbour the sum gives, and the signs of zeros, so both are
    // mended.
    const auto size = pack_abs(x);
    const auto shifted = at_most(size, all_whole<T>) + all_whole<T>;
    auto rounded = choose(size < all_whole<T>, shifted - all_whole<T>, size);
    if constexpr (Mode == Rounding::HalfToEven) {
      const auto gap = at_most(size, all_whole<T>) - (shifted - all_whole<T>);
      // For an odd neighbour, the limit is the real just below a half.
      const auto limit = reinterpret<T>(bits_of(Pack<T, N>(0.5)) - (bits_of(shifted) & 1));
      rounded = rounded + times_sign(convert<T>(pack_abs(gap) > limit), gap);
    }
    if constexpr (Mode == Rounding::TowardZero) rounded = rounded - convert<T>(rounded > size);
    if constexpr (Mode == Rounding::Down || Mode == Rounding::Up) rounded = times_sign(rounded, x);
    if constexpr (Mode == Rounding::Down) rounded = rounded - convert<T>(rounded > x);
    if constexpr (Mode == Rounding::Up) rounded = rounded + convert<T>(rounded < x);
    return times_sign(pack_abs(rounded), x);
#endif
  }
}

template <class T, int N>
struct Whole {
  Pack<T, N> value;
  Pack<SignedOfSize<sizeof(T)>, N> bits;  ///< The low ones hold `value + Bias`.
};

/// The whole number nearest to `x * factor`, which must be far below `all_whole`. Adding a number that large
/// rounds it and converts it to an integer at once. The kernel makes sure that it rounds to nearest.
template <int Bias, class T, int N>
FUSEFLOW_INLINE Whole<T, N> nearest_whole(Pack<T, N> x, T factor) {
  constexpr T shift = all_whole<T> * 3 / 2 + Bias;
  const auto shifted = pack_fma(x, factor, shift);
  return {shifted - shift, bits_of(shifted)};
}

template <class T, int N>
FUSEFLOW_INLINE Pack<bool, N> is_positive_normal(Pack<T, N> x) {
  return (x >= (std::numeric_limits<T>::min)()) & (x <= largest_finite<T>);
}

/// `f` on Packs of floats, computed on each half of their lanes as doubles.
template <class F, int N, class... Rest>
FUSEFLOW_INLINE Pack<float, N> through_doubles(F f, Pack<float, N> first, Rest... rest) {
  const auto low = f(convert<double>(resized<N / 2>(first)), convert<double>(resized<N / 2>(rest))...);
  const auto high =
      f(convert<double>(resized<N / 2, N / 2>(first)), convert<double>(resized<N / 2, N / 2>(rest))...);
  return spliced<0>(convert<float>(low), convert<float>(high), std::make_integer_sequence<int, N>{});
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
