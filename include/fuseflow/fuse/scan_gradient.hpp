// The gradient of `scan`: one scan that stores each state, and one that goes back with the gradient of the
// step.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>

#include "fuseflow/fuse/grad.hpp"
#include "fuseflow/fuse/scan.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// A loop's body as a function of scalars, which records its steps again.
template <class Body>
struct Replayed;

template <int... Result, class... Steps>
struct Replayed<Program<Results<Result...>, Steps...>> {
  constexpr auto operator()(const auto&... arguments) const {
    Tape& tape = *first_symbolic(arguments...).tape;
    const int given[] = {arguments.step...};
    int steps[sizeof...(Steps)] = {};
    int next = 0;
    ((steps[next] = replay(Steps{}, tape, given, steps), ++next), ...);
    return std::tuple{ValueAt<Result>(&tape, steps[Result])...};
  }

 private:
  template <int At>
  using ValueAt = Traced<typename std::tuple_element_t<At, std::tuple<Steps...>>::type, Shape<>>;

  template <class T, int Index>
  static constexpr int replay(Argument<T, Index> /*step*/, Tape& /*tape*/, const int* given,
                              const int* /*steps*/) {
    return given[Index];
  }

  template <class T, std::uint64_t Bits>
  static constexpr int replay(Literal<T, Bits> /*step*/, Tape& tape, const int* /*given*/,
                              const int* /*steps*/) {
    return step_as<T>(tape, from_bits<T>(Bits));
  }

  template <class Sig, int... Operands>
  static constexpr int replay(Step<Sig, Operands...> /*step*/, Tape& tape, const int* /*given*/,
                              const int* steps) {
    return TapeBuilder::apply_op<Sig, Shape<>>({}, {}, ValueAt<Operands>(&tape, steps[Operands])...).step;
  }

  template <class Body, class T, int Number, int... Operands>
  static constexpr int replay(WhileResult<Body, T, Number, Operands...> /*step*/, Tape& /*tape*/,
                              const int* /*given*/, const int* /*steps*/) {
    static_assert(never<T>, "fuseflow: a scan whose step has a while_each has no gradient");
    return 0;
  }
};

/// What one result of a scan, step `Index` of Source, adds to the gradient of each operand.
template <class Source, int Index>
class ScanGradient<StepHelper<Source, Index>> {
  using Body = LoopBody<Source, Index>;
  using Function = Replayed<decltype(Body::program())>;

  static constexpr Span<const int> operands = Source::recording.operands_of(Index);
  static constexpr int arguments = operands.size();
  static constexpr int sequences = Body::settings[RecurrenceOp::Sequences];
  static constexpr int states = Body::settings[RecurrenceOp::States];
  static constexpr std::int64_t axis = Body::settings[RecurrenceOp::Axis];
  static constexpr int own = Source::recording.steps[Index].loop_result;

  template <int Count>
  using Numbers = std::make_integer_sequence<int, Count>;

  template <int Number>
  using OperandAt = TracedStep<Source, operands[Number]>;
  template <int Number>
  using TypeAt = dtype_t<OperandAt<Number>>;
  template <int Number>
  using ScalarAt = Traced<TypeAt<Number>, Shape<>>;

  using Own = TracedStep<Source, Index>;
  using Lanes = shape_t<std::conditional_t<(own < states), Own, SliceOf<Own, axis>>>;

  struct OutputShape {
    static constexpr Dims dims = shape_with_new_axis(Lanes::dims, {axis}, dyn).shape;
  };

  template <int Number>
  using SequenceAt = Traced<TypeAt<Number>, ShapeFrom<OutputShape>>;

  /// The numbers of the operands that are reals, and how many they are.
  static constexpr auto reals = [] {
    std::pair<std::array<int, arguments>, int> found{};
    for (int number = 0; number < arguments; ++number) {
      const DType dtype = Source::recording.steps[operands[number]].dtype;
      if (dtype == DType::Float32 || dtype == DType::Float64) found.first[found.second++] = number;
    }
    return found;
  }();

 public:
  static constexpr auto of(const auto& dy, const auto&... each) {
    const int given[] = {each.step...};
    return go_back(*dy.tape, given, dy.step, Numbers<arguments>{}, Numbers<states>{});
  }

 private:
  static constexpr Dims settings(bool is_reversed, int sequence_count, int state_count) {
    return {axis, Body::settings[RecurrenceOp::Reversed] ^ (is_reversed ? 1 : 0), sequence_count,
            state_count};
  }

  /// The state before each step.
  template <int... Number, int... State>
  static constexpr std::array<int, states> store_states(Tape& tape, const int* given,
                                                        std::integer_sequence<int, Number...> /*arguments*/,
                                                        std::integer_sequence<int, State...> /*states*/) {
    BodyRecorder body(tape, settings(false, sequences, states));
    const std::tuple variables{body.variable<ScalarAt<Number>>(given[Number])...};
    const auto next = std::apply(Function{}, variables);
    const int results[] = {std::get<State>(next).step..., std::get<sequences + State>(variables).step...};
    body.finish(results, RecurrenceOp::kind);
    return {body.result<RecurrenceOp, SequenceAt<sequences + State>>(states + State).step...};
  }

  /// The backward scan takes the sequences, the stored states and `dy` if that is a sequence. Its state has
  /// the gradient of each other operand, and its outputs are those of the sequences.
  template <int... Number, int... State>
  static constexpr auto go_back(Tape& tape, const int* given, int dy,
                                std::integer_sequence<int, Number...> numbers,
                                std::integer_sequence<int, State...> state_numbers) {
    constexpr int stepped = sequences + states;
    constexpr int carried = arguments - sequences;
    const std::array stored = store_states(tape, given, numbers, state_numbers);
    BodyRecorder body(tape, settings(true, stepped + (own < states ? 0 : 1), carried));

    int values[arguments] = {};  // Of the forward step's arguments.
    int gradients[arguments] = {};
    const auto source = [&](int number) {
      return number < sequences ? given[number] : stored[number - sequences];
    };
    ((Number < stepped ? values[Number] = body.variable<ScalarAt<Number>>(source(Number)).step : 0), ...);
    const int sample = own < states ? 0 : body.variable<Traced<dtype_t<Own>, Shape<>>>(dy).step;
    const int starts[] = {
        own < states && Number == sequences + own ? dy : step_as<TypeAt<Number>>(tape, TypeAt<Number>{})...};
    ((gradients[Number] =
          Number < sequences ? values[Number] : body.variable<ScalarAt<Number>>(starts[Number]).step),
     ...);
    ((Number >= stepped ? values[Number] = body.variable<ScalarAt<Number>>(given[Number]).step : 0), ...);
    step_back<Trace<Function, ScalarAt<Number>...>>(tape, values, sample, gradients, Numbers<reals.second>{},
                                                    state_numbers);

    int results[arguments] = {};
    ((results[place_of(Number)] = gradients[Number]), ...);
    body.finish(results, RecurrenceOp::kind);
    // All the results are recorded first and in order, so that one piece can make them.
    const int parts[] = {result_at<(Number + sequences) % arguments>(body)...};
    return std::tuple{summed<Number>(tape, parts[place_of(Number)], given[Number])...};
  }

  /// Which result of the backward scan has the gradient of an operand.
  static constexpr int place_of(int number) { return (number + arguments - sequences) % arguments; }

  template <int Number>
  using PartAt = std::conditional_t<(Number < sequences), SequenceAt<Number>, Traced<TypeAt<Number>, Lanes>>;

  template <int Number>
  static constexpr int result_at(const BodyRecorder& body) {
    return body.result<RecurrenceOp, PartAt<Number>>(place_of(Number)).step;
  }

  /// Turns the `gradients` after a step into those before it. Those of captured values add up.
  template <class Forward, int... Nth, int... State>
  static constexpr void step_back(Tape& tape, const int* values, [[maybe_unused]] int sample, int* gradients,
                                  std::integer_sequence<int, Nth...> /*reals*/,
                                  std::integer_sequence<int, State...> /*states*/) {
    Backpropagation<Forward, reals.first[Nth]...> backward(tape, {values, std::size_t{arguments}});
    (backward.template seed<State>(ScalarAt<sequences + State>(&tape, gradients[sequences + State])), ...);
    if constexpr (own >= states) backward.template seed<own>(Traced<dtype_t<Own>, Shape<>>(&tape, sample));
    const auto parts = backward.template gradients<ScalarAt<reals.first[Nth]>...>();
    const auto update = [&]<class X>(int number, const X& part) {
      gradients[number] = number < sequences + states ? part.step : (X(&tape, gradients[number]) + part).step;
    };
    (update(reals.first[Nth], std::get<Nth>(parts)), ...);
  }

  /// A part, summed over the lanes for which its operand was repeated.
  template <int Number>
  static constexpr auto summed([[maybe_unused]] Tape& tape, [[maybe_unused]] int part,
                               [[maybe_unused]] int operand) {
    using Helper = StepHelper<Source, Index>;
    constexpr int rank = shape_t<OperandAt<Number>>::rank;
    constexpr int added = shape_t<PartAt<Number>>::rank - rank;
    constexpr bool has_ranks = rank >= 0 && added >= 0;
    if constexpr (!Real<TypeAt<Number>>) {
      return Refused{};
    } else if constexpr (Number >= sequences || axis < 0 || (has_ranks && added == 0)) {
      return Helper::summed_to(PartAt<Number>(&tape, part), OperandAt<Number>(&tape, operand));
    } else if constexpr (has_ranks && axis == 0) {  // The added axes follow the one that is scanned.
      return [&]<int... Added>(std::integer_sequence<int, Added...>) {
        return Helper::summed_to(fuseflow::reduce_sum(PartAt<Number>(&tape, part), axes<(Added + 1)...>),
                                 OperandAt<Number>(&tape, operand));
      }(Numbers<added>{});
    } else {
      return Refused{"unless the types know the ranks, or the axis is negative"};
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
