// How an op states its gradient. One rule serves `grad`, on a tape, and `gradients`, in a graph:
//
//   static constexpr auto gradient(auto& op, auto dy, auto y, auto... operands)
//
// It gets the gradient `dy` of the result `y`, and gives the gradient of the operand, or a tuple with one for
// each. It may call any op function, and only the ops that a wanted gradient needs are run.
//
// - An elementwise op has no `op` argument, and each of its gradients is summed back to its operand's shape.
// - An op on a list, `T*N`, gets its operands as one list and gives such a list.
// - For an op with several results, `dy` and `y` are lists. A result that nothing uses has zeros in `dy`.
// - In a graph the types know no shapes, and only tell reals (double), indices (int64) and bool apart. So the
//   two sides of a branch need one type, which `assume` gives them.
//
// `op` is the op's Settings, in which a parameter that the graph computes has no rank. It also has
//
//   parameters()                  the parameters, as a tuple of arguments for `emit_op`
//   shape(x)                      such an argument: the shape that `x` has in each run, and so has the result
//   derived(known, computed, arguments...)  another: `known(Dims...)`, or else `computed(op, tensors...)`
//   dims(x)                       what is known of a shape before the run
//   output(first, number)         another result of the op that gave `first`
//   has_gradient(number)          whether anything uses that result
//   refuse(reason)                ends differentiation with an error
//
//   spread(value, like)           `value`, repeated to the shape of `like`
//   summed_to(value, like)        `value`, summed over the axes along which `like` was repeated
//   cast_like(value, like)        `value` in the dtype of `like`
//   split_like(value, list, axis) the parts of `value` that are shaped like the list's tensors
//   kept(value)                   a reduction's result, with the axes that it folded in place
//   count(x, y)                   how many elements of `x` there are for each of `y`, its kept reduction
//   added_rows(rows, indices, x)  zeros like `x`, with each row added at its index
//   positions(x)                  the row-major number of each element, counted from 1
//   added_at(values, positions, x)  zeros like `x`, with each value added at its position unless that is 0
//
// fuse/step_helper.hpp and graph/rule.hpp provide these. The second adds a few for the rules that only a
// graph runs, such as those of compositions, which `grad` differentiates by their parts.
#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>
#include <utility>

#include "fuseflow/ops/axes.hpp"

namespace fuseflow::detail {

/// What a rule gives for an operand that counts as a constant.
struct NoGradient {};

/// What a rule gives for an operand whose gradient it is an error to ask for.
struct Refused {
  const char* reason = "";  ///< It follows "has no gradient".
};

template <class Op>
inline constexpr std::string_view results_of = Op::signature.substr(Op::signature.find("->") + 2);

template <class Op>
inline constexpr bool takes_list = Op::signature.find("*N") < Op::signature.find("->");

template <class Op>
inline constexpr bool gives_list = results_of<Op>.find_first_of(" *", 1) != std::string_view::npos;

/// Whether Op has a rule for a `dy`, a `y` and operands of these types.
template <class Op, class Helper, class... Xs>
concept HasRule = (Op::kind == OpKind::Map && requires(Xs... xs) { Op::gradient(xs...); }) ||
                  (Op::kind != OpKind::Map && requires(Helper& op, Xs... xs) { Op::gradient(op, xs...); });

/// What Op's rule gives, with an entry for each operand.
template <class Op>
constexpr auto gradients_by_rule([[maybe_unused]] auto& op, const auto&... values) {
  auto gradients = [&] {
    if constexpr (Op::kind == OpKind::Map) {
      return Op::gradient(values...);
    } else {
      return Op::gradient(op, values...);
    }
  }();
  if constexpr (requires { gradients.size(); } || requires { std::get<0>(gradients); }) {
    return gradients;
  } else {
    return std::tuple{gradients};
  }
}

/// In a rule: Op, with a tuple of one argument for each parameter. Each is a tag, a bool, a Dims or comes
/// from `op`. The operands are tensors and literals, or one list.
template <class Op>
constexpr auto emit_op(const auto& op, const auto& arguments, const auto&... operands) {
  return std::apply([&](const auto&... each) { return op.template with<Op>(each...)(operands...); },
                    arguments);
}

/// The place of a parameter among `own`, or -1. The two halves of a list of pairs share their name.
constexpr int place_among(Span<const Parameter> own, const Parameter& wanted) {
  constexpr auto after = Parameter::Form::AfterInput;
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (own[i].name == wanted.name && (own[i].form == after) == (wanted.form == after))
      return static_cast<int>(i);
  }
  return -1;
}

template <class Op, std::size_t Number, class Helper>
constexpr auto inherited_parameter([[maybe_unused]] const Helper& op) {
  constexpr Parameter wanted = Op::parameters[Number];
  constexpr int place = place_among(Helper::Op::parameters, wanted);
  if constexpr (place >= 0) {
    return std::get<static_cast<std::size_t>(place)>(op.parameters());
  } else if constexpr (wanted.form == Parameter::Form::ListAttr) {
    return Ints<>{};
  } else {
    static_assert(!wanted.is_input() && wanted.fallback != Parameter::no_default,
                  "fuseflow: the op whose rule this is has no parameter of this name; use emit");
    return Ints<wanted.fallback>{};
  }
}

/// In a rule: Op, with those parameters of the rule's own op that have the names of Op's. Any other has its
/// default.
template <class Op>
constexpr auto with_parameters(const auto& op, const auto&... operands) {
  return [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    return op.template with<Op>(inherited_parameter<Op, Number>(op)...)(operands...);
  }(std::make_index_sequence<Op::parameters.size()>{});
}

template <class Op, std::size_t Number>
constexpr auto shape_or_inherited(const auto& op, [[maybe_unused]] const auto& like) {
  constexpr bool is_shape = [] {
    std::size_t last = Op::parameters.size() - 1;
    while (Op::parameters[last].form != Parameter::Form::ListInput) --last;
    return last == Number;
  }();
  if constexpr (is_shape) {
    return op.shape(like);
  } else {
    return inherited_parameter<Op, Number>(op);
  }
}

/// The same, for an Op whose last `list_input` is the shape of its result, which is that of `like`.
template <class Op>
constexpr auto with_shape_of(const auto& op, const auto& like, const auto&... operands) {
  return [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    return op.template with<Op>(shape_or_inherited<Op, Number>(op, like)...)(operands...);
  }(std::make_index_sequence<Op::parameters.size()>{});
}

/// The gradient of `x` under an op that only moves its elements, and may pad with zeros. `others` are the
/// op's remaining operands.
template <class Helper>
constexpr auto moved_back(const Helper& op, const auto& dy, const auto& x, const auto&... others) {
  return op.added_at(dy, with_parameters<typename Helper::Op>(op, op.positions(x), others...), x);
}

}  // namespace fuseflow::detail
