// Makes a Pipeline of clusters that can slide together: how far each runs ahead, and how much each ring
// holds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/stages.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

/// Adds the current cluster and some after it as one launch, if that spares storing a large value whole.
FUSEFLOW_API bool add_pipeline(ScheduleBuilder& out);

#if FUSEFLOW_DEFINITIONS

class PipelinePlanner : StageFinder {
 public:
  explicit PipelinePlanner(ScheduleBuilder& builder) : StageFinder(builder), first_(builder.now) {}

  /// A smaller value stays in the cache anyway.
  static bool is_large(const Value& value) { return dense_bytes(value.dtype, value.shape) > 64 << 10; }

  FUSEFLOW_COLD bool add() {
    keep(members_that_repay());
    if (member_count > 0) build();
    return member_count > 0;
  }

 private:
  int last_cluster() const { return members[member_count - 1].cluster; }

  /// Calls `visit(member, before, after)` for each read of what an output overwrites. Line `y` of the member
  /// may read the output's lines from `y - before` to `y + after`. False if some read strays far from those.
  bool for_each_old_read(const Content& output, const auto& visit) const {
    constexpr std::int64_t most_drift = 64;
    const Value& written = job.values[output.value];
    if (out.lives.overwritten_by(output.value).empty()) return true;
    const Sweep own(output.value, written.dtype, written.shape, out.own_place(output.value), output.axis, 0,
                    1);
    const auto lines_over = [&](std::int64_t bytes) {
      return bytes > 0 ? (bytes - 1) / own.stride : bytes / own.stride - 1;
    };
    for (const int old : out.lives.overwritten_by(output.value)) {
      if (own.stride <= 0 || out.lives.last_use(old) > last_cluster()) return false;
      for (int member = 0; member < member_count; ++member) {
        for (const Sweep& read : members[member].reads) {
          if (out.lives.root(read.value) != old) continue;
          // A member that folds may read a single value at the very end.
          if (members[member].folds && is_single(read.value)) return false;
          const std::int64_t gap = distance(written.data, *read.base) + read.offset;
          const std::int64_t first = gap + read.first * (read.stride - own.stride);
          const std::int64_t last = gap + read.last * (read.stride - own.stride);
          if (__builtin_llabs(last - first) > most_drift * own.stride) return false;
          visit(member, lines_over(own.each.high - lesser(first, last) - read.each.low),
                lines_over(greater_of(first, last) + read.each.high - own.each.low));
        }
      }
    }
    return true;
  }

  /// The members up to the last that an earlier one depends on, or none if sliding would gain nothing.
  int members_that_repay() {
    int last = 0;
    bool repays = false;
    bool are_in_step = true;
    for (const Member& member : Span(members, member_count)) are_in_step &= member.period == 1;
    for (int member = 0; member <= last && member < member_count; ++member) {
      for (int ring = members[member].first_ring; ring < members[member].end_ring; ++ring) {
        Content& content = contents[ring];
        int reader = -1;
        content.is_delayed =
            are_in_step && !members[member].linewise.accumulates &&
            for_each_old_read(content, [&](int other, std::int64_t /*before*/,
                                           std::int64_t /*after*/) { reader = greater_of(reader, other); }) &&
            reader >= 0;
        last = greater_of(greater_of(last, content.last_reader), content.is_delayed ? reader : 0);
        const bool needs_a_copy = content.is_delayed && !writes_in_place(members[member], content.value);
        repays |= is_large(job.values[content.value]) && (content.last_reader >= 0 || needs_a_copy);
      }
    }
    return repays ? last + 1 : 0;
  }

  /// Whether a member could write an output in place if it ran alone.
  bool writes_in_place(const Member& member, int output) const {
    if (!is_nest(member)) return out.may_update_in_place(piece_of(member), member.cluster, output);
    return out.lives.may_write_in_place(output, member.cluster, [&](int value, std::size_t /*member*/) {
      const Value read = out.located(value);
      return !shares_elements(read, job.values[output]) || coincide(read, job.values[output]);
    });
  }

  /// Whether any output of the pipeline overwrites what these read.
  bool reads_overwritten(Span<const Sweep> reads) const {
    bool found = false;
    for (const Content& content : Span(contents, ring_count)) {
      for (const int old : out.lives.overwritten_by(content.value)) {
        for (const Sweep& read : reads) found |= out.lives.root(read.value) == old;
      }
    }
    return found;
  }

  void build() {
    Launch& launch = out.open_clusters(last_cluster() - first_ + 1);
    out.now = last_cluster();
    launch.piece = out.clusters[out.now].pieces.back();
    launch.group = pipeline_ = out.arena.make<Pipeline>(1).data();
    launch.run_group = &run_pipeline;
    pipeline_->rings = rings.first(ring_count);
    pipeline_->stages = out.arena.make<PipelineStage>(member_count + ring_count).first(member_count);
    for (const Member& member : Span(members, member_count)) {
      for (const std::int64_t multiple = period_; period_ % member.period != 0;) period_ += multiple;
    }
    double cycles = 0;
    for (int member = 0; member < member_count && out.too_large == nullptr; ++member)
      cycles += add_stage(member);
    if (out.too_large != nullptr) return;
    out.set_cycles(cycles);
    set_leads();
    set_strips(cycles);
    set_memory();

    // Later clusters find each value, and each view of it, where it is stored whole.
    for (std::size_t drain = 0; drain < drains().size(); ++drain)
      out.places[drained_[drain].value] = drained_[drain].whole;
    for (out.now = first_; out.now < last_cluster(); ++out.now) {
      const Cluster& cluster = out.clusters[out.now];
      if (cluster.kind == OpKind::View &&
          out.lives.last_use(out.lives.root(job.pieces[cluster.pieces[0]].inputs[0])) > last_cluster())
        out.add_view();
    }
  }

  std::int64_t pace_of(const Content& content) const { return period_ / members[content.maker].period; }

  /// The stages after the members, which copy rings to where values are stored whole.
  Span<PipelineStage> drains() const { return pipeline_->stages.subspan(member_count); }

  /// Gives a value that is needed after the pipeline a place for all its lines, and returns its ring.
  Place store_whole(const Content& content) {
    bool in_place = true;
    for (const int old : out.lives.overwritten_by(content.value))
      in_place &= out.lives.last_use(old) < first_;
    const Place ring = std::exchange(out.places[content.value], {});
    if (out.is_output(content.value) || !writes_any_strides(members[content.maker]) ||
        !out.store_in_output(content.value))
      out.store(content.value, in_place || content.is_delayed);
    return ring;
  }

  /// With those of the rings that it writes, if it `fills_rings`.
  Span<const Tap> taps_of(const Member& member, bool fills_rings) const {
    const Span<Tap> taps = out.arena.make<Tap>(member.reads.size() + member.end_ring - member.first_ring);
    std::size_t count = 0;
    for (const Sweep& read : member.reads) {
      const int ring = ring_at(read.base);
      if (ring < 0) continue;
      const std::int64_t step = rings[ring].step_of(read.stride);
      const auto shift = [&](std::int64_t line) {
        return (read.offset + line * read.stride) / rings[ring].pitch - step * line;
      };
      const Tap tap{ring, shift(read.last), shift(read.first), step};
      bool is_new = true;
      for (const Tap& other : taps.first(count))
        is_new &= other.ring != ring || other.low != tap.low || other.high != tap.high;
      if (is_new) taps[count++] = tap;
    }
    for (int ring = member.first_ring; ring < member.end_ring && fills_rings; ++ring)
      taps[count++] = {ring, 0, 0};
    return taps.first(count);
  }

  /// Neighbouring strips both compute some lines of a member that fills a ring. So such a member writes
  /// nothing else, and drains copy its rings to the values that are stored whole. Returns its cycles.
  double add_stage(int number) {
    const Member& member = members[number];
    const Span<const Content> made(contents + member.first_ring, member.end_ring - member.first_ring);
    const bool is_update = !member.boxes.empty() && made[0].is_delayed && made[0].last_reader < 0 &&
                           writes_in_place(member, made[0].value) &&
                           !reads_overwritten(member.reads.subspan(member.old_boxes));
    bool fills_rings = false;
    for (const Content& content : made)
      fills_rings |= content.last_reader >= 0 || (content.is_delayed && !is_update);

    PipelineStage& stage =
        is_update ? add_drain(member.first_ring, out.own_place(made[0].value)) : pipeline_->stages[number];
    stage.lines = member.lines;
    stage.pace = period_ / member.period;
    stage.taps = taps_of(member, fills_rings);
    for (int ring = member.first_ring; ring < member.end_ring; ++ring) {
      const int value = contents[ring].value;
      if (!fills_rings) {
        store_whole(contents[ring]);
      } else if (out.is_output(value) || out.lives.last_use(value) > last_cluster()) {
        drain_ring(ring);
      }
    }
    Cluster cluster = out.clusters[member.cluster];
    if (member.folds) store_totals(cluster, stage);
    if (out.too_large != nullptr) return 0;

    cluster.sliding_axis = member.axis;
    if (cluster.kind == OpKind::Map)
      return (stage.nest = build_nest(job, cluster, out.places, out.arena)).cycles;
    member.boxes.empty() ? set_call(member, stage) : set_boxes(member, stage, is_update);
    return static_cast<double>(cluster.domain.num_elements()) / 2;
  }

  void store_totals(const Cluster& cluster, PipelineStage& stage) const {
    stage.first_tally = std::exchange(pipeline_->tallies, pipeline_->tallies + cluster.reductions);
    stage.tallies = cluster.reductions;
    for (const int piece : cluster.pieces) {
      for (const int output : job.pieces[piece].outputs) {
        if (output != Piece::unused && out.places[output].base != nullptr && is_single(output))
          out.store(output, out.lives.overwritten_by(output).empty());
      }
    }
  }

  /// The result has its last place by now. An update in place leaves out the boxes of the old elements.
  void set_boxes(const Member& member, PipelineStage& stage, bool is_update) const {
    Transfer* next = member.boxes.data();
    for_each_box(piece_of(member),
                 [&](int /*operand*/, const Transfer& box, bool /*is_old*/) { next++->to = box.to; });
    stage.transfers = member.boxes.subspan(is_update ? member.old_boxes : 0);
  }

  void set_call(const Member& member, PipelineStage& stage) const {
    const Piece& piece = piece_of(member);
    stage.call = {&piece,
                  out.clusters[member.cluster].pieces[0],
                  member.linewise,
                  {out.call_without_data(piece).inputs.data(), piece.inputs.size() + 1},
                  out.arena.make<Place>(piece.inputs.size() + 1)};
    for (std::size_t i = 0; i < piece.inputs.size(); ++i) stage.call.places[i] = out.places[piece.inputs[i]];
    stage.call.places.back() = out.places[piece.outputs[0]];
  }

  PipelineStage& add_drain(int ring, const Place& whole) {
    drained_[drains().size()] = {ring, contents[ring].value, whole};
    pipeline_->stages = {pipeline_->stages.data(), pipeline_->stages.size() + 1};
    return pipeline_->stages.back();
  }

  void drain_ring(int ring) {
    const Content& content = contents[ring];
    const Value& value = job.values[content.value];
    const Place lines = store_whole(content);
    const Transfer transfer{value.dtype, value.shape, content.axis,
                            0,           lines,       std::exchange(out.places[content.value], lines)};
    const Tap tap{ring, 0, 0};
    PipelineStage& stage = add_drain(ring, transfer.to);
    stage.transfers = out.arena.copy<Transfer>({&transfer, 1});
    stage.taps = out.arena.copy<Tap>({&tap, 1});
    stage.lines = value.shape[content.axis];
    stage.pace = pace_of(content);
  }

  /// From the last stage back, lets each run just far enough ahead of its readers, and of the drains that
  /// overwrite what it reads. That gives each ring its number of lines, less one step.
  void set_leads() {
    constexpr std::int64_t whenever = max_buffer_bytes;
    struct Demand {
      void add(std::int64_t least_lead, std::int64_t most_trail) {
        lead = greater_of(lead, least_lead);
        trail = lesser(trail, most_trail);
      }

      std::int64_t lead = -whenever;
      std::int64_t trail = whenever;
    } demands[max_members];

    for (int ring = 0; ring < ring_count; ++ring) {
      rings[ring].lines = whenever;  // Until its maker is reached: the oldest line that is in use at time 0.
      if (contents[ring].is_delayed)
        for_each_old_read(contents[ring], [&](int member, std::int64_t before, std::int64_t /*after*/) {
          demands[member].add(before, whenever);
        });
    }
    for (int number = static_cast<int>(pipeline_->stages.size()) - 1; number >= 0; --number) {
      PipelineStage& stage = pipeline_->stages[number];
      if (number < member_count && demands[number].lead > -whenever) {
        stage.lead = demands[number].lead;
        stage.trail = lesser(demands[number].trail, stage.lead);
      }
      for (const Tap& tap : stage.taps) {
        const int maker = contents[tap.ring].maker;
        const std::int64_t oldest = lesser(rings[tap.ring].lines, tap.step * stage.lead + tap.low);
        rings[tap.ring].lines = maker == number ? stage.lead - oldest : oldest;
        if (maker != number)
          demands[maker].add(tap.step * (stage.lead - 1) + tap.high + 1, tap.step * stage.trail + tap.low);
      }
      pipeline_->start = lesser(pipeline_->start, -ceil_div(stage.lead, stage.pace));
      pipeline_->end = greater_of(pipeline_->end, ceil_div(stage.lines - stage.lead, stage.pace));
      pipeline_->warm_up = greater_of(pipeline_->warm_up, ceil_div(stage.lead - stage.trail, stage.pace));
    }
  }

  /// Few enough to cost one thread next to nothing.
  static std::int64_t strips_for_totals(std::int64_t most, double cycles) {
    constexpr double cycles_per_strip = 100'000;
    std::int64_t strips = 16;
    while (strips > 1 && (4 * strips > most || static_cast<double>(strips) * cycles_per_strip > cycles))
      strips /= 2;
    return strips;
  }

  void set_strips(double cycles) const {
    constexpr std::int64_t least_lines_per_repeat = 8;
    std::int64_t repeated = greater_of<std::int64_t>(pipeline_->warm_up, 1);
    for (std::size_t drain = 0; drain < drains().size(); ++drain) {
      const Content& content = contents[drained_[drain].ring];
      if (!content.is_delayed) continue;
      std::int64_t margin = 0;
      for_each_old_read(content, [&](int member, std::int64_t before, std::int64_t after) {
        const PipelineStage& reader = pipeline_->stages[member];
        margin = greater_of(margin, greater_of(before - reader.trail, reader.lead + after));
      });
      for (Transfer& transfer : drains()[drain].transfers) transfer.margin = margin;
      repeated = greater_of(repeated, margin);
    }
    std::int64_t most = (pipeline_->end - pipeline_->start) / least_lines_per_repeat / repeated;
    for (const Member& member : Span(members, member_count))
      most = member.linewise.is_sequential() ? 1 : most;
    const std::int64_t tasks = lesser<std::int64_t>(job.workers.tasks_for(cycles), job.workers.threads());
    // The strips are the leaves of a total, so their number must not depend on that of the threads.
    const std::int64_t wanted = pipeline_->tallies > 0 ? strips_for_totals(most, cycles) : tasks;
    pipeline_->strips = greater_of<std::int64_t>(lesser(wanted, most), 1);
    pipeline_->tasks = lesser(tasks, pipeline_->strips);
  }

  void set_memory() {
    constexpr std::int64_t step_bytes = 48 << 10;  // Enough to repay starting each stage.
    const auto take = [](std::int64_t& used, std::int64_t bytes) {
      return std::exchange(used, round_up<std::int64_t>(used + bytes, buffer_alignment));
    };
    Pipeline& pipeline = *pipeline_;
    std::int64_t pitch = 0;
    for (int number = 0; number < ring_count; ++number)
      pitch +=
          out.places[contents[number].value].is_ring ? rings[number].pitch * pace_of(contents[number]) : 0;
    pipeline.step = greater_of<std::int64_t>(step_bytes / greater_of<std::int64_t>(pitch, 1), 1);

    take(pipeline.task_bytes, pipeline.tallies * std::int64_t{sizeof(Tally)});
    take(pipeline.strip_bytes, pipeline.tallies * std::int64_t{sizeof(LoneState)});
    for (int number = 0; number < ring_count; ++number) {
      const Content& content = contents[number];
      if (!out.places[content.value].is_ring) continue;
      rings[number].lines = lesser(rings[number].lines + pipeline.step * pace_of(content),
                                   job.values[content.value].shape[content.axis]);
      rings[number].offset = take(pipeline.task_bytes, rings[number].bytes());
    }
    for (PipelineStage& stage : pipeline.stages)
      stage.call.carried = take(pipeline.task_bytes, stage.call.lines.carried_bytes);
    for (std::size_t drain = 0; drain < drains().size(); ++drain) {
      for (Transfer& transfer : drains()[drain].transfers) {
        if (pipeline.strips == 1) transfer.margin = 0;
        transfer.waiting =
            take(pipeline.strip_bytes, 2 * transfer.margin * rings[drained_[drain].ring].pitch);
      }
    }
    pipeline.memory = out.scratch(
        pipeline.strips * pipeline.strip_bytes + pipeline.tasks * pipeline.task_bytes, contents[0].value);
  }

  struct Drained {
    int ring;
    int value;
    Place whole;
  };

  int first_;
  std::int64_t period_ = 1;  ///< How many lines the first member makes in a unit of time.
  Pipeline* pipeline_ = nullptr;
  Span<Drained> drained_ = out.arena.make<Drained>(ring_count);
};

FUSEFLOW_API bool add_pipeline(ScheduleBuilder& out) {
  for (const int piece : out.clusters[out.now].pieces) {
    for (const int output : out.job.pieces[piece].outputs) {
      if (output == Piece::unused || !PipelinePlanner::is_large(out.job.values[output])) continue;
      if (out.lives.last_use(output) > out.now || !out.lives.overwritten_by(output).empty())
        return PipelinePlanner(out).add();
    }
  }
  return false;
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
