// Products and quotients that are 0 wherever one operand is, even if the other makes them NaN or infinite.
#pragma once

#include <string_view>
#include <tuple>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <ComplexNumber T>
T made_harmless(T x, bool is_harmful, typename T::value_type harmless) {
  return is_harmful ? T(harmless) : x;
}

template <ComplexNumber T>
T choose(bool condition, T then, T otherwise) {
  return condition ? then : otherwise;
}

struct DivNoNanOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "DivNoNan";
  static constexpr std::string_view device_code = "y == 0 ? T(0) : x / y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) {
    const auto by_zero = y == decltype(x)(0);
    return choose(by_zero, decltype(x)(0), x / made_harmless(y, by_zero, 1));
  }
  static constexpr auto gradient(auto dz, auto z, auto /*x*/, auto y) {
    const auto dx = dz / where(equal(y, 0), 1, y);
    return std::tuple{where(equal(y, 0), 0, dx), where(equal(y, 0), 0, -dx * z)};
  }
};

struct MulNoNanOp : AlsoComplex<RealOp> {
  static constexpr std::string_view type = "MulNoNan";
  static constexpr std::string_view device_code = "y == 0 ? T(0) : x * y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) {
    return choose(y == decltype(x)(0), decltype(x)(0), x * y);
  }
  static constexpr auto gradient(auto dz, auto /*z*/, auto x, auto y) {
    return std::tuple{where(equal(y, 0), 0, dz * y), where(equal(dz, 0), 0, dz * x)};
  }
};

/// `Op(x, Of(y))`, but 0 where x is, and then y raises no exception.
template <class Op, class Of>
struct ZeroAtZeroOp : AlsoComplex<CostlyRealOp> {
  static auto apply_one(auto x, auto y) { return x == decltype(x)(0) ? x : Op::apply(x, Of::apply_one(y)); }
  FUSEFLOW_INLINE static auto apply(auto x, auto y) {
    return choose(x == 0, x, Op::apply(x, Of::apply(made_harmless(y, x == 0, 1))));
  }
};

struct Unchanged {
  static auto apply_one(auto x) { return x; }
  FUSEFLOW_INLINE static auto apply(auto x) { return x; }
};

struct XdivyOp : ZeroAtZeroOp<RealDivOp, Unchanged> {
  static constexpr std::string_view type = "Xdivy";
  static constexpr std::string_view device_code = "x == 0 ? x : x / y";
  static constexpr auto gradient(auto dz, auto z, auto x, auto y) {
    return std::tuple{where(equal(x, 0), 0, dz / y), where(equal(x, 0), 0, -(dz / y) * z)};
  }
};

struct XlogyOp : ZeroAtZeroOp<MulOp, LogOp> {
  static constexpr std::string_view type = "Xlogy";
  static constexpr std::string_view device_code = "x == 0 ? x : x * log(y)";
  static constexpr auto gradient(auto dz, auto /*z*/, auto x, auto y) {
    return std::tuple{where(equal(x, 0), 0, dz * log(y)), where(equal(x, 0), 0, dz * x / y)};
  }
};

struct Xlog1pyOp : ZeroAtZeroOp<MulOp, Log1pOp> {
  static constexpr std::string_view type = "Xlog1py";
  static constexpr std::string_view device_code = "x == 0 ? x : x * log1p(y)";
  static constexpr auto gradient(auto dz, auto /*z*/, auto x, auto y) {
    return std::tuple{where(equal(x, 0), 0, dz * log1p(y)), where(equal(x, 0), 0, dz * x / (1 + y))};
  }
};

using GuardedOps = OpList<DivNoNanOp, MulNoNanOp, XdivyOp, XlogyOp, Xlog1pyOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `x / y`, but 0 where `y` is.
template <class X, detail::Operands<X> Y>
constexpr auto div_no_nan(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::DivNoNanOp>({options.name, "div_no_nan"}, x, y);
}

/// `x * y`, but 0 where `y` is.
template <class X, detail::Operands<X> Y>
constexpr auto multiply_no_nan(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::MulNoNanOp>({options.name, "multiply_no_nan"}, x, y);
}

/// `x / y`, but 0 where `x` is.
template <class X, detail::Operands<X> Y>
constexpr auto xdivy(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::XdivyOp>(options, x, y);
}

/// `x * log(y)`, but 0 where `x` is.
template <class X, detail::Operands<X> Y>
constexpr auto xlogy(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::XlogyOp>(options, x, y);
}

/// `x * log1p(y)`, but 0 where `x` is.
template <class X, detail::Operands<X> Y>
constexpr auto xlog1py(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::Xlog1pyOp>(options, x, y);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
