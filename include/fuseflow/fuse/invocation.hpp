// One call of a Routine: from the shapes of its arguments to a Job.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/lines.hpp"
#include "fuseflow/engine/schedule.hpp"
#include "fuseflow/engine/small_job.hpp"
#include "fuseflow/fuse/routine.hpp"

namespace fuseflow::detail {

FUSEFLOW_COLD inline Result misshapen_output(std::size_t number, const Dims& expected, const Dims& actual) {
  return Result(Code::InvalidArgument, "output ", number, " should have shape ", expected, ", but has ",
                actual);
}

inline namespace FUSEFLOW_ENGINE {

/// One call of a Routine.
class Invocation {
 public:
  Invocation(const Routine& routine, Span<std::byte> memory) noexcept : routine_(routine), arena_(memory) {}

  /// Works out every shape.
  FUSEFLOW_API Result bind_inputs(Span<const RawView> inputs);

  const Dims& result_shape(std::size_t number) const { return values_[routine_.results[number]].shape; }

  /// Makes a job that is valid for as long as this lives.
  FUSEFLOW_API Result make_job(Span<const RawView> outputs, Job& job);

  /// The value that an argument or an output has in that job.
  Value& argument(std::size_t number) { return values_[number]; }
  Value& output(std::size_t number) {
    Value& spare = values_[routine_.terms.size() + number];
    return spare.role == Role::Output ? spare : values_[routine_.results[number]];
  }

  /// Makes a schedule that can run for as long as this lives.
  FUSEFLOW_API Result prepare(Span<const RawView> outputs, Workers workers, bool fuses, Schedule& schedule);

  Job job() const { return {values_, pieces_}; }

  /// Gives the job's outputs, and then its inputs, the addresses of views that are laid out as they are.
  void move_to(Span<const RawView> views) {
    const std::size_t outputs = routine_.results.size();
    for (std::size_t number = 0; number < outputs; ++number)
      has_parts(number) ? bind_parts(number, views[number]) : void(output(number).data = views[number].data);
    for (std::size_t number = outputs; number < views.size(); ++number)
      values_[number - outputs].data = views[number].data;
  }

  Result result_of(Outcome outcome) const {
    if (outcome.fault == nullptr) return {};
    return Result(code_of(outcome.fault), pieces_[outcome.piece].def->type, ": ", outcome.fault);
  }

  FUSEFLOW_API Result run(Span<const RawView> outputs, Workers workers);

  /// For a routine that is one Map on values of at most one axis. It is much cheaper to compile than `run`.
  FUSEFLOW_API Result run_as_lines(Span<const RawView> outputs, Workers workers);

 private:
  /// The one that has no rank is the shape of the term's `like`.
  Span<const Dims> parameters_of(const Term& term) {
    if (term.like < 0) return term.parameters;
    if (term.parameters.size() == 1) return {&values_[term.like].shape, 1};
    const Span<Dims> all = arena_.copy(term.parameters);
    for (Dims& parameter : all) parameter = parameter.has_rank() ? parameter : values_[term.like].shape;
    return all;
  }

  Job empty_job(Workers workers, bool fuses) const {
    return {{}, {}, /*frugal=*/true, fuses, workers, max_buffer_bytes, routine_.add_pipeline};
  }

  bool has_parts(std::size_t number) const {
    return !routine_.parts.empty() && !routine_.parts[number].empty();
  }

  FUSEFLOW_API Result infer(std::size_t index);
  FUSEFLOW_API Result bind_outputs(Span<const RawView> outputs);
  FUSEFLOW_API void bind_parts(std::size_t number, const RawView& output);
  FUSEFLOW_API Span<const Piece> job_pieces();
  FUSEFLOW_API void split_by_shape(const Piece& piece, Piece*& next);

  const Routine& routine_;
  Arena arena_;
  Span<Value> values_;  ///< The terms', then a spare one for each result.
  Span<const Piece> pieces_;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Result Invocation::bind_inputs(Span<const RawView> inputs) {
  values_ = arena_.make<Value>(routine_.terms.size() + routine_.results.size());
  for (std::size_t index = 0; index < routine_.terms.size(); ++index) {
    const Term& term = routine_.terms[index];
    Value& value = values_[index];
    value.dtype = term.dtype;
    if (term.kind == OpKind::Input) {
      value = {term.dtype, Role::Input, inputs[index].shape, inputs[index].data, inputs[index].strides};
      if (value.shape.num_elements() < 0)
        return Result(Code::InvalidArgument, "argument ", index, " has the impossible shape ", value.shape);
    } else if (term.kind == OpKind::Constant) {
      static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
                    "fuseflow: big-endian machines are not supported");
      value.role = Role::Input;
      value.lasts = Lasts::AllRuns;
      value.data = reinterpret_cast<std::byte*>(const_cast<std::uint64_t*>(&term.bits));
    } else if (Result inferred = infer(index); !inferred) {
      return routine_.detailed != nullptr ? Invocation(*routine_.detailed, {}).bind_inputs(inputs) : inferred;
    }
  }
  return {};
}

FUSEFLOW_API Result Invocation::infer(std::size_t index) {
  const Term& term = routine_.terms[index];
  Dims& shape = values_[index].shape;
  if (term.def->shape == &MapOp::shape) {
    bool fits = true;
    for (const int operand : term.operands) fits = fits && broadcast_into(shape, values_[operand].shape);
    if (fits && shape.num_elements() >= 0) return {};
  }

  const Span<Dims> shapes = arena_.make<Dims>(term.operands.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = values_[term.operands[i]].shape;
  const OpArguments arguments{shapes, parameters_of(term), term.output};
  Inferred inferred = term.def->shape(arguments);
  if (inferred.ok() && inferred.shape.num_elements() < 0)
    inferred = "the result would have over 2^63 elements";
  if (!inferred.ok())
    return Result(Code::InvalidArgument, term.def->type, ": ",
                  ShapeProblem{term.def, inferred.problem, arguments});
  shape = inferred.shape;
  return {};
}

/// A result that is an argument or another result gets its spare value.
FUSEFLOW_API Result Invocation::bind_outputs(Span<const RawView> outputs) {
  for (std::size_t number = 0; number < outputs.size(); ++number) {
    const RawView& output = outputs[number];
    if (output.shape != result_shape(number))
      return misshapen_output(number, result_shape(number), output.shape);
    const Value whole{output.dtype, Role::Output, output.shape, output.data, output.strides};
    if (has_parts(number)) {
      if (may_overlap_itself(whole)) return overlapping_outputs();
      bind_parts(number, output);
      continue;
    }
    Value& result = values_[routine_.results[number]];
    Value& target = result.role == Role::Temporary ? result : values_[routine_.terms.size() + number];
    target = whole;
  }
  return {};
}

FUSEFLOW_API void Invocation::bind_parts(std::size_t number, const RawView& output) {
  const int count = output.shape.rank() - values_[routine_.parts[number][0]].shape.rank();
  const Dims short_shape = trailing(output.shape, count);
  const Dims strides = leading(output.strides, count);
  for (std::int64_t part = 0; const int term : routine_.parts[number]) {
    Value& value = values_[term];
    value.role = Role::Output;
    if (value.shape.num_elements() > 0)
      value.data = output.data + part_offset(short_shape, output.strides, part++) * dtype_size(output.dtype);
    value.strides = strides;
    value.whole = static_cast<int>(number);
  }
}

/// Results that the types could not tell apart turned out to differ in their domains: the kernel runs once
/// for each.
FUSEFLOW_API void Invocation::split_by_shape(const Piece& piece, Piece*& next) {
  for (const int output : piece.outputs) {
    const Span<bool> needed = arena_.make<bool>(output + 1);
    needed[output] = true;
    const Span<int> inputs = arena_.make<int>(piece.inputs.size());
    for (int term = output, left = static_cast<int>(inputs.size()); left > 0; --term) {
      for (; left > 0 && piece.inputs[left - 1] > term; --left) inputs[left - 1] = Piece::unused;
      if (left == 0 || !needed[term]) continue;
      if (piece.inputs[left - 1] == term) {
        inputs[--left] = term;
      } else {
        for (const int operand : routine_.terms[term].operands) needed[operand] = true;
      }
    }
    const Span<int> outputs = arena_.make<int>(piece.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = piece.outputs[i] == output ? output : Piece::unused;
    *next = piece;
    next->inputs = inputs;
    (next++)->outputs = outputs;
  }
}

FUSEFLOW_API Span<const Piece> Invocation::job_pieces() {
  std::size_t most = routine_.results.size();
  for (const Piece& piece : routine_.pieces) most += piece.outputs.size();
  Piece* const pieces = arena_.make<Piece>(most).data();
  Piece* next = pieces;
  for (std::size_t number = 0; number < routine_.pieces.size(); ++number) {
    const Piece& piece = routine_.pieces[number];
    const auto shape_of = [&](int term) -> const Dims& { return values_[term].shape; };
    if (piece.kind != OpKind::Call && !routine_.has_one_domain(piece, shape_of)) {
      split_by_shape(piece, next);
      continue;
    }
    const Term& head = routine_.terms[piece.outputs.back()];
    Piece& added = *next++ = piece;
    added.parameters = parameters_of(head);
    if (piece.kind == OpKind::Call && piece.kernel->fallible && piece.kernel->boxes == nullptr)
      added.remark = arena_.make<Remark>(1).data();
    const Kernel* unfolded = routine_.unfolded.empty() ? nullptr : routine_.unfolded[number];
    if (unfolded != nullptr && shape_of(head.operands[0]) == shape_of(piece.outputs[0])) {
      added.kind = OpKind::Map;
      added.kernel = unfolded;
    }
  }
  for (std::size_t number = 0; number < routine_.results.size(); ++number) {
    const auto spare = static_cast<int>(routine_.terms.size() + number);
    if (values_[spare].role != Role::Output) continue;
    next->inputs = routine_.results.subspan(number, 1);
    (next++)->outputs = {&(arena_.make<int>(1)[0] = spare), 1};
  }
  return {pieces, static_cast<std::size_t>(next - pieces)};
}

FUSEFLOW_API Result Invocation::make_job(Span<const RawView> outputs, Job& job) {
  if (Result bound = bind_outputs(outputs); !bound) return bound;
  job.values = values_;
  job.pieces = pieces_ = job_pieces();
  return {};
}

FUSEFLOW_API Result Invocation::prepare(Span<const RawView> outputs, Workers workers, bool fuses,
                                        Schedule& schedule) {
  Job job = empty_job(workers, fuses);
  if (Result made = make_job(outputs, job); !made) return made;
  return schedule.prepare(job, arena_);
}

FUSEFLOW_API Result Invocation::run(Span<const RawView> outputs, Workers workers) {
  Job job = empty_job(workers, /*fuses=*/true);
  if (Result made = make_job(outputs, job); !made) return made;
  if (Outcome outcome; run_if_small(values_, pieces_, outcome)) return result_of(outcome);
  Schedule schedule;
  if (Result prepared = schedule.prepare(job, arena_); !prepared) return prepared;
  return result_of(schedule.run());
}

FUSEFLOW_API Result Invocation::run_as_lines(Span<const RawView> outputs, Workers workers) {
  if (Result bound = bind_outputs(outputs); !bound) return bound;
  return map_lines(routine_.pieces[0], values_, arena_, workers);
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
