// What elementwise ops have in common.
#pragma once

#include <type_traits>
#include <utility>

#include "fuseflow/ops/gradient.hpp"
#include "fuseflow/simd/pack.hpp"

namespace fuseflow::detail {

/// An op with `static auto apply(auto... packs)`, which computes one Pack of results.
///
/// An op that can fail for some dtype T also has `fallible<T>`, a `fault` message, and `faults(packs...)`,
/// the lanes where it does. `apply` must not trap on those lanes.
///
/// Complex numbers and strings go through `apply` too, unless there is an `apply_one`, which takes them one
/// at a time. `fuse` prefers an `apply_complex` to that, which takes Packs of complex numbers.
struct MapOp : OpBase {
  static constexpr OpKind kind = OpKind::Map;

  template <class T>
  static constexpr bool fallible = false;

  /// Whether it gives the same bits for unsigned integers as for signed ones, so that graphs need one kernel.
  static constexpr bool ignores_sign = false;

  static constexpr Inferred shape(const OpArguments& args) { return broadcast_shape(args); }
};

struct NumberOp : MapOp {
  template <class T>
  static constexpr bool accepts = Number<T>;
};

struct RealOp : MapOp {
  template <class T>
  static constexpr bool accepts = Real<T>;
};

struct CostlyRealOp : RealOp {
  static constexpr bool costly = true;
  static constexpr bool is_exact = false;
};

/// Base, for complex numbers too.
template <class Base>
struct AlsoComplex : Base {
  template <class T>
  static constexpr bool accepts = Base::template accepts<T> || ComplexNumber<T>;
};

/// Records an elementwise op on operands of one dtype, which literals and loose values adopt.
template <class Op, class... Xs>
constexpr auto map(Naming naming, const Xs&... operands) {
  constexpr bool broadcasts = shapes_fit<Op, Known<>, Xs...>;
  if constexpr (Unsettled<Op, Xs...>) {
    return map<Op>(naming, settled<SharedType<Op, Xs...>>(operands)...);
  } else if constexpr (!check_dtypes<Op, Xs...>()) {
    return first_symbolic(operands...);
  } else {
    static_assert(broadcasts, "fuseflow: the operands' shapes do not broadcast");
    return build<Op>(naming, adopted<dtype_t<FirstSymbolic<Xs...>>>(operands)...);
  }
}

/// The same, for an op whose nodes are named after its type.
template <class Op, class... Xs>
constexpr auto map(OpOptions options, const Xs&... operands) {
  return map<Op>(Naming{options.name, Op::type}, operands...);
}

/// The left side of `x += y` and its like.
template <class X>
concept Target = Symbolic<std::remove_reference_t<X>>;

/// The assignment in those. X is a reference unless `x` is a temporary.
template <class X, class Value>
constexpr X& rebind(X& x, const Value& value) {
  if constexpr (!std::is_lvalue_reference_v<X> && requires { x.whole; }) {
    std::move(x) = value;  // A slice of a traced value.
  } else if constexpr (!std::is_lvalue_reference_v<X>) {
    refuse_assignment_to_temporary<Value>();
  } else if constexpr (std::is_assignable_v<X, const Value&>) {
    x = value;
  } else if constexpr (requires { x.initializer(); }) {
    static_assert(never<X>, "fuseflow: to change a variable, run its assign, assign_add or assign_sub");
  } else {
    static_assert(never<X>, "fuseflow: the result does not have the left operand's type; give it a new name");
  }
  return x;
}

}  // namespace fuseflow::detail
