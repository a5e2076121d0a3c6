// A long routine without the terms that are inside its kernels, so that a call has few shapes to work out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fuseflow/fuse/routine.hpp"

namespace fuseflow::detail {

/// Whether the op of a step's key has the plain shape rule of elementwise ops.
template <OpKind Kind, std::uint64_t Key>
inline constexpr bool only_broadcasts = false;

template <std::uint64_t Key>
inline constexpr bool only_broadcasts<OpKind::Map, Key> =
    std::is_same_v<std::integral_constant<decltype(OpDef::shape), &SignatureFor<Key>::op::shape>,
                   std::integral_constant<decltype(OpDef::shape), &MapOp::shape>>;

/// Which terms stay. One that only broadcasts takes the nearest of those as its operands.
template <std::size_t Size>
struct KeptTerms {
  constexpr KeptTerms(const Routine& routine, Span<const int> checks, const std::array<bool, Size>& is_plain)
      : terms(routine.terms), broadcasts(is_plain) {
    bool stays[Size]{};
    for (const Span<const int> roots : {routine.results, checks}) {
      for (const int term : roots) stays[term] = true;
    }
    for (const Piece& piece : routine.pieces) {
      for (const int output : piece.outputs) stays[output] = true;
      list_entries += piece.inputs.size() + piece.outputs.size();
    }
    for (std::size_t term = 0; term < Size; ++term) {
      if (broadcasts[term] || terms[term].kind == OpKind::Constant) continue;
      stays[term] = true;
      for (const int operand : terms[term].operands) stays[operand] = true;
      if (terms[term].like >= 0) stays[terms[term].like] = true;
    }
    for (std::size_t term = 0; term < Size; ++term)
      numbers[term] = stays[term] ? static_cast<int>(count++) : -1;
    for (int term = 0; term < int{Size}; ++term) {
      if (stays[term]) for_each_operand(term, [&](int /*operand*/) { ++list_entries; });
    }
    list_entries += routine.results.size();
    for (const Span<const int> parts : routine.parts) list_entries += parts.size();
  }

  constexpr void for_each_operand(int term, const auto& visit) const {
    if (!broadcasts[term]) {
      for (const int operand : terms[term].operands) visit(operand);
      return;
    }
    bool is_used[Size]{};
    int pending = 1;
    is_used[term] = true;
    for (int other = term; pending > 0; --other) {
      if (!is_used[other]) continue;
      --pending;
      if (other != term && numbers[other] >= 0) {
        visit(other);
        continue;
      }
      for (const int operand : terms[other].operands)
        pending += std::exchange(is_used[operand], true) ? 0 : 1;
    }
  }

  Span<const Term> terms;
  std::array<bool, Size> broadcasts;
  int numbers[Size]{};  ///< The new number of each term, or -1.
  std::size_t count = 0;
  std::size_t list_entries = 0;
};

inline namespace FUSEFLOW_ISA {

/// `Detailed` is a routine of Source's steps.
template <class Source, const Routine& Detailed>
class Abridged {
  static constexpr const auto& tape = Source::recording;

  static constexpr KeptTerms<Source::size> kept{
      Detailed, tape.checks, []<int... Step>(std::integer_sequence<int, Step...>) {
        return std::array<bool, Source::size>{
            only_broadcasts<tape.steps[Step].kind, tape.steps[Step].key>...};
      }(std::make_integer_sequence<int, Source::size>{})};

  /// It points into itself, so it is made in its final place.
  struct Tables {
    constexpr Tables() {
      for (int term = 0; term < Source::size; ++term) {
        if (kept.numbers[term] < 0) continue;
        Term& own = terms[kept.numbers[term]] = Detailed.terms[term];
        const std::size_t first = used;
        kept.for_each_operand(term, [&](int operand) { entries[used++] = kept.numbers[operand]; });
        own.operands = {entries + first, used - first};
        if (own.like >= 0) own.like = kept.numbers[own.like];
      }
      for (std::size_t number = 0; number != Detailed.pieces.size(); ++number) {
        Piece& own = pieces[number] = Detailed.pieces[number];
        own.inputs = renumbered(own.inputs);
        own.outputs = renumbered(own.outputs);
      }
      results = renumbered(Detailed.results);
      for (std::size_t number = 0; number != Detailed.parts.size(); ++number)
        parts[number] = renumbered(Detailed.parts[number]);
    }

    constexpr Span<const int> renumbered(Span<const int> list) {
      for (const int term : list) entries[used++] = kept.numbers[term];
      return {entries + used - list.size(), list.size()};
    }

    Term terms[kept.count]{};
    Piece pieces[Detailed.pieces.size() + 1]{};
    Span<const int> results;
    Span<const int> parts[Detailed.results.size()]{};
    int entries[kept.list_entries]{};
    std::size_t used = 0;
  };

  static constexpr Tables tables{};

 public:
  static constexpr Routine routine{
      tables.terms,          {tables.pieces, Detailed.pieces.size()}, tables.results, Detailed.unfolded,
      Detailed.add_pipeline, {tables.parts, Detailed.parts.size()},   &Detailed};
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
