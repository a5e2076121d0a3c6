// Runs attention a block at a time: a product, work along the rows of its result, such as a mask and a
// softmax, and a second product. The scores grow with the square of the length, and are never stored whole.
//
// A block is some whole rows of the scores. It is a small job with the same pieces, which is planned once and
// then pointed at each block's part of the operands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/calls.hpp"
#include "fuseflow/engine/schedule.hpp"

namespace fuseflow::detail {

/// For the two operands of a product and then its result, a label for each axis, as in an Einstein sum.
struct AxisLabels {
  Dims of[3];
};

inline namespace FUSEFLOW_ENGINE {

/// Adds the attention that the current product starts, if it starts any.
FUSEFLOW_API bool add_attention(ScheduleBuilder& out);

#if FUSEFLOW_DEFINITIONS

struct AttentionBlocks {
  /// A value of the small job that is a part of one of the whole job's.
  struct Operand {
    int value = 0;
    Place place;
    Dims steps;  ///< The bytes for one step along each of the `extents`.
  };

  struct SmallJob {
    Span<Value> values;
    Schedule schedule;
  };

  /// Passes times on under the whole job's numbers.
  struct Relay final : Stopwatch {
    Relay(Stopwatch* outer, Span<const int> numbers) : whole(outer), pieces(numbers) {}
    void timed(int piece, Time start, Time end) override {
      whole->timed(piece != Piece::unused ? pieces[piece] : piece, start, end);
    }

    Stopwatch* whole;
    Span<const int> pieces;
  };

  int cut_axis() const { return extents.rank() - 1; }
  std::int64_t count() const { return extents.num_elements() / extents[cut_axis()] * parts; }
  std::int64_t shortest() const { return extents[cut_axis()] / parts; }

  static Outcome run_all(const Launch& launch, Workers workers, Deadline deadline) {
    const auto& blocks = *static_cast<const AttentionBlocks*>(launch.group);
    SharedOutcome outcome;
    workers.parallel_for(blocks.tasks, [&](std::int64_t task) {
      Relay relay(deadline.stopwatch, blocks.pieces);
      const Deadline own{deadline.time, task == 0 && deadline.stopwatch != nullptr ? &relay : nullptr};
      Outcome last;
      for (std::int64_t block = task; block < blocks.count() && last.fault == nullptr; block += blocks.tasks)
        last = blocks.run(block, task, own);
      outcome.report({last.fault, last.piece != Piece::unused ? blocks.pieces[last.piece] : last.piece});
    });
    return outcome.get();
  }

  Outcome run(std::int64_t block, std::int64_t task, Deadline deadline) const {
    const std::int64_t part = block % parts, longer = extents[cut_axis()] % parts;
    Dims start = extents;
    start[cut_axis()] = part * shortest() + lesser(part, longer);
    block /= parts;
    for (int axis = cut_axis(); axis-- > 0; block /= extents[axis]) start[axis] = block % extents[axis];
    const SmallJob& job = jobs[2 * task + (part < longer ? 1 : 0)];
    for (const Operand& operand : operands) {
      std::byte*& data = job.values[operand.value].data = operand.place.address();
      for (int axis = 0; axis < start.rank(); ++axis) data += start[axis] * operand.steps[axis];
    }
    return job.schedule.run(deadline);
  }

  /// Of the scores' first axes. A block has one position on each but the last, which is cut into `parts`.
  Dims extents;
  std::int64_t parts = 1;
  std::int64_t tasks = 1;
  Span<int> pieces;
  Span<Operand> operands;
  Span<SmallJob> jobs;  ///< For each task: one for the shortest parts, and one for those a step longer.
};

class AttentionPlanner {
 public:
  explicit AttentionPlanner(ScheduleBuilder& out)
      : out_(out), job_(out.job), first_(out.now), last_(out.now), scores_(call_at(first_).outputs[0]) {}

  bool plan() { return repays() && find_chain() && choose_blocks(); }

  void add() {
    for (++out_.now; out_.now < last_ && out_.too_large == nullptr; ++out_.now) {
      if (!is_in_chain(out_.now)) out_.add_alone();
    }
    out_.now = first_;
    Launch& launch = out_.open_clusters(last_ - first_ + 1);
    out_.now = last_;
    out_.place(call_at(last_).outputs[0], Frame::Full);
    if (out_.too_large != nullptr) return;

    list_pieces();
    const double cycles = static_cast<double>(shape().num_elements()) * cycles_per_score;
    blocks_.tasks =
        lesser<std::int64_t>(lesser(job_.workers.tasks_for(cycles), blocks_.count()), job_.workers.threads());
    blocks_.jobs = out_.arena.make<AttentionBlocks::SmallJob>(2 * blocks_.tasks);
    for (std::int64_t task = 0; task < blocks_.tasks; ++task) plan_jobs(task);
    out_.set_cycles(cycles);
    launch.group = &(out_.arena.make<AttentionBlocks>(1)[0] = blocks_);
    launch.run_group = &AttentionBlocks::run_all;
    launch.is_timed_inside = true;
  }

 private:
  static constexpr std::int64_t large_bytes = 2 << 20;  ///< Fewer scores stay in the cache anyway.
  static constexpr std::int64_t block_bytes = 128 << 10;
  static constexpr std::int64_t fewest_rows = 192;  ///< That repay packing the keys and the values again.
  static constexpr double cycles_per_score = 6;
  static constexpr int most_clusters = 32;  ///< Keeps planning linear.
  static constexpr int no_axis = -1;

  /// A value of the small job, and its axis for each of the blocks' `extents`.
  struct Part {
    int whole = 0;
    Dims axes;
  };

  const Dims& shape() const { return job_.values[scores_].shape; }
  const Piece& call_at(int cluster) const { return job_.pieces[out_.clusters[cluster].pieces[0]]; }
  bool is_in_chain(int cluster) const { return contains(chain_, cluster - first_); }

  /// Calls `visit` with the number of each piece of the chain so far.
  void for_each_piece(const auto& visit) const {
    for (int cluster = first_; cluster <= last_; ++cluster) {
      for (const int piece : is_in_chain(cluster) ? out_.clusters[cluster].pieces : Span<const int>())
        visit(piece);
    }
  }

  bool is_made_in_chain(int value) const {
    bool is_made = false;
    for_each_piece([&](int piece) {
      for (const int output : job_.pieces[piece].outputs)
        is_made |= output == value && value != Piece::unused;
    });
    return is_made;
  }

  /// Weights are better packed once for all the rows.
  bool is_product(const Piece& piece) const {
    return piece.kind == OpKind::Call && piece.kernel->axis_labels != nullptr && piece.inputs.size() == 2 &&
           !piece.has_weights && job_.values[piece.inputs[0]].shape.num_elements() > 0 &&
           job_.values[piece.inputs[1]].shape.num_elements() > 0;
  }

  bool repays() const {
    return !out_.lives.overwrites_inputs() && is_product(call_at(first_)) && shape().rank() > 1 &&
           dense_bytes(job_.values[scores_].dtype, shape()) >= large_bytes;
  }

  /// Follows the scores through nests that take whole rows, to one product. Nothing else may need them.
  bool find_chain() {
    bool reduces = false;
    while (++last_ < lesser(first_ + most_clusters, out_.cluster_count())) {
      const Cluster& cluster = out_.clusters[last_];
      int reads = 0;
      for (const int piece : cluster.pieces) {
        for (const int input : job_.pieces[piece].inputs) reads += is_made_in_chain(input) ? 1 : 0;
      }
      if (cluster.kind == OpKind::Call && !can_go_first(call_at(last_))) return false;
      if (reads == 0) continue;
      if (cluster.kind != OpKind::Map) {
        if (!reduces || reads > 1 || !is_product(call_at(last_)) || !is_private()) return false;
        side_ = is_made_in_chain(call_at(last_).inputs[0]) ? 0 : 1;
        chain_ |= AxisSet{1} << (last_ - first_);
        return job_.values[call_at(last_).inputs[side_]].shape == shape();
      }
      if (!takes_whole_rows(cluster)) return false;
      reduces |= cluster.reductions > 0;
      chain_ |= AxisSet{1} << (last_ - first_);
    }
    return false;
  }

  /// Whether a call may run before the first product, which comes earlier in the job.
  static bool can_go_first(const Piece& call) {
    return !call.def->call.communicates && !call.def->call.overwrites;
  }

  bool takes_whole_rows(const Cluster& nest) const {
    bool takes = nest.domain == shape() && (nest.reduced & ~(AxisSet{1} << (shape().rank() - 1))) == 0;
    for (const Frame frame : nest.frames) takes &= frame == Frame::Full;
    return takes;
  }

  bool is_private() const {
    bool is_private = true;
    for_each_piece([&](int piece) {
      for (const int output : job_.pieces[piece].outputs)
        is_private &=
            output == Piece::unused || (!out_.is_output(output) && out_.lives.last_use(output) <= last_);
    });
    return is_private;
  }

  AxisLabels labels_at(int cluster) const {
    const Piece& product = call_at(cluster);
    const Dims shapes[] = {job_.values[product.inputs[0]].shape, job_.values[product.inputs[1]].shape};
    return product.kernel->axis_labels({shapes, 2}, product.parameters);
  }

  static int count_of(const Dims& labels, std::int64_t wanted) {
    int count = 0;
    for (const std::int64_t label : labels) count += label == wanted ? 1 : 0;
    return count;
  }

  /// False unless both products treat the positions on the blocks' axes apart. The blocks depend on shapes
  /// alone, so that no result depends on the threads.
  bool choose_blocks() {
    int axis = shape().rank() - 2;
    const std::int64_t row_bytes = shape()[axis + 1] * dtype_size(job_.values[scores_].dtype);
    std::int64_t room = greater_of(block_bytes / row_bytes, fewest_rows);
    for (; axis > 0 && shape()[axis] <= room; --axis) room /= shape()[axis];
    blocks_.parts = ceil_div(shape()[axis], room);
    const AxisLabels& first = labels_[0] = labels_at(first_);
    const AxisLabels& second = labels_[1] = labels_at(last_);
    bool are_apart = true;
    for (int each = 0; each <= axis; ++each) {
      blocks_.extents.push_back(shape()[each]);
      are_apart &= count_of(second.of[2], second.of[side_][each]) == 1;
      for (int tensor = 0; tensor < 3; ++tensor)
        are_apart &= count_of(first.of[tensor], first.of[2][each]) <= 1 &&
                     count_of(second.of[tensor], second.of[side_][each]) <= 1;
    }
    return are_apart && blocks_.count() > 1;
  }

  /// The axes of a piece's input or, after those, of its output.
  Dims axes_of(const Piece& piece, std::size_t slot, int value) const {
    const Dims& own = job_.values[value].shape;
    const bool is_first = piece.outputs[0] == scores_;
    const AxisLabels& labels = labels_[is_first ? 0 : 1];
    Dims axes;
    for (int axis = 0; axis <= blocks_.cut_axis(); ++axis) {
      int found = axis + own.rank() - shape().rank();
      if (piece.kind == OpKind::Call) {
        found = own.rank() - 1;
        while (found >= 0 && labels.of[slot][found] != labels.of[is_first ? 2 : side_][axis]) --found;
      }
      axes.push_back(found >= 0 && own[found] > 1 && shape()[axis] > 1 ? found : no_axis);
    }
    return axes;
  }

  /// Each use of a value from outside the chain gets a Part of its own, as it may line up differently.
  void list_pieces() {
    std::size_t pieces = 0, operands = 0;
    for_each_piece([&](int piece) {
      ++pieces;
      operands += job_.pieces[piece].inputs.size() + job_.pieces[piece].outputs.size();
    });
    pieces_ = out_.arena.make<Piece>(pieces);
    blocks_.pieces = out_.arena.make<int>(pieces);
    parts_ = out_.arena.make<Part>(operands).first(0);
    blocks_.operands = out_.arena.make<AttentionBlocks::Operand>(operands).first(0);
    pieces = 0;
    for_each_piece([&](int number) {
      const Piece& whole = job_.pieces[blocks_.pieces[pieces] = number];
      const Span<int> inputs = out_.arena.copy(whole.inputs), outputs = out_.arena.copy(whole.outputs);
      for (std::size_t slot = 0; int& input : inputs) input = part_for(whole, slot++, input);
      for (int& output : outputs) output = part_for(whole, inputs.size(), output);
      Piece& piece = pieces_[pieces++] = whole;
      piece.inputs = inputs;
      piece.outputs = outputs;
    });
  }

  int part_for(const Piece& piece, std::size_t slot, int value) {
    if (value == Piece::unused) return value;
    const Place& place = out_.places[value];
    for (const Part& part : parts_) {
      if (part.whole == value && place.base == nullptr) return static_cast<int>(&part - parts_.data());
    }
    const auto number = static_cast<int>(parts_.size());
    const Part& part = append(parts_) = {value, axes_of(piece, slot, value)};
    if (place.base == nullptr) return number;
    Dims& steps = (append(blocks_.operands) = {number, place, {}}).steps;
    for (const std::int64_t axis : part.axes)
      steps.push_back(
          axis != no_axis ? place.strides[static_cast<int>(axis)] * dtype_size(job_.values[value].dtype) : 0);
    return number;
  }

  template <class T>
  static T& append(Span<T>& items) {
    return (items = {items.data(), items.size() + 1}).back();
  }

  /// The products' large values are outputs in scratch memory, which later layers use again.
  void plan_jobs(std::int64_t task) {
    const int result = call_at(last_).outputs[0], shares = call_at(last_).inputs[side_];
    const bool has_longer = blocks_.extents[blocks_.cut_axis()] % blocks_.parts != 0;
    std::byte* memory[2] = {};
    for (int longer = has_longer ? 1 : 0; longer >= 0; --longer) {
      AttentionBlocks::SmallJob& inner = blocks_.jobs[2 * task + longer];
      inner.values = out_.arena.make<Value>(parts_.size());
      for (Value* next = inner.values.data(); const Part& part : parts_) {
        const Place& place = out_.places[part.whole];
        Value& value = *next++ = {job_.values[part.whole].dtype, Role::Temporary,
                                  shape_of(part, blocks_.shortest() + longer), nullptr, place.strides};
        value.whole = 0;  // They are all apart, though most have no address yet.
        if (place.base != nullptr) value.role = part.whole == result ? Role::Output : Role::Input;
        if (part.whole != scores_ && part.whole != shares) continue;
        std::byte*& own = memory[part.whole == scores_ ? 0 : 1];
        if (own == nullptr) own = out_.scratch(dense_bytes(value.dtype, value.shape), part.whole);
        value.role = Role::Output;
        value.data = own;
        value.strides = row_major_strides(value.shape);
      }
      if (out_.too_large != nullptr) return;
      const Job job{inner.values, pieces_, job_.frugal, true, {}, job_.memory_limit - out_.temporary_bytes};
      if (!inner.schedule.prepare(job, out_.arena)) out_.too_large = &job_.values[scores_];
      out_.temporary_bytes += inner.schedule.temporary_bytes();
    }
  }

  Dims shape_of(const Part& part, std::int64_t length) const {
    Dims extents = job_.values[part.whole].shape;
    for (int axis = 0; axis <= blocks_.cut_axis(); ++axis) {
      if (part.axes[axis] != no_axis)
        extents[static_cast<int>(part.axes[axis])] = axis == blocks_.cut_axis() ? length : 1;
    }
    return extents;
  }

  ScheduleBuilder& out_;
  const Job& job_;
  int first_;
  int last_;
  int scores_;
  AxisSet chain_ = 1;     ///< A bit for each of its clusters, from the first on.
  int side_ = 0;          ///< Which operand of the second product comes from the scores.
  AxisLabels labels_[2];  ///< Of the two products.
  AttentionBlocks blocks_;
  Span<Piece> pieces_;
  Span<Part> parts_;
};

FUSEFLOW_API bool add_attention(ScheduleBuilder& out) {
  AttentionPlanner planner(out);
  if (!planner.plan()) return false;
  planner.add();
  return true;
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
