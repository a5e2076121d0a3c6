// A traced function as constant data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/engine/sliding.hpp"
#include "fuseflow/ops/elementwise.hpp"
#include "fuseflow/trace/tailoring.hpp"

namespace fuseflow::detail {

struct Routine {
  /// Whether a piece's outputs loop over one domain, as the types made likely. `shape_of` takes a term.
  constexpr bool has_one_domain(const Piece& piece, const auto& shape_of) const {
    const auto domain = [&](int output) -> const Dims& {
      return shape_of(piece.kind == OpKind::Reduce ? terms[output].operands[0] : output);
    };
    bool is_one = true;
    for (const int output : piece.outputs.subspan(1)) is_one &= domain(output) == domain(piece.outputs[0]);
    return is_one;
  }

  Span<const Term> terms;    ///< The arguments come first.
  Span<const Piece> pieces;  ///< Whose values are numbered as the terms are.
  Span<const int> results;

  /// For each piece that sums to another value's shape: the Map to run if there is nothing to sum.
  Span<const Kernel* const> unfolded = {};

  decltype(Job::add_pipeline) add_pipeline = nullptr;

  /// For each result, or for none: the terms of its parts, if pieces make those in its place.
  Span<const Span<const int>> parts = {};

  /// If this one leaves out terms: the routine that has them all, whose errors name the op at fault.
  const Routine* detailed = nullptr;
};

inline namespace FUSEFLOW_ISA {

template <bool MaySlide>
inline constexpr decltype(Job::add_pipeline) pipeline_adder = nullptr;

template <bool MaySlide>
  requires MaySlide
inline constexpr decltype(Job::add_pipeline) pipeline_adder<MaySlide> = &add_pipeline;

/// One reduction alone stores nothing large, so it counts for half.
template <class Source, int Step>
constexpr int barrier_at() {
  constexpr TapeStep step = Source::recording.steps[Step];
  if constexpr (step.kind == OpKind::Call) {
    using Op = typename SignatureFor<step.key>::op;
    return requires { &Op::boxes; } || requires { &Op::linewise; } ? 2 : 0;
  }
  return step.kind == OpKind::Reduce ? 1 : step.kind == OpKind::View && !is_part(step) ? 2 : 0;
}

template <class Source>
class RoutineOf {
 public:
  using All = Pieces<Source, true>;

 private:
  template <int Head>
  static constexpr Piece piece_at() {
    using One = PieceAt<All, Head>;
    constexpr const Recording& tape = Source::recording;
    Piece piece{.kind = One::kind,
                .inputs = tape.operands_of(Head),
                .outputs = {One::body.outputs, static_cast<std::size_t>(One::body.output_count)},
                .def = tape.steps[Head].def,
                .parameters = tape.parameters_of(Head),
                .output = tape.steps[Head].output};
    if constexpr (One::has_program) {
      static_assert(One::body.input_count + One::body.output_count <= max_kernel_operands);
      piece.kernel = kernel_of_piece<One, Head>();
      piece.inputs = {One::body.inputs, static_cast<std::size_t>(One::body.input_count)};
    } else if constexpr (tape.steps[Head].loop_result >= 0) {
      constexpr std::uint64_t wanted =
          loop_results(tape, {One::body.outputs, static_cast<std::size_t>(One::body.output_count)});
      piece.kernel = SignatureFor<tape.steps[Head].key>::op::template kernel<Source, Head, wanted>();
    } else {
      piece.kernel = kernel_of<SignatureFor<tape.steps[Head].key>>();
    }
    return piece;
  }

  template <std::size_t... Number>
  static constexpr std::array<Piece, All::count> all_pieces(std::index_sequence<Number...> /*numbers*/) {
    return {piece_at<All::heads[Number]>()...};
  }

  template <int Head>
  static constexpr const Kernel* unfolded_at() {
    using One = PieceAt<All, Head>;
    if constexpr (One::kind == OpKind::Reduce && Source::recording.steps[Head].like >= 0) {
      return &program_kernel<decltype(One::unfolded(std::make_index_sequence<One::body.size - 1>{}))>;
    } else {
      return nullptr;
    }
  }

  template <std::size_t... Number>
  static constexpr std::array<const Kernel*, All::count> all_unfolded(
      std::index_sequence<Number...> /*numbers*/) {
    return {unfolded_at<All::heads[Number]>()...};
  }

  static constexpr auto terms = bare_terms<Source>();
  static constexpr auto pieces = all_pieces(std::make_index_sequence<All::count>{});
  static constexpr auto unfolded = all_unfolded(std::make_index_sequence<All::count>{});

 public:
  /// Whether a large value may pass from loop to loop: through a view, a reduction or a call that can slide.
  static constexpr bool may_slide = []<std::size_t... Number>(std::index_sequence<Number...>) {
    return (barrier_at<Source, All::heads[Number]>() + ... + 0) >= 2 && All::count > 1;
  }(std::make_index_sequence<All::count>{});

  static constexpr Routine routine{terms, pieces, Source::recording.results, unfolded,
                                   pipeline_adder<may_slide>};
};

}  // namespace FUSEFLOW_ISA

}  // namespace fuseflow::detail
