// Turns the pieces of a cut recording back into types, and so into kernels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/simd/interleave.hpp"
#include "fuseflow/trace/cut.hpp"
#include "fuseflow/trace/term.hpp"

namespace fuseflow::detail {

template <class TraceType, bool Groups>
struct Pieces {
  using Source = TraceType;
  static constexpr Cut<Source::size> cut{Source::recording, Groups};
  static constexpr int count = cut.pieces;

  /// The last step of each piece, in order.
  static constexpr auto heads = [] {
    std::array<int, count> steps{};
    for (int number = 0; number < count; ++number) steps[number] = cut.order[number];
    return steps;
  }();
};

template <class AllPieces, int Head>
struct PieceAt {
  using Source = typename AllPieces::Source;
  static constexpr const auto& tape = Source::recording;  // nvcc takes such a member only with `auto`.
  static constexpr OpKind kind = tape.steps[Head].kind;
  static constexpr bool has_program = kind == OpKind::Map || kind == OpKind::Reduce;
  static constexpr Body<Source::size> body{tape, AllPieces::cut, Head};

  template <int Index, std::size_t... Operand>
  static auto op_step(std::index_sequence<Operand...>)
      -> Step<SignatureFor<tape.steps[Index].key>, body.position[tape.operands_of(Index)[Operand]]...>;

  template <int Index, std::size_t... Operand>
  static auto loop_step(std::index_sequence<Operand...> /*operands*/) {
    using Op = typename SignatureFor<tape.steps[Index].key>::op;
    return Op::template step<Source, Index, body.position[tape.operands_of(Index)[Operand]]...>();
  }

  /// The step between the elements of a value's rows, if it is a slice of something dense.
  template <int Index>
  static constexpr std::int64_t spacing() {
    if constexpr (tape.steps[Index].kind == OpKind::View) {
      using Op = typename SignatureFor<tape.steps[Index].key>::op;
      constexpr int whole = tape.operands_of(Index)[0];
      if constexpr (requires { &Op::last_step; }) {
        const std::int64_t step = Op::last_step({{tape.steps[whole].shape, 1}, tape.parameters_of(Index)});
        return step >= -1 && step <= 2 ? step * spacing<whole>() : 0;
      }
    }
    return 1;
  }

  template <int Index>
  static auto step() {
    constexpr TapeStep source = tape.steps[Index];
    using T = TypeOf<source.dtype>;
    if constexpr (body.is_in_record[Index]) {
      return RecordPart<T, body.argument[Index], loaded_with(tape, Index).count, source.output>{};
    } else if constexpr (body.is_input[Index]) {
      constexpr std::int64_t apart = spacing<Index>();
      if constexpr ((apart == 2 || apart == -1) && Number<T> && (shuffles_freely<T> || FUSEFLOW_WIDER_SETS)) {
        return SpacedArgument<T, body.argument[Index], apart>{};
      } else {
        return Argument<T, body.argument[Index], source.shape->rank() == 0>{};
      }
    } else if constexpr (source.kind == OpKind::Constant) {
      return Literal<T, source.key>{};
    } else if constexpr (source.loop_result >= 0) {
      return loop_step<Index>(std::make_index_sequence<source.operands.count>{});
    } else {
      return decltype(op_step<Index>(std::make_index_sequence<source.operands.count>{})){};
    }
  }

  template <std::size_t... Output, std::size_t... Position>
  static auto assemble(std::index_sequence<Output...>, std::index_sequence<Position...>)
      -> Program<Results<body.position[body.outputs[Output]]...>, decltype(step<body.steps[Position]>())...>;

  static auto program() {
    return decltype(assemble(std::make_index_sequence<body.output_count>{},
                             std::make_index_sequence<body.size>{})){};
  }

  /// For a Reduce: the program that gives the elements which it folds.
  template <std::size_t... Position>
  static auto unfolded(std::index_sequence<Position...>)
      -> Program<Results<body.position[tape.operands_of(Head)[0]]>,
                 decltype(step<body.steps[Position]>())...>;
};

/// The Program of a piece that has one.
template <class OnePiece>
using PieceProgram = decltype(OnePiece::program());

/// A recording's steps as data, without kernels.
template <class Source>
constexpr std::array<Term, Source::size> bare_terms() {
  const Recording& tape = Source::recording;
  std::array<Term, Source::size> terms{};
  for (int index = 0; index < Source::size; ++index) {
    const TapeStep& step = tape.steps[index];
    // Without the type, nvcc would drop the designators.
    terms[index] = Term{.kind = step.kind,
                        .dtype = step.dtype,
                        .argument = step.kind == OpKind::Input ? index : 0,
                        .bits = step.kind == OpKind::Constant ? step.key : 0,
                        .def = step.def,
                        .operands = tape.operands_of(index),
                        .parameters = tape.parameters_of(index),
                        .output = step.output,
                        .like = step.like};
  }
  return terms;
}

}  // namespace fuseflow::detail
