// A fused expression as a flat type, in which a shared value appears once:
//
//   Program<Results<3>, Argument<float, 0>, Literal<float, bits>, Step<Mul, 0, 1>, Step<Add, 2, 2>>
//
// Steps refer to earlier ones by position. All are elementwise, except that the results may all be
// reductions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "fuseflow/core/op.hpp"

namespace fuseflow::detail {

template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) == 8, std::uint64_t,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t,
                                          std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint8_t>>>;

template <class T>
constexpr std::uint64_t to_bits(T value) {
  return __builtin_bit_cast(BitsOf<T>, value);
}

template <class T>
constexpr T from_bits(std::uint64_t bits) {
  return __builtin_bit_cast(T, static_cast<BitsOf<T>>(bits));
}

struct Leaf {
  static constexpr int cost = 0;
  static constexpr bool fallible = false;
  static constexpr bool approximates = false;
  static constexpr bool reduces = false;
  static constexpr int first_operand = -1;
  static constexpr int uses(int /*position*/) { return 0; }

  // As a kernel loads or stores records, the step is number `part` of this many.
  static constexpr int parts = 1;
  static constexpr int part = 0;

  static constexpr int step = 1;  ///< With which a kernel can load it.
};

/// The kernel's argument number `Index`. A uniform one always has a single element.
template <class T, int Index, bool Uniform = false>
struct Argument : Leaf {
  using type = T;
  static constexpr int arguments = 1;
  static constexpr std::uint64_t uniform = std::uint64_t{Uniform} << Index;
  static constexpr bool is_invariant(const bool* /*earlier*/) { return Uniform; }
};

/// An argument that is part `Number` of records which may be interleaved. The `Count` parts are adjacent
/// steps.
template <class T, int Index, int Count, int Number>
struct RecordPart : Argument<T, Index> {
  static constexpr int cost = 1;
  static constexpr int parts = Count;
  static constexpr int part = Number;
};

/// An argument that probably has every `Step`th element of an array.
template <class T, int Index, int Step>
struct SpacedArgument : Argument<T, Index> {
  static constexpr int cost = 1;
  static constexpr int step = Step;
};

/// Marks its operand as part `Number` of a result's records. The `Count` parts are adjacent steps and
/// results.
template <int Count, int Number>
struct StorePartOp;

template <class Op>
inline constexpr std::pair stored_part{1, 0};

template <int Count, int Number>
inline constexpr std::pair stored_part<StorePartOp<Count, Number>>{Count, Number};

template <class T, std::uint64_t Bits>
struct Literal : Leaf {
  using type = T;
  static constexpr int arguments = 0;
  static constexpr std::uint64_t uniform = 0;
  static constexpr bool is_invariant(const bool* /*earlier*/) { return true; }
};

template <class Sig>
inline constexpr bool is_fallible = false;

template <class Op, class Result, class First, class... Rest>
  requires(Op::kind == OpKind::Map)
inline constexpr bool is_fallible<Signature<Op, Result, First, Rest...>> = Op::template fallible<First>;

/// An op, given as a Signature, on the results of earlier steps.
template <class Sig, int... Operands>
struct Step {
  using type = typename Sig::result;
  using op = typename Sig::op;
  static constexpr int arguments = 0;
  static constexpr std::uint64_t uniform = 0;
  static constexpr int cost = op::costly ? 12 : 1;
  static constexpr bool fallible = is_fallible<Sig>;
  static constexpr bool approximates = (Real<type> || ComplexNumber<type>) && !op::is_exact;
  static constexpr bool reduces = op::kind == OpKind::Reduce;
  static constexpr int parts = stored_part<op>.first;
  static constexpr int part = stored_part<op>.second;
  static constexpr int step = 1;
  static constexpr int first_operand = *std::initializer_list<int>{Operands...}.begin();
  static constexpr bool is_invariant(const bool* earlier) { return !reduces && (earlier[Operands] && ...); }
  static constexpr int uses(int position) { return ((Operands == position ? 1 : 0) + ...); }
};

/// A step of a Program: entry `Number` of the state with which a loop ends. The arguments of `Body` are the
/// state and then what it captures, and its results are the condition and then the next state.
template <class Body, class T, int Number, int... Operands>
struct WhileResult : Leaf {
  using type = T;
  static constexpr int arguments = 0;
  static constexpr std::uint64_t uniform = 0;
  static constexpr int cost = 256 + Body::cost;  ///< A guess, as only a run can count the iterations.
  static constexpr bool fallible = Body::fallible;
  static constexpr bool approximates = Body::approximates;
  static constexpr bool is_invariant(const bool* earlier) { return (earlier[Operands] && ...); }
  static constexpr int uses(int position) { return ((Operands == position ? 1 : 0) + ...); }
};

// The special reducers.
struct WithoutOverflow;  ///< For means and norms: see kernel/totals.hpp.
struct WithExponent;     ///< For products: see kernel/product.hpp.

template <int... Steps>
struct Results {};

/// Each argument number from 0 up appears once.
template <class Results, class... Steps>
struct Program {
  using Last = typename decltype((..., (void(), std::type_identity<Steps>{})))::type;

  /// The size of the widest dtype that the elementwise steps handle.
  static constexpr int widest = [] {
    int bytes = 1;
    ((bytes = Steps::reduces ? bytes : greater_of<int>(bytes, lane_bytes<typename Steps::type>)), ...);
    return bytes;
  }();

  static constexpr int size = sizeof...(Steps);
  static constexpr int arguments = (Steps::arguments + ...);
  static constexpr std::uint64_t uniform = (Steps::uniform | ...);
  static constexpr int cost = (Steps::cost + ...);
  static constexpr bool fallible = (Steps::fallible || ...);
  static constexpr bool approximates = (Steps::approximates || ...);
  static constexpr bool reduces = (Steps::reduces || ...);
  static constexpr bool shuffles =
      ((Steps::parts > 1 || Steps::step != 1 || ComplexNumber<typename Steps::type>) ||
       ...);  ///< As it loads or stores.

  /// A bit for each argument that has this step.
  static constexpr std::uint64_t with_step(int step) {
    std::uint64_t bits = 0;
    int argument = 0;
    ((bits |= std::uint64_t{Steps::step == step} << (argument & 63), argument += Steps::arguments), ...);
    return bits;
  }
};

/// As Kernel has it.
template <int... Result, class... Steps>
constexpr std::uint64_t later_parts_of(Program<Results<Result...>, Steps...> /*program*/) {
  constexpr int parts[] = {Steps::part...};
  constexpr int arguments[] = {Steps::arguments...};
  constexpr int results[] = {Result...};
  std::uint64_t bits = 0;
  int operand = 0;
  for (std::size_t step = 0; step < sizeof...(Steps); ++step) {
    if (arguments[step] != 0) bits |= std::uint64_t{parts[step] > 0} << operand++;
  }
  for (const int step : results) bits |= std::uint64_t{parts[step] > 0} << operand++;
  return bits;
}

/// What a kernel takes for granted about its tiles. An ordinary kernel takes nothing.
struct AnyTiles {
  static constexpr bool are_known = false;
  static constexpr std::uint64_t per_row = 0;
  static constexpr std::int64_t width = 0;
};

/// A tailored kernel does: see Kernel.
template <std::uint64_t PerRow, std::int64_t Width = 0>
struct KnownTiles {
  static constexpr bool are_known = true;
  static constexpr std::uint64_t per_row = PerRow;
  static constexpr std::int64_t width = Width;
};

template <class Sig, class Positions = std::make_integer_sequence<int, Sig::arity>>
struct SingleOp;

template <class Op, class Result, class... Operands, int... Index>
struct SingleOp<Signature<Op, Result, Operands...>, std::integer_sequence<int, Index...>> {
  using type = Program<Results<sizeof...(Index)>, Argument<Operands, Index>...,
                       Step<Signature<Op, Result, Operands...>, Index...>>;
};

/// The program of one Map or Reduce op.
template <class Sig>
using ProgramOf = typename SingleOp<Sig>::type;

}  // namespace fuseflow::detail
