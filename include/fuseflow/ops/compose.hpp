// Ops that are defined by other ops, and ops with several results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/ops/axes.hpp"

namespace fuseflow::detail {

/// An op with a shape rule and `static constexpr auto compose(const Settings& op, auto... operands)`, which
/// applies other ops and returns a tensor, or a std::tuple with one for each output. A tape inlines it. In a
/// graph it is one node, whose hidden parts fuse like any other ops.
///
/// - Its parameters are attributes. Only a graph can give it a list, `T*N`, which comes as a std::vector.
/// - Its shape rule is applied again when the shapes are known, so `compose` need not check that the operands
///   agree. An op with one operand leaves that to its parts, as does one whose `parts_check_shapes`.
/// - In a graph an operand that is marked `#` has the type of int64's whatever its dtype, so it may only be
///   given to such an operand of a part.
/// - `grad` differentiates its parts. A graph does too unless the op has a gradient rule, which it needs for
///   its gradient to be exported.
struct ComposedOp : OpBase {
  static constexpr OpKind kind = OpKind::Composite;

  /// Whether a graph compiles its parts as `fuse` would, for a Session to use. It must have no parameters.
  static constexpr bool offers_kernels = false;
  static constexpr bool parts_check_shapes = false;
};

/// The values of a composition's parameters, by name.
class Settings {
 public:
  constexpr Settings() = default;
  constexpr Settings(Span<const Parameter> declared, Span<const Dims> values)
      : declared_(declared), values_(values) {}

  constexpr Span<const Dims> all() const { return values_; }

  constexpr const Dims& list(std::string_view name) const {
    std::size_t place = 0;
    while (declared_[place].name != name) ++place;
    return values_[place];
  }

  /// For a choice, its place among the choices.
  constexpr std::int64_t integer(std::string_view name) const { return list(name)[0]; }
  constexpr bool flag(std::string_view name) const { return integer(name) != 0; }
  constexpr float real(std::string_view name) const { return real_value(integer(name)); }

 private:
  Span<const Parameter> declared_;
  Span<const Dims> values_;
};

/// `x`, with a type that says S of its shape and nothing of its expression. The shape must be sure to fit.
/// It gives the branches of a composition one type.
template <class S = AnyShape, Symbolic X>
constexpr auto assume(const X& x) {
  return X::builder_type::template assume<S>(x);
}

/// What is known of the shape of `x` while it is recorded. A graph may know more than the type does.
template <Symbolic X>
constexpr Dims known_shape(const X& x) {
  if constexpr (requires { x.shape(); }) {
    return x.shape();
  } else {
    return shape_t<X>::dims;
  }
}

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
