// Packs of the 16-bit reals. They only hold bits, and convert as those of core/half.hpp do.

#include <cstdint>
#include <type_traits>

#include "fuseflow/simd/math.hpp"

namespace FUSEFLOW_KERNELS {

template <Narrow T, int N>
struct Pack<T, N> {
  using Element = T;
  using Bits = Pack<std::uint16_t, N>;
  using Vector = typename Bits::Vector;
  static constexpr int lanes = N;

  Pack() = default;
  FUSEFLOW_PASSED_BY_ADDRESS
  FUSEFLOW_INLINE Pack(T value) : v(Bits(value.bits).v) {}
  FUSEFLOW_INLINE explicit Pack(Vector vector) : v(vector) {}

  FUSEFLOW_INLINE static Pack load(const void* from) { return Pack(Bits::load(from).v); }
  FUSEFLOW_INLINE void store(void* to) const { Bits(v).store(to); }
  FUSEFLOW_INLINE T operator[](int lane) const { return __builtin_bit_cast(T, std::uint16_t{v[lane]}); }

  Vector v;
};

template <Narrow T, int N>
FUSEFLOW_INLINE Pack<float, N> as_floats(Pack<T, N> x) {
  const auto bits = reinterpret<std::uint16_t>(x);
  if constexpr (std::is_same_v<T, BFloat16>) {
    return reinterpret<float>(convert<std::int32_t>(bits) << 16);
  } else {
#if FUSEFLOW_HALF_INSTRUCTIONS
    using Halves = typename VectorOf<long long, register_bytes / 16>::type;
    const auto halves = __builtin_bit_cast(Halves, resized<full_lanes<float>>(bits).v);
    return resized<N>(Register<float>(FUSEFLOW_INTRINSIC(cvtph_ps)(halves)));
#else
    const auto wide = convert<std::int32_t>(bits);
    const auto size = wide & 0x7fff;
    const auto denormal = bits_of(convert<float>(size) * 0x1p-24F);
    const auto normal = (size << 13) + choose(size >= 0x7c00, decltype(size)(0x70000000), 0x38000000);
    return reinterpret<float>(choose(size < 0x400, denormal, normal) | (wide & 0x8000) << 16);
#endif
  }
}

/// To nearest, with ties to even, in any rounding mode.
template <Narrow T, int N>
FUSEFLOW_INLINE Pack<T, N> rounded_to(Pack<float, N> x) {
  const auto narrowed = [](auto bits) __attribute__((always_inline)) {
    return reinterpret<T>(convert<std::uint16_t>(bits));
  };
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = bits_of(x);
    const auto nearest = bits + 0x7fff + (bits >> 16 & 1);
    return narrowed(choose(magnitude_bits(x) > infinity_bits<float>, bits | 0x400000, nearest) >> 16);
  } else {
#if FUSEFLOW_HALF_INSTRUCTIONS
#if FUSEFLOW_REGISTER_BYTES == 64
    const auto halves = _mm512_maskz_cvtps_ph(0xffff, widened(x).v, _MM_FROUND_TO_NEAREST_INT);
#else
    const auto halves = _mm256_cvtps_ph(widened(x).v, _MM_FROUND_TO_NEAREST_INT);
#endif
    return resized<N>(Pack<T, full_lanes<float>>::load(&halves));
#else
    using Bits = Pack<std::int32_t, N>;
    constexpr std::int32_t least_normal = 0x38800000;
    const Bits size = magnitude_bits(x);
    const auto units = reinterpret<float>(at_most(size, least_normal)) * 0x1p24F;
    const Bits denormal(convert_lanes<std::int32_t, N, float>(pack_round<Rounding::HalfToEven>(units).v));
    const Bits normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    const Bits finite = choose(size < least_normal, denormal, at_most(normal, 0x7c00));
    return narrowed(choose(size > infinity_bits<float>, Bits(0x7e00), finite) | (bits_of(x) >> 16 & 0x8000));
#endif
  }
}

/// Through floats, of which N must fit in a register.
template <class To, class From, int N>
  requires(Narrow<To> || Narrow<From>)
FUSEFLOW_INLINE Pack<To, N> convert(Pack<From, N> from) {
  if constexpr (Narrow<From>) {
    return convert<To>(as_floats(from));
  } else {
    return rounded_to<To>(convert<float>(from));
  }
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/half.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
