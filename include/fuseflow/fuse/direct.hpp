// Calls a function's only kernel without a schedule, if the arrays are dense and too small for threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>

#include "fuseflow/engine/lines.hpp"
#include "fuseflow/fuse/lowered.hpp"

namespace fuseflow::detail {

/// Which of a call's arrays each operand of the only kernel is. The outputs are numbered first.
template <std::size_t Arrays>
struct DirectPlan {
  struct Array {
    bool is_used = false;
    int rank = -1;          ///< Without its short axes.
    Dims short_shape = {};  ///< Of the axes that were unrolled.
  };

  struct Operand {
    int array = 0;
    int part = 0;
  };

  constexpr DirectPlan(const Routine& routine, const Recording& tape)
      : outputs(static_cast<int>(routine.results.size())) {
    int kernels = 0;
    for (std::size_t number = 0; number < routine.pieces.size(); ++number) {
      if (!is_part(tape.steps[routine.pieces[number].outputs[0]]))
        piece = static_cast<int>(number), ++kernels;
    }
    if (kernels != 1) return;
    const Piece& only = routine.pieces[piece];
    folds = only.kind == OpKind::Reduce;
    if (folds ? only.outputs.size() > 1 : only.kind != OpKind::Map) return;
    for (int array = outputs; array < int{Arrays}; ++array)
      arrays[array].rank = tape.steps[array - outputs].shape->rank();
    is_one_kernel = true;
    for (const int input : only.inputs) add_input(tape, input);
    for (const int output : only.outputs) add_output(routine, tape, output);
    for (const Array& output : Span(arrays, outputs)) is_one_kernel &= output.is_used;
    applies = is_one_kernel && !only.kernel->fallible && (folds ? find_folded(tape) : find_rows(routine));
  }

  constexpr int parts(int array) const { return static_cast<int>(arrays[array].short_shape.num_elements()); }
  constexpr bool is_row(int array) const { return row_rank > 0 && arrays[array].rank == row_rank; }

  int outputs;
  int piece = 0;
  bool folds = false;
  bool is_one_kernel = false;  ///< Whether that reads only arguments, and gives each result once.
  bool applies = false;
  int like = 0;      ///< The array whose shape the others must have.
  int row_rank = 0;  ///< The rank of arguments that are repeated for each row of the result, as a bias is.
  Array arrays[Arrays];
  Operand operands[max_kernel_operands];
  int count = 0;

 private:
  constexpr void add(int array, int part, const Dims& shape, const Dims& short_shape) {
    is_one_kernel &= !arrays[array].is_used || arrays[array].short_shape == short_shape;
    arrays[array] = {true, shape.rank(), short_shape};
    operands[count++] = {array, part};
  }

  constexpr void add_input(const Recording& tape, int step) {
    const TapeStep& op = tape.steps[step];
    if (!is_part(op)) return add(outputs + step, 0, *op.shape, {});
    const int whole = tape.operands_of(step)[0];
    const Dims& short_shape = tape.parameters_of(step)[0];
    const bool is_whole_record = loaded_with(tape, step).count == short_shape.num_elements();
    is_one_kernel &= tape.steps[whole].kind == OpKind::Input && (is_whole_record || op.shape->rank() == 0);
    if (is_one_kernel) add(outputs + whole, op.output, *op.shape, short_shape);
  }

  constexpr void add_output(const Routine& routine, const Recording& tape, int step) {
    const Dims& shape = *tape.steps[step].shape;
    int uses = 0;
    for (int array = 0; array < outputs; ++array) {
      const Span<const int> steps = routine.parts.empty() ? Span<const int>() : routine.parts[array];
      if (steps.empty() ? routine.results[array] != step : step < steps[0] || step > steps.back()) continue;
      const Dims& whole = *tape.steps[routine.results[array]].shape;
      const Dims short_shape = trailing(whole, whole.rank() - shape.rank());
      is_one_kernel &= steps.empty() || (short_shape.is_fully_defined() &&
                                         tape.steps[steps.back()].output + 1 == std::ssize(steps));
      if (++uses == 1) add(array, tape.steps[step].output, shape, short_shape);
    }
    is_one_kernel &= uses == 1;
  }

  /// For a reduction of everything to a scalar.
  constexpr bool find_folded(const Recording& tape) {
    for (int array = int{Arrays} - 1; array > 0; --array)
      like = arrays[array].is_used && arrays[array].rank > 0 ? array : like;
    return arrays[0].rank == 0 && like > 0 && tape.checks.empty();
  }

  constexpr bool find_rows(const Routine& routine) {
    bool fits = true;
    for (const Array& array : arrays) {
      if (!array.is_used || array.rank <= 0 || array.rank >= arrays[0].rank) continue;
      fits &= routine.parts.empty() && (row_rank == 0 || row_rank == array.rank);
      row_rank = array.rank;
    }
    return fits;
  }
};

inline namespace FUSEFLOW_ISA {

template <class Source>
class Direct {
  using Steps = typename Rewritten<Source>::Steps;
  static constexpr const auto& routine = Rewritten<Source>::routine;

  static constexpr std::size_t array_count = [] {
    std::size_t count = Source::result_count;
    for (const TapeStep& step : Source::recording.steps) count += step.kind == OpKind::Input ? 1 : 0;
    return count;
  }();

 public:
  static constexpr DirectPlan<array_count> plan{routine, Steps::recording};

  /// Takes the outputs and then the inputs. If it returns false, it has done nothing.
  template <class... Views>
  FUSEFLOW_INLINE static bool try_run(Workers workers, const Views&... views) {
    return try_run(workers, std::make_integer_sequence<int, sizeof...(Views)>{},
                   std::make_integer_sequence<int, plan.count>{}, views...);
  }

 private:
  template <int Array>
  static constexpr int short_axes = plan.arrays[Array].short_shape.rank();

  template <int Array>
  static constexpr int parts = plan.parts(Array);

  template <int Array>
  static constexpr bool is_single = plan.arrays[Array].rank == 0;

  /// Whether an array is dense, not empty, and has the long axes of `like`, or the last of them if it is a
  /// row.
  template <int Array, class View, class Like>
  FUSEFLOW_INLINE static bool is_dense(const View& view, const Like& like) {
    constexpr bool is_checked = plan.arrays[Array].is_used || !Steps::recording.checks.empty();
    constexpr Dims short_shape = plan.arrays[Array].short_shape;
    constexpr int missing = plan.is_row(Array) ? plan.arrays[0].rank - plan.row_rank : 0;
    constexpr int known_rank = plan.arrays[Array].rank;
    if constexpr (!is_checked || (shape_t<View>::rank == 0 && short_axes<Array> == 0 && known_rank == 0))
      return true;
    const int rank = view.rank() - short_axes<Array>;
    bool alike = (known_rank < 0 || rank == known_rank) &&
                 ((is_single<Array> && (Array >= plan.outputs || plan.folds)) ||
                  rank + missing == like.rank() - short_axes<plan.like>);
    std::int64_t stride = 1;
    for (int axis = view.rank() - 1; alike && axis >= 0; --axis) {
      alike = view.extent(axis) == (axis < rank ? like.extent(axis + missing) : short_shape[axis - rank]) &&
              view.stride(axis) == stride && view.extent(axis) > 0 &&
              !product_overflows(stride, view.extent(axis), &stride);
    }
    return alike;
  }

  template <int... Array, int... Operand, class... Views>
  FUSEFLOW_INLINE static bool try_run(Workers workers, std::integer_sequence<int, Array...> /*arrays*/,
                                      std::integer_sequence<int, Operand...> /*operands*/,
                                      const Views&... views) {
    constexpr const Kernel& kernel = *routine.pieces[plan.piece].kernel;
    const auto& like = std::get<plan.like>(std::tie(views...));
    if (!(is_dense<Array>(views, like) && ...)) return false;
    const std::int64_t count = like.size() / parts<plan.like>;
    if (workers.tasks_for(static_cast<double>(count) * kernel.cost / typical_lanes) > 1) return false;

    std::int64_t rows = 1;
    std::int64_t columns = count;
    if constexpr (plan.row_rank > 0) {
      constexpr std::int64_t long_row = 64;
      constexpr std::int64_t few_rows = 128;  // More short ones repay a loop nest, which joins them.
      columns = 1;
      for (int axis = 0; axis < plan.arrays[0].rank; ++axis)
        (axis < plan.arrays[0].rank - plan.row_rank ? rows : columns) *= like.extent(axis);
      if (columns < long_row && rows > few_rows) return false;
    }

    constexpr bool is_row[] = {plan.is_row(Array)...};
    constexpr bool is_one[] = {is_single<Array>...};
    constexpr std::int64_t sizes[] = {sizeof(dtype_t<Views>)...};
    const Dense lines[] = {{views, (is_one[Array] ? 1 : is_row[Array] ? columns : count) * parts<Array>}...};
    const auto strip = [&]<int Number>(std::integral_constant<int, Number>) __attribute__((always_inline)) {
      constexpr int array = plan.operands[Number].array;
      constexpr std::int64_t offset = plan.operands[Number].part * sizes[array];
      const std::int64_t row_bytes = is_row[array] || is_one[array] ? 0
                                     : plan.folds                   ? sizes[array]
                                                                    : columns * sizes[array];
      return Strip{lines[array].data + offset, row_bytes, parts<array>};
    };
    Strip strips[] = {strip(std::integral_constant<int, Operand>{})...};
    if constexpr (plan.folds) {
      fold_line(kernel, {strips, plan.count - 1}, count, lines[0].data);
      return true;
    } else {
      bool safe = ((Array < plan.outputs ? lines[Array].bytes : 0) + ...) < streaming_bytes;
      unrolled<plan.outputs>([&](int output) __attribute__((always_inline)) {
        const Dense written = lines[output];
        // A single value is read before anything is written.
        safe &= ((Array < plan.outputs ? Array >= output || written.is_apart_from(lines[Array])
                                       : is_one[Array] || written.is_apart_from(lines[Array]) ||
                                             (!is_row[Array] && written.data == lines[Array].data &&
                                              written.bytes == lines[Array].bytes)) &&
                 ...);
      });
      if (!safe) return false;
      using All = typename RoutineOf<Steps>::All;
      using P = PieceProgram<PieceAt<All, All::heads[plan.piece]>>;
      plan.row_rank == 0 ? FUSEFLOW_WIDEST(MapKernel<P>::run_line(strips, columns))
                         : FUSEFLOW_WIDEST(MapKernel<P>::run({strips, rows, columns}));
      return true;
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
