// Special functions. Each element is computed alone, in double precision, but they fuse like other
// elementwise ops.
#pragma once

#include <cmath>
#include <complex>
#include <string_view>

#include "fuseflow/kernel/special.hpp"
#include "fuseflow/ops/elementwise.hpp"

namespace fuseflow {
namespace detail {

template <auto Function, class Type = decltype(Function)>
struct SpecialOp;

template <auto Function, class... Doubles>
struct SpecialOp<Function, double (*)(Doubles...)> : CostlyRealOp {
  template <class... Packs>
    requires(sizeof...(Packs) == sizeof...(Doubles))
  FUSEFLOW_INLINE static auto apply(Packs... packs) {
    return each_lane(
        [](auto first, auto... rest) { return static_cast<decltype(first)>(Function(first, rest...)); },
        packs...);
  }
};

struct LgammaOp : SpecialOp<special::lgamma> {
  static constexpr std::string_view type = "Lgamma";
};

struct DigammaOp : SpecialOp<special::digamma> {
  static constexpr std::string_view type = "Digamma";
};

struct PolygammaOp : SpecialOp<special::polygamma> {
  static constexpr std::string_view type = "Polygamma";
};

struct ZetaOp : SpecialOp<special::zeta> {
  static constexpr std::string_view type = "Zeta";
};

struct IgammaOp : SpecialOp<special::igamma> {
  static constexpr std::string_view type = "Igamma";
};

struct IgammacOp : SpecialOp<special::igammac> {
  static constexpr std::string_view type = "Igammac";
};

struct BetaincOp : SpecialOp<special::betainc> {
  static constexpr std::string_view type = "Betainc";
};

struct ErfinvOp : SpecialOp<special::erfinv> {
  static constexpr std::string_view type = "Erfinv";
};

struct NdtriOp : SpecialOp<special::ndtri> {
  static constexpr std::string_view type = "Ndtri";
};

struct AsinhOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Asinh";
  static auto apply_one(auto x) { return std::asinh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) {
    return each_lane([](auto lane) { return apply_one(lane); }, x);
  }
};

struct AcoshOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Acosh";
  static auto apply_one(auto x) { return std::acosh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) {
    return each_lane([](auto lane) { return apply_one(lane); }, x);
  }
};

struct AtanhOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "Atanh";
  static auto apply_one(auto x) { return std::atanh(x); }
  FUSEFLOW_INLINE static auto apply(auto x) {
    return each_lane([](auto lane) { return apply_one(lane); }, x);
  }
};

using SpecialOps = OpList<LgammaOp, DigammaOp, PolygammaOp, ZetaOp, IgammaOp, IgammacOp, BetaincOp, ErfinvOp,
                          NdtriOp, AsinhOp, AcoshOp, AtanhOp>;

}  // namespace detail

constexpr auto asinh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AsinhOp>(options, x);
}
constexpr auto acosh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AcoshOp>(options, x);
}
constexpr auto atanh(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AtanhOp>(options, x);
}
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

}  // namespace fuseflow
