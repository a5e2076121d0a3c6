// Arithmetic, as functions and as operators. Operands broadcast, and a literal on either side adopts the
// other's dtype. Integer results wrap.
#pragma once

#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <string_view>
#include <type_traits>

#include "fuseflow/ops/cast.hpp"
#include "fuseflow/ops/elementwise.hpp"
#include "fuseflow/simd/integer.hpp"
#include "fuseflow/simd/math.hpp"
#include "fuseflow/simd/math_pow.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct LogOp;
struct SignOp;

struct AddV2Op : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "AddV2";
  static constexpr Finish finish = Finish::Add;
  static constexpr std::string_view device_code = "wrap(x) + wrap(y)";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x + y; }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*x*/, auto /*y*/) { return std::tuple{dz, dz}; }
};

struct SubOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "Sub";
  static constexpr Finish finish = Finish::Subtract;
  static constexpr std::string_view device_code = "wrap(x) - wrap(y)";
  static constexpr bool ignores_sign = true;
  static constexpr bool negates = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x - y; }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*x*/, auto /*y*/) { return std::tuple{dz, -dz}; }
};

struct MulOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "Mul";
  static constexpr Finish finish = Finish::Multiply;
  static constexpr std::string_view device_code = "wrap(x) * wrap(y)";
  static constexpr bool ignores_sign = true;
  static constexpr bool squares = true;  // `d * d` is common enough to compile for.
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x * y; }
  static constexpr auto gradient(auto dz, auto /*z*/, auto x, auto y) { return std::tuple{dz * y, dz * x}; }
};

struct RealDivOp : AlsoComplex<CostlyRealOp> {
  static constexpr std::string_view type = "RealDiv";
  static constexpr std::string_view device_code = "x / y";
  static constexpr bool is_exact = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x / y; }
  static constexpr auto gradient(auto dz, auto z, auto /*x*/, auto y) {
    return std::tuple{dz / y, -(dz / y) * z};
  }
};

struct NegOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "Neg";
  static constexpr std::string_view device_code = "-wrap(x)";
  static constexpr bool ignores_sign = true;
  static constexpr bool negates = true;
  FUSEFLOW_INLINE static auto apply(auto x) { return -x; }
  static constexpr auto gradient(auto dy, auto /*y*/, auto /*x*/) { return -dy; }
};

struct AbsOp : NumberOp {
  static constexpr std::string_view type = "Abs";
  static constexpr std::string_view device_code = "magnitude(x)";
  FUSEFLOW_INLINE static auto apply(auto x) { return pack_abs(x); }

  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * sign(x); }
};

struct SquareOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "Square";
  static constexpr std::string_view device_code = "wrap(x) * wrap(x)";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x) { return x * x; }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * (2 * x); }
};

struct SquaredDifferenceOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "SquaredDifference";
  static constexpr std::string_view device_code = "(wrap(x) - wrap(y)) * conjugate(wrap(x) - wrap(y))";
  static constexpr bool ignores_sign = true;
  static auto apply_one(auto x, auto y) { return decltype(x)(std::norm(x - y)); }
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return (x - y) * (x - y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto x, auto y) {
    const auto dx = 2 * dz * (x - y);
    return std::tuple{dx, -dx};
  }
};

struct MaximumOp : NumberOp {
  static constexpr std::string_view type = "Maximum";
  static constexpr std::string_view device_code = "maximum(x, y)";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return pack_max(x, y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto x, auto y) {
    return std::tuple{where(x >= y, dz, 0), where(x >= y, 0, dz)};
  }
};

struct MinimumOp : NumberOp {
  static constexpr std::string_view type = "Minimum";
  static constexpr std::string_view device_code = "minimum(x, y)";
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return pack_min(x, y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto x, auto y) {
    return std::tuple{where(x <= y, dz, 0), where(x <= y, 0, dz)};
  }
};

struct SignOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "Sign";
  static constexpr std::string_view device_code = "sign(x)";
  static auto apply_one(auto x) { return x == decltype(x)() ? x : x / std::abs(x); }

  template <class P>
  FUSEFLOW_INLINE static P apply(P x) {
    return choose(x > 0, P(1), choose(x < 0, P(-1), x));
  }

  static constexpr auto gradient(auto dy, auto /*y*/, auto /*x*/) { return zeros_like(dy); }
};

struct AddNOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "AddN";
  static constexpr std::string_view device_code = "wrap(x) + wrap(y)";
  static constexpr std::string_view signature = "T*N -> T";
  static constexpr bool ignores_sign = true;

  static constexpr Inferred shape(const OpArguments& args) { return same_shape(args); }
  FUSEFLOW_INLINE static auto apply(auto... terms) { return (... + terms); }

  static constexpr auto gradient(auto dy, auto /*y*/, auto terms) {
    for (auto& term : terms) term = dy;
    return terms;
  }
};

struct DivisionOp : NumberOp {
  static constexpr bool costly = true;
  static constexpr const char* fault = "integer division by zero";

  template <class T>
  static constexpr bool fallible = Integer<T>;

  FUSEFLOW_INLINE static auto faults(auto /*x*/, auto y) { return y == 0; }

  /// Where rounding the quotient toward zero, which left `remainder`, rounded it up.
  FUSEFLOW_INLINE static auto rounded_up(auto remainder, auto y) {
    return (remainder != 0) & ((remainder < 0) ^ (y < 0));
  }
};

struct TruncateDivOp : DivisionOp {
  static constexpr std::string_view type = "TruncateDiv";
  static constexpr std::string_view device_code = "quotient(x, y, fail)";

  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply(P x, P y) {
    if constexpr (Real<T>) {
      return pack_round<Rounding::TowardZero>(x / y);
    } else {
      return pack_quotient(x, y);
    }
  }

  static constexpr bool differentiable = false;
};

struct TruncateModOp : DivisionOp {
  static constexpr std::string_view type = "TruncateMod";
  static constexpr std::string_view device_code = "modulo(x, y, fail)";

  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply(P x, P y) {
    if constexpr (Real<T>) {
      return each_lane([](T a, T b) { return std::fmod(a, b); }, x, y);
    } else {
      return x - pack_quotient(x, y) * y;
    }
  }

  static constexpr auto gradient(auto dz, auto z, auto x, auto y) {
    return std::tuple{dz, dz * ((z - x) / y)};
  }
};

struct FloorDivOp : DivisionOp {
  static constexpr std::string_view type = "FloorDiv";
  static constexpr std::string_view device_code = "floor_quotient(x, y, fail)";

  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply(P x, P y) {
    if constexpr (Real<T>) {
      return pack_round<Rounding::Down>(x / y);
    } else {
      const auto quotient = pack_quotient(x, y);
      return choose(rounded_up(x - quotient * y, y), quotient - 1, quotient);
    }
  }

  static constexpr bool differentiable = false;
};

struct FloorModOp : DivisionOp {
  static constexpr std::string_view type = "FloorMod";
  static constexpr std::string_view device_code = "floor_modulo(x, y, fail)";

  FUSEFLOW_INLINE static auto apply(auto x, auto y) {
    const auto remainder = TruncateModOp::apply(x, y);
    return choose(rounded_up(remainder, y), remainder + y, remainder);
  }

  static constexpr auto gradient(auto dz, auto z, auto x, auto y) {
    return std::tuple{dz, dz * ((z - x) / y)};
  }
};

struct PowOp : AlsoComplex<NumberOp> {
  static constexpr std::string_view type = "Pow";
  static constexpr std::string_view device_code = "power(x, y, fail)";
  static auto apply_one(auto x, auto y) { return y == decltype(y)() ? decltype(x)(1) : std::pow(x, y); }
  static constexpr bool costly = true;
  static constexpr bool is_exact = false;
  static constexpr const char* fault = "integers to negative integer powers are not allowed";

  template <class T>
  static constexpr bool fallible = Integer<T> && std::is_signed_v<T>;

  FUSEFLOW_INLINE static auto faults(auto /*x*/, auto y) { return y < 0; }
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return pack_pow(x, y); }

  static constexpr auto gradient(auto dz, auto z, auto x, auto y) {
    return std::tuple{dz * y * pow(x, y - 1), dz * z * log(where(x > 0, x, 1))};
  }
};

using ArithmeticOps =
    OpList<AddV2Op, SubOp, MulOp, RealDivOp, NegOp, AbsOp, SquareOp, SquaredDifferenceOp, MaximumOp,
           MinimumOp, SignOp, TruncateDivOp, TruncateModOp, FloorDivOp, FloorModOp, PowOp>;

/// An operand of an integer division of T's, as float64.
template <class T, class X>
constexpr auto as_float64(const X& operand) {
  if constexpr (is_loose<X>) {
    return settled<double>(operand);
  } else if constexpr (Symbolic<X>) {
    return cast<double>(operand);
  } else {
    return static_cast<double>(adopted<T>(operand));
  }
}

/// Whether a quotient is one of integers.
template <class X, class Y>
concept BothIntegers = Integer<OperandType<X>> && Integer<OperandType<Y>>;

template <class X, class Y>
constexpr auto true_divide(Naming naming, const X& x, const Y& y) {
  using T = dtype_t<FirstSymbolic<X, Y>>;
  if constexpr (!BothIntegers<X, Y>) {
    return map<RealDivOp>(naming, x, y);
  } else if constexpr (AnyLoose<X, Y>) {
    return map<RealDivOp>(naming, as_float64<T>(x), as_float64<T>(y));
  } else if constexpr (!check_dtypes<NumberOp, X, Y>()) {
    return first_symbolic(x, y);
  } else {
    const auto scope = BuilderOf<X, Y>::scope(naming, first_symbolic(x, y));
    const auto dividend = as_float64<T>(x);
    const auto divisor = as_float64<T>(y);
    return map<RealDivOp>(scope.naming(), dividend, divisor);
  }
}

template <class List>
concept SymbolicList = Symbolic<std::remove_cvref_t<decltype(*std::data(std::declval<const List&>()))>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `x + y`.
template <class X, detail::Operands<X> Y>
constexpr auto add(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::AddV2Op>({options.name, "Add"}, x, y);
}

/// `x - y`.
template <class X, detail::Operands<X> Y>
constexpr auto subtract(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::SubOp>(options, x, y);
}

/// `x * y`.
template <class X, detail::Operands<X> Y>
constexpr auto multiply(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::MulOp>(options, x, y);
}

/// `x / y` without rounding: integers are converted to float64 first.
template <class X, detail::Operands<X> Y>
constexpr auto truediv(const X& x, const Y& y, OpOptions options = {}) {
  return detail::true_divide({options.name, "truediv"}, x, y);
}

/// The same as `truediv`.
template <class X, detail::Operands<X> Y>
constexpr auto divide(const X& x, const Y& y, OpOptions options = {}) {
  return truediv(x, y, options);
}

/// `truediv` for reals and `floordiv` for integers.
template <class X, detail::Operands<X> Y>
constexpr auto div(const X& x, const Y& y, OpOptions options = {}) {
  using Op = std::conditional_t<detail::BothIntegers<X, Y>, detail::FloorDivOp, detail::RealDivOp>;
  return detail::map<Op>({options.name, "div"}, x, y);
}

/// `x / y`, rounded down. Here and in the other integer divisions, a zero divisor is an error when the op
/// runs.
template <class X, detail::Operands<X> Y>
constexpr auto floordiv(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::FloorDivOp>({options.name, "floordiv"}, x, y);
}

/// The remainder of `floordiv`, which has the sign of `y`.
template <class X, detail::Operands<X> Y>
constexpr auto floormod(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::FloorModOp>(options, x, y);
}

/// The same as `floormod`.
template <class X, detail::Operands<X> Y>
constexpr auto mod(const X& x, const Y& y, OpOptions options = {}) {
  return floormod(x, y, options);
}

/// `x / y`, rounded toward zero.
template <class X, detail::Operands<X> Y>
constexpr auto truncatediv(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::TruncateDivOp>(options, x, y);
}

/// The remainder of `truncatediv`, which has the sign of `x`.
template <class X, detail::Operands<X> Y>
constexpr auto truncatemod(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::TruncateModOp>(options, x, y);
}

/// As `std::pow` for reals. For integers, a negative exponent is an error when the op runs.
template <class X, detail::Operands<X> Y>
constexpr auto pow(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::PowOp>({options.name, "pow"}, x, y);
}

/// `-x`.
constexpr auto negative(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::NegOp>(options, x);
}

constexpr auto abs(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::AbsOp>(options, x);
}

/// -1, 0 or 1, and NaN for NaN.
constexpr auto sign(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SignOp>(options, x);
}

/// `x * x`.
constexpr auto square(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SquareOp>(options, x);
}

/// `square(x - y)`.
template <class X, detail::Operands<X> Y>
constexpr auto squared_difference(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::SquaredDifferenceOp>(options, x, y);
}

/// NaN where either operand is.
template <class X, detail::Operands<X> Y>
constexpr auto maximum(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::MaximumOp>(options, x, y);
}

/// NaN where either operand is.
template <class X, detail::Operands<X> Y>
constexpr auto minimum(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::MinimumOp>(options, x, y);
}

/// `maximum(minimum(x, high), low)`.
template <Symbolic X, detail::Operand Low, detail::Operand High>
constexpr auto clip_by_value(const X& x, const Low& low, const High& high, OpOptions options = {}) {
  const auto scope = X::builder_type::scope(detail::Naming{options.name, "clip_by_value"}, x);
  const auto capped = minimum(x, high);
  return detail::map<detail::MaximumOp>(scope.naming(), capped, low);
}

/// The sum, from left to right, of tensors of one shape.
template <Symbolic First, Symbolic... Rest>
constexpr auto add_n(const First& first, const Rest&... rest) {
  return detail::map<detail::AddNOp>(OpOptions{}, first, rest...);
}

/// The same for a list, such as a vector. A kernel has a fixed number of operands, so each term adds a node.
template <detail::SymbolicList List>
constexpr auto add_n(const List& list, OpOptions options = {}) {
  const std::size_t count = std::size(list);
  if (count == 0) detail::fail(Code::InvalidArgument, "add_n needs at least one tensor");
  const auto* terms = std::data(list);
  auto sum = terms[0];
  const auto scope = decltype(sum)::builder_type::scope(detail::Naming{options.name, "AddN"}, sum);
  if (count == 1) return sum = detail::map<detail::AddNOp>(scope.naming(), sum);
  for (std::size_t i = 1; i + 1 < count; ++i) sum = add_n(sum, terms[i]);
  return sum = detail::map<detail::AddNOp>(scope.naming(), sum, terms[count - 1]);
}

template <Symbolic X>
constexpr auto add_n(std::initializer_list<X> list, OpOptions options = {}) {
  return add_n<std::initializer_list<X>>(list, options);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator+(const X& x, const Y& y) {
  return detail::map<detail::AddV2Op>({{}, "add"}, x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator-(const X& x, const Y& y) {
  return detail::map<detail::SubOp>({{}, "sub"}, x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator*(const X& x, const Y& y) {
  return detail::map<detail::MulOp>({{}, "mul"}, x, y);
}

/// As in Python, `/` is `truediv` and `%` is `floormod`.
template <class X, detail::Operands<X> Y>
constexpr auto operator/(const X& x, const Y& y) {
  return truediv(x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator%(const X& x, const Y& y) {
  return detail::map<detail::FloorModOp>({{}, "mod"}, x, y);
}

constexpr auto operator-(const Symbolic auto& x) { return negative(x); }

/// `x += y` is `x = x + y`: it points the handle at a new value, and changes no data.
template <detail::Target X, detail::Operand Y>
constexpr X& operator+=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x + y);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator-=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x - y);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator*=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x * y);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator/=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x / y);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator%=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x % y);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
