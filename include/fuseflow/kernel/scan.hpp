// The kernel of `scan`. It steps along one axis with the state in registers, and its lanes run along another.

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/kernel/loop.hpp"
#include "fuseflow/kernel/track.hpp"
#include "fuseflow/simd/rounding_mode.hpp"

namespace FUSEFLOW_KERNELS {

/// `count` lanes, at most `Most`, that are any distance apart. The other lanes repeat them.
template <int Most>
struct SpacedLanes {
  template <bool IsSequence, class T, int N>
  FUSEFLOW_INLINE void load(Pack<T, N>& pack, const Grid& row, int column) const {
    Stored<T> elements[Most];
    unrolled<Most>([&](int lane) __attribute__((always_inline)) {
      std::memcpy(elements + lane, row.at(0, column + clamped(lane)), sizeof(T));
    });
    [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      using Lanes = Pack<Stored<T>, N>;
      if constexpr (ComplexNumber<T>) {
        using Vector = typename Lanes::Part::Vector;
        pack = {typename Lanes::Part(Vector{elements[Lane % Most].real()...}),
                typename Lanes::Part(Vector{elements[Lane % Most].imag()...})};
      } else if constexpr (std::is_same_v<T, bool>) {
        pack = Lanes(typename Lanes::Vector{elements[Lane % Most]...}) != 0;
      } else {
        pack = Lanes(typename Lanes::Vector{elements[Lane % Most]...});
      }
    }(std::make_integer_sequence<int, N>{});
  }

  template <class T, int N>
  FUSEFLOW_INLINE void store(Pack<T, N> pack, const Grid& row, int column) const {
    unrolled<Most>([&](int lane) __attribute__((always_inline)) {
      const T element = pack[lane];
      std::memcpy(row.at(0, column + clamped(lane)), &element, sizeof element);
    });
  }

  FUSEFLOW_INLINE int clamped(int lane) const { return lane < 2 || lane < count ? lane : count - 1; }

  int count;
};

/// `count` lanes that are adjacent in the results, and adjacent or all the same in the sequences.
struct AdjacentLanes {
  /// Whether they may be fewer than a register has.
  static constexpr bool are_masked = register_bytes == 64;

  template <bool IsSequence, class T, int N>
  FUSEFLOW_INLINE void load(Pack<T, N>& pack, const Grid& row, int column) const {
    if (row.column_bytes == 0) {
      SpacedLanes<1>{1}.load<IsSequence>(pack, row, 0);
    } else if (IsSequence || row.column_bytes == sizeof(T)) {
      const std::byte* first = row.data + column * sizeof(T);
      pack = are_masked ? load_padded<T, N>(first, count) : Pack<T, N>::load(first);
    } else {
      pack = load_spaced<T, N>(row.at(0, column), row.column_bytes, count);
    }
  }

  template <class T, int N>
  FUSEFLOW_INLINE void store(Pack<T, N> pack, const Grid& row, int column) const {
    std::byte* const first = row.data + column * sizeof(T);
    are_masked ? store_first(pack, first, count) : pack.store(first);
  }

  int count;
};

/// The arguments of `Body` are a sample of each of the `Sequences`, the `States`, and what it captures. Its
/// results are the next state and then the outputs. `Wanted` has a bit for each of those that the call
/// stores.
template <class Body, int Sequences, int States, std::uint64_t Wanted>
class ScanKernel {
  static constexpr int lanes = register_bytes / Body::widest;
  static constexpr int pack_bytes = (Body::shuffles ? 2 : 1) * register_bytes;  ///< Complex numbers take two.
  using Values = Iteration<lanes, Body>;

  static constexpr int arguments = Body::arguments;
  static constexpr int results = Values::results.size();

  /// Gathering more lanes than this takes longer than waiting for a step, unless that is expensive.
  static constexpr int spaced_lanes = lesser(lanes, Body::cost > 24 ? 8 : 4);

  /// How many adjacent registers go through a step together, so that its latency is hidden.
  static constexpr int bundle = Body::cost + arguments <= 8 ? 4 : Body::cost <= 48 ? 2 : 1;

  /// More registers take turns of a few steps each, so that memory is read in order and their steps overlap.
  /// The states of one block of them wait on the stack.
  static constexpr int block_registers = greater_of(4096 / pack_bytes / States, 1);

  static constexpr bool is_wanted(int result) { return (Wanted >> result & 1) != 0; }

  /// The arguments, then the results. A row is a step, and a column is a lane.
  struct Grids {
    Grid of[arguments + results];
  };

 public:
  /// Its first parameter starts with the axis, and whether to go along that backwards.
  static Fault run(const Call& call) {
    const auto axis_of = [&](const RawView& view) {
      return normalized_axis(call.parameters[0][0], view.shape.rank());
    };
    const std::int64_t length = call.inputs[0].shape[axis_of(call.inputs[0])];
    Dims all;
    for (int axis = 0; axis < call.output.shape.rank(); ++axis) {
      if (Wanted >> States == 0 || axis != axis_of(call.output)) all.push_back(call.output.shape[axis]);
    }

    Track tracks[arguments + results];
    bool is_stepped[arguments + results] = {};
    for (int operand = 0, next = 0; operand < arguments + results; ++operand) {
      tracks[operand].strides = Dims::filled(all.rank(), 0);
      if (operand >= arguments && !is_wanted(operand - arguments)) continue;
      const RawView& view = next < std::ssize(call.inputs) ? call.inputs[next++] : call.output;
      is_stepped[operand] = operand < Sequences || operand >= arguments + States;
      tracks[operand] = {view, is_stepped[operand] ? axis_of(view) : -1, all.rank()};
      if (call.parameters[0][1] != 0) tracks[operand].reverse(length);
    }
    const Dims extents = join_axes(all, tracks);

    bool are_adjacent = true;
    for (int operand = 0; operand < arguments + results; ++operand) {
      const std::int64_t step = tracks[operand].strides[extents.rank() - 1];
      are_adjacent &= !is_stepped[operand] || step == 0 || step == tracks[operand].element_bytes;
    }
    return share(tracks, extents, length, are_adjacent, call.workers);
  }

 private:
  /// Threads take whole blocks, in which a lane has the same neighbours for any number of them.
  static Fault share(const Track* tracks, const Dims& extents, std::int64_t length, bool are_adjacent,
                     Workers workers) {
    const std::int64_t columns = extents[extents.rank() - 1];
    const std::int64_t lines = extents.num_elements() / columns;
    const double cycles =
        static_cast<double>(lines * ceil_div<std::int64_t>(columns, are_adjacent ? lanes : spaced_lanes)) *
        static_cast<double>(length) * greater_of(Body::cost / 2, 4);
    const std::int64_t tasks = workers.tasks_for(cycles);
    const std::int64_t least = are_adjacent ? 64 : spaced_lanes;  // Threads should not share cache lines.
    const std::int64_t parts = ceil_div(lesser<std::int64_t>(tasks, workers.threads()), lines);
    const std::int64_t width =
        lesser<std::int64_t>(ceil_div(columns, parts * least) * least, block_registers * lanes);
    const std::int64_t blocks_per_line = ceil_div(columns, width);
    const std::int64_t blocks = lines * blocks_per_line;
    const std::int64_t blocks_per_task = ceil_div(blocks, tasks);

    std::atomic<Fault> first_fault = nullptr;
    workers.parallel_for(ceil_div(blocks, blocks_per_task), [&](std::int64_t task) {
      const std::int64_t first = task * blocks_per_task;
      std::int64_t line = first / blocks_per_line;
      std::int64_t column = first % blocks_per_line * width;
      for (std::int64_t left = lesser(blocks_per_task, blocks - first); left > 0; --left) {
        Grids grids = grids_at(tracks, extents, line, column);
        const auto count = static_cast<int>(lesser(width, columns - column));
        if (const Fault fault = run_block(grids, length, count, are_adjacent)) first_fault = fault;
        column += width;
        if (column >= columns) column = 0, ++line;
      }
    });
    return first_fault;
  }

  /// A line is one position on all the axes but the last.
  FUSEFLOW_INLINE static Grids grids_at(const Track* tracks, const Dims& extents, std::int64_t line,
                                        std::int64_t column) {
    const int last = extents.rank() - 1;
    Grids grids;
    for (int operand = 0; operand < arguments + results; ++operand) {
      const Track& track = tracks[operand];
      grids.of[operand] = {track.data + column * track.strides[last], track.step_bytes, track.strides[last]};
    }
    for (int axis = last - 1; axis >= 0; --axis) {
      const std::int64_t position =
          axis == 0 ? line : std::exchange(line, line / extents[axis]) % extents[axis];
      for (int operand = 0; operand < arguments + results; ++operand)
        grids.of[operand].data += position * tracks[operand].strides[axis];
    }
    return grids;
  }

  FUSEFLOW_KERNEL static Fault run_block(Grids& grids, std::int64_t length, int columns, bool are_adjacent) {
    [[maybe_unused]] const RoundsToNearest<Body::approximates> rounding;
    alignas(register_bytes) std::byte waiting[States][block_registers * pack_bytes];
    Grid held[States];
    for (int state = 0; state < States; ++state) {
      held[state] = {waiting[state], 0, state_bytes(state)};
      if (!is_wanted(state)) grids.of[arguments + state] = held[state];
    }

    Fault fault = nullptr;
    const int left_over = AdjacentLanes::are_masked && columns % lanes > 2 ? 0 : columns % lanes;
    const int adjacent = are_adjacent ? columns - left_over : 0;
    for (int column = adjacent; column < columns; column += spaced_lanes) {
      const int count = lesser(columns - column, spaced_lanes);
      if (count == 1) {
        sweep(grids, SpacedLanes<1>{count}, column, 0, length, fault);
      } else if (count == 2 || spaced_lanes == 2) {
        sweep(grids, SpacedLanes<2>{count}, column, 0, length, fault);
      } else {
        sweep(grids, SpacedLanes<spaced_lanes>{count}, column, 0, length, fault);
      }
    }

    std::byte* lasts[States];
    for (int state = 0; state < States; ++state) lasts[state] = grids.of[arguments + state].data;
    const bool takes_turns = adjacent > lanes && adjacent != bundle * lanes;
    const std::int64_t turn = takes_turns ? steps_per_turn(adjacent) : length;
    for (std::int64_t first = 0; adjacent > 0; first += turn) {
      const bool is_last = length - first <= turn;
      for (int state = 0; state < States; ++state)
        grids.of[arguments + state].data = is_last ? lasts[state] : waiting[state];
      const std::int64_t steps = lesser(turn, length - first);
      int column = 0;
      if constexpr (bundle > 1) {
        for (; adjacent - column >= bundle * lanes; column += bundle * lanes)
          sweep<bundle>(grids, AdjacentLanes{lanes}, column, first, steps, fault);
      }
      for (; column < adjacent; column += lanes)
        sweep(grids, AdjacentLanes{lesser(adjacent - column, lanes)}, column, first, steps, fault);
      if (is_last) break;
      for (int state = 0; state < States; ++state) grids.of[Sequences + state] = held[state];
    }
    return fault;
  }

  /// Short turns let single registers overlap, and keep the streams of long rows few enough to prefetch.
  static constexpr int steps_per_turn(int columns) {
    return columns == block_registers * lanes ? 2 : bundle > 1 && columns > bundle * lanes ? 8 : 4;
  }

  static constexpr std::int64_t state_bytes(int state) {
    return [&]<class Outputs, class... Steps>(Program<Outputs, Steps...>) {
      const std::int64_t sizes[] = {sizeof(typename Steps::type)...};
      return sizes[Sequences + state];
    }(Body{});
  }

  /// Calls `visit<Number>()` for each number from `First` up to `End`.
  template <int First, int End>
  FUSEFLOW_INLINE static void for_each_of([[maybe_unused]] const auto& visit) {
    if constexpr (First < End) {
      visit.template operator()<First>();
      for_each_of<First + 1, End>(visit);
    }
  }

  /// Takes `Count` registers through `steps` steps.
  template <int Count = 1>
  FUSEFLOW_INLINE static void sweep(const Grids& grids, auto place, int column, std::int64_t first,
                                    std::int64_t steps, Fault& fault) {
    Values values[Count];
    Grid walked[arguments + results];  // As locals, no store to a result can change them.
    for_each_of<0, arguments + results>([&]<int Operand>() __attribute__((always_inline)) {
      const Grid& grid = grids.of[Operand];
      walked[Operand] = {grid.at(first, column), grid.row_bytes, grid.column_bytes};
    });
    unrolled<Count>([&](int i) __attribute__((always_inline)) {
      values[i].for_arguments([&]<int Index>([[maybe_unused]] auto& pack) __attribute__((always_inline)) {
        if constexpr (Index >= Sequences) place.template load<false>(pack, walked[Index], i * lanes);
      });
    });
    FUSEFLOW_UNROLL(1)
    for (std::int64_t step = 0; step < steps; ++step) {
      unrolled<Count>([&](int i) __attribute__((always_inline)) {
        take_step(values[i], walked, place, step, i * lanes, fault);
      });
    }
    unrolled<Count>([&](int i) __attribute__((always_inline)) {
      for_each_of<0, States>([&]<int State>() __attribute__((always_inline)) {
        place.store(at<Sequences + State>(values[i]), walked[arguments + State], i * lanes);
      });
    });
  }

  FUSEFLOW_INLINE static void take_step(Values& values, const Grid* grids, auto place, std::int64_t step,
                                        int column, Fault& fault) {
    const auto row = [&](int operand) __attribute__((always_inline)) {
      return Grid{grids[operand].at(step, 0), 0, grids[operand].column_bytes};
    };
    for_each_of<0, Sequences>([&]<int Index>() __attribute__((always_inline)) {
      place.template load<true>(at<Index>(values), row(Index), column);
    });
    values.evaluate(true, fault);
    for_each_of<States, results>([&]<int Result>() __attribute__((always_inline)) {
      if constexpr (is_wanted(Result))
        place.store(at<Values::results[Result]>(values), row(arguments + Result), column);
    });
    values.template advance<Sequences, 0>(true, std::make_integer_sequence<int, States>{});
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/scan.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
