// Runs a traced function on views, by the cheapest way that its types and the data allow.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>

#include "fuseflow/core/array.hpp"
#include "fuseflow/fuse/fixed.hpp"
#include "fuseflow/fuse/routine.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Whether a view is dense, not empty, and has the shape of `like` less its first `missing` axes.
template <class View, class Like>
FUSEFLOW_INLINE bool is_dense_like(const View& view, const Like& like, int missing = 0) {
  bool alike = view.rank() + missing == like.rank();
  std::int64_t stride = 1;
  for (int axis = view.rank() - 1; alike && axis >= 0; --axis) {
    alike = view.extent(axis) == like.extent(axis + missing) && view.stride(axis) == stride &&
            view.extent(axis) > 0 && !product_overflows(stride, view.extent(axis), &stride);
  }
  return alike;
}

template <class Source>
class Caller {
  using Compiled = RoutineOf<Source>;
  static constexpr const auto& routine = Compiled::routine;
  static constexpr std::size_t result_count = Source::result_count;
  using Numbers = std::make_index_sequence<result_count>;

  template <std::size_t Number>
  using ResultAt = std::tuple_element_t<Number, typename Source::Results>;

  static constexpr bool fits_lines = [] {
    bool fits = Compiled::is_one_map;
    for (const TapeStep& step : Source::recording.steps)
      fits &= step.shape->rank() == 0 || step.shape->rank() == 1;
    return fits;
  }();

  static constexpr int result_rank = shape_t<ResultAt<0>>::rank;

  /// The rank of arguments that are repeated for each row of the result, as a bias is. Otherwise 0.
  static constexpr int row_rank = [] {
    for (const TapeStep& step : Source::recording.steps) {
      if (step.shape->rank() > 0 && step.shape->rank() < result_rank) return step.shape->rank();
    }
    return 0;
  }();

  /// Whether the function is one kernel on scalars, on rows, and on arrays that can all have one shape.
  static constexpr bool may_be_flat = [] {
    if constexpr (Compiled::is_one_map) {
      const Recording& tape = Source::recording;
      bool may = !routine.pieces[0].kernel->fallible;
      for (const int input : routine.pieces[0].inputs) {
        const Dims& shape = *tape.steps[input].shape;
        may &= shape.rank() == 0 || shape.rank() == row_rank ||
               shape.is_compatible_with(shape_t<ResultAt<0>>::dims);
      }
      return may;
    }
    return false;
  }();

  /// The array argument whose shape all must have, if the function is one kernel that reduces them to a
  /// scalar.
  static constexpr int folded_argument = [] {
    if constexpr (Compiled::All::count == 1 && result_count == 1) {
      const Recording& tape = Source::recording;
      const Piece& piece = routine.pieces[0];
      if (piece.kind != OpKind::Reduce || piece.kernel->fallible || tape.results[0] != piece.outputs[0] ||
          !tape.checks.empty() || tape.steps[tape.results[0]].shape->rank() != 0)
        return -1;
      for (const int input : piece.inputs) {
        if (tape.steps[input].shape->rank() > 0) return input;
      }
    }
    return -1;
  }();

  /// A flat kernel of more than a few registers gains nothing from being unrolled.
  static constexpr bool is_fixed =
      Fixed<Source>::applies && !(may_be_flat && row_rank == 0 && Fixed<Source>::bytes > 1024);

 public:
  template <class... Outputs, class... Inputs>
    requires is_fixed
  FUSEFLOW_INLINE static Result into(Workers /*workers*/, const std::tuple<Outputs...>& outputs,
                                     const Inputs&... inputs) {
    return Fixed<Source>::into(outputs, std::index_sequence_for<Outputs...>{}, inputs...);
  }

  template <class... Inputs>
    requires is_fixed
  static auto allocate(Workers workers, const Inputs&... inputs) {
    auto arrays =
        make_arrays([](std::size_t number) { return Fixed<Source>::result_shape(number); }, Numbers{});
    std::apply([&](auto&... each) { into(workers, std::tuple{each.view()...}, inputs...).check(); }, arrays);
    return returned(std::move(arrays));
  }

  template <class... Outputs, class... Inputs>
  FUSEFLOW_INLINE static Result into(Workers workers, const std::tuple<Outputs...>& outputs,
                                     const Inputs&... inputs) {
    if constexpr (may_be_flat) {
      if (try_flat(workers, outputs, std::index_sequence_for<Outputs...>{},
                   std::index_sequence_for<Inputs...>{}, inputs...))
        return {};
    } else if constexpr (folded_argument >= 0) {
      if (try_fold(workers, std::get<0>(outputs), std::index_sequence_for<Inputs...>{}, inputs...)) return {};
    }
    return std::apply([&](const auto&... views) { return schedule_into(workers, views..., inputs...); },
                      outputs);
  }

  template <class... Inputs>
  FUSEFLOW_NOINLINE static auto allocate(Workers workers, const Inputs&... inputs) {
    const typename Compiled::Memory memory(Compiled::working_bytes);
    Invocation call(routine, memory.bytes());
    const RawView views[] = {inputs...};
    call.bind_inputs(views).check();
    auto arrays = make_arrays([&](std::size_t number) { return call.result_shape(number); }, Numbers{});
    std::apply(
        [&](auto&... each) {
          const RawView outputs[] = {each.view()...};
          run(call, outputs, workers).check();
        },
        arrays);
    return returned(std::move(arrays));
  }

 private:
  static Result run(Invocation& call, Span<const RawView> outputs, Workers workers) {
    if constexpr (fits_lines) {
      return call.run_as_lines(outputs, workers);
    } else {
      return call.run(outputs, workers);
    }
  }

  /// The views are the outputs and then the inputs.
  template <class... Views>
  FUSEFLOW_NOINLINE static Result schedule_into(Workers workers, Views... typed) {
    const typename Compiled::Memory memory(Compiled::working_bytes);
    Invocation call(routine, memory.bytes());
    const RawView views[] = {typed...};
    if (Result bound = call.bind_inputs({views + result_count, sizeof...(Views) - result_count}); !bound)
      return bound;
    return run(call, {views, result_count}, workers);
  }

  template <std::size_t... Number>
  static auto make_arrays(const auto& shape_of, std::index_sequence<Number...> /*numbers*/) {
    return std::tuple{
        Array<dtype_t<ResultAt<Number>>, shape_t<ResultAt<Number>>>(Uninitialized{}, shape_of(Number))...};
  }

  /// One array, unless the function returns a tuple.
  static auto returned(auto arrays) {
    if constexpr (TupleLike<typename Source::Returned>) {
      return arrays;
    } else {
      return std::get<0>(std::move(arrays));
    }
  }

  /// Where a step comes in a list of the only piece's values, or -1.
  static constexpr int place_in(Span<const int> values, int step) {
    for (std::size_t place = 0; place < values.size(); ++place) {
      if (values[place] == step) return static_cast<int>(place);
    }
    return -1;
  }

  /// Folds directly if all is dense, of one shape, and too small for threads.
  template <class Output, std::size_t... Input, class... Inputs>
  FUSEFLOW_INLINE static bool try_fold(Workers workers, const Output& output,
                                       std::index_sequence<Input...> /*inputs*/, const Inputs&... inputs) {
    constexpr const Piece& piece = routine.pieces[0];
    constexpr int places[] = {place_in(piece.inputs, Input)...};
    const auto& like = std::get<folded_argument>(std::tie(inputs...));
    if (output.rank() != 0 ||
        !((places[Input] < 0 || shape_t<Inputs>::rank == 0 || is_dense_like(inputs, like)) && ...))
      return false;
    const std::int64_t count = like.size();
    if (workers.tasks_for(static_cast<double>(count) * piece.kernel->cost / typical_lanes) > 1) return false;

    Strip strips[piece.inputs.size()];
    ((places[Input] >= 0
          ? void(strips[places[Input]] = {Dense(inputs, count).data,
                                          shape_t<Inputs>::rank == 0 ? 0
                                                                     : std::int64_t{sizeof(dtype_t<Inputs>)},
                                          1})
          : void()),
     ...);
    fold_line(*piece.kernel, strips, count, Dense(output, 1).data);
    return true;
  }

  /// Calls the kernel directly if all is dense, and too small for threads or streaming stores.
  template <class Outputs, std::size_t... Output, std::size_t... Input, class... Inputs>
  FUSEFLOW_INLINE static bool try_flat(Workers workers, const Outputs& outputs,
                                       std::index_sequence<Output...> /*outputs*/,
                                       std::index_sequence<Input...> /*inputs*/, const Inputs&... inputs) {
    constexpr const Piece& piece = routine.pieces[0];
    constexpr int arguments = static_cast<int>(piece.inputs.size());
    constexpr int input_places[] = {place_in(piece.inputs, Input)...};
    constexpr int output_places[] = {arguments + place_in(piece.outputs, routine.results[Output])...};
    constexpr bool is_row[] = {(row_rank > 0 && shape_t<Inputs>::rank == row_rank)...};

    const auto& first = std::get<0>(outputs);
    if (!(is_dense_like(std::get<Output>(outputs), first) && ...) ||
        (result_rank >= 0 && first.rank() != result_rank))
      return false;
    if (!(((input_places[Input] < 0 && Source::recording.checks.empty()) || shape_t<Inputs>::rank == 0 ||
           is_dense_like(inputs, first, is_row[Input] ? result_rank - row_rank : 0)) &&
          ...))
      return false;
    const std::int64_t count = first.size();
    if (workers.tasks_for(static_cast<double>(count) * piece.kernel->cost / typical_lanes) > 1) return false;

    std::int64_t rows = 1;
    std::int64_t columns = count;
    if constexpr (row_rank > 0) {
      constexpr std::int64_t long_row = 64;
      constexpr std::int64_t few_rows = 128;  // More short ones repay a loop nest, which joins them.
      columns = 1;
      for (int axis = 0; axis < result_rank; ++axis)
        (axis < result_rank - row_rank ? rows : columns) *= first.extent(axis);
      if (columns < long_row && rows > few_rows) return false;
    }

    const Dense read[] = {{inputs, is_row[Input] ? columns : count}...};
    const Dense written[] = {{std::get<Output>(outputs), count}...};
    bool safe = (written[Output].bytes + ...) < streaming_bytes;
    unrolled<result_count>([&](int i) __attribute__((always_inline)) {
      // A scalar is read before anything is written.
      safe &= ((shape_t<Inputs>::rank == 0 || written[i].is_apart_from(read[Input]) ||
                (!is_row[Input] && written[i].data == read[Input].data &&
                 written[i].bytes == read[Input].bytes)) &&
               ...);
      safe &= ((static_cast<int>(Output) >= i || written[i].is_apart_from(written[Output])) && ...);
    });
    if (!safe) return false;

    const auto strip = [&](Dense line, std::int64_t size, bool moves) {
      return Strip{line.data, moves ? columns * size : 0, 1};
    };
    Strip strips[arguments + result_count];
    ((input_places[Input] >= 0
          ? void(strips[input_places[Input]] = strip(read[Input], sizeof(dtype_t<Inputs>), !is_row[Input]))
          : void()),
     ...);
    ((strips[output_places[Output]] = strip(written[Output], sizeof(dtype_t<ResultAt<Output>>), true)), ...);
    piece.kernel->map({strips, rows, columns});
    return true;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
