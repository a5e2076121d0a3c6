// Records a function again with its reductions of blocks in two stages. To pool an image of shape (h, 2, w,
// 2) over axes 1 and 3, it first folds whole rows together, and then the few that are left of each block.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fuseflow/trace/unrolling.hpp"

namespace fuseflow::detail {

/// For a reduction of a short last axis and of others that are apart from it: those others. Otherwise none.
constexpr Dims outer_folded_axes(const Recording& tape, int step) {
  constexpr std::int64_t short_row = 32;
  const TapeStep& op = tape.steps[step];
  if (op.kind != OpKind::Reduce || op.like >= 0) return {};
  const Dims& input = *tape.steps[tape.operands_of(step)[0]].shape;
  const AxisSet folded = op.def->reduce.axes({{&input, 1}, tape.parameters_of(step)});
  const int last = input.rank() - 1;
  if (last < 2 || folded >> (last - 1) != 2 || input[last] < 2 || input[last] > short_row) return {};
  Dims outer;
  for (int axis = 0; axis < last; ++axis) {
    if (contains(folded, axis)) outer.push_back(axis);
  }
  return outer;
}

template <class Source>
concept FoldsBlocks = [] {
  bool found = false;
  for (int step = 0; step < Source::size; ++step)
    found |= outer_folded_axes(Source::recording, step).rank() > 0;
  return found;
}();

template <class Source>
struct Stager;

/// This comes after `grad`, as a maximum shares its gradient among all the ties of a block.
template <class Function, class... Arguments>
struct Stager<Trace<Function, Arguments...>> {
  using Source = Trace<Function, Arguments...>;
  using Staged = Trace<Stager, Arguments...>;

  constexpr auto operator()(const auto&... arguments) const {
    Tape& tape = *first_symbolic(arguments...).tape;
    int copies[Source::size]{};
    [&]<int... Step>(std::integer_sequence<int, Step...>) {
      (void)std::array{(copies[Step] = copy<Step>(tape, copies))...};
    }(std::make_integer_sequence<int, Source::size>{});
    for (const int step : source.checks) tape.checks.push_back(copies[step]);
    std::array<Traced<float, AnyShape>, Source::result_count> results{};
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = {&tape, copies[source.results[i]]};
    return results;
  }

 private:
  static constexpr const auto& source = Source::recording;

  template <int Step>
  struct FirstStage {
    static constexpr std::array parameters{outer_folded_axes(source, Step), source.parameters_of(Step)[1]};
    static constexpr std::array<Dims, 1> inputs{*source.steps[source.operands_of(Step)[0]].shape};
    static constexpr OpArguments given{inputs, parameters};
    static constexpr Dims shape = FoldOp::shape(given).shape;
  };

  /// A product or a mean of integers is not that of its parts' results.
  template <int Step>
  static constexpr int copy(Tape& tape, const int* copies) {
    TapeStep op = source.steps[Step];
    constexpr PartRule::Kind kind = part_rule<Source, Step>().kind;
    if constexpr (outer_folded_axes(source, Step).rank() > 0 &&
                  (kind == PartRule::Kind::PlainFold || kind == PartRule::Kind::FoldsFew)) {
      op.shape = &FirstStage<Step>::shape;
      const int rows =
          tape.record(op, {copies + source.operands_of(Step)[0], 1}, FirstStage<Step>::parameters);
      const Dims parameters[] = {{-1}, FirstStage<Step>::parameters[1]};
      return tape.record(source.steps[Step], {&rows, 1}, parameters);
    }
    return op.operands.count == 0 ? tape.record(op, {}, source.parameters_of(Step))
                                  : source.replay(Step, tape, copies);
  }
};

}  // namespace fuseflow::detail
