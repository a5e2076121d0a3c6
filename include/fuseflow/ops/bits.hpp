// Bitwise ops and shifts, and the operators that are bitwise on integers and logical on bool.
#pragma once

#include <string_view>
#include <type_traits>

#include "fuseflow/ops/logic.hpp"
#include "fuseflow/simd/integer.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct BitwiseOp : MapOp {
  template <class T>
  static constexpr bool accepts = Integer<T>;
};

struct BitwiseAndOp : BitwiseOp {
  static constexpr std::string_view type = "BitwiseAnd";
  static constexpr std::string_view device_code = "x & y";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x & y; }
};

struct BitwiseOrOp : BitwiseOp {
  static constexpr std::string_view type = "BitwiseOr";
  static constexpr std::string_view device_code = "x | y";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x | y; }
};

struct BitwiseXorOp : BitwiseOp {
  static constexpr std::string_view type = "BitwiseXor";
  static constexpr std::string_view device_code = "x ^ y";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x, auto y) { return x ^ y; }
};

struct InvertOp : BitwiseOp {
  static constexpr std::string_view type = "Invert";
  static constexpr std::string_view device_code = "~x";
  static constexpr bool ignores_sign = true;
  FUSEFLOW_INLINE static auto apply(auto x) { return ~x; }
};

/// A distance past either end of the dtype's bits counts as that end.
template <Shift Direction>
struct ShiftOp : BitwiseOp {
  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply(P x, P bits) {
    return pack_shift<Direction>(x, at_most(at_least(bits, 0), 8 * sizeof(T) - 1));
  }

  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply_uniform(P x, P bits) {
    return pack_shift<Direction>(x,
                                 static_cast<int>(lesser<T>(greater_of<T>(bits[0], 0), 8 * sizeof(T) - 1)));
  }
};

struct LeftShiftOp : ShiftOp<Shift::Left> {
  static constexpr std::string_view type = "LeftShift";
  static constexpr std::string_view device_code = "wrap(x) << shift_distance(y)";
};

struct RightShiftOp : ShiftOp<Shift::Right> {
  static constexpr std::string_view type = "RightShift";
  static constexpr std::string_view device_code = "x >> shift_distance(y)";
};

using BitOps = OpList<BitwiseAndOp, BitwiseOrOp, BitwiseXorOp, InvertOp, LeftShiftOp, RightShiftOp>;

/// The op behind an operator that is logical on bool and bitwise on integers.
template <class Logical, class Bitwise, class... Xs>
using LogicalOrBitwise =
    std::conditional_t<std::is_same_v<dtype_t<FirstSymbolic<Xs...>>, bool>, Logical, Bitwise>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The bitwise and of integers.
template <class X, detail::Operands<X> Y>
constexpr auto bitwise_and(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::BitwiseAndOp>(options, x, y);
}

/// The bitwise or of integers.
template <class X, detail::Operands<X> Y>
constexpr auto bitwise_or(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::BitwiseOrOp>(options, x, y);
}

/// The bitwise xor of integers.
template <class X, detail::Operands<X> Y>
constexpr auto bitwise_xor(const X& x, const Y& y, OpOptions options = {}) {
  return detail::map<detail::BitwiseXorOp>(options, x, y);
}

/// Flips every bit of an integer.
constexpr auto invert(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::InvertOp>(options, x);
}

/// `bits` is clamped to the range from 0 to one below the dtype's width.
template <class X, detail::Operands<X> Y>
constexpr auto left_shift(const X& x, const Y& bits, OpOptions options = {}) {
  return detail::map<detail::LeftShiftOp>(options, x, bits);
}

/// Signed integers keep their sign. `bits` is clamped as for `left_shift`.
template <class X, detail::Operands<X> Y>
constexpr auto right_shift(const X& x, const Y& bits, OpOptions options = {}) {
  return detail::map<detail::RightShiftOp>(options, x, bits);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator&(const X& x, const Y& y) {
  using Op = detail::LogicalOrBitwise<detail::LogicalAndOp, detail::BitwiseAndOp, X, Y>;
  return detail::map<Op>({{}, "and"}, x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator|(const X& x, const Y& y) {
  using Op = detail::LogicalOrBitwise<detail::LogicalOrOp, detail::BitwiseOrOp, X, Y>;
  return detail::map<Op>({{}, "or"}, x, y);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator^(const X& x, const Y& y) {
  using Op = detail::LogicalOrBitwise<detail::NotEqualOp, detail::BitwiseXorOp, X, Y>;
  return detail::map<Op>({{}, "xor"}, x, y);
}

template <Symbolic X>
constexpr auto operator~(const X& x) {
  return detail::map<detail::LogicalOrBitwise<detail::LogicalNotOp, detail::InvertOp, X>>(OpOptions{}, x);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator<<(const X& x, const Y& bits) {
  return left_shift(x, bits);
}

template <class X, detail::Operands<X> Y>
constexpr auto operator>>(const X& x, const Y& bits) {
  return right_shift(x, bits);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator<<=(X&& x, const Y& bits) {
  return detail::rebind<X>(x, x << bits);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator>>=(X&& x, const Y& bits) {
  return detail::rebind<X>(x, x >> bits);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator&=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x & y);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator|=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x | y);
}

template <detail::Target X, detail::Operand Y>
constexpr X& operator^=(X&& x, const Y& y) {
  return detail::rebind<X>(x, x ^ y);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
