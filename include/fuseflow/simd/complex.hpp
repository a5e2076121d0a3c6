// Packs of complex numbers: interleaved in memory, and a Pack of each part in registers.

#include <complex>
#include <cstddef>
#include <type_traits>

#include "fuseflow/simd/interleave.hpp"
#include "fuseflow/simd/math.hpp"
#include "fuseflow/simd/transfer.hpp"

namespace FUSEFLOW_KERNELS {

/// As in NumPy, a product or a quotient makes no effort to turn a NaN back into an infinity.
template <ComplexNumber Z, int N>
struct Pack<Z, N> {
  using Element = Z;
  using T = typename Z::value_type;
  using Part = Pack<T, N>;
  static constexpr int lanes = N;

  Pack() = default;
  FUSEFLOW_INLINE Pack(Z value) : parts{value.real(), value.imag()} {}
  FUSEFLOW_INLINE Pack(Scalar auto value) : parts{value, 0} {}
  FUSEFLOW_INLINE Pack(Part real_part, Part imaginary_part) : parts{real_part, imaginary_part} {}

  FUSEFLOW_INLINE static Pack load(const void* from) {
    Pack loaded;
    Interleaved<T, N, 2>::load(static_cast<const std::byte*>(from), loaded.parts);
    return loaded;
  }

  FUSEFLOW_INLINE void store(void* to) const {
    Interleaved<T, N, 2>::store(parts, static_cast<std::byte*>(to));
  }

  FUSEFLOW_INLINE Part real() const { return parts[0]; }
  FUSEFLOW_INLINE Part imag() const { return parts[1]; }
  FUSEFLOW_INLINE Z operator[](int lane) const { return {real()[lane], imag()[lane]}; }

  FUSEFLOW_INLINE friend Pack operator+(Pack a, Pack b) { return {a.real() + b.real(), a.imag() + b.imag()}; }
  FUSEFLOW_INLINE friend Pack operator-(Pack a, Pack b) { return {a.real() - b.real(), a.imag() - b.imag()}; }
  FUSEFLOW_INLINE friend Pack operator-(Pack a) { return {-a.real(), -a.imag()}; }

  /// Left to itself, a compiler might fuse a different product in each copy of a loop.
  FUSEFLOW_INLINE friend Pack operator*(Pack a, Pack b) {
    return {pack_fma(a.real(), b.real(), -(a.imag() * b.imag())),
            pack_fma(a.real(), b.imag(), a.imag() * b.real())};
  }

  /// Smith's method, which squares nothing, and so overflows only near the end of the range.
  FUSEFLOW_INLINE friend Pack operator/(Pack a, Pack b) {
    const auto is_steep = pack_abs(b.imag()) > pack_abs(b.real());
    const Pack top = choose(is_steep, Pack(a.imag(), -a.real()), a);
    const Pack bottom = choose(is_steep, Pack(b.imag(), -b.real()), b);
    const Part slope = bottom.imag() / made_harmless(bottom.real(), bottom.real() == 0, 1);
    const Part size = pack_fma(bottom.imag(), slope, bottom.real());
    return {pack_fma(top.imag(), slope, top.real()) / size, pack_fma(-top.real(), slope, top.imag()) / size};
  }

  FUSEFLOW_INLINE friend auto operator==(Pack a, Pack b) {
    return (a.real() == b.real()) & (a.imag() == b.imag());
  }
  FUSEFLOW_INLINE friend auto operator!=(Pack a, Pack b) { return ~(a == b); }

  Part parts[2];
};

template <class T, int N>
FUSEFLOW_INLINE Pack<std::complex<T>, N> pack_complex(Pack<T, N> real, Pack<T, N> imag) {
  return {real, imag};
}

template <ComplexNumber Z, int N>
FUSEFLOW_INLINE Pack<Z, N> choose(Pack<bool, N> condition, Pack<Z, N> then,
                                  std::type_identity_t<Pack<Z, N>> otherwise) {
  return {choose(condition, then.real(), otherwise.real()), choose(condition, then.imag(), otherwise.imag())};
}

template <ComplexNumber Z, int N>
FUSEFLOW_INLINE Pack<Z, N> made_harmless(Pack<Z, N> z, Pack<bool, N> is_harmful,
                                         std::type_identity_t<Z> harmless) {
  return {made_harmless(z.real(), is_harmful, harmless.real()),
          made_harmless(z.imag(), is_harmful, harmless.imag())};
}

/// To anything but a complex number, the imaginary part is lost.
template <class To, class From, int N>
  requires((ComplexNumber<To> || ComplexNumber<From>) && !Narrow<To> && !Narrow<From>)
FUSEFLOW_INLINE Pack<To, N> convert(Pack<From, N> from) {
  if constexpr (!ComplexNumber<To>) {
    return convert<To>(from.real());
  } else if constexpr (!ComplexNumber<From>) {
    return {convert<typename To::value_type>(from), 0};
  } else {
    return {convert<typename To::value_type>(from.real()), convert<typename To::value_type>(from.imag())};
  }
}

template <ComplexNumber Z, int N>
FUSEFLOW_INLINE Pack<Z, N> load_padded(const std::byte* first, int count) {
  return count == N ? Pack<Z, N>::load(first) : load_spaced<Z, N>(first, sizeof(Z), count);
}

template <ComplexNumber Z, int N>
FUSEFLOW_INLINE void store_first(Pack<Z, N> pack, void* to, int count) {
  count == N ? pack.store(to) : store_spaced(pack, static_cast<std::byte*>(to), sizeof(Z), count);
}

/// Each magnitude. The parts are divided by the greater, so that their squares are in range.
template <ComplexNumber Z, int N>
FUSEFLOW_INLINE auto pack_magnitude(Pack<Z, N> z) {
  const auto run = pack_abs(z.real()), rise = pack_abs(z.imag());
  const auto greater = pack_max(run, rise);
  const auto is_infinite = pack_is_inf(run) | pack_is_inf(rise);
  const auto ratio = pack_min(run, rise) / made_harmless(greater, (greater == 0) | is_infinite, 1);
  return choose(is_infinite, choose(pack_is_inf(run), run, rise),
                greater * pack_sqrt(pack_fma(ratio, ratio, 1)));
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/complex.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
