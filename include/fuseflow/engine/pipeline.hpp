// Stages that slide down an axis together, a few lines at a time. What one passes to the next is kept in a
// ring, which holds only the lines that are still needed.
//
// A line is all the elements at one position on that axis. At time t, a stage has made its lines before
// pace * t + lead. Each task has rings of its own and takes some strips of time, which start a few lines
// early to fill them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "fuseflow/engine/launch.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

struct Ring {
  std::int64_t bytes() const { return lines * pitch; }

  /// How many lines a reader with this stride moves on at a time. A box that repeats or mirrors them has 1.
  std::int64_t step_of(std::int64_t stride) const { return greater_of<std::int64_t>(stride / pitch, 1); }

  /// Its address is the base of the places that are in the ring, which have the offsets of a whole array.
  std::byte* anchor = nullptr;

  std::int64_t offset = 0;  ///< In the memory of a task.
  std::int64_t pitch = 0;   ///< The bytes of one line.
  std::int64_t lines = 0;
};

/// For its line `y`, a stage uses some of a ring's lines from `step * y + low` to `step * y + high`.
struct Tap {
  int ring;
  std::int64_t low;
  std::int64_t high;
  std::int64_t step = 1;
};

/// A box of elements that a stage copies. Its first line is the stage's line `start`.
struct Transfer {
  DType dtype{};
  Dims shape;
  int axis = 0;
  std::int64_t start = 0;
  Place from;
  Place to;

  /// If it overwrites an input: how many lines at each end of a strip its neighbours may still read. Those
  /// wait in the strip's memory, at `waiting`, until all strips have ended.
  std::int64_t margin = 0;
  std::int64_t waiting = 0;
};

struct LinewiseCall {
  static constexpr std::size_t max_views = 4;

  const Piece* piece = nullptr;
  int number = 0;  ///< Of the piece.
  Linewise lines;
  Span<const RawView> views;  ///< Its operands and then its result.
  Span<Place> places;
  std::int64_t carried = 0;  ///< Where its running totals are, in the memory of the task.
};

/// A loop nest, a call, or some transfers.
struct PipelineStage {
  Nest nest;
  LinewiseCall call;
  Span<Transfer> transfers;
  Span<const Tap> taps;  ///< With those that it writes.
  std::int64_t lines = 0;
  std::int64_t pace = 1;
  std::int64_t lead = 0;
  std::int64_t trail = 0;  ///< In a strip that begins at time t, it begins at line pace * t + trail.

  // A nest that reduces all its axes has a tally for each reduction.
  int first_tally = 0;
  int tallies = 0;
};

struct Pipeline {
  std::int64_t strip_start(std::int64_t strip) const { return start + (end - start) / strips * strip; }
  std::int64_t strip_end(std::int64_t strip) const {
    return strip + 1 < strips ? strip_start(strip + 1) : end;
  }

  Span<PipelineStage> stages;
  Span<Ring> rings;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::int64_t step = 1;     ///< How much time passes in each turn of the stages.
  std::int64_t warm_up = 0;  ///< How long before its start a strip begins to fill its rings.
  std::int64_t strips = 1;
  std::int64_t tasks = 1;
  int tallies = 0;

  // The memory is that of each strip, which starts with its totals, and then that of each task, which starts
  // with its tallies.
  std::byte* memory = nullptr;
  std::int64_t strip_bytes = 0;
  std::int64_t task_bytes = 0;
};

inline namespace FUSEFLOW_ENGINE {

/// One strip of a pipeline, as one of its tasks runs it.
class PipelineStrip {
 public:
  PipelineStrip(const Pipeline& pipeline, std::int64_t strip, std::int64_t task = 0)
      : pipeline_(pipeline),
        strip_memory_(pipeline.memory + strip * pipeline.strip_bytes),
        task_memory_(pipeline.memory + pipeline.strips * pipeline.strip_bytes + task * pipeline.task_bytes),
        start_(pipeline.strip_start(strip)),
        end_(pipeline.strip_end(strip)) {}

  Outcome run(Deadline deadline) const {
    for (int number = 0; number < pipeline_.tallies; ++number) new (tallies() + number) Tally;
    for (std::int64_t time = start_ - pipeline_.warm_up; time < end_; time += pipeline_.step) {
      if (deadline.has_passed()) return {Deadline::fault, Piece::unused};
      for (const PipelineStage& stage : pipeline_.stages) {
        const std::int64_t first = greater_of<std::int64_t>(
            greater_of(stage.pace * time + stage.lead, stage.pace * start_ + stage.trail), 0);
        const std::int64_t last =
            lesser(stage.pace * lesser(time + pipeline_.step, end_) + stage.lead, stage.lines);
        for (const Transfer& transfer : stage.transfers) deliver(transfer, first, last);
        if (stage.nest.loops.empty() && stage.call.piece == nullptr) continue;
        if (const Outcome outcome = compute(stage, first, last, deadline); outcome.fault != nullptr)
          return outcome;
      }
    }
    for (const PipelineStage& stage : pipeline_.stages) {
      int number = stage.first_tally;
      for (const Action& action :
           stage.nest.actions.first(has_totals(stage) ? stage.nest.actions.size() : 0)) {
        if (action.kind != Action::Kind::Reduce) continue;
        totals()[number] = tallies()[number].total(*action.kernel->reduction);
        ++number;
      }
    }
    return {};
  }

  /// Once all strips have run: merges their totals, and does what a stage that folds does with those.
  Outcome conclude(const PipelineStage& stage) const {
    int number = stage.first_tally;
    return Cursor(stage.nest, {}, [&](const Access& access) { return address(access.base, access.offset); })
        .conclude([&](const Reduction& reduction) {
          Tally& tally = *new (tallies()) Tally;
          for (std::int64_t strip = 0; strip < pipeline_.strips; ++strip) {
            const PipelineStrip other(pipeline_, strip);
            if (!other.has_totals(stage)) continue;
            tally.next() = other.totals()[number];
            tally.add(reduction);
          }
          ++number;
          return tally.total(reduction);
        });
  }

  /// Writes the lines that had to wait for the other strips.
  void flush() const {
    for (const PipelineStage& stage : pipeline_.stages) {
      for (const Transfer& transfer : stage.transfers) {
        for (const int side : {0, 1}) {
          const Transfer waiting = to_margin(transfer, side);
          const std::int64_t first = side == 0 ? start_ : end_ - transfer.margin;
          copy(transfer, waiting.to, transfer.to, first, first + transfer.margin);
        }
      }
    }
  }

 private:
  LoneState* totals() const { return reinterpret_cast<LoneState*>(strip_memory_); }
  Tally* tallies() const { return reinterpret_cast<Tally*>(task_memory_); }

  /// The first of a stage's lines that are this strip's own. It computes earlier ones only to fill rings.
  std::int64_t first_own(const PipelineStage& stage) const { return stage.pace * start_ + stage.lead; }

  bool has_totals(const PipelineStage& stage) const {
    return stage.tallies > 0 && first_own(stage) < stage.lines && stage.pace * end_ + stage.lead > 0;
  }

  /// The ring that a place with this base is in, or null.
  const Ring* ring_at(std::byte* const* base) const {
    const auto offset =
        reinterpret_cast<std::uintptr_t>(base) - reinterpret_cast<std::uintptr_t>(pipeline_.rings.data());
    return offset < pipeline_.rings.size() * sizeof(Ring) ? &pipeline_.rings[offset / sizeof(Ring)] : nullptr;
  }

  std::byte* address(std::byte* const* base, std::int64_t offset) const {
    const Ring* ring = ring_at(base);
    return ring != nullptr ? task_memory_ + ring->offset + offset % ring->bytes() : *base + offset;
  }

  /// Computes some of a stage's lines, in runs that wrap round in no ring.
  Outcome compute(const PipelineStage& stage, std::int64_t first, std::int64_t last,
                  Deadline deadline) const {
    Outcome outcome;
    for (std::int64_t count = 0; first < last && outcome.fault == nullptr; first += count) {
      count = (stage.tallies > 0 && first < first_own(stage) ? lesser(last, first_own(stage)) : last) - first;
      for (const Tap& tap : stage.taps.first(count > 1 ? stage.taps.size() : 0)) {
        const std::int64_t lines = pipeline_.rings[tap.ring].lines;
        count = lesser(count, ceil_div(lines - (tap.step * first + tap.low) % lines, tap.step));
      }
      outcome = stage.call.piece != nullptr ? run_call(stage, first, count)
                                            : run_nest(stage, first, count, deadline);
    }
    return outcome;
  }

  Outcome run_nest(const PipelineStage& stage, std::int64_t first, std::int64_t count,
                   Deadline deadline) const {
    const int sliding = stage.nest.sliding_loop;
    const std::int64_t steps_per_line = stage.nest.loops[sliding].extent / stage.lines;
    Loop loops[max_loops];
    const Nest part = shortened(stage, count * steps_per_line, loops);
    Cursor cursor(part, deadline, [&](const Access& access) {
      return address(access.base, access.offset + first * steps_per_line * access.strides[sliding]);
    });
    if (stage.tallies == 0) return cursor.run(0, part.tiles);
    return cursor.fold({tallies() + stage.first_tally, first < first_own(stage) ? 0U : stage.tallies});
  }

  /// An op may need the lines of each view to be adjacent. If they are not, short lines of an operand are
  /// copied together, and otherwise `count` is cut to one line.
  Outcome run_call(const PipelineStage& stage, std::int64_t first, std::int64_t& count) const {
    const LinewiseCall& call = stage.call;
    const std::size_t operands = call.views.size() - 1;
    const AxisSet with_lines = call.lines.operands | AxisSet{!call.lines.accumulates} << operands;
    constexpr std::int64_t room = 2048;
    alignas(buffer_alignment) std::byte joined[LinewiseCall::max_views - 1][room];
    AxisSet has_gaps = 0;
    RawView views[LinewiseCall::max_views];
    for (int i = 0; i <= static_cast<int>(operands); ++i) {
      RawView& view = views[i] = call.views[i];
      const std::int64_t stride = contains(with_lines, i) ? view.strides[0] * dtype_size(view.dtype) : 0;
      view.data = address(call.places[i].base, call.places[i].offset + first * stride);
      if (!contains(with_lines, i) || call.piece->def->call.writes_any_strides ||
          is_row_major(view.shape, view.strides))
        continue;
      has_gaps |= AxisSet{1} << i;
      const std::int64_t line_bytes = dense_bytes(view.dtype, view.shape) / view.shape[0];
      count = i == static_cast<int>(operands) || 4 * line_bytes > room ? 1 : lesser(count, room / line_bytes);
    }
    for (int i = 0; i <= static_cast<int>(operands); ++i) {
      if (contains(with_lines, i)) views[i].shape[0] = count;
      if (count == 1 || !contains(has_gaps, i)) continue;
      const RawView spaced = std::exchange(
          views[i], {views[i].dtype, joined[i], views[i].shape, row_major_strides(views[i].shape)});
      copy_elements(spaced, views[i]);
    }
    const Piece& piece = *call.piece;
    Call part{{views, operands}, views[operands], piece.parameters, 0, {},
              nullptr,           piece.remark,    piece.output};
    part.carried = call.lines.carried_bytes > 0 ? task_memory_ + call.carried : nullptr;
    part.first_line = first;
    part.is_last = first + count == stage.lines;
    return {piece.kernel->call(part), call.number};
  }

  /// A stage's nest with another extent for its sliding loop, which is no longer than its own.
  static Nest shortened(const PipelineStage& stage, std::int64_t extent, Loop* loops) {
    Nest nest = stage.nest;
    for (std::size_t number = 0; number < nest.loops.size(); ++number) loops[number] = nest.loops[number];
    Loop& loop = loops[nest.sliding_loop];
    const std::int64_t blocks = ceil_div(extent, loop.block);
    std::int64_t& count = stage.tallies > 0 ? nest.blocks : nest.tiles;
    count = nest.order.empty() ? 1 : count / loop.blocks * blocks;
    loop = {extent, lesser(loop.block, extent), blocks};
    nest.loops = {loops, nest.loops.size()};
    return nest;
  }

  /// The same transfer, to the lines that wait at the start (0) or the end (1) of this strip.
  Transfer to_margin(Transfer transfer, int side) const {
    Dims one_line = transfer.shape;
    one_line[transfer.axis] = 1;
    const std::int64_t pitch = dense_bytes(transfer.dtype, one_line);
    const std::int64_t first = side == 0 ? start_ : end_ - transfer.margin;
    transfer.to = {&strip_memory_,
                   transfer.waiting + (side * transfer.margin - first + transfer.start) * pitch,
                   row_major_strides(one_line)};
    transfer.to.strides[transfer.axis] = one_line.num_elements();
    return transfer;
  }

  void deliver(const Transfer& transfer, std::int64_t first, std::int64_t last) const {
    if (transfer.margin == 0) return copy(transfer, transfer.from, transfer.to, first, last);
    const std::int64_t bounds[] = {start_ + transfer.margin, end_ - transfer.margin};
    if (first < bounds[0])
      copy(transfer, transfer.from, to_margin(transfer, 0).to, first, lesser(last, bounds[0]));
    copy(transfer, transfer.from, transfer.to, greater_of(first, bounds[0]), lesser(last, bounds[1]));
    if (last > bounds[1])
      copy(transfer, transfer.from, to_margin(transfer, 1).to, greater_of(first, bounds[1]), last);
  }

  /// Copies those of a stage's lines from `first` to `last` that are in the box.
  void copy(const Transfer& box, const Place& from, const Place& to, std::int64_t first,
            std::int64_t last) const {
    last = lesser(last - box.start, box.shape[box.axis]);
    for (std::int64_t line = greater_of<std::int64_t>(first - box.start, 0); line < last;)
      line += copy_run(box, from, to, line, last - line);
  }

  /// Copies up to `count` of a box's lines, as far as no ring wraps round. Returns how many.
  FUSEFLOW_NOINLINE std::int64_t copy_run(const Transfer& box, const Place& from, const Place& to,
                                          std::int64_t line, std::int64_t count) const {
    const int size = dtype_size(box.dtype);
    const int inner = box.shape.rank() - 1;
    const auto grid = [&](const Place& place) {
      const std::int64_t stride = place.strides[box.axis] * size;
      const std::int64_t offset = place.offset + line * stride;
      if (const Ring* ring = ring_at(place.base); ring != nullptr && stride != 0) {
        const std::int64_t position = offset / ring->pitch % ring->lines;
        count = lesser(count, stride > 0 ? ring->lines - position : position + 1);
      }
      return Grid{address(place.base, offset), stride, place.strides[inner] * size};
    };
    const Grid source = grid(from);
    const Grid target = grid(to);
    const std::int64_t columns = inner == box.axis ? 1 : box.shape[inner];
    if (columns * box.shape[box.axis] == box.shape.num_elements()) {
      copy_grid(size, source, target, count, columns);
    } else {
      Dims shape = box.shape;
      shape[box.axis] = count;
      copy_elements({box.dtype, source.data, shape, from.strides},
                    {box.dtype, target.data, shape, to.strides});
    }
    return count;
  }

  const Pipeline& pipeline_;
  std::byte* const strip_memory_;
  std::byte* const task_memory_;
  std::int64_t start_;
  std::int64_t end_;
};

FUSEFLOW_API Outcome run_pipeline(const Launch& launch, Workers workers, Deadline deadline) {
  const auto& pipeline = *static_cast<const Pipeline*>(launch.group);
  SharedOutcome outcome;
  workers.parallel_for(pipeline.tasks, [&](std::int64_t task) {
    const std::int64_t end = pipeline.strips * (task + 1) / pipeline.tasks;
    for (std::int64_t strip = pipeline.strips * task / pipeline.tasks; strip < end; ++strip)
      outcome.report(PipelineStrip(pipeline, strip, task).run(deadline));
  });
  for (std::int64_t strip = 0;
       strip < pipeline.strips && pipeline.strips > 1 && outcome.get().fault == nullptr; ++strip)
    PipelineStrip(pipeline, strip).flush();
  for (const PipelineStage& stage : pipeline.stages) {
    if (stage.tallies > 0 && outcome.get().fault == nullptr)
      outcome.report(PipelineStrip(pipeline, 0).conclude(stage));
  }
  return outcome.get();
}

}  // namespace FUSEFLOW_ENGINE

#endif

}  // namespace fuseflow::detail
