// The types of a loop's state, which literals and scalar arguments may start.
#pragma once

#include <tuple>
#include <type_traits>

#include "fuseflow/ops/record.hpp"
#include "fuseflow/trace/trace.hpp"

namespace fuseflow::detail {

template <class... Xs>
using BroadcastShape = ResultShape<MapOp, Known<>, Xs...>;

template <class Tuple>
inline constexpr bool are_operands = false;
template <class... Xs>
inline constexpr bool are_operands<std::tuple<Xs...>> = sizeof...(Xs) > 0 && (Operand<Xs> && ...);

template <class... Xs>
inline constexpr bool any_in_graph = ((Symbolic<Xs> && !OnTape<Xs>) || ...);

/// What a body first gets for an entry of the state that starts as an X. It is loose if that may yet take
/// another dtype.
template <class X, class S>
using FirstGuess = std::conditional_t<!Firm<X> && Number<OperandType<X>>, Loose<Traced<OperandType<X>, S>>,
                                      Traced<OperandType<X>, S>>;

/// A better guess, now that the body has given a `Next` for it.
template <class Guess, class Next>
auto improved() {
  using T = OperandType<Next>;
  using S = BroadcastShape<Guess, Next>;
  if constexpr (is_loose<Guess> && Firm<Next> && Adopts<dtype_t<Guess>, T>) {
    return std::type_identity<Traced<T, S>>{};
  } else if constexpr (is_loose<Guess> && Real<T> && !Real<dtype_t<Guess>>) {
    return std::type_identity<Loose<Traced<T, S>>>{};
  } else {
    using Same = Traced<dtype_t<Guess>, S>;
    return std::type_identity<std::conditional_t<is_loose<Guess>, Loose<Same>, Same>>{};
  }
}

template <class... Guesses, class... Nexts>
  requires(sizeof...(Guesses) == sizeof...(Nexts))
auto all_improved(std::tuple<Guesses...>*, std::tuple<Nexts...>*)
    -> std::tuple<typename decltype(improved<Guesses, Nexts>())::type...>;

template <class Guesses>
auto all_improved(Guesses*, void*) -> Guesses;

/// The state as a tuple of Traced. An entry takes the shape of all that flows into it, and if it is loose the
/// dtype too. `Advance` gives the tuple of the next state from that of this one.
template <class Advance, class... Guesses>
auto state_types(std::tuple<Guesses...>* guesses) {
  using Next = std::invoke_result_t<const Advance&, const std::tuple<Guesses...>&>;
  using Better = decltype(all_improved(guesses, std::declval<Next*>()));
  if constexpr (std::is_same_v<Better, std::tuple<Guesses...>>) {
    return std::tuple<Traced<dtype_t<Guesses>, shape_t<Guesses>>...>{};
  } else {
    return state_types<Advance>(static_cast<Better*>(nullptr));
  }
}

template <class Advance, class... Guesses>
using StateTypes = decltype(state_types<Advance>(std::declval<std::tuple<Guesses...>*>()));

/// The step of a tensor, a scalar argument or a literal, as T's.
template <class T, class X>
constexpr int step_as(Tape& tape, const X& value) {
  constexpr bool fits = Firm<X> ? std::is_same_v<OperandType<X>, T> : Adopts<OperandType<X>, T>;
  static_assert(fits, "fuseflow: a loop must keep the dtypes of its state; convert with cast<T>()");
  const Traced<T, Shape<>> like(&tape, 0);
  if constexpr (!fits) {
    return 0;
  } else if constexpr (Symbolic<X>) {
    return TapeBuilder::symbolic(settled<T>(value), like).step;
  } else {
    return TapeBuilder::symbolic(adopted<T>(value), like).step;
  }
}

}  // namespace fuseflow::detail
