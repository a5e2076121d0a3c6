// Comparisons, logic and selection.
#pragma once

#include <string_view>
#include <type_traits>

#include "fuseflow/ops/elementwise.hpp"
#include "fuseflow/simd/math.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <class Base>
struct Predicate : Base {
  static constexpr std::string_view signature = "T* -> bool";

  template <class...>
  using Output = bool;
};

struct LogicalOp : MapOp {
  static constexpr std::string_view signature = "bool* -> bool";

  template <class T>
  static constexpr bool accepts = std::is_same_v<T, bool>;
};

struct EqualOp : Predicate<MapOp> {
  static constexpr std::string_view type = "Equal";
  static constexpr std::string_view device_code = "x == y";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x == y; }
};

struct NotEqualOp : Predicate<MapOp> {
  static constexpr std::string_view type = "NotEqual";
  static constexpr std::string_view device_code = "x != y";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x != y; }
};

struct LessOp : Predicate<NumberOp> {
  static constexpr std::string_view type = "Less";
  static constexpr std::string_view device_code = "x < y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x < y; }
};

struct LessEqualOp : Predicate<NumberOp> {
  static constexpr std::string_view type = "LessEqual";
  static constexpr std::string_view device_code = "x <= y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x <= y; }
};

struct GreaterOp : Predicate<NumberOp> {
  static constexpr std::string_view type = "Greater";
  static constexpr std::string_view device_code = "x > y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x > y; }
};

struct GreaterEqualOp : Predicate<NumberOp> {
  static constexpr std::string_view type = "GreaterEqual";
  static constexpr std::string_view device_code = "x >= y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x >= y; }
};

struct IsNanOp : Predicate<RealOp> {
  static constexpr std::string_view type = "IsNan";
  static constexpr std::string_view device_code = "x != x";
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_is_nan(x); }
};

struct IsInfOp : Predicate<RealOp> {
  static constexpr std::string_view type = "IsInf";
  static constexpr std::string_view device_code = "fabs(x) == top<float>()";
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_is_inf(x); }
};

struct IsFiniteOp : Predicate<RealOp> {
  static constexpr std::string_view type = "IsFinite";
  static constexpr std::string_view device_code = "fabs(x) < top<float>()";
  FUSEFLOW_INLINE static auto apply(auto x) { return ~(pack_is_nan(x) | pack_is_inf(x)); }
};

struct LogicalAndOp : LogicalOp {
  static constexpr std::string_view type = "LogicalAnd";
  static constexpr std::string_view device_code = "x && y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x & y; }
};

struct LogicalOrOp : LogicalOp {
  static constexpr std::string_view type = "LogicalOr";
  static constexpr std::string_view device_code = "x || y";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x | y; }
};

struct LogicalNotOp : LogicalOp {
  static constexpr std::string_view type = "LogicalNot";
  static constexpr std::string_view device_code = "!x";
  FUSEFLOW_INLINE static auto apply(auto x) { return ~x; }
};

struct SelectOp : MapOp {
  static constexpr std::string_view type = "SelectV2";
  static constexpr std::string_view device_code = "x ? y : z";
  static constexpr std::string_view signature = "bool T T -> T";
  static constexpr bool ignores_sign = true;

  template <class Condition, class T, class...>
  using Output = T;

  template <class T>
  using SignatureFor = Signature<SelectOp, T, bool, T, T>;

  FUSEFLOW_INLINE static auto apply(auto condition, auto x, auto y) { return choose(condition, x, y); }
  FUSEFLOW_INLINE static auto apply_complex(auto... packs) { return apply(packs...); }
  static auto apply_one(bool condition, auto x, auto y) { return condition ? x : y; }

  static constexpr auto gradient(auto dz, auto /*z*/, auto condition, auto /*x*/, auto /*y*/) {
    return std::tuple{NoGradient{}, where(condition, dz, 0), where(condition, 0, dz)};
  }
};

using LogicOps = OpList<LessOp, LessEqualOp, GreaterOp, GreaterEqualOp, IsNanOp, IsInfOp, IsFiniteOp,
                        LogicalAndOp, LogicalOrOp, LogicalNotOp, SelectOp>;

template <class T, class Condition, class X, class Y>
constexpr auto select_as(OpOptions options, const Condition& condition, const X& x, const Y& y) {
  static_assert(shapes_fit<SelectOp, Known<>, Condition, X, Y>,
                "fuseflow: the operands' shapes do not broadcast");
  return build<SelectOp>({options.name, "Select"}, condition, adopted<T>(x), adopted<T>(y));
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Whether `x == y`. Comparisons give bool, and all but `not_equal` are false where an operand is NaN.
template <class X, detail::Operands<X> Y>
constexpr auto equal(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::EqualOp>(options, x, y);
}

/// Whether `x != y`.
template <class X, detail::Operands<X> Y>
constexpr auto not_equal(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::NotEqualOp>(options, x, y);
}

/// Whether `x < y`.
template <class X, detail::Operands<X> Y>
constexpr auto less(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::LessOp>(options, x, y);
}

/// Whether `x <= y`.
template <class X, detail::Operands<X> Y>
constexpr auto less_equal(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::LessEqualOp>(options, x, y);
}

/// Whether `x > y`.
template <class X, detail::Operands<X> Y>
constexpr auto greater(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::GreaterOp>(options, x, y);
}

/// Whether `x >= y`.
template <class X, detail::Operands<X> Y>
constexpr auto greater_equal(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::GreaterEqualOp>(options, x, y);
}

/// Whether each element is NaN.
constexpr auto is_nan(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::IsNanOp>(options, x);
}

/// Whether each element is an infinity of either sign.
constexpr auto is_inf(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::IsInfOp>(options, x);
}

/// Whether each element is neither NaN nor an infinity.
constexpr auto is_finite(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::IsFiniteOp>(options, x);
}

/// Whether both hold.
template <class X, detail::Operands<X> Y>
constexpr auto logical_and(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::LogicalAndOp>(options, x, y);
}

/// Whether at least one holds.
template <class X, detail::Operands<X> Y>
constexpr auto logical_or(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::LogicalOrOp>(options, x, y);
}

/// Whether exactly one holds.
template <class X, detail::Operands<X> Y>
constexpr auto logical_xor(const X& x, const Y& y, OpOptions options = {}) {
  static_assert(std::is_same_v<dtype_t<detail::FirstSymbolic<X, Y>>, bool>,
                "fuseflow: this op is not defined for this dtype");
  return detail::map<detail::NotEqualOp>({options.name, "LogicalXor"}, x, y);
}

/// Whether `x` does not hold.
constexpr auto logical_not(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::LogicalNotOp>(options, x);
}

/// `x` where `condition` holds and `y` elsewhere. All three broadcast, and both branches are computed.
/// Two literal branches have their common C++ type: `where(c, 1.f, 0)` is float32.
template <Symbolic Condition, detail::Operand X, detail::Operand Y>
constexpr auto where(const Condition& condition, const X& x, const Y& y, OpOptions options = {}) {
  constexpr bool is_boolean = std::is_same_v<dtype_t<Condition>, bool>;
  static_assert(is_boolean, "fuseflow: the condition of where must be bool; compare it, or use cast<bool>()");
  if constexpr (!is_boolean) {
    return condition;
  } else if constexpr (!detail::Operands<X, Y>) {
    using T = std::common_type_t<X, Y>;
    static_assert(Element<T>, "fuseflow: the literal branches of where have a type that is not a dtype");
    return detail::select_as<std::conditional_t<Element<T>, T, double>>(options, condition, x, y);
  } else if constexpr (detail::Unsettled<detail::SelectOp, X, Y>) {
    using T = detail::SharedType<detail::SelectOp, X, Y>;
    return fuseflow::where(condition, detail::settled<T>(x), detail::settled<T>(y), options);
  } else if constexpr (!detail::check_dtypes<detail::SelectOp, X, Y>()) {
    return detail::first_symbolic(x, y);
  } else {
    return detail::select_as<dtype_t<detail::FirstSymbolic<X, Y>>>(options, condition, x, y);
  }
}

template <class X, detail::Operands<X> Y>
constexpr auto operator<(const X& x, const Y& y) {
  return less(x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator<=(const X& x, const Y& y) {
  return less_equal(x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator>(const X& x, const Y& y) {
  return greater(x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator>=(const X& x, const Y& y) {
  return greater_equal(x, y);
}

/// It could mean the handles or the elements: write `x.id() == y.id()` or `equal(x, y)`.
template <class X, detail::Operands<X> Y>
bool operator==(const X& x, const Y& y) = delete;

template <class X, detail::Operands<X> Y>
bool operator!=(const X& x, const Y& y) = delete;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
