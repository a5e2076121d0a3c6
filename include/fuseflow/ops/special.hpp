// Special functions. All fuse like other elementwise ops, though a SpecialOp computes each element alone, in
// double precision.
#pragma once

#include <cmath>
#include <complex>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/special.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/simd/math_area.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <auto Function, class Type = decltype(Function)>
struct SpecialOp;

template <auto Function, class... Doubles>
struct SpecialOp<Function, double (*)(Doubles...)> : CostlyRealOp {
  template <class... Packs>
    requires(sizeof...(Packs) == sizeof...(Doubles))
  FUSEFLOW_INLINE static auto apply(Packs... packs) {
    return each_lane(
        [](auto first, auto... rest) {
          return static_cast<decltype(first)>(
              Function(static_cast<double>(first), static_cast<double>(rest)...));
        },
        packs...);
  }
};

inline constexpr Refused only_the_last{" but for its last operand"};

struct LgammaOp : SpecialOp<special::lgamma> {
  static constexpr std::string_view type = "Lgamma";
  static constexpr std::string_view device_code = "lgamma(double(x))";
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * digamma(x); }
};

struct DigammaOp : SpecialOp<special::digamma> {
  static constexpr std::string_view type = "Digamma";
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * polygamma(1, x); }
};

struct PolygammaOp : SpecialOp<special::polygamma> {
  static constexpr std::string_view type = "Polygamma";

  static constexpr auto gradient(auto dy, auto /*y*/, auto n, auto x) {
    return std::tuple{only_the_last, dy * polygamma(n + 1, x)};
  }
};

struct ZetaOp : SpecialOp<special::zeta> {
  static constexpr std::string_view type = "Zeta";

  static constexpr auto gradient(auto dy, auto /*y*/, auto x, auto q) {
    return std::tuple{only_the_last, -dy * x * zeta(x + 1, q)};
  }
};

struct IgammaOp : SpecialOp<special::igamma> {
  static constexpr std::string_view type = "Igamma";

  static constexpr auto gradient(auto dy, auto /*y*/, auto a, auto x) {
    return std::tuple{only_the_last, dy * exp((a - 1) * log(x) - x - lgamma(a))};
  }
};

struct IgammacOp : SpecialOp<special::igammac> {
  static constexpr std::string_view type = "Igammac";

  static constexpr auto gradient(auto dy, auto y, auto a, auto x) { return IgammaOp::gradient(-dy, y, a, x); }
};

struct BetaincOp : SpecialOp<special::betainc> {
  static constexpr std::string_view type = "Betainc";

  static constexpr auto gradient(auto dy, auto /*y*/, auto p, auto q, auto x) {
    const auto log_density = (p - 1) * log(x) + (q - 1) * log(1 - x) + lgamma(p + q) - lgamma(p) - lgamma(q);
    return std::tuple{only_the_last, only_the_last, dy * exp(log_density)};
  }
};

struct ErfinvOp : SpecialOp<special::erfinv> {
  static constexpr std::string_view type = "Erfinv";
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) {
    return dy * 0.886226925452758 * exp(square(y));
  }
};

struct NdtriOp : SpecialOp<special::ndtri> {
  static constexpr std::string_view type = "Ndtri";
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) {
    return dy * 2.5066282746310007 * exp(0.5 * square(y));
  }
};

struct AsinhOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Asinh";
  static constexpr std::string_view device_code = "asinh(x)";
  static auto apply_one(auto x) { return std::asinh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_asinh(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) {
    const auto size = where(x > 1, x, where(x < -1, -x, 1));  // Over this, the square cannot overflow.
    return dy * rsqrt(square(x / size) + square(1 / size)) / size;
  }
};

struct AcoshOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Acosh";
  static constexpr std::string_view device_code = "acosh(x)";
  static auto apply_one(auto x) { return std::acosh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_acosh(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * rsqrt(x - 1) * rsqrt(x + 1); }
};

struct AtanhOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Atanh";
  static constexpr std::string_view device_code = "atanh(x)";
  static auto apply_one(auto x) { return std::atanh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_atanh(x); }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy / (1 - square(x)); }
};

using SpecialOps = OpList<LgammaOp, DigammaOp, PolygammaOp, ZetaOp, IgammaOp, IgammacOp, BetaincOp, ErfinvOp,
                          NdtriOp, AsinhOp, AcoshOp, AtanhOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The inverse hyperbolic sine.
constexpr auto asinh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AsinhOp>(options, x);
}

/// The inverse hyperbolic cosine, which is NaN below 1.
constexpr auto acosh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AcoshOp>(options, x);
}

/// The inverse hyperbolic tangent, which is NaN outside [-1, 1].
constexpr auto atanh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AtanhOp>(options, x);
}

/// The inverse of `erf`.
constexpr auto erfinv(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::ErfinvOp>(options, x);
}

/// The inverse of the standard normal distribution function.
constexpr auto ndtri(const Symbolic auto& p, OpOptions options = {}) {
  return detail::map<detail::NdtriOp>(options, p);
}

/// The logarithm of the gamma function's magnitude.
constexpr auto lgamma(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::LgammaOp>(options, x);
}

/// The derivative of `lgamma`.
constexpr auto digamma(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::DigammaOp>(options, x);
}

/// Derivative number `n` of `digamma`.
template <class N, detail::Operands<N> X>
constexpr auto polygamma(const N& n, const X& x, OpOptions options = {}) {
  return detail::map<detail::PolygammaOp>(options, n, x);
}

/// Hurwitz's zeta function.
template <class X, detail::Operands<X> Q>
constexpr auto zeta(const X& x, const Q& q, OpOptions options = {}) {
  return detail::map<detail::ZetaOp>(options, x, q);
}

/// The lower regularized incomplete gamma function.
template <class A, detail::Operands<A> X>
constexpr auto igamma(const A& a, const X& x, OpOptions options = {}) {
  return detail::map<detail::IgammaOp>(options, a, x);
}

/// The upper one: `1 - igamma(a, x)`.
template <class A, detail::Operands<A> X>
constexpr auto igammac(const A& a, const X& x, OpOptions options = {}) {
  return detail::map<detail::IgammacOp>(options, a, x);
}

/// The regularized incomplete beta function.
template <class A, class B, detail::Operands<A, B> X>
constexpr auto betainc(const A& a, const B& b, const X& x, OpOptions options = {}) {
  return detail::map<detail::BetaincOp>(options, a, b, x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
