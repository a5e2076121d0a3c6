// A call on small static shapes, which runs as straight-line code with no schedule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>

#include "fuseflow/fuse/fixed_kernel.hpp"
#include "fuseflow/fuse/invocation.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class Source>
class Fixed {
  using Shapes = FixedShapes<Source::size>;
  static constexpr const auto& tape = Source::recording;
  static constexpr const auto& routine = RoutineOf<Source>::routine;
  static constexpr const auto& facts = fixed_shapes<Source>;

 public:
  /// The stack that the pieces' inputs and outputs take, or -1 if some shapes do not suit.
  static constexpr std::int64_t bytes = [] {
    std::int64_t total = 0;
    for (const Piece& piece : routine.pieces.first(facts.known ? routine.pieces.size() : 0)) {
      if ((piece.kind == OpKind::Call && piece.outputs.size() > 1) ||
          !routine.has_one_domain(piece, [](int term) -> const Dims& { return facts.shapes[term]; }))
        return std::int64_t{-1};
      for (const int output : piece.outputs) {
        if (facts.shapes[output].num_elements() > Shapes::most_copied) return std::int64_t{-1};
        total += dense_bytes(tape.steps[output].dtype, facts.shapes[output]);
      }
      for (const int input : piece.inputs) {
        if (facts.shapes[input].rank() == 0 || facts.reads_in_place(piece, input)) continue;
        const Dims copied = facts.walk(piece, input).shape;
        if (copied.num_elements() > Shapes::most_copied) return std::int64_t{-1};
        total += dense_bytes(tape.steps[input].dtype, copied);
      }
    }
    for (const int result : tape.results) {
      if (facts.shapes[result].num_elements() > Shapes::most_copied) return std::int64_t{-1};
    }
    return facts.known ? total : -1;
  }();

  /// Whether it can take inputs that are contiguous. Large ones, such as weights, are read where they are.
  static constexpr bool applies_if_dense = facts.known && bytes >= 0 && bytes <= Shapes::most_bytes;

  /// Whether it can take any inputs, as they are small enough to copy.
  static constexpr bool applies = applies_if_dense && facts.is_tiny;

  static constexpr const Dims& result_shape(std::size_t number) { return facts.shapes[tape.results[number]]; }

  template <class... Outputs, std::size_t... Number, class... Inputs>
  FUSEFLOW_INLINE static Result into(const std::tuple<Outputs...>& outputs,
                                     std::index_sequence<Number...> /*numbers*/, const Inputs&... inputs) {
    bool plain = (inputs.is_contiguous() && ...) && (is_plain<Number>(std::get<Number>(outputs)) && ...);
    const Dense written[] = {{std::get<Number>(outputs), count_of<tape.results[Number]>}...};
    unrolled<sizeof...(Number)>([&](int i) __attribute__((always_inline)) {
      plain &= ((static_cast<int>(Number) >= i || written[i].is_apart_from(written[Number])) && ...);
    });
    if (!plain) [[unlikely]] {
      return through_copies(outputs, std::index_sequence<Number...>{}, inputs...);
    }
    const FixedOutcome outcome = FUSEFLOW_WIDEST(
        FixedKernel<Source>::run({written[Number].data...}, static_cast<const void*>(inputs.data())...));
    return outcome.fault == nullptr ? Result() : faulted(outcome);
  }

 private:
  template <int Step>
  using TypeAt = TypeOf<tape.steps[Step].dtype>;

  template <int Step>
  static constexpr int count_of = static_cast<int>(facts.shapes[Step].num_elements());

  template <std::size_t Number, class View>
  FUSEFLOW_INLINE static bool is_plain(const View& output) {
    constexpr Dims shape = result_shape(Number);
    bool same = output.rank() == shape.rank();
    for (int axis = 0; same && axis < shape.rank(); ++axis) same = output.extent(axis) == shape[axis];
    return same && output.is_contiguous();
  }

  FUSEFLOW_COLD static Result faulted(FixedOutcome outcome) {
    return Result(Code::InvalidArgument, outcome.op->type, ": ", outcome.fault);
  }

  template <class T, class S>
  static const void* packed(const View<T, S>& input, Arena& arena) {
    if (!applies || input.is_contiguous()) return input.data();
    auto* const copy = arena.make<std::remove_const_t<T>>(S::dims.num_elements()).data();
    auto* next = copy;
    for_each_offset(input.shape(), input.strides(), [&](std::int64_t at) { *next++ = input.data()[at]; });
    return copy;
  }

  template <class T, class S>
  static void unpack(const T* next, const View<T, S>& output) {
    for_each_offset(output.shape(), output.strides(), [&](std::int64_t at) { output.data()[at] = *next++; });
  }

  template <class... Outputs, std::size_t... Number, class... Inputs>
  FUSEFLOW_NOINLINE static Result through_copies(std::tuple<Outputs...> outputs,
                                                 std::index_sequence<Number...> /*numbers*/,
                                                 Inputs... inputs) {
    const RawView views[] = {std::get<Number>(outputs)...};
    const Dims shapes[] = {result_shape(Number)...};
    if (Result checked = check_outputs(views, shapes); !checked) return checked;
    constexpr std::size_t room =
        sizeof(std::int64_t) * ((applies ? (shape_t<Inputs>::dims.num_elements() + ... + 0) : 0) +
                                (count_of<tape.results[Number]> + ...));
    const Workspace<(room <= 8192 ? room : 0)> memory(room);
    Arena arena(memory.bytes());
    const std::tuple results{
        arena.make<TypeAt<tape.results[Number]>>(count_of<tape.results[Number]>).data()...};
    const FixedOutcome outcome = FUSEFLOW_WIDEST(FixedKernel<Source>::run(
        {reinterpret_cast<std::byte*>(std::get<Number>(results))...}, packed(inputs, arena)...));
    if (outcome.fault != nullptr) return faulted(outcome);
    (unpack(std::get<Number>(results), std::get<Number>(outputs)), ...);
    return {};
  }

  FUSEFLOW_COLD static Result check_outputs(Span<const RawView> outputs, const Dims* shapes) {
    Value values[Source::result_count];
    for (std::size_t number = 0; number < outputs.size(); ++number) {
      const RawView& output = outputs[number];
      if (output.shape != shapes[number]) return misshapen_output(number, shapes[number], output.shape);
      values[number] = {output.dtype, Role::Output, output.shape, output.data, output.strides};
      if (may_overlap_itself(values[number])) return overlapping_outputs();
      for (const Value& other : Span(values, number)) {
        if (shares_elements(values[number], other)) return overlapping_outputs();
      }
    }
    return {};
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
