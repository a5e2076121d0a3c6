// What the CPU runs for a traced function whose shapes are not all static.
#pragma once

#include <array>
#include <cstddef>

#include "fuseflow/fuse/abridged.hpp"
#include "fuseflow/trace/staging.hpp"
#include "fuseflow/trace/unroll.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Source with its short axes unrolled, if it has any that gain from it.
template <class Source>
struct InParts {
  using Steps = Source;
  static constexpr Span<const int> results = Source::recording.results;
  static constexpr Span<const Span<const int>> parts = {};
  static constexpr Routine routine = RoutineOf<Source>::routine;
};

template <Unrolls Source>
struct InParts<Source> {
  using Steps = typename Unroller<Source>::Unrolled;
  using From = Unroller<Source>;

  static constexpr auto results = [] {
    std::array<int, Source::result_count> steps{};
    for (std::size_t number = 0; number < steps.size(); ++number) {
      const Recording& tape = Steps::recording;
      steps[number] = From::form_of(number) > 0 ? tape.checks[number] : tape.results[From::first_of(number)];
    }
    return steps;
  }();

  static constexpr auto parts = [] {
    std::array<Span<const int>, Source::result_count> steps{};
    for (std::size_t number = 0; number < steps.size(); ++number) {
      const int count = From::form_of(number) > 0 ? From::parts_of(number) : 0;
      steps[number] = Steps::recording.results.subspan(From::first_of(number), count);
    }
    return steps;
  }();

  static constexpr Routine routine = [] {
    Routine whole = RoutineOf<Steps>::routine;
    whole.results = results;
    whole.parts = parts;
    return whole;
  }();
};

template <class Source>
struct WithStages {
  using type = Source;
};

template <FoldsBlocks Source>
struct WithStages<Source> {
  using type = typename Stager<Source>::Staged;
};

/// The steps that the CPU runs for Source, and their routine.
template <class Source>
using Rewritten = InParts<typename WithStages<Source>::type>;

template <class Source>
class Lowered {
  using Detailed = Rewritten<Source>;

  static constexpr const Routine& shortest() {
    constexpr int few_steps = 16;  // Abridging those would save less time than it takes to compile.
    if constexpr (Detailed::Steps::size <= few_steps) {
      return Detailed::routine;
    } else {
      return Abridged<typename Detailed::Steps, Detailed::routine>::routine;
    }
  }

 public:
  static constexpr const auto& routine = shortest();

  /// Room for all the bookkeeping of a call, and for small temporaries. Rings take what a block has left.
  static constexpr std::size_t working_bytes = [] {
    constexpr std::size_t temporaries = 8192;
    const std::size_t results = routine.results.size();
    std::size_t bytes = temporaries + (routine.terms.size() + results) * (sizeof(Value) + sizeof(Place) + 64);
    std::size_t externals = Detailed::Steps::result_count;
    for (const Term& term : routine.terms)
      externals += term.kind == OpKind::Input || term.kind == OpKind::Constant ? 1 : 0;
    bytes += results * 1536 + externals * (sizeof(Region) + 2 * sizeof(Region::Member));
    for (const Piece& piece : routine.pieces)
      bytes += piece.outputs.size() * (1280 + 384 * (piece.inputs.size() + piece.outputs.size()));
    return RoutineOf<typename Detailed::Steps>::may_slide ? WorkBlocks::block_bytes : bytes;
  }();

  using Memory = Workspace<(working_bytes <= 16384 ? working_bytes : 0)>;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
