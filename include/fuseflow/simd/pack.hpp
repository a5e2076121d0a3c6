// Pack<T, N>: N values in one register, with the same operators for every dtype.
//
// Eigen's packets lack int64, comparisons and most conversions, so a Pack is the compiler's vector
// type, which at full width has the bits of Eigen's packet and passes to its functions for free.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/simd/vector.hpp"

// A user's function that is not inlined lacks the wide registers of a dispatched kernel, so the two would
// disagree on where an argument's lanes are. With a copy constructor of its own, a Pack never goes in one.
#define FUSEFLOW_OWN_COPY                                 \
  FUSEFLOW_INLINE Pack(const Pack& other) : v(other.v) {} \
  Pack& operator=(const Pack&) = default;
#define FUSEFLOW_PASSED_BY_ADDRESS FUSEFLOW_BY_SET(, FUSEFLOW_OWN_COPY, FUSEFLOW_OWN_COPY)

namespace FUSEFLOW_KERNELS {

/// The same value, of which the compiler then knows nothing, so that it cannot rearrange across it.
template <class Value>
FUSEFLOW_INLINE Value concealed(Value value) {
  if constexpr (sizeof value >= 16 && sizeof value <= register_bytes) {
#if FUSEFLOW_X86
    asm("" : "+v"(value));
    return value;
#elif defined(__aarch64__)
    asm("" : "+w"(value));
    return value;
#endif
  }
  asm("" : "+m"(value));
  return value;
}

/// Concealed from -ffast-math, and otherwise left to the optimiser.
template <class Value>
FUSEFLOW_INLINE Value opaque(Value value) {
  if constexpr (FUSEFLOW_FAST_MATH) value = concealed(value);
  return value;
}

/// `a /= b`. Under -ffast-math the compiler would multiply by a rough reciprocal, and `6 / 3` could be
/// under 2.
template <class T, int N>
FUSEFLOW_INLINE void divide_lanes(typename VectorOf<T, N>::type& a, const typename VectorOf<T, N>::type& b) {
  if constexpr (!FUSEFLOW_FAST_MATH || !Real<T>) {
    a /= b;
#if FUSEFLOW_FAST_MATH && FUSEFLOW_X86
  } else if constexpr (std::is_same_v<T, float> && sizeof a >= 16) {
#if FUSEFLOW_AVX
    asm("vdivps {%2, %1, %0|%0, %1, %2}" : "=v"(a) : "v"(a), "v"(b));
#else
    asm("divps {%1, %0|%0, %1}" : "+x"(a) : "x"(b));
#endif
  } else if constexpr (std::is_same_v<T, float>) {
    using Doubles = typename VectorOf<double, N>::type;
    Doubles wide = opaque(__builtin_convertvector(a, Doubles));
    divide_lanes<double, N>(wide, __builtin_convertvector(b, Doubles));
    a = __builtin_convertvector(opaque(wide), typename VectorOf<T, N>::type);
#endif
  } else {
    // Tying the divisor to the dividend hides that it may be the same for many divisions.
    auto divisor = b;
    asm("" : "+m"(divisor), "+m"(a));
    a /= divisor;
  }
}

template <class T, int N>
struct Pack;

/// Truth values, as lanes of all ones or all zeros that together fill a register.
template <int N>
struct Pack<bool, N> {
  using Element = bool;
  using Lane = SignedOfSize<register_bytes / N>;
  using Vector = typename VectorOf<Lane, N>::type;
  static constexpr int lanes = N;

  Pack() = default;
  FUSEFLOW_PASSED_BY_ADDRESS
  FUSEFLOW_INLINE Pack(bool value) : v(Vector{} - static_cast<Lane>(value)) {}
  FUSEFLOW_INLINE explicit Pack(Vector mask) : v(mask) {}

  /// From the result of comparing vectors of T.
  template <class T, class Comparison>
  FUSEFLOW_INLINE static Pack of(Comparison mask) {
    using From = SignedOfSize<sizeof(T)>;
    return Pack(convert_lanes<Lane, N, From>(__builtin_bit_cast(typename VectorOf<From, N>::type, mask)));
  }

  FUSEFLOW_INLINE static Pack load(const void* from) {
    const auto bytes = *static_cast<const typename VectorOf<std::uint8_t, N>::unaligned*>(from);
    return Pack(-convert_lanes<Lane, N, std::uint8_t>(bytes));
  }

  FUSEFLOW_INLINE void store(void* to) const {
    *static_cast<typename VectorOf<std::uint8_t, N>::unaligned*>(to) =
        convert_lanes<std::uint8_t, N, Lane>(-v);
  }

  FUSEFLOW_INLINE bool operator[](int lane) const { return v[lane] != 0; }

  FUSEFLOW_INLINE bool any() const {
#if FUSEFLOW_X86
    if constexpr (sizeof(v) == register_bytes) {
#if FUSEFLOW_REGISTER_BYTES == 64
      return _mm512_movepi8_mask(__builtin_bit_cast(__m512i, v)) != 0;
#elif FUSEFLOW_REGISTER_BYTES == 32
      return _mm256_movemask_epi8(__builtin_bit_cast(__m256i, v)) != 0;
#else
      return _mm_movemask_epi8(__builtin_bit_cast(__m128i, v)) != 0;
#endif
    }
#endif
    Lane found = 0;
    for (int lane = 0; lane < N; ++lane) found |= v[lane];
    return found != 0;
  }

  FUSEFLOW_INLINE friend Pack operator&(Pack a, Pack b) { return Pack(a.v & b.v); }
  FUSEFLOW_INLINE friend Pack operator|(Pack a, Pack b) { return Pack(a.v | b.v); }
  FUSEFLOW_INLINE friend Pack operator^(Pack a, Pack b) { return Pack(a.v ^ b.v); }
  FUSEFLOW_INLINE friend Pack operator~(Pack a) { return Pack(~a.v); }
  FUSEFLOW_INLINE friend Pack operator==(Pack a, Pack b) { return ~(a ^ b); }
  FUSEFLOW_INLINE friend Pack operator!=(Pack a, Pack b) { return a ^ b; }

  Vector v;
};

/// Numbers. Integer arithmetic wraps, and a scalar converts to a Pack of its copies.
template <class T, int N>
struct Pack {
  using Element = T;
  using Vector = typename VectorOf<T, N>::type;
  using Mask = Pack<bool, N>;
  static constexpr int lanes = N;

  Pack() = default;
  FUSEFLOW_PASSED_BY_ADDRESS
  // Subtracting zero spreads the value and, unlike adding, keeps the sign of -0.
  FUSEFLOW_INLINE Pack(Scalar auto value) : v(static_cast<T>(value) - Vector{}) {}
  FUSEFLOW_INLINE explicit Pack(Vector vector) : v(vector) {}

  FUSEFLOW_INLINE static Pack load(const void* from) {
    return Pack(Vector(*static_cast<const typename VectorOf<T, N>::unaligned*>(from)));
  }

  FUSEFLOW_INLINE void store(void* to) const { *static_cast<typename VectorOf<T, N>::unaligned*>(to) = v; }

  FUSEFLOW_INLINE T operator[](int lane) const { return v[lane]; }

  FUSEFLOW_INLINE friend Pack operator+(Pack a, Pack b) { return rounded(a.wrap() + b.wrap()); }
  FUSEFLOW_INLINE friend Pack operator-(Pack a, Pack b) { return rounded(a.wrap() - b.wrap()); }
  FUSEFLOW_INLINE friend Pack operator-(Pack a) { return unwrap(-a.wrap()); }

  /// If so, g++ would multiply and shift its lanes one by one, which it does not do with 16.
  static constexpr bool is_few_bytes = FUSEFLOW_OWN_CONVERSIONS && sizeof(T) == 1 && N > 1 && N < 16;

  FUSEFLOW_INLINE friend Pack operator*(Pack a, Pack b) {
    if constexpr (is_few_bytes) return resized<N>(resized<16>(a) * resized<16>(b));
    return unwrap(a.wrap() * b.wrap());
  }

  /// For integers it truncates, and the caller rules out a zero divisor and overflow.
  FUSEFLOW_INLINE friend Pack operator/(Pack a, Pack b) {
    divide_lanes<T, N>(a.v, b.v);
    return a;
  }

  FUSEFLOW_INLINE friend Pack operator&(Pack a, Pack b) { return Pack(a.v & b.v); }
  FUSEFLOW_INLINE friend Pack operator|(Pack a, Pack b) { return Pack(a.v | b.v); }
  FUSEFLOW_INLINE friend Pack operator^(Pack a, Pack b) { return Pack(a.v ^ b.v); }
  FUSEFLOW_INLINE friend Pack operator~(Pack a) { return Pack(~a.v); }
  FUSEFLOW_INLINE friend Pack operator<<(Pack a, int bits) { return unwrap(a.wrap() << bits); }
  FUSEFLOW_INLINE friend Pack operator>>(Pack a, int bits) { return Pack(a.v >> bits); }

  FUSEFLOW_INLINE friend Mask operator<(Pack a, Pack b) { return Mask::template of<T>(a.v < b.v); }
  FUSEFLOW_INLINE friend Mask operator<=(Pack a, Pack b) { return Mask::template of<T>(a.v <= b.v); }
  FUSEFLOW_INLINE friend Mask operator>(Pack a, Pack b) { return b < a; }
  FUSEFLOW_INLINE friend Mask operator>=(Pack a, Pack b) { return b <= a; }
  FUSEFLOW_INLINE friend Mask operator==(Pack a, Pack b) { return Mask::template of<T>(a.v == b.v); }
  FUSEFLOW_INLINE friend Mask operator!=(Pack a, Pack b) { return Mask::template of<T>(a.v != b.v); }

  Vector v;

 private:
  using Wrapping =
      typename VectorOf<std::conditional_t<Real<T>, T, std::make_unsigned_t<SignedOfSize<sizeof(T)>>>,
                        N>::type;

  FUSEFLOW_INLINE Wrapping wrap() const { return __builtin_bit_cast(Wrapping, v); }
  FUSEFLOW_INLINE static Pack unwrap(Wrapping vector) { return Pack(__builtin_bit_cast(Vector, vector)); }

  /// Sums keep their grouping under -ffast-math, as the maths functions and pairwise summation rely on it.
  FUSEFLOW_INLINE static Pack rounded(Wrapping sum) {
    if constexpr (FUSEFLOW_FAST_MATH && Real<T>) sum = opaque(sum);
    return Pack(__builtin_bit_cast(Vector, sum));
  }
};

/// Each lane of `then` where `condition` holds, and of `otherwise` elsewhere.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> choose(Pack<bool, N> condition, Pack<T, N> then,
                                  std::type_identity_t<Pack<T, N>> otherwise) {
  if constexpr (std::is_same_v<T, bool>) {
    return (condition & then) | (~condition & otherwise);
  } else {
    const auto mask = convert_lanes<SignedOfSize<sizeof(T)>, N, typename Pack<bool, N>::Lane>(condition.v);
    return Pack<T, N>(mask < 0 ? then.v : otherwise.v);
  }
}

/// `x`, but `harmless` where an operation on it would raise an exception. Unless it is stopped, clang does
/// that operation first and chooses afterwards.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> made_harmless(Pack<T, N> x, Pack<bool, N> is_harmful,
                                         std::type_identity_t<T> harmless) {
  x = choose(is_harmful, Pack<T, N>(harmless), x);
#if defined(__clang__)
  x.v = concealed(x.v);
#endif
  return x;
}

/// The same bits, as another type of the same size.
template <class To, class From, int N>
FUSEFLOW_INLINE Pack<To, N> reinterpret(Pack<From, N> from) {
  return Pack<To, N>(__builtin_bit_cast(typename Pack<To, N>::Vector, from.v));
}

/// The scalar function `f` on each lane, for what has no vector form.
template <class F, class T, int N, class... Rest>
FUSEFLOW_INLINE Pack<T, N> each_lane(F f, Pack<T, N> first, Rest... rest) {
  for (int lane = 0; lane < N; ++lane) first.v[lane] = f(first[lane], rest[lane]...);
  return first;
}

/// These lanes of `a` followed by `b`.
template <int... Lane, class T, int N>
FUSEFLOW_INLINE Pack<T, sizeof...(Lane)> shuffled(Pack<T, N> a, Pack<T, N> b) {
#if defined(__NVCC__)  // It loses the expansion in the builtin's arguments.
  const T lanes[] = {(Lane < N ? a : b)[Lane % N]...};
  return Pack<T, sizeof...(Lane)>::load(lanes);
#else
  return Pack<T, sizeof...(Lane)>(__builtin_shufflevector(a.v, b.v, Lane...));
#endif
}

/// 0, 1, 2 and so on.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> lane_numbers() {
  return []<int... Index>(std::integer_sequence<int, Index...>) {
    const T lanes[] = {static_cast<T>(Index)...};
    return Pack<T, N>::load(lanes);
  }(std::make_integer_sequence<int, N>{});
}

/// True in the first `count` lanes.
template <int N>
FUSEFLOW_INLINE Pack<bool, N> first_lanes(int count) {
  using Lane = typename Pack<bool, N>::Lane;
  return Pack<bool, N>::template of<Lane>(lane_numbers<Lane, N>().v < static_cast<Lane>(count));
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/pack.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
