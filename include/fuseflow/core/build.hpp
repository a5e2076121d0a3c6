// How op functions record an op without knowing where: on the tape of `fuse`, or in a Graph.
//
// A symbolic operand names its builder, which has
//   apply_op<Signature, Shape>(naming, parameters, operands...)          the op's result
//   emit_each<Signature, Shape>(count, naming, parameters, operand)  the results of an op that has several
//   emit_all<Op, ResultTypes...>(naming, parameters, operands...)    a tuple of results that differ in type
//   emit_list<Signature, Shape>(naming, parameters, span)            the result of an op on a run-time list
//   symbolic(literal, like)     a literal as a rank-0 operand, recorded where `like` is
//   assume<Shape>(value)        the value, with a type that says this of its shape
//   settle<T>(value)            a value of core/loose.hpp as T's
//   scope(naming, operands...)  a guard that groups the parts of an op, with `naming()` for the last one
//
// The results of `emit_each` are a function from an output's number to that output. The Signature of
// `emit_list` has one operand type, which all share. A graph's builder also has
//   offer(result, patterns)  the result as a plain Tensor, once its graph knows of the compiled patterns
//   apply_computed<Signature, Shape>(naming, parameters, operands...)  where parameters may be tensors
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/core/loose.hpp"
#include "fuseflow/core/op.hpp"
#include "fuseflow/core/shape.hpp"

namespace fuseflow {

/// The options of an op that has no others. `fuse` ignores names.
struct OpOptions {
  std::string_view name = {};
};

/// A stand-in for a value: a graph's Tensor, or an argument of a function being fused.
template <class X>
concept Symbolic = requires { typename X::builder_type; };

namespace detail {

/// The name that the user asked for, and the one to use otherwise.
struct Naming {
  constexpr std::string_view chosen() const { return name.empty() ? fallback : name; }

  std::string_view name;
  std::string_view fallback;
};

template <class X>
concept Operand = Symbolic<X> || Scalar<X>;

/// Operands of one op: literals may join in, but not alone.
template <class... Xs>
concept Operands = (Operand<Xs> && ...) && (Symbolic<Xs> || ...);

template <class First, class... Rest>
constexpr const auto& first_symbolic(const First& first, const Rest&... rest) {
  if constexpr (Symbolic<First>) {
    return first;
  } else {
    return first_symbolic(rest...);
  }
}

template <class... Xs>
using FirstSymbolic = std::remove_cvref_t<decltype(first_symbolic(std::declval<Xs>()...))>;

template <class... Xs>
using BuilderOf = typename FirstSymbolic<Xs...>::builder_type;

template <class X>
struct OperandTraits {
  using Type = X;
  using StaticShape = Shape<>;
};

template <Symbolic X>
struct OperandTraits<X> {
  using Type = dtype_t<X>;
  using StaticShape = shape_t<X>;
};

template <class X>
using OperandType = typename OperandTraits<X>::Type;
template <class X>
using OperandShape = typename OperandTraits<X>::StaticShape;

/// What the types know of an op's parameters: one type with a static `dims` for each.
template <class... Values>
struct Known {
  static constexpr std::array<Dims, sizeof...(Values)> values{Values::dims...};
};

template <std::int64_t... Values>
struct Ints {
  static constexpr Dims dims = std::initializer_list<std::int64_t>{Values...};
};

/// A parameter that is given at run time.
using NotKnown = AnyShape;

/// Op's shape rule, applied at compile time.
template <class Op, class Parameters, class... Shapes>
struct StaticRule {
  static constexpr std::array<Dims, sizeof...(Shapes)> inputs{Shapes::dims...};
  static constexpr Inferred inferred = Op::shape({inputs, Parameters::values});
  static constexpr bool ok = inferred.ok();
  static constexpr Dims dims = inferred.shape;
};

/// Whether the types leave room for Op to accept these operands. Each op function asserts this in
/// its own words.
template <class Op, class Parameters, class... Xs>
inline constexpr bool shapes_fit = StaticRule<Op, Parameters, OperandShape<Xs>...>::ok;

template <class Op, class Parameters, class... Xs>
using ResultShape = ShapeFrom<StaticRule<Op, Parameters, OperandShape<Xs>...>>;

template <class Op, class... Xs>
using SignatureOf = Signature<Op, typename Op::template Output<OperandType<Xs>...>, OperandType<Xs>...>;

/// Records Op with a result of shape S.
template <class Op, class S, class... Xs>
constexpr auto build_as(Naming naming, Span<const Dims> parameters, const Xs&... operands) {
  using Builder = BuilderOf<Xs...>;
  if constexpr (AnyLoose<Xs...>) {
    return loosened<Xs...>(
        Builder::template apply_op<SignatureOf<Op, Xs...>, S>(naming, parameters, operands...));
  } else {
    return Builder::template apply_op<SignatureOf<Op, Xs...>, S>(naming, parameters, operands...);
  }
}

/// Records Op. Scalar operands are literals that already have their dtypes.
template <class Op, class Parameters = Known<>, class... Xs>
constexpr auto build_with(Naming naming, Span<const Dims> parameters, const Xs&... operands) {
  return build_as<Op, ResultShape<Op, Parameters, Xs...>>(naming, parameters, operands...);
}

/// Records Op with parameters that the types know in full.
template <class Op, class Parameters = Known<>, class... Xs>
constexpr auto build(Naming naming, const Xs&... operands) {
  return build_as<Op, ResultShape<Op, Parameters, Xs...>>(naming, Parameters::values, operands...);
}

/// A symbolic operand as it is, or a literal as a T.
template <class T, class X>
constexpr decltype(auto) adopted(const X& operand) {
  if constexpr (Symbolic<X>) {
    return (operand);
  } else {
    if (!fits<T>(operand)) fail(Code::InvalidArgument, "a literal is out of the range of ", dtype_of<T>);
    if constexpr (ComplexNumber<T> && Scalar<X>) {
      return T(static_cast<typename T::value_type>(operand));
    } else {
      return static_cast<T>(operand);
    }
  }
}

/// What `x(0) = y` and `x(0) += y` compile to, as they could change only a handle that is about to end.
template <class Y>
constexpr void refuse_assignment_to_temporary() {
  static_assert(never<Y>,
                "fuseflow: a slice or other temporary cannot be assigned to; make a new tensor with where or "
                "concat");
}

template <class Op, class T>
inline constexpr bool op_takes_dtype = Op::template accepts<Widened<T>>;

/// Whether Op accepts T's; if not, compilation fails. Compilers print the condition, which names both.
template <class Op, class T>
constexpr bool check_dtype() {
  static_assert(op_takes_dtype<Op, T>,
                "fuseflow: this op is not defined for this dtype; convert its operands with cast<T>()");
  return op_takes_dtype<Op, T>;
}

/// Whether the operands can share a dtype that Op accepts; if not, compilation fails with the reason.
template <class Op, class... Xs>
constexpr bool check_dtypes() {
  using T = dtype_t<FirstSymbolic<Xs...>>;
  constexpr bool same = ((Scalar<Xs> || std::is_same_v<OperandType<Xs>, T>) && ...);
  constexpr bool adoptable = ((Symbolic<Xs> || Adopts<Xs, T>) && ...);
  static_assert(same, "fuseflow: the operands have different dtypes; convert one with cast<T>()");
  static_assert(!same || adoptable, "fuseflow: a literal of this kind cannot adopt the tensor's dtype");
  if constexpr (same && adoptable) {
    return check_dtype<Op, T>();
  } else {
    return false;
  }
}

}  // namespace detail
}  // namespace fuseflow
