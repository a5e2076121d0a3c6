// Loops whose body is a Program that runs in registers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fuseflow/kernel/evaluate.hpp"

namespace FUSEFLOW_KERNELS {

/// The values of a loop's body on N lanes. The loop sets the arguments, of which those that change from one
/// iteration to the next are the first steps.
template <int N, class Body, class Positions = std::make_integer_sequence<int, Body::size>>
class Iteration;

template <int N, int... Result, class... Steps, int... Position>
class Iteration<N, Program<Results<Result...>, Steps...>, std::integer_sequence<int, Position...>>
    : public StepValue<Position, typename Steps::type, N>... {
 public:
  using Mask = Pack<bool, N>;

  /// The position of each result.
  static constexpr std::array<int, sizeof...(Result)> results{Result...};

  /// Calls `visit<Index>(pack)` for each argument.
  FUSEFLOW_INLINE void for_arguments(const auto& visit) { (visit_argument<Position>(Steps{}, visit), ...); }

  /// Computes the steps from `First` to `Last`. Only the `active` lanes can fault.
  template <int First = 0, int Last = sizeof...(Steps)>
  FUSEFLOW_INLINE void evaluate(Mask active, Fault& fault) {
    (compute<Position>(std::conditional_t<(First <= Position && Position <= Last), Steps, Leaf>{}, active,
                       fault),
     ...);
  }

  /// Gives the results from `FirstResult` on to the arguments from `FirstState` on, in the `active` lanes.
  template <int FirstState, int FirstResult, int... Number>
  FUSEFLOW_INLINE void advance([[maybe_unused]] Mask active,
                               std::integer_sequence<int, Number...> /*states*/) {
    [&](auto... next) __attribute__((always_inline)) {
      ((at<FirstState + Number>(*this) = choose(active, next, at<FirstState + Number>(*this))), ...);
    }(at<results[FirstResult + Number]>(*this)...);
  }

 private:
  static constexpr bool is_literal[sizeof...(Steps)] = {
      (std::is_base_of_v<Leaf, Steps> && Steps::arguments + Steps::cost == 0)...};

  template <int At>
  FUSEFLOW_INLINE void visit_argument(auto /*step*/, const auto& /*visit*/) {}

  template <int At, class T, int Index>
  FUSEFLOW_INLINE void visit_argument(Argument<T, Index> /*step*/, const auto& visit) {
    visit.template operator()<Index>(at<At>(*this));
  }

  template <int At>
  FUSEFLOW_INLINE void compute(Leaf /*step*/, Mask /*active*/, Fault& /*fault*/) {}

  template <int At, class T, std::uint64_t Bits>
  FUSEFLOW_INLINE void compute(Literal<T, Bits> /*step*/, Mask /*active*/, Fault& /*fault*/) {
    at<At>(*this) = from_bits<T>(Bits);
  }

  template <int At, class Sig, int... Operands>
  FUSEFLOW_INLINE void compute(Step<Sig, Operands...> /*step*/, [[maybe_unused]] Mask active,
                               [[maybe_unused]] Fault& fault) {
    using Op = typename Sig::op;
    if constexpr (is_fallible<Sig>) {
      if ((Op::faults(at<Operands>(*this)...) & active).any()) fault = Op::fault;
    }
    constexpr int operands[] = {Operands...};
    if constexpr (is_literal[operands[sizeof...(Operands) - 1]] &&
                  requires { Op::apply_uniform(at<Operands>(*this)...); }) {
      at<At>(*this) = Op::apply_uniform(at<Operands>(*this)...);
    } else {
      at<At>(*this) = apply_op<typename Sig::result, Op>(at<Operands>(*this)...);
    }
  }

  template <int At, class Body, class T, int Number, int... Operands>
  FUSEFLOW_INLINE void compute(WhileResult<Body, T, Number, Operands...> step, Mask active, Fault& fault) {
    WhileKernel<decltype(step)>::template evaluate<At, Steps...>(*this, active, fault);
  }
};

template <class Body, class T, int Number, int... Operands>
class WhileKernel<WhileResult<Body, T, Number, Operands...>> {
 public:
  /// Among the `Steps` of a Program, the first result of a loop runs it and sets the others too.
  template <int At, class... Steps, int N>
  FUSEFLOW_INLINE static void evaluate(auto& values, Pack<bool, N> active, Fault& fault) {
    if constexpr (first_among<Steps...>() == At) {
      Iteration<N, Body> iteration;
      iteration.for_arguments([&]<int Index>(auto& pack)
                                  __attribute__((always_inline)) { pack = at<operands[Index]>(values); });
      repeat(iteration, active, fault);
      [&]<int... Position>(std::integer_sequence<int, Position...>) __attribute__((always_inline)) {
        (deliver<Position, number_of(Steps{})>(iteration, values), ...);
      }(std::make_integer_sequence<int, sizeof...(Steps)>{});
    }
  }

 private:
  static constexpr int operands[sizeof...(Operands)] = {Operands...};

  /// Which result of this loop a step is, or -1.
  static constexpr int number_of(auto /*step*/) { return -1; }

  template <class U, int Other>
  static constexpr int number_of(WhileResult<Body, U, Other, Operands...> /*step*/) {
    return Other;
  }

  template <class... Steps>
  static constexpr int first_among() {
    const int numbers[] = {number_of(Steps{})...};
    int position = 0;
    while (numbers[position] < 0) ++position;
    return position;
  }

  /// A fault ends the loop, which might otherwise never end.
  template <int N>
  FUSEFLOW_INLINE static void repeat(Iteration<N, Body>& iteration, Pack<bool, N> active, Fault& fault) {
    constexpr auto results = Iteration<N, Body>::results;
    while (!Body::fallible || fault == nullptr) {
      iteration.template evaluate<0, results[0]>(active, fault);
      active = active & at<results[0]>(iteration);
      if (!active.any()) break;
      iteration.template evaluate<results[0] + 1>(active, fault);
      iteration.template advance<0, 1>(active, std::make_integer_sequence<int, results.size() - 1>{});
    }
  }

  template <int Position, int State>
  FUSEFLOW_INLINE static void deliver([[maybe_unused]] auto& iteration, [[maybe_unused]] auto& values) {
    if constexpr (State >= 0) at<Position>(values) = at<State>(iteration);
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/loop.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
