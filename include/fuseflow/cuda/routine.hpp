// A traced function as a Routine for a GPU: each op is a piece of its own, and no CPU kernel is compiled.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "fuseflow/cuda/recurrence.hpp"
#include "fuseflow/fuse/lowered.hpp"
#include "fuseflow/trace/loop_body.hpp"

namespace fuseflow::detail::gpu {

/// The first step of a recording that is a result of the same loop as this one.
constexpr int first_of_loop(const Recording& tape, int step) {
  int first = tape.steps[step].loop_result >= 0 ? 0 : step;
  while (first < step && !share_a_loop(tape, step, first)) ++first;
  return first;
}

/// The body of the loop of which step `Index` of Source is a result, or null for any other step.
template <class Source, int Index>
inline constexpr const DeviceBody* body_at = nullptr;

template <class Body>
class DeviceBodyOf {
  template <int At>
  static constexpr DeviceBody::Step step() {
    constexpr TapeStep op = Body::recording.steps[At];
    DeviceBody::Step made{op.kind, op.dtype, op.key, &op_def<StopInBodyOp>, Body::recording.operands_of(At)};
    if constexpr (op.kind == OpKind::Map) {
      using Op = typename SignatureFor<op.key>::op;
      const TapeStep& last = Body::recording.steps[made.operands.back()];
      const bool is_safe_divisor = last.kind == OpKind::Constant && last.key != 0;
      made.def = &op_def<Op>;
      made.fallible =
          is_fallible<SignatureFor<op.key>> && !(std::is_base_of_v<DivisionOp, Op> && is_safe_divisor);
      made.inner = body_at<Body, At>;
      made.result = op.loop_result;
      made.runner = first_of_loop(Body::recording, At);
    }
    return made;
  }

  static constexpr auto steps = []<int... At>(std::integer_sequence<int, At...>) {
    return std::array{step<At>()...};
  }(std::make_integer_sequence<int, Body::recording.size()>{});

 public:
  static constexpr DeviceBody body{steps, Body::recording.results};
};

template <class Source, int Index>
  requires(Source::recording.steps[Index].loop_result >= 0)
inline constexpr const DeviceBody* body_at<Source, Index> = &DeviceBodyOf<LoopBody<Source, Index>>::body;

/// Short axes are unrolled as on the CPU, so that a thread has all their parts in its registers.
template <class Source>
class DeviceRoutine {
  using Steps = typename InParts<Source>::Steps;
  static constexpr auto terms = bare_terms<Steps>();

  /// The steps of each piece: one, or the results of a loop. Those that are there only for a shape are left
  /// out.
  struct Groups {
    constexpr Groups() {
      const Recording& tape = Steps::recording;
      bool needed[Steps::size] = {};
      for (const int result : tape.results) needed[result] = true;
      for (int step = Steps::size - 1; step >= 0; --step) {
        for (const int operand : terms[step].operands) needed[operand] |= needed[step];
      }
      for (int step = 0, next = 0; step < Steps::size; ++step) {
        if (!needed[step] || terms[step].kind == OpKind::Input || terms[step].kind == OpKind::Constant)
          continue;
        const int end = tape.steps[step].loop_result >= 0 ? Steps::size : step + 1;
        for (int other = step; other < end; ++other) {
          if (!needed[other] || (other > step && !share_a_loop(tape, step, other))) continue;
          needed[other] = false;
          results[next] = tape.steps[other].loop_result;
          steps[next++] = other;
        }
        starts[++count] = next;
      }
    }

    constexpr Span<const int> of(const int* all, std::size_t piece) const {
      return {all + starts[piece], static_cast<std::size_t>(starts[piece + 1] - starts[piece])};
    }

    int steps[Steps::size] = {};
    int results[Steps::size] = {};
    int starts[Steps::size + 1] = {};
    std::size_t count = 0;
  };

  static constexpr Groups groups{};

  static constexpr auto kernels = []<std::size_t... Number>(std::index_sequence<Number...>) {
    const DeviceBody* const bodies[] = {body_at<Steps, groups.steps[groups.starts[Number]]>..., nullptr};
    std::array<DeviceKernel, groups.count> each{};
    for (std::size_t i = 0; i < groups.count; ++i) {
      const TapeStep& step = Steps::recording.steps[groups.of(groups.steps, i)[0]];
      each[i].cost = step.def->costly ? 16 : 1;
      each[i].fallible = step.fallible;
      each[i].body = bodies[i];
      each[i].results = groups.of(groups.results, i);
    }
    return each;
  }(std::make_index_sequence<groups.count>{});

  static constexpr auto pieces = [] {
    std::array<Piece, groups.count> each{};
    for (std::size_t i = 0; i < groups.count; ++i) {
      const Span<const int> outputs = groups.of(groups.steps, i);
      const Term& term = terms[outputs[0]];
      const OpKind kind = has_body(*term.def) ? OpKind::Call : term.kind;
      each[i] = Piece{kind, &kernels[i], term.operands, outputs, term.def, term.parameters, term.output};
    }
    return each;
  }();

 public:
  static constexpr Routine routine{terms, pieces,  InParts<Source>::results,
                                   {},    nullptr, InParts<Source>::parts};
};

}  // namespace fuseflow::detail::gpu
