// Moving Packs to and from memory in special ways: in part, and past the cache.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "fuseflow/simd/half.hpp"
#include "fuseflow/simd/pack.hpp"

namespace FUSEFLOW_KERNELS {

/// The type of the lanes in which T's are stored.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t,
                                  std::conditional_t<Narrow<T>, std::uint16_t, T>>;

/// Copies fewer than 64 bytes. Unlike a call to memcpy, it leaves the caller's vectors in their registers.
FUSEFLOW_INLINE void copy_few(void* to, const void* from, int bytes, auto widest) {
  constexpr int width = widest();
  if ((bytes & width) != 0) {
    const int at = bytes & -(2 * width);
    std::memcpy(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at, width);
  }
  if constexpr (width > 1) copy_few(to, from, bytes, std::integral_constant<int, width / 2>{});
}

/// Fewer than 8 bytes of T's, followed by zeros. The pieces overlap where they must.
template <class T>
FUSEFLOW_INLINE std::uint64_t load_few(const std::byte* from, int bytes) {
  if constexpr (std::endian::native == std::endian::big) {
    std::uint64_t word = 0;
    std::memcpy(&word, from, bytes);
    return word;
  }
  const auto both_ends = [&](auto piece) __attribute__((always_inline)) {
    std::memcpy(&piece, from, sizeof piece);
    const std::uint64_t low = piece;
    std::memcpy(&piece, from + bytes - sizeof piece, sizeof piece);
    return low | std::uint64_t{piece} << 8 * (bytes - sizeof piece);
  };
  if (sizeof(T) <= 4 && bytes >= 4) return both_ends(std::uint32_t{});
  if (sizeof(T) <= 2 && bytes >= 2) return both_ends(std::uint16_t{});
  return sizeof(T) == 1 && bytes == 1 ? static_cast<std::uint64_t>(*from) : 0;
}

#if FUSEFLOW_REGISTER_BYTES == 64

/// `pack`, with its first `count` lanes replaced by those in memory.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> load_over(Pack<T, N> pack, const void* from, int count) {
  constexpr int width = N * sizeof(T);
  const __mmask64 mask = ~std::uint64_t{0} >> (64 - count * static_cast<int>(sizeof(T)));
  typename VectorOf<long long, greater_of(width, 16) / 8>::type lanes{};
  pack.store(&lanes);
  if constexpr (width == 64) {
    const __m512i loaded = _mm512_mask_loadu_epi8(lanes, mask, from);
    return Pack<T, N>::load(&loaded);
  } else if constexpr (width == 32) {
    const __m256i loaded = _mm256_mask_loadu_epi8(lanes, static_cast<__mmask32>(mask), from);
    return Pack<T, N>::load(&loaded);
  } else {
    const __m128i loaded = _mm_mask_loadu_epi8(lanes, static_cast<__mmask16>(mask), from);
    return Pack<T, N>::load(&loaded);
  }
}

#endif

/// The first `count` lanes from memory, and zeros after them. It touches no other memory.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> load_first(const void* from, int count) {
#if FUSEFLOW_REGISTER_BYTES == 64
  return load_over(Pack<T, N>(T{}), from, count);
#else
  constexpr int width = N * sizeof(T);
  const int bytes = count * static_cast<int>(sizeof(T));
#if FUSEFLOW_REGISTER_BYTES == 32
  if constexpr (sizeof(T) >= 4) {
    const auto mask = __builtin_bit_cast(__m256i, first_lanes<8>(bytes / 4).v);
    const __m256i loaded = _mm256_maskload_epi32(static_cast<const int*>(from), mask);
    return Pack<T, N>::load(&loaded);
  }
#endif
  if (count == N) return Pack<T, N>::load(from);
  // The Pack is put together from words, as a load from a copy would have to wait for the narrower stores.
  const auto* const first = static_cast<const std::byte*>(from);
  const int whole = bytes / 8;
  const std::uint64_t last = load_few<T>(first + (bytes & -8), bytes & 7);
  [[maybe_unused]] const auto word = [&](int i) __attribute__((always_inline)) {
    std::uint64_t bits = i == whole ? last : 0;
    if (8 * (i + 1) < width && i < whole) std::memcpy(&bits, first + i * sizeof bits, sizeof bits);
    return bits;
  };
  if constexpr (width <= 8) {
    return Pack<T, N>::load(&last);
  } else if constexpr (width == 16) {
    const typename VectorOf<std::uint64_t, 2>::type words{word(0), word(1)};
    return Pack<T, N>::load(&words);
  } else {
    const typename VectorOf<std::uint64_t, 4>::type words{word(0), word(1), word(2), word(3)};
    return Pack<T, N>::load(&words);
  }
#endif
}

/// The first `count` lanes from memory, and copies of the first after them. The idle lanes then raise no
/// floating-point exception that a real one does not.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> load_padded(const std::byte* first, int count) {
  T element;
  std::memcpy(&element, first, sizeof element);
#if FUSEFLOW_REGISTER_BYTES == 64 && defined(__clang__)  // It would leave zeros in lanes that are not stored.
  return Pack<T, N>(concealed(load_over(Pack<T, N>(element), first, count).v));
#elif FUSEFLOW_REGISTER_BYTES == 64
  return load_over(Pack<T, N>(element), first, count);
#else
  return choose(first_lanes<N>(count), load_first<T, N>(first, count), element);
#endif
}

/// Stores the first `count` lanes, and touches no other memory.
template <class T, int N>
FUSEFLOW_INLINE void store_first(Pack<T, N> pack, void* to, int count) {
  constexpr int width = N * sizeof(T);
  const int bytes = count * static_cast<int>(sizeof(T));
#if FUSEFLOW_REGISTER_BYTES == 64
  const __mmask64 mask = ~std::uint64_t{0} >> (64 - bytes);
  std::conditional_t<width == 64, VectorOf<long long, 8>, VectorOf<long long, 4>> kind;
  typename decltype(kind)::type lanes{};
  pack.store(&lanes);
  if constexpr (width == 64) {
    _mm512_mask_storeu_epi8(to, mask, lanes);
  } else {
    _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask), lanes);
  }
#else
  // AVX2 has masked stores too, but AMD's processors take longer over them than over this.
  if (count == N) return pack.store(to);
  Stored<T> lanes[N];
  pack.store(lanes);
  copy_few(to, lanes, bytes, std::integral_constant<int, width / 2>{});
#endif
}

/// Keeps g++ from loading a vector again for each use, which makes cheap kernels wait on loads.
template <class Vector>
FUSEFLOW_INLINE void hold_in_register([[maybe_unused]] Vector& vector) {
#if FUSEFLOW_X86 && !defined(__clang__)
  if constexpr (sizeof vector >= 16) asm("" : "+v"(vector));
#endif
}

/// Stores a vector at a multiple of its size, without first reading that memory into the cache.
template <class Vector>
FUSEFLOW_INLINE void stream(Vector vector, void* to) {
#if FUSEFLOW_X86
  if constexpr (sizeof vector == 16) {
    return _mm_stream_si128(static_cast<__m128i*>(to), __builtin_bit_cast(__m128i, vector));
  }
#if FUSEFLOW_REGISTER_BYTES >= 32
  if constexpr (sizeof vector == 32) {
    return _mm256_stream_si256(static_cast<__m256i*>(to), __builtin_bit_cast(__m256i, vector));
  }
#endif
#if FUSEFLOW_REGISTER_BYTES >= 64
  if constexpr (sizeof vector == 64) {
    return _mm512_stream_si512(static_cast<__m512i*>(to), __builtin_bit_cast(__m512i, vector));
  }
#endif
#endif
  std::memcpy(to, &vector, sizeof vector);
}

/// Orders this thread's streamed stores before whatever it does next.
FUSEFLOW_INLINE void finish_streaming() {
#if FUSEFLOW_X86
  _mm_sfence();
#endif
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/transfer.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
