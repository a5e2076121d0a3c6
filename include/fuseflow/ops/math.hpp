// Elementary functions of real tensors. Those that need more than an instruction are within 4 ulps, and
// all treat NaN, infinities, zeros and denormals as <cmath> does.
#pragma once

#include <cmath>
#include <string_view>

#include "fuseflow/ops/elementwise.hpp"
#include "fuseflow/simd/math.hpp"
#include "fuseflow/simd/math_arc.hpp"
#include "fuseflow/simd/math_erf.hpp"
#include "fuseflow/simd/math_exp.hpp"
#include "fuseflow/simd/math_hyperbolic.hpp"
#include "fuseflow/simd/math_pow.hpp"
#include "fuseflow/simd/math_trig.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct CosOp;
struct CoshOp;

struct ExpOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Exp";
  static constexpr std::string_view device_code = "exp(x)";
  static auto apply_one(auto x) { return std::exp(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_exp(x); }

  /// The size comes in two halves, as it may overflow where its products with a sine and a cosine do not.
  FUSEFLOW_INLINE static auto apply_complex(auto z) {
    const auto half = pack_exp(z.real() * 0.5);
    const auto is_real = z.imag() == 0;
    const auto rise = made_harmless(half, is_real, 1);
    return decltype(z)(as_rounded(pack_cos(z.imag()) * half) * half,
                       as_rounded(pack_sin(z.imag()) * rise) * rise);
  }

  static constexpr auto gradient(auto dy, auto y, auto /*x*/) { return dy * y; }
};

struct Expm1Op : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Expm1";
  static constexpr std::string_view device_code = "expm1(x)";
  template <class Z>
  static Z apply_one(Z x) {
    return std::abs(x.real()) > 1 ? std::exp(x) - Z(1) : Z(2) * std::exp(x / Z(2)) * std::sinh(x / Z(2));
  }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_expm1(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * exp(x); }
};

struct LogOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Log";
  static constexpr std::string_view device_code = "log(x)";
  static auto apply_one(auto x) { return std::log(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_log(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy / x; }
};

struct Log1pOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Log1p";
  static constexpr std::string_view device_code = "log1p(x)";
  template <class T>
  static std::complex<T> apply_one(std::complex<T> x) {
    if (!(std::norm(x) < T(0.25))) return std::log(x + T(1));
    return {std::log1p(2 * x.real() + std::norm(x)) / 2, std::arg(x + T(1))};
  }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_log1p(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy / (1 + x); }
};

struct SqrtOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Sqrt";
  static constexpr std::string_view device_code = "sqrt(x)";
  static constexpr bool is_exact = true;
  static auto apply_one(auto x) { return std::sqrt(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_sqrt(x); }

  /// A gradient of 0 stays 0, so that `where` can guard the argument.
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) {
    return where(equal(dy, 0), dy, 0.5 * dy / y);
  }
};

struct RsqrtOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Rsqrt";
  static constexpr std::string_view device_code = "rsqrt(x)";
  static auto apply_one(auto x) { return decltype(x)(1) / std::sqrt(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_rsqrt(x); }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) {
    return where(equal(dy, 0), dy, -0.5 * (dy * y) * square(y));
  }
};

struct SinOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Sin";
  static constexpr std::string_view device_code = "sin(x)";
  static auto apply_one(auto x) { return std::sin(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_sin(x); }

  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * cos(x); }
};

struct CosOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Cos";
  static constexpr std::string_view device_code = "cos(x)";
  static auto apply_one(auto x) { return std::cos(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_cos(x); }

  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return -dy * sin(x); }
};

struct TanOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Tan";
  static constexpr std::string_view device_code = "tan(x)";
  static auto apply_one(auto x) { return std::tan(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_tan(x); }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) { return dy * (1 + square(y)); }
};

struct TanhOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Tanh";
  static constexpr std::string_view device_code = "tanh(x)";
  static auto apply_one(auto x) { return std::tanh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_tanh(x); }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) { return dy * (1 - square(y)); }
};

struct SigmoidOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Sigmoid";
  static constexpr std::string_view device_code = "sigmoid(x)";
  static auto apply_one(auto x) { return decltype(x)(1) / (decltype(x)(1) + std::exp(-x)); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_sigmoid(x); }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) { return dy * y * (1 - y); }
};

struct ErfOp : CostlyRealOp {
  static constexpr std::string_view type = "Erf";
  static constexpr std::string_view device_code = "erf(x)";
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_erf(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) {
    return dy * 1.1283791670955126 * exp(-square(x));
  }
};

struct ReciprocalOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Reciprocal";
  static constexpr std::string_view device_code = "1 / x";
  static constexpr bool is_exact = true;
  static auto apply_one(auto x) { return decltype(x)(1) / x; }
  FUSEFLOW_INLINE static auto apply(auto x) { return 1 / x; }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) {
    return where(equal(dy, 0), dy, -(dy * y) * y);
  }
};

struct FloorOp : RealOp {
  static constexpr std::string_view type = "Floor";
  static constexpr std::string_view device_code = "floor(x)";
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_round<Rounding::Down>(x); }
  static constexpr bool differentiable = false;
};

struct CeilOp : RealOp {
  static constexpr std::string_view type = "Ceil";
  static constexpr std::string_view device_code = "ceil(x)";
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_round<Rounding::Up>(x); }
  static constexpr bool differentiable = false;
};

struct RoundOp : NumberOp {
  static constexpr std::string_view type = "Round";
  static constexpr std::string_view device_code = "nearest(x)";

  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply(P x) {
    if constexpr (Real<T>) return pack_round<Rounding::HalfToEven>(x);
    return x;
  }

  static constexpr bool differentiable = false;
};

struct SinhOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Sinh";
  static constexpr std::string_view device_code = "sinh(x)";
  static auto apply_one(auto x) { return std::sinh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_sinh(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * cosh(x); }
};

struct CoshOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Cosh";
  static constexpr std::string_view device_code = "cosh(x)";
  static auto apply_one(auto x) { return std::cosh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_cosh(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * sinh(x); }
};

struct AsinOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Asin";
  static constexpr std::string_view device_code = "asin(x)";
  static auto apply_one(auto x) { return std::asin(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_asin(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * rsqrt(1 - square(x)); }
};

struct AcosOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Acos";
  static constexpr std::string_view device_code = "acos(x)";
  static auto apply_one(auto x) { return std::acos(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_acos(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return -dy * rsqrt(1 - square(x)); }
};

struct AtanOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Atan";
  static constexpr std::string_view device_code = "atan(x)";
  static auto apply_one(auto x) { return std::atan(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_atan(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy / (1 + square(x)); }
};

struct ErfcOp : CostlyRealOp {
  static constexpr std::string_view type = "Erfc";
  static constexpr std::string_view device_code = "erfc(x)";
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_erfc(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) {
    return dy * -1.1283791670955126 * exp(-square(x));
  }
};

struct Atan2Op : CostlyRealOp {
  static constexpr std::string_view type = "Atan2";
  static constexpr std::string_view device_code = "atan2(x, y)";
  FUSEFLOW_INLINE static auto apply(auto y, auto x) { return pack_atan2(y, x); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto x) {
    // Over the greater magnitude, the squares neither overflow nor vanish.
    const auto run = where(x < 0, -x, x);
    const auto rise = where(y < 0, -y, y);
    const auto size = where(run > rise, run, rise);
    const auto scaled = dz / (square(x / size) + square(y / size)) / size;
    return std::tuple{scaled * (x / size), -scaled * (y / size)};
  }
};

using ElementaryOps =
    OpList<ExpOp, Expm1Op, LogOp, Log1pOp, SqrtOp, RsqrtOp, SinOp, CosOp, TanOp, TanhOp, SigmoidOp, ErfOp,
           ReciprocalOp, FloorOp, CeilOp, RoundOp, SinhOp, CoshOp, AsinOp, AcosOp, AtanOp, ErfcOp, Atan2Op>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `e` to the power of `x`.
constexpr auto exp(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::ExpOp>(options, x);
}

/// `exp(x) - 1`, accurate near 0.
constexpr auto expm1(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::Expm1Op>(options, x);
}

/// The natural logarithm.
constexpr auto log(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::LogOp>(options, x);
}

/// `log(1 + x)`, accurate near 0.
constexpr auto log1p(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::Log1pOp>(options, x);
}

/// The square root.
constexpr auto sqrt(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SqrtOp>(options, x);
}

/// `1 / sqrt(x)`.
constexpr auto rsqrt(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::RsqrtOp>(options, x);
}

/// The sine of an angle in radians.
constexpr auto sin(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SinOp>(options, x);
}

/// The cosine of an angle in radians.
constexpr auto cos(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::CosOp>(options, x);
}

/// The tangent of an angle in radians.
constexpr auto tan(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::TanOp>(options, x);
}

/// The hyperbolic tangent.
constexpr auto tanh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::TanhOp>(options, x);
}

/// `1 / (1 + exp(-x))`.
constexpr auto sigmoid(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SigmoidOp>(options, x);
}

/// The error function.
constexpr auto erf(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::ErfOp>(options, x);
}

/// `1 / x`.
constexpr auto reciprocal(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::ReciprocalOp>(options, x);
}

/// The greatest whole number that is not above `x`.
constexpr auto floor(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::FloorOp>(options, x);
}

/// The least whole number that is not below `x`.
constexpr auto ceil(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::CeilOp>(options, x);
}

/// Halves go to the even neighbour.
constexpr auto round(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::RoundOp>(options, x);
}

/// The same as `round`.
constexpr auto rint(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::RoundOp>({options.name, "Rint"}, x);
}

/// The hyperbolic sine.
constexpr auto sinh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SinhOp>(options, x);
}

/// The hyperbolic cosine.
constexpr auto cosh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::CoshOp>(options, x);
}

/// The inverse sine, in radians.
constexpr auto asin(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AsinOp>(options, x);
}

/// The inverse cosine, in radians.
constexpr auto acos(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AcosOp>(options, x);
}

/// The inverse tangent, in radians.
constexpr auto atan(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AtanOp>(options, x);
}

/// `1 - erf(x)`, without cancellation for a large `x`.
constexpr auto erfc(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::ErfcOp>(options, x);
}

/// The angle of the point (x, y).
template <class Y, detail::Operands<Y> X>
constexpr auto atan2(const Y& y, const X& x, OpOptions options = {}) {
  return detail::map<detail::Atan2Op>(options, y, x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
