// Recording an op from the arguments of its function.
#pragma once

#include <concepts>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/shape_rules.hpp"

namespace fuseflow::detail {

template <class X>
concept IndexTensor =
    Symbolic<X> && (std::same_as<dtype_t<X>, std::int32_t> || std::same_as<dtype_t<X>, std::int64_t>);

/// A tag such as `axes<...>`, an integer, a list of them, or in a graph a tensor of them.
template <class A>
concept Integers = AxesArgument<A> || IndexTensor<A>;

template <class A>
constexpr decltype(auto) entries_or_tensor(const A& argument) {
  if constexpr (Symbolic<A>) {
    return (argument);
  } else {
    return entries_of(argument);
  }
}

/// Records Op with one argument for each parameter. In a graph, those that are inputs may be tensors.
/// `Rank` is the result's, where the caller knows it and the shape rule may not.
template <class Op, int Rank = -1, class... Arguments, class... Xs>
constexpr auto record(Naming naming, const std::tuple<Arguments...>& arguments, const Xs&... operands) {
  using Parameters = Given<std::remove_cvref_t<Arguments>...>;
  using First = std::tuple_element_t<0, std::tuple<OperandType<Xs>...>>;
  check_dtype<Op, First>();
  static_assert(may_fit<Op, Parameters, Xs...>, "fuseflow: the shapes or the axes do not suit this op");
  if (naming.fallback.empty()) naming.fallback = Op::type;
  constexpr bool is_computed = (Symbolic<std::remove_cvref_t<Arguments>> || ...);
  if constexpr (is_computed && OnTape<FirstSymbolic<Xs...>>) {
    static_assert(never<Op>,
                  "fuseflow: in a fused function this argument decides a shape, so it cannot be a tensor; "
                  "give integers");
    return first_symbolic(operands...);
  } else if constexpr (is_computed) {
    using Builder = BuilderOf<Xs...>;
    using Certain = CertainShape<Op, Parameters, Xs...>;
    using S = std::conditional_t<(Certain::rank < 0), DynamicShape<Rank>, Certain>;
    return std::apply(
        [&](const auto&... each) {
          return Builder::template apply_computed<SignatureOf<Op, Xs...>, S>(
              naming, {entries_or_tensor(each)...}, operands...);
        },
        arguments);
  } else {
    return std::apply(
        [&](const auto&... each) { return build_given<Op, Rank>(naming, Parameters(each...), operands...); },
        arguments);
  }
}

/// Records an op that has no parameters.
template <class Op, class... Xs>
constexpr auto record(Naming naming, const Xs&... operands) {
  using First = std::tuple_element_t<0, std::tuple<OperandType<Xs>...>>;
  check_dtype<Op, First>();
  static_assert(shapes_fit<Op, Known<>, Xs...>, "fuseflow: the shapes do not suit this op");
  return build<Op>({naming.name, naming.fallback.empty() ? Op::type : naming.fallback}, operands...);
}

/// An integer that is not an axis, as an argument of `record`.
template <Integers A>
constexpr decltype(auto) amount(const A& argument) {
  if constexpr (Scalar<A>) {
    return Dims{static_cast<std::int64_t>(argument)};
  } else {
    return (argument);
  }
}

/// Integers, as an argument of `record` whose input TensorFlow wants in the dtype of the tensor `indices`.
template <class Indices, Integers A>
constexpr auto in_dtype_of([[maybe_unused]] const Indices& indices, const A& argument,
                           [[maybe_unused]] Parameter::Form form = Parameter::Form::ListInput) {
  if constexpr (Symbolic<A>) {
    static_assert(std::is_same_v<dtype_t<A>, dtype_t<Indices>>,
                  "fuseflow: the operands have different dtypes; convert one with cast<T>()");
    return argument;
  } else if constexpr (Tag<A> && OnTape<Indices>) {
    return argument;
  } else if constexpr (OnTape<Indices>) {
    return entries_of(argument);
  } else {
    return Indices::builder_type::template integers<dtype_t<Indices>>(entries_of(argument), form, indices);
  }
}

/// Op, whose kernel writes any integers, with a result of this dtype.
template <class Op, class Result>
struct Giving : Op {
  template <class...>
  using Output = Result;
};

template <class A, class B>
constexpr void check_same_dtype() {
  static_assert(std::is_same_v<dtype_t<A>, dtype_t<B>>,
                "fuseflow: the operands have different dtypes; convert one with cast<T>()");
}

}  // namespace fuseflow::detail
