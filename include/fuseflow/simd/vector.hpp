// The compiler's vector types, and the conversions between them.
//
// Clang picks good instructions for any conversion. Where the width of a lane changes, g++ splits the vector
// in halves or falls back on scalar code, so those conversions are spelled out for it.

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fuseflow/simd/dispatch.hpp"

#if (FUSEFLOW_X86 || (FUSEFLOW_ARM64 && !defined(__ARM_BIG_ENDIAN))) && !defined(__clang__)
#define FUSEFLOW_OWN_CONVERSIONS 1
#else
#define FUSEFLOW_OWN_CONVERSIONS 0
#endif

namespace FUSEFLOW_KERNELS {

inline constexpr int register_bytes = FUSEFLOW_REGISTER_BYTES;

/// An argument that makes a call find the kernels of this instruction set.
struct ThisSet {};

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));  // NOLINT(modernize-use-using)
  // NOLINTNEXTLINE(modernize-use-using)
  typedef T unaligned __attribute__((vector_size(N * sizeof(T)), aligned(1), may_alias));
};

template <std::size_t Bytes>
using SignedOfSize = std::conditional_t<
    Bytes == 1, std::int8_t,
    std::conditional_t<Bytes == 2, std::int16_t, std::conditional_t<Bytes == 4, std::int32_t, std::int64_t>>>;

/// How many T's fill a register.
template <class T>
inline constexpr int full_lanes = register_bytes / static_cast<int>(sizeof(T));

#if FUSEFLOW_OWN_CONVERSIONS

template <class T, int Bytes>
using VectorOfBytes = typename VectorOf<T, Bytes / sizeof(T)>::type;

/// The first `Bytes` bytes of a vector, as T's. Any that it lacks are unspecified.
template <class T, int Bytes, class Vector>
FUSEFLOW_INLINE VectorOfBytes<T, Bytes> first_bytes(Vector vector) {
  constexpr int size = sizeof vector;
  if constexpr (Bytes == size) {
    return __builtin_bit_cast(VectorOfBytes<T, Bytes>, vector);
  } else if constexpr (size < 16) {
    using Word = SignedOfSize<greater_of(size, 4)>;
    return first_bytes<T, Bytes>(VectorOfBytes<Word, 16>{__builtin_bit_cast(SignedOfSize<size>, vector)});
  } else if constexpr (Bytes < 16) {
    using Word = SignedOfSize<Bytes>;
    return __builtin_bit_cast(VectorOfBytes<T, Bytes>, Word{first_bytes<Word, 16>(vector)[0]});
  } else {
    const auto lanes = first_bytes<std::int64_t, size>(vector);
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      return first_bytes<T, Bytes>(__builtin_shufflevector(lanes, lanes, (Lane < size / 8 ? Lane : -1)...));
    }(std::make_integer_sequence<int, Bytes / 8>{});
  }
}

// Returns what an x86 intrinsic gives if the lanes of `From` and `To` have these numbers of bits.
#define FUSEFLOW_CONVERT_IF(prefix, from, to, x)                  \
  if constexpr (8 * sizeof(From) == from && 8 * sizeof(To) == to) \
  return FUSEFLOW_INTRINSIC(prefix##from##_epi##to)(x)

/// A register of the first integers of `vector`, each as a wider one.
template <class To, class From>
FUSEFLOW_INLINE auto extend_integers(auto vector) {
#if FUSEFLOW_AVX
  const auto x = first_bytes<long long, greater_of<int>(full_lanes<To> * sizeof(From), 16)>(vector);
  if constexpr (std::is_signed_v<From>) {
    FUSEFLOW_CONVERT_IF(cvtepi, 8, 16, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 8, 32, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 8, 64, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 16, 32, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 16, 64, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 32, 64, x);
  } else {
    FUSEFLOW_CONVERT_IF(cvtepu, 8, 16, x);
    FUSEFLOW_CONVERT_IF(cvtepu, 8, 32, x);
    FUSEFLOW_CONVERT_IF(cvtepu, 8, 64, x);
    FUSEFLOW_CONVERT_IF(cvtepu, 16, 32, x);
    FUSEFLOW_CONVERT_IF(cvtepu, 16, 64, x);
    FUSEFLOW_CONVERT_IF(cvtepu, 32, 64, x);
  }
#else
  const auto low = first_bytes<From, 16>(vector);
  if constexpr (sizeof(To) == sizeof(From)) {
    return low;
  } else {
    constexpr int lanes = full_lanes<From>;
    auto high = decltype(low){};
    if constexpr (std::is_signed_v<From>) high = first_bytes<From, 16>(low < 0);
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      using Wider = SignedOfSize<2 * sizeof(From)>;
      return extend_integers<To,
                             std::conditional_t<std::is_signed_v<From>, Wider, std::make_unsigned_t<Wider>>>(
          __builtin_shufflevector(low, high, (Lane / 2 + Lane % 2 * lanes)...));
    }(std::make_integer_sequence<int, lanes>{});
  }
#endif
}

/// A vector that starts with the low bytes of each integer of `vector`.
template <class To, class From, class Vector>
FUSEFLOW_INLINE auto truncate_integers(Vector vector) {
  if constexpr (sizeof(To) == sizeof(From)) {
    return vector;
#if FUSEFLOW_REGISTER_BYTES == 64
  } else if constexpr (sizeof vector == 64) {
    const auto x = first_bytes<long long, 64>(vector);
    FUSEFLOW_CONVERT_IF(cvtepi, 16, 8, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 32, 8, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 32, 16, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 64, 8, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 64, 16, x);
    FUSEFLOW_CONVERT_IF(cvtepi, 64, 32, x);
#endif
#if FUSEFLOW_REGISTER_BYTES >= 32
  } else if constexpr (sizeof vector == 32) {
    // A shuffle stays within each half. So each puts its bytes in their places, with zeros in the other's.
    const auto sources = []<int... Byte>(std::integer_sequence<int, Byte...>) __attribute__((always_inline)) {
      constexpr int to = sizeof(To), from = sizeof(From), kept = 16 / from * to;
      return VectorOfBytes<std::int8_t, 32>{
          (Byte % 16 / kept == Byte / 16 ? Byte % kept / to * from + Byte % to : -1)...};
    }(std::make_integer_sequence<int, 32>{});
    const __m256i halves =
        _mm256_shuffle_epi8(first_bytes<long long, 32>(vector), first_bytes<long long, 32>(sources));
    return _mm256_castsi256_si128(halves) | _mm256_extracti128_si256(halves, 1);
#endif
  } else {
    using Narrower = SignedOfSize<sizeof(From) / 2>;
    const auto parts = first_bytes<Narrower, 16>(vector);
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      return truncate_integers<To, Narrower>(__builtin_shufflevector(parts, parts, (2 * Lane)...));
    }(std::make_integer_sequence<int, 16 / sizeof(Narrower)>{});
  }
}

#undef FUSEFLOW_CONVERT_IF

#endif

/// As static_cast on each lane.
template <class To, int N, class From>
FUSEFLOW_INLINE typename VectorOf<To, N>::type convert_lanes(typename VectorOf<From, N>::type from) {
  constexpr bool are_integers = std::is_integral_v<To> && std::is_integral_v<From>;
  [[maybe_unused]] constexpr int widest_bytes = N * greater_of(sizeof(To), sizeof(From));
  if constexpr (!are_integers && lesser(sizeof(To), sizeof(From)) < 4) {
    return convert_lanes<To, N, std::int32_t>(convert_lanes<std::int32_t, N, From>(from));
#if FUSEFLOW_OWN_CONVERSIONS
  } else if constexpr (sizeof(To) == sizeof(From) || N == 1 || widest_bytes > register_bytes) {
    return __builtin_convertvector(from, typename VectorOf<To, N>::type);
  } else if constexpr (are_integers && sizeof(To) > sizeof(From)) {
    return first_bytes<To, N * sizeof(To)>(extend_integers<To, From>(from));
  } else if constexpr (are_integers) {
    return first_bytes<To, N * sizeof(To)>(truncate_integers<To, From>(from));
#if FUSEFLOW_REGISTER_BYTES >= 32
  } else if constexpr (widest_bytes == register_bytes && std::is_same_v<From, float> &&
                       std::is_same_v<To, double>) {
    return FUSEFLOW_INTRINSIC(cvtps_pd)(from);
  } else if constexpr (widest_bytes == register_bytes && std::is_same_v<From, std::int32_t>) {
    return FUSEFLOW_INTRINSIC(cvtepi32_pd)(first_bytes<long long, sizeof from>(from));
#endif
#endif
  } else {
    return __builtin_convertvector(from, typename VectorOf<To, N>::type);
  }
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/vector.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
