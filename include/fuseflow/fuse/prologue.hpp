// Converts a call's scalar arguments to the dtypes that they meet, once and before any kernel runs.
//
// A kernel that held a float64 scalar would have half the lanes for its floats, and one that checked an
// integer's range could not fuse. So those steps leave the recording, and their results become arguments.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/kernel/evaluate.hpp"
#include "fuseflow/trace/trace.hpp"

namespace fuseflow::detail {

/// Which steps of a recording are computed before the call.
template <int Size>
struct Hoisting {
  constexpr Hoisting(const Recording& tape, Span<const bool> is_scalar_argument) {
    bool is_known[Size]{};  // Whether a step comes elementwise from scalar arguments and literals alone.
    bool converts[Size]{};
    for (int step = 0; step < Size; ++step) {
      const TapeStep& op = tape.steps[step];
      is_known[step] = op.kind == OpKind::Input
                           ? is_scalar_argument[step]
                           : op.kind == OpKind::Constant ||
                                 (op.kind == OpKind::Map && op.loop_result < 0 && !is_complex(op.dtype));
      for (const int operand : tape.operands_of(step)) {
        is_known[step] &= is_known[operand];
        converts[step] |= tape.steps[operand].dtype != op.dtype;
      }
    }

    bool is_used[Size]{};  // By what stays in the recording.
    for (const int result : tape.results) is_used[result] = true;
    for (const int check : tape.checks) is_used[check] = true;
    for (int step = Size - 1; step >= 0; --step) {
      const bool leaves = is_used[step] && is_known[step] && converts[step];
      if (leaves) passed[count++] = step;
      is_computed[step] |= leaves;
      if (tape.steps[step].like >= 0) is_used[tape.steps[step].like] = true;
      for (const int operand : tape.operands_of(step)) {
        is_computed[operand] |= is_computed[step];
        is_used[operand] |= is_used[step] && !leaves;
      }
    }
  }

  bool is_computed[Size]{};
  int passed[Size]{};  ///< The steps that become arguments, after the function's own.
  int count = 0;
};

template <class Source>
struct Hoister;

/// As a function, it records Source again, with the steps that leave it as its last arguments.
template <class Function, class... Arguments>
struct Hoister<Trace<Function, Arguments...>> {
  using Source = Trace<Function, Arguments...>;
  static constexpr std::array<bool, sizeof...(Arguments)> is_scalar{
      (is_loose<Arguments> && shape_t<Arguments>::rank == 0)...};
  static constexpr Hoisting<Source::size> plan{Source::recording, is_scalar};

  template <std::size_t... Number>
  static auto trace(std::index_sequence<Number...>)
      -> Trace<Hoister, Arguments..., TracedStep<Source, plan.passed[Number]>...>;

  constexpr auto operator()(const auto&... arguments) const {
    Tape* const tape = first_symbolic(arguments...).tape;
    constexpr int own = sizeof...(Arguments);
    int copies[Source::size]{};
    for (int step = 0; step < Source::size; ++step) {
      copies[step] = step < own ? step : Source::recording.replay(step, *tape, copies);
      for (int number = 0; number < plan.count; ++number) {
        if (plan.passed[number] == step) copies[step] = own + number;
      }
    }
    for (const int check : Source::recording.checks) tape->checks.push_back(copies[check]);
    const auto results = [&]<std::size_t... Number>(std::index_sequence<Number...>) {
      constexpr Span<const int> steps = Source::recording.results;
      return std::tuple{TracedStep<Source, steps[Number]>(tape, copies[steps[Number]])...};
    }(std::make_index_sequence<Source::result_count>{});
    if constexpr (TupleLike<typename Source::Returned>) {
      return results;
    } else {
      return std::get<0>(results);
    }
  }
};

template <class Source>
auto hoisted() {
  if constexpr (Hoister<Source>::plan.count == 0) {
    return Source{};
  } else {
    return decltype(Hoister<Source>::trace(std::make_index_sequence<Hoister<Source>::plan.count>{})){};
  }
}

/// The trace that a call of Source runs, after its Prologue.
template <class Source>
using Hoisted = decltype(hoisted<Source>());

inline namespace FUSEFLOW_ISA {

/// The further arguments that a Hoisted trace takes. Most take none.
template <class Source>
struct Prologue {
  using Numbers = std::index_sequence<>;

  FUSEFLOW_INLINE explicit Prologue(const auto&... /*held*/) {}
  FUSEFLOW_INLINE static constexpr bool failed() { return false; }
  static Result result() { return {}; }

  template <std::size_t Number>
  void view() const = delete;
};

template <class Original, class... Arguments>
class Prologue<Trace<Hoister<Original>, Arguments...>> {
  static constexpr const auto& tape = Original::recording;
  static constexpr const auto& plan = Hoister<Original>::plan;

 public:
  using Numbers = std::make_index_sequence<plan.count>;

  /// Takes the function's own arguments, each in a Held.
  FUSEFLOW_INLINE explicit Prologue(const auto&... held) {
    run(std::make_integer_sequence<int, sizeof...(held)>{}, std::make_integer_sequence<int, Original::size>{},
        Numbers{}, held...);
  }

  FUSEFLOW_INLINE bool failed() const { return fault_ != nullptr; }
  Result result() const { return failed() ? Result(Code::InvalidArgument, fault_) : Result(); }

  template <std::size_t Number>
  FUSEFLOW_INLINE auto view() const {
    return fuseflow::view<>(&std::get<Number>(passed_));
  }

 private:
  /// Ops work on Packs, and one of this many lanes fits in a register for every dtype.
  static constexpr int lanes = register_bytes / 8;

  template <int Step>
  using TypeAt = TypeOf<tape.steps[Step].dtype>;

  template <int... Step>
  struct Values : StepValue<Step, TypeAt<Step>, lanes>... {};

  template <std::size_t... Number>
  static auto passed_types(std::index_sequence<Number...>) -> std::tuple<TypeAt<plan.passed[Number]>...>;

  template <int... Argument, int... Step, std::size_t... Number>
  FUSEFLOW_INLINE void run(std::integer_sequence<int, Argument...> /*arguments*/,
                           std::integer_sequence<int, Step...> /*steps*/,
                           std::index_sequence<Number...> /*numbers*/, const auto&... held) {
    Values<Step...> values;
    (bind<Argument>(held, values), ...);
    (compute<Step>(values), ...);
    ((std::get<Number>(passed_) = at<plan.passed[Number]>(values)[0]), ...);
  }

  template <int Argument>
  FUSEFLOW_INLINE static void bind([[maybe_unused]] const auto& held, [[maybe_unused]] auto& values) {
    if constexpr (plan.is_computed[Argument]) at<Argument>(values) = held.value();
  }

  template <int Step>
  FUSEFLOW_INLINE void compute([[maybe_unused]] auto& values) {
    constexpr TapeStep step = tape.steps[Step];
    if constexpr (!plan.is_computed[Step] || step.kind == OpKind::Input) {
      return;
    } else if constexpr (step.kind == OpKind::Constant) {
      at<Step>(values) = from_bits<TypeAt<Step>>(step.key);
    } else {
      apply<Step>(values, std::make_index_sequence<step.operands.count>{});
    }
  }

  template <int Step, std::size_t... Operand>
  FUSEFLOW_INLINE void apply(auto& values, std::index_sequence<Operand...> /*operands*/) {
    using Op = typename SignatureFor<tape.steps[Step].key>::op;
    if constexpr (tape.steps[Step].fallible) {
      if (Op::faults(at<tape.operands_of(Step)[Operand]>(values)...)[0]) fault_ = Op::fault;
    }
    if constexpr (std::is_same_v<Op, CastOp> && Real<TypeAt<Step>>) {
      // The commonest step needs no wide register.
      at<Step>(values) = static_cast<TypeAt<Step>>(at<tape.operands_of(Step)[0]>(values)[0]);
    } else {
      at<Step>(values) = apply_op<TypeAt<Step>, Op>(at<tape.operands_of(Step)[Operand]>(values)...);
    }
  }

  decltype(passed_types(Numbers{})) passed_;
  Fault fault_ = nullptr;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
