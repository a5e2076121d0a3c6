// Runs a Program's steps on one Pack of each argument.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/kernel/program.hpp"
#include "fuseflow/simd/complex.hpp"
#include "fuseflow/simd/interleave.hpp"
#include "fuseflow/simd/math.hpp"
#include "fuseflow/simd/rounding_mode.hpp"
#include "fuseflow/simd/transfer.hpp"

namespace FUSEFLOW_KERNELS {

/// Calls `f(0)` to `f(Count - 1)`, unrolled.
template <int Count, class F>
FUSEFLOW_INLINE void unrolled(const F& f) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(f);
    f(Count - 1);
  }
}

template <int Position, class T, int N>
struct StepValue {
  Pack<T, N> pack;
};

/// The value of the step at `Position`.
template <int Position, class T, int N>
FUSEFLOW_INLINE Pack<T, N>& at(StepValue<Position, T, N>& values) {
  return values.pack;
}

template <class Result, class Op, class... Packs>
FUSEFLOW_INLINE auto apply_to_complex(Packs... packs) {
  if constexpr (requires { Op::apply_complex(packs...); }) {
    return Op::apply_complex(packs...);
  } else if constexpr (requires { Op::apply_one(packs[0]...); }) {
    constexpr int lanes = (Packs::lanes | ...);
    Result results[lanes];
    FUSEFLOW_UNROLL(1)
    for (int lane = 0; lane < lanes; ++lane) results[lane] = apply_to_one<Op, Result>(packs[lane]...);
    return Pack<Result, lanes>::load(results);
  } else {
    return Op::apply(packs...);
  }
}

template <class Result, class Op, class... Packs>
FUSEFLOW_INLINE auto apply_op(Packs... packs) {
  if constexpr (requires { Op::template apply_as<Result>(packs...); }) {
    return Op::template apply_as<Result>(packs...);
  } else if constexpr ((ComplexNumber<typename Packs::Element> || ...)) {
    return apply_to_complex<Result, Op>(packs...);
  } else {
    return Op::apply(packs...);
  }
}

/// Where a kernel reads: a whole Pack, some way into the bundle that starts at `column`.
struct WholePack {
  template <class T, int N>
  FUSEFLOW_INLINE Pack<T, N> load(const std::byte* bundle) const {
    return Pack<T, N>::load(bundle + offset * sizeof(T));
  }

  template <int N>
  FUSEFLOW_INLINE Pack<bool, N> lanes() const {
    return true;
  }

  std::int64_t column;
  int offset = 0;
  bool all_advance = false;  ///< Whether no row stands for one value.
};

/// Where a kernel reads: the first `count` lanes from `column` on.
struct PartOfPack {
  template <class T, int N>
  FUSEFLOW_INLINE Pack<T, N> load(const std::byte* first) const {
    return load_padded<T, N>(first, count);
  }

  template <int N>
  FUSEFLOW_INLINE Pack<bool, N> lanes() const {
    return first_lanes<N>(count);
  }

  FUSEFLOW_INLINE void store(auto pack, std::byte* first) const { store_first(pack, first, count); }

  std::int64_t column;
  int count;
};

/// The same for a known count. A power of two needs no mask, so its values can stay in registers.
template <int Count>
struct FixedPart {
  static constexpr int count = Count;

  template <class T, int N>
  static constexpr bool is_plain = Count == N || ((Count & (Count - 1)) == 0 && !std::is_same_v<T, bool>);

  template <class T, int N>
  FUSEFLOW_INLINE Pack<T, N> load(const std::byte* first) const {
    if constexpr (is_plain<T, N>) {
      return resized<N>(Pack<T, Count>::load(first));
    } else {
      return load_padded<T, N>(first, Count);
    }
  }

  template <int N>
  FUSEFLOW_INLINE Pack<bool, N> lanes() const {
    return first_lanes<N>(Count);
  }

  template <class T, int N>
  FUSEFLOW_INLINE void store(Pack<T, N> pack, std::byte* first) const {
    if constexpr (is_plain<T, N>) {
      resized<Count>(pack).store(first);
    } else {
      store_first(pack, first, Count);
    }
  }

  std::int64_t column;
};

/// Runs a step that is a loop: see kernel/loop.hpp.
template <class Step>
class WhileKernel;

/// A position in a tile's rows. As a local with constant indices it lives in registers, and the compiler
/// can see that no store to a result changes it.
template <int N, class P, class Tiles = AnyTiles, class Positions = std::make_integer_sequence<int, P::size>>
class Evaluator;

template <int N, class Results, class... Steps, class Tiles, int... Position>
class Evaluator<N, Program<Results, Steps...>, Tiles, std::integer_sequence<int, Position...>> {
 public:
  struct Values : StepValue<Position, typename Steps::type, N>... {};

  FUSEFLOW_INLINE explicit Evaluator(const Strip* strips, Grid ahead = {}) : strips_(strips), ahead_(ahead) {
    (bind<Position>(Steps{}), ...);
  }

  FUSEFLOW_INLINE void move_down(std::int64_t rows = 1) {
    unrolled<Program<Results, Steps...>::arguments>([&](int i) __attribute__((always_inline)) {
      if ((Program<Results, Steps...>::uniform >> i & 1) == 0) rows_[i] += rows * strips_[i].row_bytes;
    });
    ahead_.data += rows * ahead_.row_bytes;
  }

  /// A loop down the rows should be at column 0, so that it needs no register for the offset of each Pack.
  FUSEFLOW_INLINE void move_right(std::int64_t columns) {
    unrolled<Program<Results, Steps...>::arguments>([&](int i) __attribute__((always_inline)) {
      if ((Program<Results, Steps...>::uniform >> i & 1) == 0) rows_[i] += columns * column_bytes_[i];
    });
    ahead_.data += columns * ahead_.column_bytes;
  }

  /// Prefetches as much as `Packs` Packs from `column` on stand for. A line that is
  /// left out costs much, as the processor no longer sees a stream that it could prefetch itself.
  template <int Packs>
  FUSEFLOW_INLINE void look_ahead(std::int64_t column) const {
    constexpr int line_bytes = 64;
    if (ahead_.column_bytes == 0) [[likely]]
      return;
    const std::byte* first = ahead_.data + column * ahead_.column_bytes;
    for (int at = 0; at < Packs * register_bytes; at += line_bytes) prefetch(first, at);
  }

  /// Computes every elementwise step. The loads come first, as a partial one has branches, and g++ fuses a
  /// product with its sum only where none comes between them.
  template <class Place>
  FUSEFLOW_INLINE void evaluate(Values& values, Place place) {
    (update_if<(Steps::arguments > 0), Position>(Steps{}, values, place), ...);
    (update_if<(Steps::arguments == 0), Position>(Steps{}, values, place), ...);
  }

  /// The same for adjacent Packs, each step on all of them in turn. Left one after the other, long chains
  /// of steps would be too far apart for the processor to overlap.
  template <bool AllAdvance = false, int... Number>
  FUSEFLOW_INLINE void evaluate_bundle(Values* values, std::int64_t column,
                                       std::integer_sequence<int, Number...> /*packs*/) {
    if constexpr (Program<Results, Steps...>::shuffles) {  // Their loads have a branch too.
      (update_each<(Steps::arguments > 0), Position, Number...>(Steps{}, values, column, AllAdvance), ...);
      (update_each<(Steps::arguments == 0), Position, Number...>(Steps{}, values, column, AllAdvance), ...);
    } else {
      (update_each<true, Position, Number...>(Steps{}, values, column, AllAdvance), ...);
    }
  }

  FUSEFLOW_INLINE bool do_all_advance() const {
    bool all = true;
    for (int i = 0; i < arguments; ++i)
      all &= (Program<Results, Steps...>::uniform >> i & 1) != 0 || strips_[i].advances != 0;
    return all;
  }

  Fault fault = nullptr;

 private:
  static constexpr int arguments = greater_of(Program<Results, Steps...>::arguments, 1);

  template <int Index>
  static constexpr bool is_per_row = (Tiles::per_row >> Index & 1) != 0;

  /// Which steps have one value for the whole tile, and so are computed before its loops.
  static constexpr auto invariant = [] {
    std::array<bool, sizeof...(Steps)> flags{};
    ((flags[Position] = Steps::is_invariant(flags.data())), ...);
    return flags;
  }();

  template <int At, class AnyStep>
  FUSEFLOW_INLINE void bind([[maybe_unused]] AnyStep step) {
    if constexpr (invariant[At]) compute<At>(step, invariants_, WholePack{0});
  }

  template <int At, class T, int Index>
  FUSEFLOW_INLINE void bind(Argument<T, Index, false> /*step*/) {
    rows_[Index] = strips_[Index].data;
    const std::int64_t advances = Tiles::are_known ? !is_per_row<Index> : strips_[Index].advances;
    column_bytes_[Index] = advances * static_cast<std::int64_t>(sizeof(T));
  }

  template <int At, class T, int Index, int Step>
  FUSEFLOW_INLINE void bind(SpacedArgument<T, Index, Step> /*step*/) {
    bind<At>(Argument<T, Index>{});
  }

  template <int At, class T, int Index, int Count, int Number>
  FUSEFLOW_INLINE void bind(RecordPart<T, Index, Count, Number> /*step*/) {
    bind<At>(Argument<T, Index>{});
  }

  template <int At>
  FUSEFLOW_INLINE void update([[maybe_unused]] auto step, Values& values, [[maybe_unused]] auto place) {
    if constexpr (invariant[At]) {
      at<At>(values) = at<At>(invariants_);
    } else {
      compute<At>(step, values, place);
    }
  }

  template <bool Wanted, int At>
  FUSEFLOW_INLINE void update_if([[maybe_unused]] auto step, [[maybe_unused]] Values& values,
                                 [[maybe_unused]] auto place) {
    if constexpr (Wanted) update<At>(step, values, place);
  }

  /// A literal is made where it is used, so that an op can see that it is one.
  template <int At, class T, std::uint64_t Bits>
  FUSEFLOW_INLINE void update(Literal<T, Bits> step, Values& values, auto place) {
    compute<At>(step, values, place);
  }

  template <bool Wanted, int At, int... Number>
  FUSEFLOW_INLINE void update_each(auto step, Values* values, std::int64_t column, bool all_advance) {
    (update_if<Wanted, At>(step, values[Number], WholePack{column, Number * N, all_advance}), ...);
  }

  template <int At, class T, int Index, int Step, class Place>
  FUSEFLOW_INLINE void compute(SpacedArgument<T, Index, Step> /*step*/, Values& values, Place place) {
    constexpr std::int64_t step = Step * std::int64_t{sizeof(T)};
    if (column_bytes_[Index] != step) [[unlikely]]
      return compute<At>(Argument<T, Index>{}, values, place);
    const std::byte* const first = rows_[Index] + place.column * step;
    if constexpr (std::is_same_v<Place, WholePack>) {
      at<At>(values) = load_every<Step, T, N>(first + place.offset * step);
    } else {
      at<At>(values) = load_every<Step, T, N>(first, place.count);
    }
  }

  /// The first part loads them all, from records that are interleaved or from a row for each.
  template <int At, class T, int Index, int Count, int Number, class Place>
  FUSEFLOW_INLINE void compute(RecordPart<T, Index, Count, Number> /*step*/, Values& values, Place place) {
    if constexpr (std::is_same_v<Place, PartOfPack>) {
      const std::int64_t step = column_bytes_[Index];
      at<At>(values) = load_spaced<T, N>(rows_[Index] + place.column * step, step, place.count);
    } else if constexpr (Number == 0) {
      load_records<At, T, Index>(values, place, std::make_integer_sequence<int, Count>{});
    }
  }

  template <int At, class T, int Index, int... Part>
  FUSEFLOW_INLINE void load_records(Values& values, WholePack place,
                                    std::integer_sequence<int, Part...> /*parts*/) {
    constexpr std::int64_t record_bytes = sizeof...(Part) * sizeof(T);
    if (column_bytes_[Index] == record_bytes) [[likely]] {
      Pack<T, N> parts[sizeof...(Part)];
      Interleaved<T, N, sizeof...(Part)>::load(rows_[Index] + (place.column + place.offset) * record_bytes,
                                               parts);
      ((at<At + Part>(values) = parts[Part]), ...);
    } else {
      (compute<At + Part>(Argument<T, Index + Part>{}, values, place), ...);
    }
  }

  template <int At, class T, int Index, bool Uniform>
  FUSEFLOW_INLINE void compute(Argument<T, Index, Uniform> /*step*/, Values& values, auto place) {
    if constexpr (Uniform || is_per_row<Index>) {
      T element;
      std::memcpy(&element, Uniform ? strips_[Index].data : rows_[Index], sizeof element);
      at<At>(values) = element;
    } else if constexpr (requires { place.template argument<Index, T, N>(); }) {  // It has no strips.
      at<At>(values) = place.template argument<Index, T, N>();
    } else {
      std::int64_t step = column_bytes_[Index];
      if constexpr (std::is_same_v<decltype(place), WholePack>) step = place.all_advance ? sizeof(T) : step;
      at<At>(values) = place.template load<T, N>(rows_[Index] + place.column * step);
      if constexpr (std::is_same_v<decltype(place), WholePack> && !ComplexNumber<T> &&
                    (Steps::uses(At) + ...) > 1)
        hold_in_register(at<At>(values).v);
    }
  }

  template <int At, class T, std::uint64_t Bits>
  FUSEFLOW_INLINE void compute(Literal<T, Bits> /*step*/, Values& values, auto /*place*/) {
    at<At>(values) = from_bits<T>(Bits);
  }

  template <int At, class Sig, int... Operands>
  FUSEFLOW_INLINE void compute(Step<Sig, Operands...> /*step*/, [[maybe_unused]] Values& values,
                               [[maybe_unused]] auto place) {
    using Op = typename Sig::op;
    if constexpr (is_fallible<Sig>) {
      if ((Op::faults(at<Operands>(values)...) & place.template lanes<N>()).any()) fault = Op::fault;
    }
    constexpr int operands[] = {Operands...};
    if constexpr (invariant[operands[sizeof...(Operands) - 1]] &&
                  requires { Op::apply_uniform(at<Operands>(values)...); }) {
      at<At>(values) =
          Op::apply_uniform(at<Operands>(values)...);  // All lanes of the last operand are equal.
    } else if constexpr (Op::kind == OpKind::Map) {
      at<At>(values) = apply_op<typename Sig::result, Op>(at<Operands>(values)...);
    }
  }

  template <int At, class Body, class T, int Number, int... Operands>
  FUSEFLOW_INLINE void compute(WhileResult<Body, T, Number, Operands...> step, Values& values, auto place) {
    WhileKernel<decltype(step)>::template evaluate<At, Steps...>(values, place.template lanes<N>(), fault);
  }

  const Strip* strips_;
  Grid ahead_;
  const std::byte* rows_[arguments];
  std::int64_t column_bytes_[arguments];
  Values invariants_;
};

/// How many Packs make a bundle. It takes several in flight to keep the processor busy. A lone maths function
/// gains nothing from more than two, and a huge program would take too long to compile.
template <class P>
inline constexpr int bundle_packs =
    (P::cost > greater_of(P::size, 8) && P::cost <= 16) || P::cost > 256 || P::shuffles ? 2 : 4;

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/evaluate.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
