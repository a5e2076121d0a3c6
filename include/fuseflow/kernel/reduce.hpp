// The kernels of a Program whose results are reductions: one, or several of one op over the same axes.
//
// A folding op has `Accumulator<T>`, `identity<A>` and `combine(a, b)`, and may have `finish(total, count)`.
// A searching op has `worst<T>` and `beats(a, b)`, and yields the position of the first best element.
// An op may also name a special `Reducer`, from kernel/program.hpp.
// Arrays of states are padded to a whole number of registers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "fuseflow/kernel/evaluate.hpp"

namespace FUSEFLOW_KERNELS {

/// Swaps each lane with the one `Distance` away.
template <int Distance, class T, int N>
FUSEFLOW_INLINE Pack<T, N> swap_lanes(Pack<T, N> pack) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return shuffled<(Lane ^ Distance)...>(pack, pack);
  }(std::make_integer_sequence<int, N>{});
}

template <class Op, class T, class Result>
struct Fold {
  using State = typename Op::template Accumulator<T>;
  static constexpr int widest = sizeof(State);
  static constexpr int state_bytes = sizeof(State);
  static constexpr bool states_are_results = std::is_same_v<State, Result> && !Finishes<Op, Register<State>>;

  /// A running result in each lane.
  template <int N>
  struct Lanes {
    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t /*position*/) {
      total = Op::combine(total, convert<State>(values));
    }

    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t /*position*/, Pack<bool, N> counts) {
      total = choose(counts, Op::combine(total, convert<State>(values)), total);
    }

    FUSEFLOW_INLINE void merge(const Lanes& other) { total = Op::combine(total, other.total); }

    FUSEFLOW_INLINE void store_each(State* states, std::int64_t /*start*/) const { total.store(states); }
    FUSEFLOW_INLINE State folded(std::int64_t /*start*/) const { return fold_lanes<N / 2>(total)[0]; }

    /// What `folded` gives for each of `Count` rows, `gap` apart, bit for bit and in half the instructions.
    template <int Count>
      requires Number<State>
    FUSEFLOW_INLINE static void fold_together(const Lanes* rows, int gap, State* states) {
      const auto all = fold_lanes<N / Count / 2>(fold_pairs<Count>(rows, gap));
      [&]<int... Row>(std::integer_sequence<int, Row...>) __attribute__((always_inline)) {
        shuffled<(Row * N / Count)...>(all, all).store(states);
      }(std::make_integer_sequence<int, Count>{});
    }

    /// Gives each of `Count` rows an equal run of the lanes. Each step folds two Packs into half the lanes.
    template <int Count>
    FUSEFLOW_INLINE static Pack<State, N> fold_pairs(const Lanes* rows, int gap) {
      if constexpr (Count == 1) {
        return rows->total;
      } else {
        const auto even = fold_pairs<Count / 2>(rows, 2 * gap);
        const auto odd = fold_pairs<Count / 2>(rows + gap, 2 * gap);
        return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
          constexpr int run = N / Count;
          return Op::combine(shuffled<((Lane & run) != 0 ? N + Lane - run : Lane)...>(even, odd),
                             shuffled<((Lane & run) != 0 ? N + Lane : Lane + run)...>(even, odd));
        }(std::make_integer_sequence<int, N>{});
      }
    }

    Pack<State, N> total = Op::template identity<State>;
  };

  static void merge(std::byte* earlier, const std::byte* later, std::int64_t count) {
    for (std::int64_t at = 0; at < count * widest; at += register_bytes) {
      const std::int64_t left = count - at / widest;
      Op::combine(load_states(earlier + at, left), load_states(later + at, left)).store(earlier + at);
    }
  }

  static void collapse(std::byte* states, std::int64_t count) {
    Whole total = Op::template identity<State>;
    for (std::int64_t i = 0; i < count; i += Whole::lanes)
      total = Op::combine(total, load_states(states + i * widest, count - i));
    fold_lanes<Whole::lanes / 2>(total).store(states);
  }

  static void finish(const std::byte* states, std::byte* results, std::int64_t count, std::int64_t folded) {
    for (std::int64_t i = 0; i < count; i += Whole::lanes) {
      const auto pack = convert<Result>(finished<Op>(load_states(states + i * widest, count - i), folded));
      std::byte* const to = results + i * sizeof(Result);
      count - i >= Whole::lanes ? pack.store(to) : store_first(pack, to, static_cast<int>(count - i));
    }
  }

 private:
  using Whole = Pack<State, full_lanes<State>>;

  /// The padding after the last state may hold anything, so it gives way to the identity.
  FUSEFLOW_INLINE static Whole load_states(const std::byte* states, std::int64_t left) {
    if (left >= Whole::lanes) return Whole::load(states);
    return choose(first_lanes<Whole::lanes>(static_cast<int>(left)), Whole::load(states),
                  Op::template identity<State>);
  }

  template <int Distance, int N>
  FUSEFLOW_INLINE static Pack<State, N> fold_lanes(Pack<State, N> pack) {
    if constexpr (Distance == 0) {
      return pack;
    } else {
      return fold_lanes<Distance / 2>(Op::combine(pack, swap_lanes<Distance>(pack)));
    }
  }
};

template <class Op, class T, class Result>
struct Search {
  struct State {
    T best;
    std::int64_t position;
  };

  static constexpr int widest = sizeof(std::int32_t);  // Lanes must hold any position within a tile.
  static constexpr int state_bytes = sizeof(State);

  template <int N>
  struct Lanes {
    using Positions = Pack<SignedOfSize<register_bytes / N>, N>;

    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t position) {
      take(Op::beats(values, best), values, position);
    }

    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t position, Pack<bool, N> counts) {
      take(Op::beats(values, best) & counts, values, position);
    }

    FUSEFLOW_INLINE void merge(const Lanes& other) {
      const auto earlier_tie = (other.best == best) & (other.positions < positions);
      take(Op::beats(other.best, best) | earlier_tie, other.best, other.positions);
    }

    FUSEFLOW_INLINE void store_each(State* states, std::int64_t start) const {
      for (int lane = 0; lane < N; ++lane) states[lane] = {best[lane], start + positions[lane]};
    }

    /// For lanes that took adjacent elements, and were told the position of the first.
    FUSEFLOW_INLINE State folded(std::int64_t start) const {
      Lanes all{best, positions + lane_numbers<typename Positions::Element, N>()};
      all.template merge_lanes<N / 2>();
      return {all.best[0], start + all.positions[0]};
    }

    template <int Distance>
    FUSEFLOW_INLINE void merge_lanes() {
      if constexpr (Distance > 0) {
        merge({swap_lanes<Distance>(best), swap_lanes<Distance>(positions)});
        merge_lanes<Distance / 2>();
      }
    }

    FUSEFLOW_INLINE void take(Pack<bool, N> better, Pack<T, N> values, Positions places) {
      best = choose(better, values, best);
      positions = choose(better, places, positions);
    }

    Pack<T, N> best = Op::template worst<T>;
    Positions positions = 0;
  };

  static void merge(std::byte* earlier, const std::byte* later, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      State& state = reinterpret_cast<State*>(earlier)[i];
      const State& other = reinterpret_cast<const State*>(later)[i];
      if (Op::beats(other.best, state.best)) state = other;
    }
  }

  static void finish(const std::byte* states, std::byte* results, std::int64_t count,
                     std::int64_t /*folded*/) {
    for (std::int64_t i = 0; i < count; ++i) {
      reinterpret_cast<Result*>(results)[i] =
          static_cast<Result>(reinterpret_cast<const State*>(states)[i].position);
    }
  }
};

/// Writes the elements that `count` columns of a row fold, each times its factor.
template <class T>
using Recompute = void (*)(const Tile&, std::int64_t row, std::int64_t column, int count, const T* factors,
                           T* terms);

/// A reducer that looks over each tile's states, and may have some of them computed again.
template <class Reducer>
concept Reviews = requires { &Reducer::review; };

/// Its `make<Op, T>()` gives the reducer of a kind.
template <class Kind>
struct SpecialReducer;

template <class Op, class T, class Result, int Operand>
auto reducer_for(Step<Signature<Op, Result, T>, Operand> /*step*/) {
  if constexpr (requires { typename Op::Reducer; }) {
    return SpecialReducer<typename Op::Reducer>::template make<Op, T>();
  } else if constexpr (requires { Op::template worst<T>; }) {
    return Search<Op, T, Result>{};
  } else {
    return Fold<Op, T, Result>{};
  }
}

template <class P, class Tiles = AnyTiles>
class ReduceKernel;

template <int... Result, class... Steps, class Tiles>
class ReduceKernel<Program<Results<Result...>, Steps...>, Tiles> {
  using P = Program<Results<Result...>, Steps...>;

 public:
  using Reducer = decltype((reducer_for)(typename P::Last{}));  // Not that of another instruction set.

 private:
  using State = typename Reducer::State;
  static constexpr int lanes = register_bytes / greater_of(P::widest, Reducer::widest);
  static constexpr int folds = sizeof...(Result);

  /// The totals of several folds hide each other's latency, and take as many registers.
  static constexpr int packs = folds > 3 ? 1 : folds > 1 ? 2 : bundle_packs<P>;
  static constexpr int bundle = packs * lanes;
  using Lanes = typename Reducer::template Lanes<lanes>;
  using Totals = std::array<Lanes, folds>;
  using Rows = Evaluator<lanes, P, Tiles>;
  using Values = typename Rows::Values;

  static constexpr int first_operands[P::size] = {Steps::first_operand...};

  /// The most columns that go into one set of accumulators, which bounds how far rounding errors build up.
  static constexpr int longest_run = 32 * bundle;

  static constexpr int rows_at_once = folds > 1 ? 8 : 32;

  /// An expensive program hides the cost of masks, so it is not worth compiling again without them.
  static constexpr bool folds_whole_packs = P::cost <= 8;

  /// An array's own constructor would be a loop, which keeps large Lanes out of registers.
  FUSEFLOW_INLINE static Totals fresh(int /*number*/ = 0) { return {(void(Result), Lanes{})...}; }

  template <int... Number>
  FUSEFLOW_INLINE static std::array<Totals, packs> fresh(std::integer_sequence<int, Number...> /*packs*/) {
    return {fresh(Number)...};
  }

  /// What each fold takes from one Pack of columns.
  FUSEFLOW_INLINE static auto terms_in(Values& values) {
    return std::array{at<first_operands[Result]>(values)...};
  }

  FUSEFLOW_INLINE static auto terms_at(Rows& rows, auto place) {
    Values values;
    rows.evaluate(values, place);
    return terms_in(values);
  }

  /// Only the lanes that `count` are added, if that is given.
  FUSEFLOW_INLINE static void add(Totals& totals, const auto& terms, std::int64_t position, auto... count) {
    unrolled<folds>([&](int fold) { totals[fold].add(terms[fold], position, count...); });
  }

  FUSEFLOW_INLINE static void merge(Totals& totals, const Totals& other) {
    unrolled<folds>([&](int fold) { totals[fold].merge(other[fold]); });
  }

  FUSEFLOW_INLINE static State* states_of(int fold, const Tile& tile, std::byte* states) {
    return reinterpret_cast<State*>(states + fold * tile.states_gap);
  }

  /// Adds Pack `i` of the bundle at `column` to `totals[i]`, as if it were at `position + i * step`.
  FUSEFLOW_INLINE static void add_bundle(Totals* totals, Rows& rows, std::int64_t column,
                                         std::int64_t position, int step) {
    Values values[packs];
    rows.template look_ahead<packs>(column);
    rows.evaluate_bundle(values, column, std::make_integer_sequence<int, packs>{});
    unrolled<packs>([&](int i) { add(totals[i], terms_in(values[i]), position + i * step); });
  }

  FUSEFLOW_INLINE static PartOfPack part_at(std::int64_t column, std::int64_t columns) {
    return {column, static_cast<int>(lesser<std::int64_t>(columns - column, lanes))};
  }

  template <int Folded>
  FUSEFLOW_NOINLINE static void recompute(const Tile& tile, std::int64_t row, std::int64_t column, int count,
                                          const State* factors, State* terms) {
    Strip strips[greater_of(P::arguments, 1)] = {};
    for (int i = 0; i < P::arguments; ++i) {
      strips[i] = tile.operands[i];
      if ((P::uniform >> i & 1) == 0) strips[i].data += row * strips[i].row_bytes;
    }
    Rows rows(strips);
    for (int i = 0; i < count; i += lanes) {
      const PartOfPack part = part_at(column + i, column + count);
      Values values;
      rows.evaluate(values, part);
      const auto scaled = at<first_operands[Folded]>(values) * Pack<State, lanes>::load(factors + i);
      choose(part.lanes<lanes>(), scaled, 0).store(terms + i);
    }
  }

  /// Folds `count` rows into the lanes of their totals, and moves `rows` past them. Bundles have a loop over
  /// the rows of their own, so that short rows never set them up.
  FUSEFLOW_INLINE static void fold_rows(Rows& rows, std::int64_t columns, Totals* totals, int count) {
    Rows top = rows;
    const auto for_each_row = [&](const auto& add_row) __attribute__((always_inline)) {
      top.fault = rows.fault;
      rows = top;
      FUSEFLOW_UNROLL(1)
      for (Totals* total = totals; total != totals + count; ++total, rows.move_down()) add_row(*total);
    };
    const std::int64_t bundled = folds_whole_packs && Tiles::width > 0 ? 0 : columns & -bundle;
    for (std::int64_t first = 0; first < bundled; first += longest_run) {
      const std::int64_t last = lesser(first + longest_run, bundled);
      for_each_row([&](Totals& total) __attribute__((always_inline)) {
        auto run = fresh(std::make_integer_sequence<int, packs>{});
        for (std::int64_t column = first; column < last; column += bundle)
          add_bundle(run.data(), rows, column, column, lanes);
        unrolled<packs / 2>([&](int i) { merge(run[i], run[i + packs / 2]); });
        if constexpr (packs > 2) merge(run[0], run[1]);
        if (first > 0) merge(run[0], total);
        new (&total) Totals(run[0]);
      });
    }
    if (bundled > 0 && bundled == columns) return;
    const auto finish_rows = [&](const auto& add_rest) __attribute__((always_inline)) {
      for_each_row([&](Totals& stored) __attribute__((always_inline)) {
        Totals total = fresh();
        if (bundled > 0) total = stored;
        add_rest(total);
        new (&stored) Totals(total);
      });
    };
    if constexpr (folds_whole_packs) {
      // The last Pack overlaps the one before it, and only its new lanes count.
      const std::int64_t whole = columns & -lanes, last = columns - lanes;
      const auto are_new = ~first_lanes<lanes>(static_cast<int>(whole - last));
      if (last >= 0) {
        return finish_rows([&](Totals& total) __attribute__((always_inline)) {
          for (std::int64_t column = bundled; column < whole; column += lanes) {
            rows.template look_ahead<1>(column);
            add(total, terms_at(rows, WholePack{column}), column);
          }
          if (whole < columns) add(total, terms_at(rows, WholePack{last}), last, are_new);
        });
      }
    }
    finish_rows([&](Totals& total) __attribute__((always_inline)) {
      for (std::int64_t column = bundled; column < columns; column += lanes) {
        const PartOfPack part = part_at(column, columns);
        rows.template look_ahead<1>(column);
        add(total, terms_at(rows, part), column, part.lanes<lanes>());
      }
    });
  }

  /// For one of the folds, whose `totals` lie among those of the others.
  FUSEFLOW_INLINE static void fold_totals(const Lanes* totals, int count, State* states, std::int64_t start) {
    int row = 0;
    if constexpr (requires { &Lanes::template fold_together<2>; }) {
      constexpr int group = lesser(lanes, 8);
      FUSEFLOW_UNROLL(1)
      for (; row + group <= count; row += group)
        Lanes::template fold_together<group>(totals + row * folds, folds, states + row);
    }
    FUSEFLOW_UNROLL(1)
    for (; row < count; ++row) states[row] = totals[row * folds].folded(start);
  }

  [[gnu::flatten]] static Fault along(const Tile& tile, std::byte* states) {
    if (P::approximates && !rounds_to_nearest()) return rounding_to_nearest(&along, tile, states);
    // A long row is read to its end before the next, which is the order that prefetchers expect.
    const std::int64_t columns = Tiles::width > 0 ? Tiles::width : tile.columns;
    const int height = columns <= longest_run ? rows_at_once : 1;
    alignas(Lanes) std::byte memory[rows_at_once * sizeof(Totals)];
    Rows rows(tile.operands, tile.ahead);
    for (std::int64_t row = 0; row < tile.rows; row += height) {
      const auto count = static_cast<int>(lesser<std::int64_t>(tile.rows - row, height));
      fold_rows(rows, columns, reinterpret_cast<Totals*>(memory), count);
      for (int fold = 0; fold < folds; ++fold)
        fold_totals(reinterpret_cast<Lanes*>(memory) + fold, count, states_of(fold, tile, states) + row,
                    tile.position);
    }
    return rows.fault;
  }

  [[gnu::flatten]] static Fault across(const Tile& tile, std::byte* states) {
    if (P::approximates && !rounds_to_nearest()) return rounding_to_nearest(&across, tile, states);
    Fault fault = nullptr;
    std::int64_t column = 0;
    const auto down_the_rows = [&](const auto& add_row) {
      Rows rows(tile.operands, tile.ahead);
      rows.move_right(column);
      for (std::int64_t row = 0; row < tile.rows; ++row, rows.move_down()) add_row(rows, row);
      if (rows.fault != nullptr) fault = rows.fault;
    };
    const auto store = [&](const Totals& totals, std::int64_t first) {
      unrolled<folds>(
          [&](int i) { totals[i].store_each(states_of(i, tile, states) + first, tile.position); });
    };

    for (; column + bundle <= tile.columns; column += bundle) {
      auto totals = fresh(std::make_integer_sequence<int, packs>{});
      down_the_rows([&](Rows& rows, std::int64_t row) { add_bundle(totals.data(), rows, 0, row, 0); });
      unrolled<packs>([&](int i) { store(totals[i], column + i * lanes); });
    }
    for (; column < tile.columns; column += lanes) {
      Totals total = fresh();
      const PartOfPack part = part_at(0, tile.columns - column);
      down_the_rows([&](Rows& rows, std::int64_t row) {
        rows.template look_ahead<1>(0);
        add(total, terms_at(rows, part), row);
      });
      store(total, column);
    }
    return fault;
  }

  template <bool Along>
  static Fault fold_tile(const Tile& tile, std::byte* states) {
    const Fault fault = Along ? along(tile, states) : across(tile, states);
    if constexpr (Reviews<Reducer>)
      (Reducer::review(tile, Along, &recompute<Result>, std::exchange(states, states + tile.states_gap)),
       ...);
    return fault;
  }

 public:
  static constexpr auto fold_along = Reviews<Reducer> ? fold_tile<true> : along;
  static constexpr auto fold_across = Reviews<Reducer> ? fold_tile<false> : across;

  /// Reduces each of a few rows to a result of each fold. All its calls are direct, so that they can be
  /// inlined.
  template <std::int64_t RowCount, std::int64_t Columns>
  FUSEFLOW_INLINE static Fault run_fixed(const Strip* strips, std::byte* const (&results)[folds]) {
    constexpr auto gap = round_up<std::int64_t>(RowCount * Reducer::state_bytes, register_bytes);
    alignas(register_bytes) std::byte states[folds * gap]{};
    const Fault fault = fold_tile<true>(
        {.operands = strips, .rows = RowCount, .columns = Columns, .states_gap = gap}, states);
    unrolled<folds>([&](int i) { Reducer::finish(states + i * gap, results[i], RowCount, Columns); });
    return fault;
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/reduce.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
