// A plan with real shapes and addresses, from which the kernel layer gets its Jobs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "fuseflow/engine/job.hpp"
#include "fuseflow/graph/arguments.hpp"
#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// The Job of one segment.
struct Stage {
  /// A value in memory that may be elsewhere on the next run.
  struct Link {
    Value* value = nullptr;
    const RawView* memory = nullptr;
  };

  Job job;
  Span<Piece> pieces;
  Span<const int> origins;  ///< The instruction of each piece.
  Span<const Link> links;
};

class Binding {
 public:
  /// A dry binding has no memory, and only such shapes as are known before a run.
  enum class Mode : std::uint8_t { Real, Dry };

  Binding() = default;
  FUSEFLOW_API Binding(const Plan& plan, Mode mode, Arena& arena);

  /// Says where a feed or a variable is stored. `memory` must outlive the binding.
  void place(int index, const RawView& memory) { slots_[index].memory = &memory; }

  /// Works out and checks the shape of an instruction whose inputs have theirs. Late parameters must have
  /// been computed.
  FUSEFLOW_API Result infer(int index);

  const Dims& shape(int index) const { return *slots_[index].shape; }

  /// The data of a kept instruction, once its stage has run.
  const void* data(int index) const { return slots_[index].memory->data; }

  /// The same for a feed, a variable or a constant too.
  FUSEFLOW_API RawView elements(int index) const;

  /// Lowers a segment. `results` is empty, or says where each of the plan's results goes. What the segment
  /// keeps is stored in `storage`, and all else in `arena`.
  FUSEFLOW_API Stage stage(const Segment& segment, Span<const RawView> results, Arena& arena, Arena& storage);

  std::int64_t memory_limit = max_buffer_bytes;  ///< For each value that is kept.

 private:
  struct Slot {
    const Dims* shape = nullptr;
    const Dims* parameters = nullptr;
    const RawView* memory = nullptr;
    int value = absent;  ///< In the Job being made.
  };

  class Stager;

  FUSEFLOW_API Result read_late_parameters(int index);
  FUSEFLOW_API Result store_shape(int index);
  FUSEFLOW_API Result accept(int index, const Dims& shape);

  const Plan* plan_ = nullptr;
  Mode mode_ = Mode::Real;
  Arena* arena_ = nullptr;
  Span<Slot> slots_;
  Span<Dims> operand_shapes_;
  const Dims* newest_shape_ = nullptr;
};

/// A dense array without memory.
FUSEFLOW_NOINLINE inline RawView dense_layout(DType dtype, const Dims& shape) {
  return {dtype, nullptr, shape, row_major_strides(shape)};
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Binding::Binding(const Plan& plan, Mode mode, Arena& arena)
    : plan_(&plan), mode_(mode), arena_(&arena), slots_(arena.make<Slot>(plan.instructions.size())) {}

FUSEFLOW_API RawView Binding::elements(int index) const {
  if (slots_[index].memory != nullptr) return *slots_[index].memory;
  return {(*plan_)[index].dtype, (*plan_)[index].elements, shape(index), row_major_strides(shape(index))};
}

[[gnu::cold]] FUSEFLOW_API Result Binding::read_late_parameters(int index) {
  const Instruction& instruction = (*plan_)[index];
  const Span<Dims> parameters = arena_->make<Dims>(instruction.parameter_count());
  slots_[index].parameters = parameters.data();
  auto next = instruction.late_inputs().begin();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    parameters[i] = instruction.parameters[i];
    if (((instruction.late_parameters >> i) & 1U) == 0) continue;
    const int input = *next++;
    if (mode_ == Mode::Dry && (*plan_)[input].kind != OpKind::Constant) continue;

    if (Result read =
            read_parameter(*instruction.node, instruction.def->parameters[i], elements(input), parameters[i]);
        !read)
      return read;
  }
  return {};
}

[[gnu::cold]] FUSEFLOW_API Result Binding::store_shape(int index) {
  const Instruction& instruction = (*plan_)[index];
  const Dims& extents = shape(instruction.inputs[0]);
  RawView& memory = arena_->make<RawView>(1)[0] = {
      instruction.dtype, arena_->make<std::int64_t>(max_rank).data(), {extents.rank()}, {1}};
  if (!write_integers(extents, memory.dtype, memory.data)) {
    return Result(Code::InvalidArgument, *instruction.node, ": the shape ", extents, " does not fit int32");
  }
  place(index, memory);
  return accept(index, memory.shape);
}

FUSEFLOW_API Result Binding::infer(int index) {
  const Instruction& instruction = (*plan_)[index];
  Slot& slot = slots_[index];
  if (slot.memory != nullptr && slot.memory->dtype != instruction.dtype) {
    return Result(Code::InvalidArgument, *instruction.node, " cannot take this feed: expected ",
                  instruction.dtype, ", but got ", slot.memory->dtype);
  }
  if (!instruction.is_computed()) {
    return accept(index, slot.memory != nullptr ? slot.memory->shape : *instruction.shape);
  }
  if (instruction.kind == OpKind::Forward) return accept(index, shape(instruction.inputs[0]));

  slot.parameters = instruction.parameters;
  if (instruction.late_parameters != 0) {
    if (Result read = read_late_parameters(index); !read) return read;
  }
  const Span<const int> operands = instruction.operands();
  if (operands.size() > operand_shapes_.size()) operand_shapes_ = arena_->make<Dims>(2 * operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) operand_shapes_[i] = shape(operands[i]);
  const OpArguments arguments{operand_shapes_.first(operands.size()),
                              {slot.parameters, instruction.parameter_count()},
                              instruction.output};
  const Inferred inferred = instruction.def->shape(arguments);
  const bool is_stored = instruction.kind == OpKind::Shape && mode_ == Mode::Real;
  if (inferred.ok()) return is_stored ? store_shape(index) : accept(index, inferred.shape);
  return Result(Code::InvalidArgument, *instruction.node, ": ",
                ShapeProblem{instruction.def, inferred.problem, arguments});
}

FUSEFLOW_COLD inline Result refuse_shape(const Instruction& instruction, const Dims& shape) {
  const char* const subject = instruction.kind == OpKind::Input ? " cannot take this feed" : "";
  if (shape.is_compatible_with(*instruction.shape))
    return Result(Code::InvalidArgument, *instruction.node, subject, ": no array can have the shape ", shape);
  return Result(Code::InvalidArgument, *instruction.node, subject, ": expected shape ", *instruction.shape,
                ", but got ", shape);
}

FUSEFLOW_API Result Binding::accept(int index, const Dims& shape) {
  const Instruction& instruction = (*plan_)[index];
  if (!shape.is_compatible_with(*instruction.shape) || (mode_ == Mode::Real && shape.num_elements() < 0)) {
    return refuse_shape(instruction, shape);
  }
  if (newest_shape_ == nullptr || *newest_shape_ != shape || mode_ == Mode::Dry) {
    newest_shape_ = &(arena_->make<Dims>(1)[0] = merged(shape, *instruction.shape));
  }
  slots_[index].shape = newest_shape_;
  return {};
}

/// Makes one Stage. Values are numbered first, so that there is no more memory for them than they need.
class Binding::Stager {
 public:
  Stager(Binding& binding, const Segment& segment, std::size_t outputs, Arena& arena)
      : binding_(binding), plan_(*binding.plan_), steps_(segment.steps), arena_(arena) {
    std::size_t indices = 2 * outputs;
    for (const int step : steps_) indices += plan_[step].arguments().size() + 1 + by_products(step).size();
    indices_ = make_indices(arena, indices);
    holders_ = make_indices(arena, indices);
    origins_ = make_indices(arena, steps_.size() + outputs);
    pieces_ = arena.make<Piece>(steps_.size() + outputs);
  }

  Stager(const Stager&) = delete;

  /// The binding is staged again after a failure too.
  ~Stager() {
    for (const int step : steps_) binding_.slots_[step].value = absent;
    for (const int holder : holders_.first(value_count_)) {
      if (holder != absent) binding_.slots_[holder].value = absent;
    }
  }

  Stage finish(Span<const RawView> kept, Span<const int> kept_steps, Span<const RawView> results) {
    for (const int step : steps_) add_piece(step);
    const std::size_t outputs = kept.size() + results.size();
    const auto source = [&](std::size_t i) {
      return i < kept.size() ? kept_steps[i] : plan_.results[i - kept.size()];
    };
    for (std::size_t i = 0; i < outputs; ++i) value_of(source(i));

    values_ = arena_.make<Value>(value_count_ + outputs);
    links_ = arena_.make<Stage::Link>(input_count_ + outputs);
    for (const Piece& piece : pieces_.first(piece_count_)) {
      for (const int value : piece.outputs) {
        if (value != Piece::unused)
          values_[value] = {
              plan_[holders_[value]].dtype, Role::Temporary, binding_.shape(holders_[value]), nullptr, {}};
      }
    }
    for (int value = 0; value < value_count_; ++value) {
      if (values_[value].dtype == DType{}) describe_input(values_[value], holders_[value]);
    }
    for (std::size_t i = 0; i < outputs; ++i)
      deliver(source(i), i < kept.size() ? kept[i] : results[i - kept.size()]);

    pieces_ = pieces_.first(piece_count_);
    return {{.values = values_.first(value_count_), .pieces = pieces_, .fuses = plan_.fuses},
            pieces_,
            origins_.first(piece_count_),
            links_.first(link_count_)};
  }

 private:
  /// An instruction that has no value yet is in memory.
  FUSEFLOW_NOINLINE int value_of(int index) {
    int& value = binding_.slots_[index].value;
    if (value == absent) {
      holders_[value = value_count_++] = index;
      ++input_count_;
    }
    return value;
  }

  Span<const int> by_products(int step) const {
    return plan_[step].match != nullptr ? plan_[step].match->by_products : Span<const int>();
  }

  /// Whether another step's kernel gives this one's value.
  bool is_carried(int step) const {
    const int carrier = plan_[step].carrier;
    return carrier != absent && carrier <= steps_.back() && step >= steps_[0] &&
           binding_.shape(step) == binding_.shape(carrier);
  }

  /// A piece with a new value as its first output.
  FUSEFLOW_NOINLINE Piece& new_piece(int origin, Span<const int> arguments, Span<const int> extras = {}) {
    const Span<int> indices = indices_.first(arguments.size() + 1 + extras.size());
    indices_ = indices_.subspan(indices.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) indices[i] = value_of(arguments[i]);
    const Span<int> outputs = indices.subspan(arguments.size());
    outputs[0] = value_count_++;
    for (std::size_t i = 0; i < extras.size(); ++i) {
      const bool is_given = plan_[extras[i]].carrier == origin && is_carried(extras[i]);
      outputs[i + 1] = is_given ? value_count_++ : Piece::unused;
      if (is_given) holders_[binding_.slots_[extras[i]].value = outputs[i + 1]] = extras[i];
    }
    origins_[piece_count_] = origin;
    Piece& piece = pieces_[piece_count_++];
    piece.inputs = indices.first(arguments.size());
    piece.outputs = outputs;
    return piece;
  }

  /// Gradients sum and reshape wherever an operand may have been broadcast, and mostly it was not.
  bool changes_nothing(const Instruction& instruction, const Slot& slot) const {
    if (!plan_.fuses || instruction.match != nullptr || instruction.late_parameters == 0) return false;
    return instruction.def->may_idle && binding_.mode_ == Mode::Real &&
           *slot.shape == binding_.shape(instruction.inputs[0]);
  }

  void add_piece(int step) {
    const Instruction& instruction = plan_[step];
    Slot& slot = binding_.slots_[step];
    if (instruction.kind == OpKind::Forward || changes_nothing(instruction, slot)) {
      slot.value = value_of(instruction.inputs[0]);
      return;
    }
    if (is_carried(step)) return;
    Piece& piece = new_piece(step, instruction.arguments(), by_products(step));
    piece.kind = instruction.kind;
    piece.kernel = instruction.match != nullptr ? instruction.match->kernel : instruction.kernel;
    piece.def = instruction.def;
    piece.parameters = {slot.parameters, instruction.parameter_count()};
    piece.output = instruction.output;
    piece.device = instruction.device;
    if (piece.kind == OpKind::Call) {
      piece.has_weights =
          plan_.fuses && piece.inputs.size() > 1 && is_weight(plan_, instruction.arguments()[1]);
      (piece.remark = arena_.make<Remark>(1).data())->node = instruction.node;
    }
    holders_[slot.value = piece.outputs[0]] = step;
  }

  void describe_input(Value& value, int holder) {
    if (const RawView* memory = binding_.slots_[holder].memory) {
      link(value, Role::Input, *memory);
      if (plan_[holder].settled) value.lasts = Lasts::WhileScheduled;
    } else {
      locate(value, Role::Input, binding_.elements(holder));
      value.lasts = Lasts::AllRuns;
    }
  }

  /// Has the piece that makes a value write it in place, if it can; otherwise adds a copy.
  void deliver(int index, const RawView& memory) {
    int value = value_of(index);
    if (values_[value].role != Role::Temporary) value = new_piece(index, {&index, 1}).outputs[0];
    link(values_[value], Role::Output, memory);
  }

  void link(Value& value, Role role, const RawView& memory) {
    locate(value, role, memory);
    links_[link_count_++] = {&value, &memory};
  }

  FUSEFLOW_NOINLINE static void locate(Value& value, Role role, const RawView& memory) {
    value = {memory.dtype, role, memory.shape, memory.data, memory.strides};
  }

  Binding& binding_;
  const Plan& plan_;
  Span<const int> steps_;
  Arena& arena_;
  Span<int> indices_;  ///< Room left for the inputs and outputs of pieces.
  Span<int> holders_;  ///< The instruction of each value, except for copies.
  Span<int> origins_;
  Span<Piece> pieces_;
  Span<Value> values_;
  Span<Stage::Link> links_;
  int value_count_ = 0;
  int input_count_ = 0;
  int piece_count_ = 0;
  int link_count_ = 0;
};

FUSEFLOW_API Stage Binding::stage(const Segment& segment, Span<const RawView> results, Arena& arena,
                                  Arena& storage) {
  const Span<RawView> kept = arena.make<RawView>(segment.kept.size());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const Instruction& instruction = (*plan_)[segment.kept[i]];
    kept[i] = dense_layout(instruction.dtype, shape(segment.kept[i]));
    if (mode_ == Mode::Dry) continue;
    const std::int64_t bytes = dense_bytes(kept[i].dtype, kept[i].shape);
    if (bytes >= 0 && bytes <= memory_limit)
      kept[i].data = storage.try_allocate(static_cast<std::size_t>(bytes));
    if (kept[i].data == nullptr) {
      fail(Code::ResourceExhausted, *instruction.node, ": out of memory for shape ", kept[i].shape);
    }
  }
  const Stage stage =
      Stager(*this, segment, kept.size() + results.size(), arena).finish(kept, segment.kept, results);
  for (std::size_t i = 0; i < kept.size(); ++i) place(segment.kept[i], kept[i]);
  return stage;
}

#endif

}  // namespace fuseflow::detail
