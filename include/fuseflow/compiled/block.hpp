// Runs one block of a compiled model. While shapes and strides stay the same, it only puts new addresses into
// the last Schedule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <string_view>

#include "fuseflow/compiled/listing.hpp"
#include "fuseflow/compiled/slots.hpp"
#include "fuseflow/core/read_parameter.hpp"
#include "fuseflow/engine/compile.hpp"
#include "fuseflow/engine/schedule.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

class BlockRun {
 public:
  /// If `memory` turns out too small, it takes one piece of the heap instead.
  BlockRun(const ModelBlock& block, const std::byte* weights, Span<std::byte> memory)
      : block_(block), weights_(weights), memory_(memory) {}

  /// Works out the shapes for the inputs in this table.
  Result measure(const SlotTable& table) { return is_measured_ && relink(table) ? Result() : infer(table); }

  /// A result's dtype and shape, with row-major strides.
  const RawView& layout(std::size_t result) const { return layouts_[result]; }

  /// After `measure`, with the same table.
  Result run(const SlotTable& table, Span<const RawView* const> results, Workers workers) {
    if (!is_scheduled_ || !aim(results)) {
      if (Result made = schedule(table, results, workers); !made) return made;
    }
    for (Piece* piece : drawing_) piece->draw = draws_;
    ++draws_;
    const Outcome outcome = schedule_.run();
    return outcome.fault == nullptr ? Result() : faulted(origins_[outcome.piece], outcome.fault);
  }

  void forget_schedule() { is_measured_ = false; }
  void reset_draws() { draws_ = 0; }

  // Of the last schedule, if there was one.
  std::size_t bytes_used() const { return is_scheduled_ ? memory_.size() - arena_->left() : 0; }
  const Dims& shape_of(int step) const { return value_of(step).shape; }

 private:
  /// What is known of a step for one set of shapes.
  struct Facts {
    Span<const Dims> parameters;
    int value;        ///< Its own, or that of what it passes on.
    bool is_early;    ///< Whether a shape depends on its elements, so that it runs as shapes are worked out.
    bool is_needed;   ///< Whether a result does.
    bool is_watched;  ///< Whether an input is one of its parameters.
  };

  int size() const { return static_cast<int>(block_.steps.size()); }
  Value& value_of(int step) const { return values_[facts_[step].value]; }
  NodeName name_of(int step) const { return {block_.steps[step].name, block_.steps[step].op->def}; }

  FUSEFLOW_COLD Result faulted(int step, Fault fault) const {
    return Result(code_of(fault), name_of(step), ": ", fault);
  }

  /// False if the inputs need other shapes or another schedule.
  bool relink(const SlotTable& table) {
    for (const int input : inputs_) {
      const SlotValue& given = table[static_cast<int>(block_.steps[input].number)];
      Value& value = values_[input];
      if (given.is_list || given.view.shape != value.shape || given.view.strides != value.strides)
        return false;
      value.data = given.view.data;
    }
    for (const int step : watched_) {
      bool is_same = true;
      const auto compare = [&](std::size_t number, const Dims& now) {
        is_same &= now == facts_[step].parameters[number];
      };
      if (!read_late(step, compare) || !is_same) return false;
    }
    return true;
  }

  bool aim(Span<const RawView* const> results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (outputs_[i]->strides != results[i]->strides) return false;
      outputs_[i]->data = results[i]->data;
    }
    return schedule_.is_current();
  }

  /// Calls `take(number, value)` for each parameter that is an operand.
  Result read_late(int index, const auto& take) const {
    const BlockStep& step = block_.steps[index];
    const int* operand = step.arguments().end();
    for (std::size_t number = 0; number < step.parameters.size(); ++number) {
      if (step.parameters[number].has_rank()) continue;
      const Value& source = value_of(*operand++);
      Dims values;
      const RawView elements(source.dtype, source.data, source.shape, source.strides);
      if (Result read = read_parameter(name_of(index), step.op->def->parameters[number], elements, values);
          !read)
        return read;
      take(number, values);
    }
    return {};
  }

  Span<int> steps_where(const auto& holds) {
    int count = 0;
    for (int index = 0; index < size(); ++index) count += holds(index) ? 1 : 0;
    const Span<int> found = arena_->make<int>(static_cast<std::size_t>(count));
    for (int index = size() - 1; index >= 0; --index) {
      if (holds(index)) found[--count] = index;
    }
    return found;
  }

  FUSEFLOW_COLD void find_needs() {
    for (const int result : block_.results) facts_[result].is_needed = true;
    for (int index = size() - 1; index >= 0; --index) {
      const BlockStep& step = block_.steps[index];
      Facts& own = facts_[index];
      for (const int late : step.operands.last(step.late_count())) {
        facts_[late].is_early = true;
        own.is_watched |= block_.steps[late].op->kind == OpKind::Input;
      }
      for (const int operand : step.op->kind != OpKind::Shape ? step.arguments() : Span<const int>()) {
        facts_[operand].is_early |= own.is_early;
        facts_[operand].is_needed |= own.is_needed && !own.is_early;
      }
    }
    inputs_ = steps_where([&](int index) { return block_.steps[index].op->kind == OpKind::Input; });
    watched_ = steps_where([&](int index) { return facts_[index].is_watched; });
  }

  FUSEFLOW_COLD Result infer(const SlotTable& table) {
    is_measured_ = is_scheduled_ = has_outputs_ = false;
    arena_.emplace(memory_);
    facts_ = arena_->make<Facts>(block_.steps.size());
    values_ = arena_->make<Value>(block_.steps.size() + block_.results.size());
    shapes_ = {};
    find_needs();
    for (int index = 0; index < size(); ++index) {
      facts_[index].value = index;
      Result known = block_.steps[index].op->def != nullptr ? infer_op(index) : locate(index, table);
      if (!known) return known;
    }
    layouts_ = arena_->make<RawView>(block_.results.size());
    for (std::size_t i = 0; i < layouts_.size(); ++i) {
      const Value& result = value_of(block_.results[i]);
      layouts_[i] = {result.dtype, nullptr, result.shape, row_major_strides(result.shape)};
    }
    is_measured_ = true;
    return {};
  }

  FUSEFLOW_COLD void place(int index, const void* data, const Dims& shape, const Dims& strides) {
    values_[index] = {block_.steps[index].op->dtype, Role::Input, shape,
                      static_cast<std::byte*>(const_cast<void*>(data)), strides};
  }

  /// For a step that computes nothing.
  FUSEFLOW_COLD Result locate(int index, const SlotTable& table) {
    const BlockStep& step = block_.steps[index];
    if (step.op->kind == OpKind::Input) {
      const SlotValue& given = table[static_cast<int>(step.number)];
      if (given.is_list || given.view.dtype != step.op->dtype)
        return Result(Code::InvalidArgument, name_of(index), ": expected a tensor of ", step.op->dtype);
      place(index, given.view.data, given.view.shape, given.view.strides);
    } else if (step.op->kind == OpKind::Forward) {
      const Dims& shape = values_[facts_[index].value = facts_[step.operands[0]].value].shape;
      if (!shape.is_compatible_with(step.parameters[0]))
        return Result(Code::InvalidArgument, name_of(index), ": expected shape ", step.parameters[0],
                      ", but got ", shape);
    } else if (step.op->dtype == DType::String) {
      place(index, &(arena_->make<std::string_view>(1)[0] = step.name), {}, {});
    } else {
      place(index, weights_ + step.number, step.parameters[0], row_major_strides(step.parameters[0]));
    }
    return {};
  }

  FUSEFLOW_COLD Result infer_op(int index) {
    const BlockStep& step = block_.steps[index];
    facts_[index].parameters = step.parameters;
    if (step.late_count() > 0) {
      const Span<Dims> parameters = arena_->copy(step.parameters);
      facts_[index].parameters = parameters;
      const auto keep = [&](std::size_t number, const Dims& values) { parameters[number] = values; };
      if (Result read = read_late(index, keep); !read) return read;
    }
    const Span<const int> operands = step.arguments();
    if (operands.size() > shapes_.size()) shapes_ = arena_->make<Dims>(2 * operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) shapes_[i] = value_of(operands[i]).shape;
    const OpArguments arguments{shapes_.first(operands.size()), facts_[index].parameters,
                                static_cast<int>(step.number)};
    Inferred inferred = step.op->def->shape(arguments);
    if (inferred.ok() && dense_bytes(step.op->dtype, inferred.shape) < 0)
      inferred = "no array can hold the result";
    if (!inferred.ok())
      return Result(Code::InvalidArgument, name_of(index), ": ",
                    ShapeProblem{step.op->def, inferred.problem, arguments});
    values_[index] = {step.op->dtype, Role::Temporary, inferred.shape, nullptr, {}};
    return facts_[index].is_early || step.op->kind == OpKind::Shape ? run_early(index) : Result();
  }

  /// Computes a step alone, after which it is like a constant.
  FUSEFLOW_COLD Result run_early(int index) {
    const BlockStep& step = block_.steps[index];
    const Dims shape = values_[index].shape;
    std::byte* const data =
        arena_->try_allocate(static_cast<std::size_t>(dense_bytes(step.op->dtype, shape)));
    if (data == nullptr) return faulted(index, out_of_memory);
    place(index, data, shape, row_major_strides(shape));
    if (step.op->kind == OpKind::Shape)
      return write_integers(shapes_[0], step.op->dtype, data)
                 ? Result()
                 : faulted(index, "the shape does not fit int32");

    const std::size_t count = step.arguments().size();
    const Span<Value> values = arena_->make<Value>(count + 1);
    const Span<int> numbers = arena_->make<int>(count + 1);
    for (std::size_t i = 0; i <= count; ++i)
      values[numbers[i] = static_cast<int>(i)] = value_of(i < count ? step.operands[i] : index);
    values.back().role = Role::Output;
    const Piece piece = piece_for(index, numbers);
    Schedule alone;
    if (Result made = alone.prepare({values, {&piece, 1}}, *arena_); !made) return made;
    const Fault fault = alone.run().fault;
    return fault == nullptr ? Result() : faulted(index, fault);
  }

  /// `values` are its inputs and then its output.
  FUSEFLOW_COLD Piece piece_for(int index, Span<const int> values) {
    const BlockStep& step = block_.steps[index];
    Piece piece{step.op->kind, step.op->kernel,          values.first(values.size() - 1), values.last(1),
                step.op->def,  facts_[index].parameters, static_cast<int>(step.number)};
    if (piece.kernel == nullptr || piece.kernel->call == nullptr) return piece;
    piece.kind = OpKind::Call;
    if (piece.kernel->fallible) piece.remark = arena_->make<Remark>(1).data();
    int weights = piece.inputs.size() > 1 ? step.operands[1] : index;
    while (block_.steps[weights].op->kind == OpKind::View) weights = block_.steps[weights].operands[0];
    piece.has_weights = block_.steps[weights].op->kind == OpKind::Constant;
    return piece;
  }

  FUSEFLOW_COLD Result make_job(Span<const RawView* const> results, Job& job) {
    const Span<const int> steps = steps_where([&](int index) {
      return facts_[index].is_needed && facts_[index].value == index &&
             values_[index].role == Role::Temporary;
    });
    const Span<Piece> pieces = arena_->make<Piece>(steps.size() + results.size());
    std::size_t count = 0, draws = 0;
    for (const int index : steps) {
      const Span<const int> operands = block_.steps[index].arguments();
      const Span<int> values = arena_->make<int>(operands.size() + 1);
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = i < operands.size() ? facts_[operands[i]].value : index;
      const OpDef& def = *(pieces[count++] = piece_for(index, values)).def;
      if (def.view.add_pipeline != nullptr) job.add_pipeline = def.view.add_pipeline;
      draws += def.stateful ? 1 : 0;
    }
    drawing_ = arena_->make<Piece*>(draws);
    for (Piece& piece : pieces.first(count)) {
      if (piece.def->stateful) drawing_[--draws] = &piece;
    }
    outputs_ = arena_->make<Value*>(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      int value = facts_[block_.results[i]].value;
      if (values_[value].role != Role::Temporary) {
        const Span<int> copy = arena_->make<int>(2);
        copy[0] = std::exchange(value, copy[1] = size() + static_cast<int>(i));
        pieces[count].inputs = copy.first(1);
        pieces[count++].outputs = copy.last(1);
      }
      const RawView& result = *results[i];
      outputs_[i] =
          &(values_[value] = {result.dtype, Role::Output, result.shape, result.data, result.strides});
    }
    origins_ = steps;
    job.values = values_;
    job.pieces = pieces.first(count);
    return schedule_.prepare(job, *arena_);
  }

  FUSEFLOW_COLD Result schedule(const SlotTable& table, Span<const RawView* const> results, Workers workers) {
    for (;;) {
      if (Result measured = has_outputs_ ? infer(table) : Result(); !measured) return measured;
      has_outputs_ = true;
      Job job{.values = {}, .pieces = {}, .workers = workers};
      if (Result made = make_job(results, job); !made) return made;
      if (arena_->heap_bytes() == 0) break;
      // The spare room serves shapes that vary a little from call to call.
      const std::size_t bytes = (memory_.size() + arena_->heap_bytes()) / 4 * 5;
      is_measured_ = false;
      arena_.reset();
      memory_ = {};
      grown_ = Buffer(bytes, std::nothrow);
      if (grown_.data() == nullptr) return Result(Code::ResourceExhausted, out_of_memory);
      memory_ = {grown_.data(), bytes};
    }
    is_scheduled_ = true;
    return {};
  }

  const ModelBlock& block_;
  const std::byte* weights_;
  Span<std::byte> memory_;
  Buffer grown_;
  std::optional<Arena> arena_;
  std::uint64_t draws_ = 0;

  bool is_measured_ = false;
  Span<Facts> facts_;
  Span<Value> values_;  ///< The steps', and then a spare one for each result.
  Span<Dims> shapes_;
  Span<const int> inputs_;
  Span<const int> watched_;
  Span<RawView> layouts_;

  bool has_outputs_ = false;  ///< Whether a Job has changed `values_`.
  bool is_scheduled_ = false;
  Schedule schedule_;
  Span<const int> origins_;  ///< The step of each piece.
  Span<Value*> outputs_;
  Span<Piece*> drawing_;
};

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
