// Runs a function on a tape at compile time, and keeps the steps that its results need as a constant.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/trace/tape.hpp"

namespace fuseflow::detail {

/// A finished tape. The arguments are its first steps.
struct Recording {
  constexpr Span<const int> operands_of(int step) const {
    return operands.subspan(steps[step].operands.first, steps[step].operands.count);
  }

  constexpr Span<const Dims> parameters_of(int step) const {
    return parameters.subspan(steps[step].parameters.first, steps[step].parameters.count);
  }

  constexpr int size() const { return static_cast<int>(steps.size()); }

  constexpr bool has_complex() const {
    bool found = false;
    for (const TapeStep& step : steps) found |= is_complex(step.dtype);
    return found;
  }

  /// Records a step again, on a tape where the earlier ones have the positions in `copies`.
  constexpr int replay(int step, Tape& tape, const int* copies) const {
    TapeStep op = steps[step];
    TapeList<int> inputs;
    for (const int operand : operands_of(step)) inputs.push_back(copies[operand]);
    if (op.like >= 0) op.like = copies[op.like];
    return tape.record(op, {&inputs[0], static_cast<std::size_t>(inputs.size())}, parameters_of(step));
  }

  Span<const TapeStep> steps;
  Span<const int> operands;
  Span<const Dims> parameters;
  Span<const int> results;
  Span<const int> checks;
};

template <class R>
concept TupleLike = requires { std::tuple_size<R>::value; };

/// A function's one result, or each of its several, as a std::tuple.
template <class R>
constexpr auto as_tuple(const R& results) {
  if constexpr (TupleLike<R>) {
    return std::apply([](const auto&... each) { return std::tuple{each...}; }, results);
  } else {
    return std::tuple<R>{results};
  }
}

template <class Tuple>
inline constexpr bool all_symbolic = false;
template <class... Xs>
inline constexpr bool all_symbolic<std::tuple<Xs...>> = sizeof...(Xs) > 0 && (Symbolic<Xs> && ...);

/// Numbers the steps that `results` need, and the arguments, from 0. The others get -1.
constexpr int number_live_steps(const Tape& tape, Span<const int> results, TapeList<int>& numbers) {
  for (int step = 0; step < tape.steps.size(); ++step)
    numbers.push_back(tape.steps[step].kind == OpKind::Input ? 0 : -1);
  for (const int result : results) numbers[result] = 0;
  for (int i = 0; i < tape.checks.size(); ++i) numbers[tape.checks[i]] = 0;
  for (int step = tape.steps.size() - 1; step >= 0; --step) {
    const Run operands = tape.steps[step].operands;
    if (numbers[step] == 0 && tape.steps[step].like >= 0) numbers[tape.steps[step].like] = 0;
    for (int i = 0; i < operands.count && numbers[step] == 0; ++i)
      numbers[tape.operands[operands.first + i]] = 0;
  }
  int live = 0;
  for (int step = 0; step < tape.steps.size(); ++step) {
    if (numbers[step] == 0) numbers[step] = live++;
  }
  return live;
}

struct TapeSizes {
  std::size_t steps;
  std::size_t operands;
  std::size_t parameters;
  std::size_t checks;
};

template <std::size_t Steps, std::size_t Operands, std::size_t Parameters, std::size_t Results,
          std::size_t Checks>
struct FrozenTape {
  constexpr FrozenTape(const Tape& tape, Span<const int> roots) {
    TapeList<int> numbers;
    number_live_steps(tape, roots, numbers);
    for (int i = 0; i < tape.steps.size(); ++i) {
      if (numbers[i] < 0) continue;
      steps[numbers[i]] = tape.steps[i];
      if (tape.steps[i].like >= 0) steps[numbers[i]].like = numbers[tape.steps[i].like];
    }
    for (int i = 0; i < tape.operands.size(); ++i) operands[i] = numbers[tape.operands[i]];
    for (int i = 0; i < tape.parameters.size(); ++i) parameters[i] = tape.parameters[i];
    for (std::size_t i = 0; i < Results; ++i) results[i] = numbers[roots[i]];
    for (int i = 0; i < tape.checks.size(); ++i) checks[i] = numbers[tape.checks[i]];
  }

  TapeStep steps[Steps]{};
  int operands[Operands + 1]{};
  Dims parameters[Parameters + 1]{};
  int results[Results]{};
  int checks[Checks + 1]{};
};

/// Function on arguments of these Traced types, which may be Loose.
template <class Function, class... Arguments>
struct Trace {
  using Returned = std::invoke_result_t<const Function&, Arguments...>;
  using Results = decltype(as_tuple(std::declval<Returned>()));
  static_assert(all_symbolic<Results>,
                "fuseflow: a fused function must return a tensor or a tuple of tensors");

  static constexpr std::size_t result_count = std::tuple_size_v<Results>;

 private:
  template <std::size_t... Number>
  static constexpr std::array<int, result_count> run(Tape& tape, std::index_sequence<Number...> /*numbers*/) {
    (tape.record({OpKind::Input, dtype_of<dtype_t<Arguments>>, Number, &shape_t<Arguments>::dims}), ...);
    return std::apply(
        [](const auto&... results) { return std::array{results.step...}; },
        as_tuple(Function{}(Arguments(Traced<dtype_t<Arguments>, shape_t<Arguments>>(&tape, Number))...)));
  }

  // Memory cannot outlive a constant evaluation, so the function runs twice: first to learn the sizes.
  static constexpr TapeSizes measure() {
    Tape tape;
    TapeList<int> numbers;
    const int live = number_live_steps(tape, run(tape, std::index_sequence_for<Arguments...>{}), numbers);
    return {static_cast<std::size_t>(live), static_cast<std::size_t>(tape.operands.size()),
            static_cast<std::size_t>(tape.parameters.size()), static_cast<std::size_t>(tape.checks.size())};
  }

  static constexpr TapeSizes sizes = measure();

  static constexpr auto freeze() {
    Tape tape;
    const std::array results = run(tape, std::index_sequence_for<Arguments...>{});
    return FrozenTape<sizes.steps, sizes.operands, sizes.parameters, result_count, sizes.checks>(tape,
                                                                                                 results);
  }

  static constexpr auto frozen = freeze();

 public:
  static constexpr int size = sizes.steps;
  static constexpr Recording recording{
      frozen.steps, frozen.operands, frozen.parameters, frozen.results, {frozen.checks, sizes.checks}};
};

template <class Source, int Step>
struct StepShape {
  static constexpr Dims dims = *Source::recording.steps[Step].shape;
};

template <class Source, int Step>
using TracedStep = Traced<TypeOf<Source::recording.steps[Step].dtype>, ShapeFrom<StepShape<Source, Step>>>;

}  // namespace fuseflow::detail
