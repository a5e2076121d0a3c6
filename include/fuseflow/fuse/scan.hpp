// `scan`: a recurrence along an axis, as one kernel.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/engine/calls.hpp"
#include "fuseflow/kernel/scan.hpp"
#include "fuseflow/trace/loop_body.hpp"
#include "fuseflow/trace/loop_state.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <class Helper>
class ScanGradient;

/// Its operands are the sequences, the first state, and what the step captures. Its results are the last
/// state and then the outputs.
struct RecurrenceOp : OpBase {
  static constexpr std::string_view type = "scan";
  static constexpr OpKind kind = OpKind::Call;
  static constexpr DeviceKind device_kind = DeviceKind::Scan;

  enum Setting : std::uint8_t { Axis, Reversed, Sequences, States };

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& settings = args.parameters[0];
    Dims lanes;
    std::int64_t length = dyn;
    for (std::int64_t number = 0; Dims input : args.inputs) {
      if (number++ < settings[Sequences] && input.has_rank()) {
        const int axis = normalized_axis(settings[Axis], input.rank());
        if (axis < 0) return "the axis is out of range";
        if (!may_equal(length, input[axis])) return "the sequences differ in length";
        length = greater_of(length, input[axis]);
        input = without_axes(input, AxisSet{1} << axis);
      }
      if (!broadcast_into(lanes, input))
        return "the samples, the state and the captured values do not broadcast";
    }
    return args.output < settings[States] ? lanes : shape_with_new_axis(lanes, {settings[Axis]}, length);
  }

  template <class Helper>
  static constexpr auto gradient(const Helper& /*op*/, auto dy, auto /*y*/, auto... operands) {
    return ScanGradient<Helper>::of(dy, operands...);
  }

  template <class Body, std::uint64_t Wanted, int SequenceCount, int StateCount>
  static Fault run_body(const Call& call) {
    return FUSEFLOW_WIDEST(ScanKernel<Body, SequenceCount, StateCount, Wanted>::run(call));
  }

  template <class Body, std::uint64_t Wanted, int SequenceCount, int StateCount>
  static constexpr Kernel compiled{.call = &run_body<Body, Wanted, SequenceCount, StateCount>,
                                   .add_call = &add_call,
                                   .cost = greater_of(Body::cost, 4),
                                   .fallible = Body::fallible};

  /// The kernel for step `Index` of Source. `Wanted` has a bit for each result that it stores.
  template <class Source, int Index, std::uint64_t Wanted>
  static constexpr const Kernel* kernel() {
    using Body = LoopBody<Source, Index>;
    return &compiled<decltype(Body::program()), Wanted, Body::settings[Sequences], Body::settings[States]>;
  }
};

template <class S, std::int64_t Axis>
struct WithoutAxis {
  static constexpr int axis = normalized_axis(Axis, S::rank);
  static constexpr Dims dims = axis < 0 ? S::dims : without_axes(S::dims, AxisSet{1} << axis);
};

/// One slice of an X across an axis.
template <class X, std::int64_t Axis>
using SliceOf = Traced<dtype_t<X>, ShapeFrom<WithoutAxis<shape_t<X>, Axis>>>;

template <std::int64_t Axis, int Sequences, class... Xs>
struct OutputsShape {
  static constexpr std::array<Dims, sizeof...(Xs)> inputs{OperandShape<Xs>::dims...};
  static constexpr std::array parameters{Dims{Axis, 0, Sequences, 0}};
  static constexpr Inferred inferred = RecurrenceOp::shape({inputs, parameters});
  static constexpr Dims dims = inferred.shape;
};

/// A tuple as it is if `Like` is one too, and else its only entry.
template <class Like, class Tuple>
constexpr auto packed_like(const Tuple& entries) {
  if constexpr (TupleLike<Like>) {
    return entries;
  } else {
    return std::get<0>(entries);
  }
}

/// An entry of a scan's state, which starts as a Start and which the step gets as a Variable. If it has more
/// axes than the Output, and the first is of fixed extent, it is a stack of which each part has a register.
template <class Start, class Variable, class Output>
struct ScanEntry {
  using T = dtype_t<Variable>;
  static constexpr Dims dims = shape_t<Variable>::dims;
  static constexpr bool is_stacked =
      shape_t<Output>::rank >= 0 &&
      dims.rank() > shape_t<Output>::rank&& dims.rank() == OperandShape<Start>::rank&& dims[0] > 0;
  static constexpr std::int64_t parts = is_stacked ? dims[0] : 1;

  template <class X>
  using Part =
      std::conditional_t<is_stacked, SliceOf<Traced<T, OperandShape<X>>, 0>, Traced<T, OperandShape<X>>>;

  static constexpr Variable begin(BodyRecorder& body, Tape& tape, const Start& start) {
    const Traced<T, OperandShape<Start>> whole(&tape, step_as<T>(tape, start));
    if constexpr (is_stacked) {
      const Dims parameters[] = {{0}, {parts}};
      const auto part = TapeBuilder::emit_each<Signature<UnpackOp, T, T>, shape_t<Part<Start>>>(
          parts, {}, parameters, whole);
      std::array<Part<Variable>, parts> variables;
      for (int number = 0; number < parts; ++number)
        variables[number] = body.variable<Part<Variable>>(part(number).step);
      return {&tape, fuseflow::stack(variables).step};
    } else {
      return body.variable<Variable>(whole.step);
    }
  }

  static constexpr void add_next(const BodyRecorder& body, Tape& tape, const auto& next,
                                 TapeList<int>& results) {
    const int whole = step_as<T>(tape, next);
    for (int number = 0; number < parts; ++number) {
      const int part = is_stacked ? body.stacked_part(whole, number) : whole;
      if (part < 0)
        fail(Code::InvalidArgument, "a state with more axes than the output must come from stack");
      results.push_back(part);
    }
  }

  /// The parts of the last value, which are the loop's results from `next` on.
  template <class S>
  static constexpr auto last_parts(const BodyRecorder& body, int& next) {
    std::array<Traced<T, S>, parts> lasts;
    for (Traced<T, S>& last : lasts) last = body.result<RecurrenceOp, Traced<T, S>>(next++);
    return lasts;
  }

  static constexpr auto joined(const auto& lasts) {
    if constexpr (is_stacked) {
      return fuseflow::stack(lasts);
    } else {
      return lasts[0];
    }
  }
};

/// `advance(state, samples)` takes two tuples, and gives a pair of a tuple for the state and one for the
/// outputs.
template <std::int64_t Axis, class... Variables, class... Starts, class... Xs, class... Ys,
          std::size_t... Number>
constexpr auto record_scan(const auto& advance, std::tuple<Variables...> /*types*/,
                           const std::tuple<Starts...>& start, const std::tuple<Xs...>& sequences,
                           std::tuple<Ys...>* /*outputs*/, std::index_sequence<Number...> /*numbers*/) {
  using Output = Traced<bool, BroadcastShape<SliceOf<Xs, Axis>..., Ys...>>;
  using Entries = std::tuple<ScanEntry<Starts, Variables, Output>...>;
  constexpr std::int64_t states = (ScanEntry<Starts, Variables, Output>::parts + ...);
  static_assert(states + sizeof...(Ys) <= 64, "fuseflow: a scan may have at most 64 states and outputs");
  using Lanes =
      BroadcastShape<Output, typename ScanEntry<Starts, Variables, Output>::template Part<Variables>...>;
  // Counted from the end, the axis keeps its place if the outputs have more axes than the sequences.
  constexpr int rank = shape_t<FirstSymbolic<Xs...>>::rank;
  constexpr std::int64_t axis =
      Axis > 0 && rank > 0 && ((shape_t<Xs>::rank == rank) && ...) ? Axis - rank : Axis;
  using Whole = OutputsShape<axis, sizeof...(Xs), Xs..., Traced<bool, Lanes>>;
  static_assert(Whole::inferred.ok(), "fuseflow: the shapes of a scan's sequences and state do not fit");

  Tape& tape = *std::get<0>(sequences).tape;
  BodyRecorder body(tape, {axis, 0, std::int64_t{sizeof...(Xs)}, states});
  const auto samples = std::apply(
      [&](const Xs&... each) {
        return std::tuple<SliceOf<Xs, Axis>...>{body.variable<SliceOf<Xs, Axis>>(each.step)...};
      },
      sequences);
  const std::tuple<Variables...> state{
      std::tuple_element_t<Number, Entries>::begin(body, tape, std::get<Number>(start))...};
  const auto returned = advance(state, samples);

  TapeList<int> results;
  (std::tuple_element_t<Number, Entries>::add_next(body, tape, std::get<Number>(returned.first), results),
   ...);
  std::apply([&](const Ys&... each) { (results.push_back(step_as<OperandType<Ys>>(tape, each)), ...); },
             returned.second);
  body.finish({&results[0], static_cast<std::size_t>(results.size())}, RecurrenceOp::kind);

  // The loop's results come before any step that uses one, so that one piece can make them all.
  int next = 0;
  const std::tuple lasts{std::tuple_element_t<Number, Entries>::template last_parts<Lanes>(body, next)...};
  const auto number = [&] { return next++; };
  const std::tuple outputs{body.result<RecurrenceOp, Traced<OperandType<Ys>, ShapeFrom<Whole>>>(number())...};
  return std::pair{std::tuple{std::tuple_element_t<Number, Entries>::joined(std::get<Number>(lasts))...},
                   outputs};
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// In a fused function, a recurrence along an axis of `x`. For each slice in turn, `step(state, slice)` gives
/// `{next state, output}`. The result is `{last state, outputs}`, in which the outputs are stacked along
/// `axis`.
///
/// The state, `x` and the output may each be a tuple. The step applies only elementwise ops to the state and
/// the slice, which broadcast against what it captures; but it may index a state that it gives as a `stack`.
template <class Step, class State, class X, std::int64_t Axis>
constexpr auto scan(const Step& step, const State& state, const X& x, detail::Ints<Axis> /*axis*/) {
  return [&]<class... Starts, class... Xs>(const std::tuple<Starts...>& start,
                                           const std::tuple<Xs...>& sequences) {
    constexpr bool are_values =
        detail::are_operands<std::tuple<Starts...>> && detail::all_symbolic<std::tuple<Xs...>>;
    constexpr bool in_graph = detail::any_in_graph<Starts..., Xs...>;
    constexpr bool has_axis = ((detail::OperandShape<Xs>::rank < 0 ||
                                detail::normalized_axis(Axis, detail::OperandShape<Xs>::rank) >= 0) &&
                               ...);
    static_assert(are_values,
                  "fuseflow: scan takes a step, a state, a tensor or a tuple of tensors, and an axis");
    static_assert(!in_graph,
                  "fuseflow: scan works only in a fused function on arrays; in a graph, use while_loop");
    static_assert(has_axis || !are_values, "fuseflow: the axis is out of range");
    if constexpr (are_values && !in_graph && has_axis) {
      using Samples = std::tuple<detail::SliceOf<Xs, Axis>...>;
      const auto call = [&](const auto& now, const Samples& samples) {
        return step(detail::packed_like<State>(now), detail::packed_like<X>(samples));
      };
      const auto advance = [&](const auto& now, const Samples& samples = {}) {
        const auto returned = detail::as_tuple(call(now, samples));
        static_assert(std::tuple_size_v<decltype(returned)> == 2,
                      "fuseflow: the step of scan must give {next state, output}");
        return std::pair{detail::as_tuple(std::get<0>(returned)), detail::as_tuple(std::get<1>(returned))};
      };
      const auto next_state = [&](const auto& now) { return advance(now).first; };
      using Variables = detail::StateTypes<
          decltype(next_state),
          detail::FirstGuess<Starts, detail::BroadcastShape<Starts, detail::SliceOf<Xs, Axis>...>>...>;
      using Returned = decltype(advance(Variables{}));
      static_assert(std::tuple_size_v<typename Returned::first_type> == sizeof...(Starts),
                    "fuseflow: the step of scan must give a value for each entry of the state");
      const auto results = detail::record_scan<Axis>(advance, Variables{}, start, sequences,
                                                     static_cast<typename Returned::second_type*>(nullptr),
                                                     std::index_sequence_for<Starts...>{});
      using Output = std::tuple_element_t<1, decltype(call(Variables{}, Samples{}))>;
      return std::make_tuple(detail::packed_like<State>(results.first),
                             detail::packed_like<Output>(results.second));
    } else {
      return std::make_tuple(state, x);
    }
  }(detail::as_tuple(state), detail::as_tuple(x));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
