// Recording an op that has several results.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/ops/compose.hpp"

namespace fuseflow::detail {

/// The dtype and the shape of one of an op's results.
template <class T, class S>
struct ResultType {
  using value_type = T;
  using shape_type = S;
};

template <class Op, int Output, class Parameters, class... Shapes>
struct OutputRule {
  static constexpr std::array<Dims, sizeof...(Shapes)> inputs{Shapes::dims...};
  static constexpr Dims dims = Op::shape({inputs, Parameters::values, Output}).shape;
};

template <class Op, int Output, class... Ts>
auto output_type() {
  if constexpr (requires { typename Op::template OutputAt<Output, Ts...>; }) {
    return typename Op::template OutputAt<Output, Ts...>{};
  } else {
    return typename Op::template Output<Ts...>{};
  }
}

/// Records an op with `Op::outputs` results, and returns a tuple of them. Each has the dtype
/// `Op::OutputAt<Number, Operands...>`, or `Op::Output` if there is no such alias. There is a tag or a value
/// for each parameter, and the shape rule sees only the tags at compile time.
template <class Op, class... Arguments, class... Xs>
constexpr auto record_all(Naming naming, const std::tuple<Arguments...>& arguments, const Xs&... operands) {
  using Parameters = Known<std::conditional_t<Tag<Arguments>, Arguments, NotKnown>...>;
  using First = std::tuple_element_t<0, std::tuple<OperandType<Xs>...>>;
  static_assert(Op::template accepts<Widened<First>>, "fuseflow: this op is not defined for this dtype");
  static_assert(shapes_fit<Op, Parameters, Xs...>, "fuseflow: the shapes do not suit this op");
  if (naming.fallback.empty()) naming.fallback = Op::type;
  const auto given = std::make_from_tuple<Given<Arguments...>>(arguments);
  return [&]<int... Output>(std::integer_sequence<int, Output...>) {
    return BuilderOf<Xs...>::template emit_all<
        Op, ResultType<decltype(output_type<Op, Output, OperandType<Xs>...>()),
                       ShapeFrom<OutputRule<Op, Output, Parameters, OperandShape<Xs>...>>>...>(
        naming, given.values, operands...);
  }(std::make_integer_sequence<int, Op::outputs>{});
}

}  // namespace fuseflow::detail
