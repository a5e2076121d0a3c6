// Making complex numbers and taking them apart.
#pragma once

#include <complex>
#include <string_view>

#include "fuseflow/ops/elementwise.hpp"
#include "fuseflow/simd/complex.hpp"
#include "fuseflow/simd/math_arc.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct ComplexOp : RealOp {
  static constexpr std::string_view type = "Complex";
  static constexpr std::string_view device_code = "T(x, y)";
  static constexpr std::string_view signature = "T T -> Tout=complex64";
  static constexpr bool takes_narrow = false;

  template <class T, class...>
  using Output = std::complex<Widened<T>>;

  template <class T>
  using SignatureFor = Signature<ComplexOp, Output<T>, T, T>;

  static auto apply_one(auto real, auto imag) { return std::complex(real, imag); }

  FUSEFLOW_INLINE static auto apply(auto real, auto imag) { return pack_complex(real, imag); }
};

template <class Op>
struct ComplexPartOp : MapOp {
  static constexpr std::string_view signature = "T -> Tout=float32";

  template <class T>
  static constexpr bool accepts = ComplexNumber<T>;

  template <class T>
  using Output = typename T::value_type;

  template <class T>
  using SignatureFor = Signature<Op, Output<T>, T>;
};

struct RealPartOp : ComplexPartOp<RealPartOp> {
  static constexpr std::string_view type = "Real";
  static constexpr std::string_view device_code = "x.real";
  FUSEFLOW_INLINE static auto apply(auto z) { return z.real(); }
};

struct ImagOp : ComplexPartOp<ImagOp> {
  static constexpr std::string_view type = "Imag";
  static constexpr std::string_view device_code = "x.imag";
  FUSEFLOW_INLINE static auto apply(auto z) { return z.imag(); }
};

struct AngleOp : ComplexPartOp<AngleOp> {
  static constexpr std::string_view type = "Angle";
  static constexpr std::string_view device_code = "atan2(x.imag, x.real)";
  static constexpr bool costly = true;
  static constexpr bool is_exact = false;
  static auto apply_one(auto z) { return std::arg(z); }
  FUSEFLOW_INLINE static auto apply_complex(auto z) { return pack_atan2(z.imag(), z.real()); }
};

struct ComplexAbsOp : ComplexPartOp<ComplexAbsOp> {
  static constexpr std::string_view type = "ComplexAbs";
  static constexpr std::string_view device_code = "hypot(x.real, x.imag)";
  static constexpr bool costly = true;
  static auto apply_one(auto z) { return std::abs(z); }
  FUSEFLOW_INLINE static auto apply_complex(auto z) { return pack_magnitude(z); }
};

struct ConjOp : MapOp {
  static constexpr std::string_view type = "Conj";
  static constexpr std::string_view device_code = "conjugate(x)";

  template <class T>
  static constexpr bool accepts = ComplexNumber<T>;

  template <class T>
  using SignatureFor = Signature<ConjOp, T, T>;

  FUSEFLOW_INLINE static auto apply(auto z) { return decltype(z)(z.real(), -z.imag()); }

  static constexpr auto gradient(auto dy, auto /*y*/, auto /*x*/) { return dy; }
};

using ComplexOps = OpList<ComplexOp, RealPartOp, ImagOp, AngleOp, ComplexAbsOp, ConjOp>;

template <class X>
concept ComplexTensor = Symbolic<X> && ComplexNumber<dtype_t<X>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The complex numbers with these real and imaginary parts, which broadcast.
template <class X, detail::Operands<X> Y>
constexpr auto complex(const X& real, const Y& imag, OpOptions options = {}) {
  return detail::map<detail::ComplexOp>(options, real, imag);
}

/// The real parts.
constexpr auto real(const detail::ComplexTensor auto& z, OpOptions options = {}) {
  return detail::map<detail::RealPartOp>(options, z);
}

/// The imaginary parts.
constexpr auto imag(const detail::ComplexTensor auto& z, OpOptions options = {}) {
  return detail::map<detail::ImagOp>(options, z);
}

/// The arguments, in radians from -pi to pi.
constexpr auto angle(const detail::ComplexTensor auto& z, OpOptions options = {}) {
  return detail::map<detail::AngleOp>(options, z);
}

/// The magnitudes, as reals.
constexpr auto abs(const detail::ComplexTensor auto& z, OpOptions options = {}) {
  return detail::map<detail::ComplexAbsOp>({options.name, "Abs"}, z);
}

/// The complex conjugates. Other dtypes are left as they are.
template <Symbolic X>
constexpr auto conj(const X& z, [[maybe_unused]] OpOptions options = {}) {
  if constexpr (detail::ComplexNumber<dtype_t<X>>) {
    return detail::map<detail::ConjOp>(options, z);
  } else {
    return z;
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
