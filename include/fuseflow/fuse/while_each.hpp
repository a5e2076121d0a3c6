// `while_each`: a loop for each element, inside a fused kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/engine/compile.hpp"
#include "fuseflow/kernel/loop.hpp"
#include "fuseflow/trace/loop_body.hpp"
#include "fuseflow/trace/loop_state.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct WhileEachOp : MapOp {
  static constexpr std::string_view type = "while_each";
  static constexpr bool costly = true;
  static constexpr DeviceKind device_kind = DeviceKind::WhileEach;

  /// Step `Index` of Source as the step of a Program, in which its operands have these positions.
  template <class Source, int Index, int... Operands>
  static auto step() {
    constexpr TapeStep own = Source::recording.steps[Index];
    return WhileResult<decltype(LoopBody<Source, Index>::program()), TypeOf<own.dtype>, own.loop_result,
                       Operands...>{};
  }

  /// The kernel of that step alone.
  template <class Source, int Index, std::uint64_t Wanted>
  static constexpr const Kernel* kernel() {
    return []<int... Number>(std::integer_sequence<int, Number...>) {
      constexpr const Recording& tape = Source::recording;
      return &program_kernel<
          Program<Results<sizeof...(Number)>,
                  Argument<TypeOf<tape.steps[tape.operands_of(Index)[Number]].dtype>, Number>...,
                  decltype(step<Source, Index, Number...>())>>;
    }(std::make_integer_sequence<int, Source::recording.steps[Index].operands.count>{});
  }
};

/// The tape of the values that a loop captures. The body runs once on a trial tape, which learns of it.
template <class... Variables>
constexpr Tape& captured_tape(const auto& condition, const auto& advance,
                              std::tuple<Variables...> /*state*/) {
  Tape trial;
  trial.is_trial = true;
  const std::tuple state{
      Variables(&trial, trial.add_variable(dtype_of<dtype_t<Variables>>, &shape_t<Variables>::dims))...};
  std::apply(
      [&](const auto&... results) {
        (step_as<OperandType<std::remove_cvref_t<decltype(results)>>>(trial, results), ...);
      },
      std::tuple_cat(std::tuple{std::apply(condition, state)}, advance(state)));
  if (trial.met == nullptr) fail(Code::InvalidArgument, "while_each must use some argument of the function");
  return *trial.met;
}

template <class... Variables, class... Starts, std::size_t... Number>
constexpr auto record_while(Tape& tape, const auto& condition, const auto& advance,
                            std::tuple<Variables...> /*types*/, const std::tuple<Starts...>& start,
                            std::index_sequence<Number...> /*numbers*/) {
  BodyRecorder body(tape, {});
  const std::tuple<Variables...> state{
      body.variable<Variables>(step_as<dtype_t<Variables>>(tape, std::get<Number>(start)))...};
  const auto goes_on = std::apply(condition, state);
  const auto next = advance(state);
  using Condition = std::remove_const_t<decltype(goes_on)>;
  using Next = std::remove_const_t<decltype(next)>;
  constexpr bool is_condition = Symbolic<Condition> && std::is_same_v<OperandType<Condition>, bool>;
  constexpr bool is_state = are_operands<Next> && std::tuple_size_v<Next> == sizeof...(Variables);
  static_assert(is_condition, "fuseflow: the condition of while_each must give a tensor of bool");
  static_assert(is_state, "fuseflow: the body of while_each must give a value for each entry of the state");
  if constexpr (is_condition && is_state) {
    const int results[] = {step_as<bool>(tape, goes_on),
                           step_as<dtype_t<Variables>>(tape, std::get<Number>(next))...};
    body.finish(results, OpKind::Map);
    using S = BroadcastShape<Condition, Variables...>;
    return std::tuple{body.result<WhileEachOp, Traced<dtype_t<Variables>, S>>(Number)...};
  } else {
    return state;
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// In a fused function, for each element alone: `while (condition(state...)) state = body(state...)`. It
/// gives the tuple of the last state, in the shape to which the state and all that the lambdas capture
/// broadcast.
///
/// The lambdas apply only elementwise ops to the state. A literal or a scalar argument that starts an entry
/// takes the dtype of the tensors that flow into it. It has no gradient.
template <class Condition, class Body, class... Starts>
constexpr auto while_each(const Condition& condition, const Body& body, const std::tuple<Starts...>& start) {
  static_assert(detail::are_operands<std::tuple<Starts...>>,
                "fuseflow: the state of while_each must be a tuple of tensors and numbers");
  static_assert(!detail::any_in_graph<Starts...>,
                "fuseflow: while_each works only in a fused function on arrays; in a graph, use while_loop");
  if constexpr (detail::are_operands<std::tuple<Starts...>> && !detail::any_in_graph<Starts...>) {
    const auto advance = [&](const auto& state) { return detail::as_tuple(std::apply(body, state)); };
    using S = detail::BroadcastShape<Starts...>;
    using State = detail::StateTypes<decltype(advance), detail::FirstGuess<Starts, S>...>;
    detail::Tape* tape = nullptr;
    if constexpr ((Symbolic<Starts> || ...)) {
      tape = std::apply([](const auto&... each) { return detail::first_symbolic(each...).tape; }, start);
    } else {
      tape = &detail::captured_tape(condition, advance, State{});
    }
    return detail::record_while(*tape, condition, advance, State{}, start,
                                std::index_sequence_for<Starts...>{});
  } else {
    return start;
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
