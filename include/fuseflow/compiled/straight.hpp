// A block of small static shapes as the straight-line code of a fused function.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/compiled/listing.hpp"
#include "fuseflow/fuse/fixed_kernel.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {
namespace listed {

template <class Op, class Result, class... Operands>
inline constexpr Operator inlined{Op::kind,
                                  dtype_of<Result>,
                                  &lean_def<Op>,
                                  nullptr,
                                  key_of<Signature<Op, Result, Operands...>>,
                                  is_fallible<Signature<Op, Result, Operands...>>};

/// A scalar whose bits are its step's number.
template <class T>
inline constexpr Operator literal{.kind = OpKind::Constant, .dtype = dtype_of<T>, .key = 1};

}  // namespace listed

/// The inputs are the block's first steps, each with its shape, and the weights come next.
template <const ModelBlock& Listed>
class Straight {
  static constexpr std::size_t count_steps(const auto& measure) {
    std::size_t total = 0;
    for (const BlockStep& step : Listed.steps) total += measure(step);
    return total;
  }

  static constexpr bool is_weight(const BlockStep& step) {
    return step.op->kind == OpKind::Constant && step.op->key == 0;
  }

  static constexpr std::size_t input_count =
      count_steps([](const BlockStep& step) { return step.op->kind == OpKind::Input; });
  static constexpr std::size_t weight_count = count_steps(is_weight);

  static constexpr auto shapes = [] {
    std::array<Dims, Listed.steps.size()> all;
    for (Dims* next = all.data(); const BlockStep& step : Listed.steps) {
      TapeList<Dims> operands;
      for (const int operand : step.operands) operands.push_back(all[operand]);
      const OpArguments arguments{
          {&operands[0], step.operands.size()}, step.parameters, static_cast<int>(step.number)};
      *next++ = step.op->def != nullptr ? step.op->def->shape(arguments).shape : step.parameters[0];
    }
    return all;
  }();

  struct Frozen {
    TapeStep steps[Listed.steps.size()];
    int operands[count_steps([](const BlockStep& step) { return step.operands.size(); }) + 1];
    Dims parameters[count_steps([](const BlockStep& step) {
                      return step.op->def != nullptr ? step.parameters.size() : 0;
                    }) +
                    1];
  };

  static constexpr Frozen frozen = [] {
    Frozen tape{};
    int operands = 0, parameters = 0;
    for (std::size_t index = 0; index < Listed.steps.size(); ++index) {
      const BlockStep& step = Listed.steps[index];
      const Operator& op = *step.op;
      if (op.def == nullptr) {
        const bool is_argument = index < input_count + weight_count;
        tape.steps[index] = {is_argument ? OpKind::Input : OpKind::Constant, op.dtype,
                             is_argument ? index : static_cast<std::uint64_t>(step.number), &shapes[index]};
        continue;
      }
      tape.steps[index] = {op.kind,
                           op.dtype,
                           op.key,
                           &shapes[index],
                           op.def,
                           op.fallible,
                           static_cast<int>(step.number),
                           -1,
                           {operands, static_cast<int>(step.operands.size())},
                           {parameters, static_cast<int>(step.parameters.size())}};
      for (const int operand : step.operands) tape.operands[operands++] = operand;
      for (const Dims& parameter : step.parameters) tape.parameters[parameters++] = parameter;
    }
    return tape;
  }();

 public:
  // What a Trace has.
  static constexpr int size = static_cast<int>(Listed.steps.size());
  static constexpr std::size_t result_count = Listed.results.size();
  static constexpr Recording recording{frozen.steps, frozen.operands, frozen.parameters, Listed.results, {}};

  template <std::size_t Number>
  using InputShape = ShapeFrom<StepShape<Straight, Number>>;

  template <std::size_t Number>
  using ResultShape = ShapeFrom<StepShape<Straight, Listed.results[Number]>>;

  /// All are dense. The results are apart from each other, and are written last.
  FUSEFLOW_INLINE static Result run(std::byte* const* results, const std::byte* const* given,
                                    const std::byte* weights) {
    // If the compiler saw the weights, it would copy them among its own constants.
    asm("" : "+r"(weights));
    const FixedOutcome outcome =
        launch(results, given, weights, std::make_index_sequence<result_count>{},
               std::make_index_sequence<input_count>{}, std::make_index_sequence<weight_count>{});
    return outcome.fault == nullptr ? Result() : faulted(outcome);
  }

  static constexpr auto layouts = [] {
    std::array<RawView, result_count> all;
    for (RawView* next = all.data(); const int result : Listed.results) {
      next->dtype = Listed.steps[result].op->dtype;
      next->shape = shapes[result];
      (next++)->strides = row_major_strides(shapes[result]);
    }
    return all;
  }();

  static constexpr Span<const BlockStep> inputs = Listed.steps.first(input_count);

 private:
  template <std::size_t... Number, std::size_t... Input, std::size_t... Weight>
  FUSEFLOW_INLINE static FixedOutcome launch(std::byte* const* results,
                                             [[maybe_unused]] const std::byte* const* given,
                                             [[maybe_unused]] const std::byte* weights,
                                             std::index_sequence<Number...> /*results*/,
                                             std::index_sequence<Input...> /*inputs*/,
                                             std::index_sequence<Weight...> /*weights*/) {
    return FUSEFLOW_WIDEST(FixedKernel<Straight>::run(
        {results[Number]...}, static_cast<const void*>(given[Input])...,
        static_cast<const void*>(
            weights + std::integral_constant<std::int64_t, Listed.steps[input_count + Weight].number>())...));
  }

  /// It names the first step of the op that failed.
  FUSEFLOW_COLD static Result faulted(FixedOutcome outcome) {
    const BlockStep* step = Listed.steps.begin();
    while (step->op->def != outcome.op) ++step;
    return Result(Code::InvalidArgument, NodeName{step->name, outcome.op}, ": ", outcome.fault);
  }
};

namespace listed {

template <const ModelBlock& Listed>
inline constexpr StraightBlock straight{Straight<Listed>::inputs, Straight<Listed>::layouts,
                                        &Straight<Listed>::run};

}  // namespace listed
}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
