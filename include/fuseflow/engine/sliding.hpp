// Finds clusters that can slide down an axis together, and makes a Pipeline of them.
//
// It needs to know no op. A value gets the strides of a ring on trial, views are taken of that as of any
// array, and a reader can slide if it steps from line to line.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/builder.hpp"
#include "fuseflow/engine/pipeline.hpp"

namespace fuseflow::detail {

inline namespace FUSEFLOW_ENGINE {

/// Adds the current cluster and some after it as one launch, if that spares storing a large value whole.
FUSEFLOW_API bool add_pipeline(ScheduleBuilder& out);

#if FUSEFLOW_DEFINITIONS

class PipelinePlanner {
 public:
  explicit PipelinePlanner(ScheduleBuilder& out)
      : out_(out), job_(out.job), first_(out.now), rings_(out.arena.make<Ring>(max_rings)) {}

  /// A smaller value stays in the cache anyway.
  static bool is_large(const Value& value) { return dense_bytes(value.dtype, value.shape) > 64 << 10; }

  bool add() {
    int next = first_;
    while (next < lesser(out_.cluster_count(), first_ + max_clusters) && try_cluster(next)) ++next;
    const bool repays = choose_end();
    forget(repays ? last_ + 1 : first_, lesser(next + 1, out_.cluster_count()));
    if (repays) build();
    return repays;
  }

 private:
  static constexpr int max_stages = 48;
  static constexpr int max_rings = 96;
  static constexpr int max_clusters = 1024;

  /// A cluster that slides.
  struct Member {
    int cluster;
    int axis;  ///< Of its domain.
    int first_ring;
    int end_ring;
  };

  /// The value in a ring.
  struct Content {
    int value;
    int axis;             ///< Of the value.
    int last_reader;      ///< The last member that reads it, or -1.
    bool is_delayed;      ///< Whether it is an output that overwrites lines which members still read.
    std::int64_t oldest;  ///< The least that a reader's lead and tap come to.
  };

  /// A stored value as a member steps through it, in bytes from its place.
  struct Lines {
    std::int64_t stride;
    ByteRange each;
  };

  const Cluster& cluster_of(const Member& member) const { return out_.clusters[member.cluster]; }
  std::int64_t lines_of(const Member& member) const { return cluster_of(member).domain[member.axis]; }

  /// The ring that a value is in, or -1.
  int ring_of(int value) const {
    int ring = ring_count_ - 1;
    while (ring >= 0 && out_.places[value].base != &rings_[ring].anchor) --ring;
    return ring;
  }

  /// Calls `visit(value, axes)` for each stored value that a cluster reads and does not make. `axes` gives,
  /// for each axis of the domain, the value's own, or -1.
  void for_each_read(int number, const auto& visit) const {
    const Cluster& cluster = out_.clusters[number];
    for (std::size_t i = 0; i < cluster.pieces.size(); ++i) {
      const Piece& piece = job_.pieces[cluster.pieces[i]];
      for (const int input : piece.inputs) {
        if (input == Piece::unused || out_.places[input].base == nullptr || makes(cluster, input)) continue;
        visit(input, own_axes(cluster, input, Cluster::input_frame(piece, cluster.frames[i])));
      }
    }
  }

  bool makes(const Cluster& cluster, int value) const {
    bool found = false;
    for (const int piece : cluster.pieces) {
      for (const int output : job_.pieces[piece].outputs) found |= output == value;
    }
    return found;
  }

  /// An axis of extent 1 counts as missing.
  FUSEFLOW_NOINLINE Dims own_axes(const Cluster& cluster, int value, Frame frame) const {
    Dims numbers = job_.values[value].shape;
    for (int axis = 0; axis < numbers.rank(); ++axis) numbers[axis] = numbers[axis] == 1 ? -1 : axis;
    return cluster.spread(numbers, frame, -1);
  }

  /// `axis` is the value's own, or -1.
  FUSEFLOW_NOINLINE Lines lines_in(int index, const Dims& strides, std::int64_t axis) const {
    Value line = job_.values[index];
    line.strides = strides;
    if (axis < 0) return {0, ByteRange(line)};
    line.shape[static_cast<int>(axis)] = 1;
    return {strides[static_cast<int>(axis)] * dtype_size(line.dtype), ByteRange(line)};
  }

  bool try_cluster(int number) {
    const Cluster& cluster = out_.clusters[number];
    const Piece& piece = job_.pieces[cluster.pieces[0]];
    if (cluster.kind == OpKind::View) {
      if (out_.is_output(piece.outputs[0])) return false;
      return out_.restride(piece, out_.places[piece.outputs[0]] = out_.places[piece.inputs[0]]);
    }
    if (cluster.kind != OpKind::Map || member_count_ == max_stages || cluster.domain.num_elements() <= 0)
      return false;
    const Dims order = memory_order(number);
    const int axis = sliding_axis(number, order);
    if (axis < 0) return false;
    const Member member{number, axis, ring_count_, 0};
    for (std::size_t i = 0; i < cluster.pieces.size(); ++i) {
      for (const int output : job_.pieces[cluster.pieces[i]].outputs) {
        if (output == Piece::unused || !(out_.is_output(output) || out_.lives.last_use(output) > number))
          continue;
        if (!add_ring(output, own_axes(cluster, output, cluster.frames[i]), order, axis)) {
          ring_count_ = member.first_ring;
          return false;
        }
      }
    }
    for_each_read(number, [&](int value, const Dims& /*axes*/) {
      if (const int ring = ring_of(value); ring >= 0) contents_[ring].last_reader = member_count_;
    });
    (members_[member_count_++] = member).end_ring = ring_count_;
    return true;
  }

  /// The domain's axes from the outermost to the innermost, in the first input that has them all.
  Dims memory_order(int number) const {
    const Dims& domain = out_.clusters[number].domain;
    Dims strides = Dims::unknown();
    for_each_read(number, [&](int value, const Dims& axes) {
      Dims own = domain;
      bool is_whole = !strides.has_rank();
      for (int axis = 0; axis < domain.rank(); ++axis) {
        own[axis] =
            axes[axis] < 0 ? 0 : __builtin_llabs(out_.places[value].strides[static_cast<int>(axes[axis])]);
        is_whole &= own[axis] != 0 || domain[axis] == 1;
      }
      if (is_whole) strides = own;
    });
    if (!strides.has_rank()) strides = row_major_strides(domain);
    Dims order;
    for (int axis = 0; axis < domain.rank(); ++axis) {
      if (domain[axis] == 1) continue;
      order.push_back(axis);
      for (int i = order.rank() - 1; i > 0 && strides[static_cast<int>(order[i - 1])] < strides[axis]; --i)
        std::swap(order[i], order[i - 1]);
    }
    return order;
  }

  /// The axis along which a cluster steps through the lines of every ring that it reads, or -1. If it reads
  /// none, the outermost that is long.
  int sliding_axis(int number, const Dims& order) const {
    constexpr std::int64_t many_lines = 32;
    const Cluster& cluster = out_.clusters[number];
    AxisSet possible = ~cluster.reduced;
    bool reads_rings = false;
    for_each_read(number, [&](int value, const Dims& axes) {
      const int ring = ring_of(value);
      for (int axis = 0; axis < axes.rank() && ring >= 0; ++axis) {
        const Lines lines = lines_in(value, out_.places[value].strides, axes[axis]);
        const std::int64_t pitch = rings_[ring].pitch;
        const std::int64_t within = out_.places[value].offset % pitch;
        if (lines.stride != pitch || within + lines.each.low < 0 || within + lines.each.high > pitch)
          possible &= ~(AxisSet{1} << axis);
      }
      reads_rings |= ring >= 0;
    });
    int best = -1;
    // Lines that cut across the innermost axis would leave the kernels no rows.
    for (int i = 0; i < order.rank() - (reads_rings || order.rank() == 1 ? 0 : 1); ++i) {
      const auto axis = static_cast<int>(order[i]);
      if (contains(possible, axis) &&
          (best < 0 || cluster.domain[best] < lesser(cluster.domain[axis], many_lines)))
        best = axis;
    }
    return best;
  }

  bool add_ring(int index, const Dims& axes, const Dims& order, int sliding) {
    constexpr std::int64_t long_line = 512;
    const Value& value = job_.values[index];
    if (ring_count_ == max_rings || axes[sliding] < 0 || dense_bytes(value.dtype, value.shape) < 0)
      return false;
    const std::int64_t size = dtype_size(value.dtype);
    Dims strides = Dims::filled(value.shape.rank(), 0);
    std::int64_t pitch = size;
    for (int i = order.rank() - 1; i >= 0; --i) {
      const auto axis = static_cast<int>(axes[static_cast<int>(order[i])]);
      if (axis < 0 || order[i] == sliding) continue;
      strides[axis] = pitch / size;
      pitch *= value.shape[axis];
    }
    if (pitch >= long_line) pitch = round_up<std::int64_t>(pitch, buffer_alignment);
    // Lines a large power of two apart would compete for a few sets of the cache.
    if (pitch % 1024 == 0) pitch += buffer_alignment;
    const auto axis = static_cast<int>(axes[sliding]);
    strides[axis] = pitch / size;
    rings_[ring_count_].pitch = pitch;
    contents_[ring_count_] = {index, axis, -1, false, 0};
    out_.places[index] = {.base = &rings_[ring_count_++].anchor, .strides = strides, .is_ring = true};
    return true;
  }

  /// Calls `visit(member, before, after)` for each read of what an output overwrites. Line `y` of the member
  /// may read the output's lines from `y - before` to `y + after`. False if some read keeps to no such lines.
  bool for_each_old_read(const Content& output, const auto& visit) const {
    const Value& written = job_.values[output.value];
    const Lines lines = lines_in(output.value, written.strides, output.axis);
    const auto lines_over = [&](std::int64_t bytes) {
      return bytes > 0 ? (bytes - 1) / lines.stride : bytes / lines.stride - 1;
    };
    bool in_step = lines.stride > 0;
    for (const int old : out_.lives.overwritten_by(output.value)) {
      in_step &= out_.lives.last_use(old) <= members_[member_count_ - 1].cluster;
      for (int member = 0; member < member_count_ && in_step; ++member) {
        for_each_read(members_[member].cluster, [&](int value, const Dims& axes) {
          if (out_.lives.root(value) != old) return;
          const Place& place = out_.places[value];
          const Lines read = lines_in(value, place.strides, axes[members_[member].axis]);
          const std::int64_t gap = distance(written.data, place.address());
          in_step &= read.stride == lines.stride;
          if (in_step) {
            visit(member, lines_over(lines.each.high - gap - read.each.low),
                  lines_over(gap + read.each.high - lines.each.low));
          }
        });
      }
    }
    return in_step;
  }

  /// Keeps the members up to the last that another depends on. False if sliding would gain nothing.
  bool choose_end() {
    int last = 0;
    bool repays = false;
    for (int member = 0; member <= last && member < member_count_; ++member) {
      for (int ring = members_[member].first_ring; ring < members_[member].end_ring; ++ring) {
        Content& content = contents_[ring];
        int reader = -1;
        bool is_elementwise = true;
        const bool in_step =
            for_each_old_read(content, [&](int other, std::int64_t before, std::int64_t after) {
              reader = greater_of(reader, other);
              is_elementwise &= other <= member && before <= 0 && after <= 0;
            });
        content.is_delayed = in_step && reader >= 0;
        last = greater_of(greater_of(last, content.last_reader), content.is_delayed ? reader : 0);
        const bool is_stored_anyway =
            content.last_reader < 0 &&
            (!content.is_delayed || (is_elementwise && writes_in_place(member, ring)));
        repays |= is_large(job_.values[content.value]) && !is_stored_anyway;
      }
    }
    if (!repays) return false;
    member_count_ = last + 1;
    ring_count_ = members_[last].end_ring;
    last_ = members_[last].cluster;
    return true;
  }

  /// Whether a member reads the old elements of an output only where it writes the new ones, if at all.
  bool writes_in_place(int member, int ring) const {
    const Value& written = job_.values[contents_[ring].value];
    return out_.lives.may_write_in_place(contents_[ring].value, members_[member].cluster,
                                         [&](int value, std::size_t /*member*/) {
                                           const Value read = out_.located(value);
                                           return !shares_elements(read, written) || coincide(read, written);
                                         });
  }

  /// Takes back the places that some clusters gave their values on trial.
  void forget(int first, int end) {
    for (const Cluster& cluster : out_.clusters.subspan(first, greater_of(end - first, 0))) {
      for (const int piece : cluster.pieces) {
        for (const int output : job_.pieces[piece].outputs) {
          if (output != Piece::unused) out_.places[output] = {};
        }
      }
    }
  }

  void build() {
    Launch& launch = out_.open_clusters(last_ - first_ + 1);
    launch.piece = out_.clusters[last_].pieces.back();
    out_.now = last_;
    Pipeline& pipeline = out_.arena.make<Pipeline>(1)[0];
    pipeline.rings = rings_.first(ring_count_);
    pipeline.stages = out_.arena.make<PipelineStage>(member_count_ + ring_count_).first(member_count_);
    double cycles = 0;
    for (int member = 0; member < member_count_ && out_.too_large == nullptr; ++member)
      cycles += add_stage(member, pipeline);
    if (out_.too_large != nullptr) return;
    set_leads(pipeline);
    set_strips(pipeline, cycles);
    set_memory(pipeline);
    launch.pipeline = &pipeline;
    launch.run_pipeline = &run_pipeline;
    out_.set_cycles(cycles);

    // Later clusters find each value, and each view of it, where it is stored whole.
    for (const PipelineStage& drain : pipeline.stages.subspan(member_count_))
      out_.places[contents_[drain.taps[0].ring].value] = drain.transfers[0].to;
    for (out_.now = first_; out_.now < last_; ++out_.now) {
      const Cluster& cluster = out_.clusters[out_.now];
      const int root = out_.lives.root(job_.pieces[cluster.pieces[0]].inputs[0]);
      if (cluster.kind == OpKind::View && out_.lives.last_use(root) > last_) out_.add_view();
    }
  }

  /// Gives a value that is needed after the pipeline a place for all its lines, and returns that.
  Place store_whole(const Content& content) {
    bool in_place = true;
    for (const int old : out_.lives.overwritten_by(content.value))
      in_place &= out_.lives.last_use(old) < first_;
    const Place ring = std::exchange(out_.places[content.value], {});
    out_.store(content.value, in_place || content.is_delayed);
    return std::exchange(out_.places[content.value], ring);
  }

  /// Neighbouring strips both compute some lines of a member that fills a ring. So such a member writes
  /// nothing else, and a further stage drains its rings into the values that are stored whole. Returns its
  /// cycles.
  double add_stage(int number, Pipeline& pipeline) {
    const Member& member = members_[number];
    const Span<const Content> made(contents_ + member.first_ring, member.end_ring - member.first_ring);
    bool fills_rings = false;
    for (const Content& content : made) fills_rings |= content.last_reader >= 0 || content.is_delayed;

    const Span<Tap> taps =
        out_.arena.make<Tap>(ScheduleBuilder::weight_of(job_, cluster_of(member)) + made.size());
    std::size_t count = 0;
    const auto add_tap = [&](int ring, std::int64_t line) {
      for (const Tap& tap : taps.first(count)) ring = tap.ring == ring && tap.low == line ? -1 : ring;
      if (ring >= 0) taps[count++] = {ring, line, line};
    };
    for_each_read(member.cluster, [&](int value, const Dims& /*axes*/) {
      if (const int ring = ring_of(value); ring >= 0)
        add_tap(ring, out_.places[value].offset / rings_[ring].pitch);
    });
    for (int ring = member.first_ring; ring < member.end_ring; ++ring) {
      const Content& content = contents_[ring];
      if (!fills_rings) {
        out_.places[content.value] = store_whole(content);
        continue;
      }
      add_tap(ring, 0);
      if (out_.is_output(content.value) || out_.lives.last_use(content.value) > last_)
        add_drain(ring, pipeline);
    }
    if (out_.too_large != nullptr) return 0;

    Cluster cluster = cluster_of(member);
    cluster.sliding_axis = member.axis;
    PipelineStage& stage = pipeline.stages[number];
    stage = {build_nest(job_, cluster, out_.places, out_.arena), {}, taps.first(count), lines_of(member)};
    return stage.nest.cycles;
  }

  void add_drain(int ring, Pipeline& pipeline) {
    const Content& content = contents_[ring];
    const Value& value = job_.values[content.value];
    const Place whole = store_whole(content);
    const Transfer transfer{value.dtype, value.shape, content.axis, 0, out_.places[content.value], whole};
    const Tap tap{ring, 0, 0};
    pipeline.stages = {pipeline.stages.data(), pipeline.stages.size() + 1};
    pipeline.stages.back() = {{},
                              out_.arena.copy<Transfer>({&transfer, 1}),
                              out_.arena.copy<Tap>({&tap, 1}),
                              value.shape[content.axis]};
  }

  /// From the last stage back, lets each run just far enough ahead of its readers, and of the drains that
  /// overwrite what it reads. That gives each ring its number of lines, less one step.
  void set_leads(Pipeline& pipeline) {
    struct Demand {
      bool exists = false;
      std::int64_t lead = 0;
      std::int64_t trail = 0;
    } demands[max_stages];
    const auto demand = [&](int member, std::int64_t lead, std::int64_t trail) {
      Demand& old = demands[member];
      old = {true, old.exists ? greater_of(old.lead, lead) : lead,
             old.exists ? lesser(old.trail, trail) : trail};
    };
    constexpr std::int64_t whenever = max_buffer_bytes;
    for (Content& content : Span(contents_, ring_count_)) {
      content.oldest = whenever;
      if (!content.is_delayed) continue;
      for_each_old_read(content, [&](int member, std::int64_t before, std::int64_t /*after*/) {
        demand(member, before, whenever);
      });
    }
    for (int number = static_cast<int>(pipeline.stages.size()) - 1; number >= 0; --number) {
      PipelineStage& stage = pipeline.stages[number];
      if (number < member_count_) stage.lead = demands[number].lead;
      if (number < member_count_) stage.trail = lesser(demands[number].trail, stage.lead);
      for (const Tap& tap : stage.taps) {
        int maker = 0;
        while (tap.ring >= members_[maker].end_ring) ++maker;
        std::int64_t& oldest = contents_[tap.ring].oldest;
        oldest = lesser(oldest, stage.lead + tap.low);
        maker == number ? void(rings_[tap.ring].lines = stage.lead - oldest)
                        : demand(maker, stage.lead + tap.high, stage.trail + tap.low);
      }
      pipeline.start = lesser(pipeline.start, -stage.lead);
      pipeline.end = greater_of(pipeline.end, stage.lines - stage.lead);
      pipeline.warm_up = greater_of(pipeline.warm_up, stage.lead - stage.trail);
    }
  }

  void set_strips(Pipeline& pipeline, double cycles) const {
    constexpr std::int64_t least_lines_per_repeat = 8;
    std::int64_t repeated = greater_of<std::int64_t>(pipeline.warm_up, 1);
    for (const PipelineStage& drain : pipeline.stages.subspan(member_count_)) {
      const Content& content = contents_[drain.taps[0].ring];
      std::int64_t& margin = drain.transfers[0].margin;
      if (!content.is_delayed) continue;
      for_each_old_read(content, [&](int member, std::int64_t before, std::int64_t after) {
        const PipelineStage& reader = pipeline.stages[member];
        margin = greater_of(margin, greater_of(before - reader.trail, reader.lead + after));
      });
      repeated = greater_of(repeated, margin);
    }
    const std::int64_t most = (pipeline.end - pipeline.start) / least_lines_per_repeat / repeated;
    const std::int64_t tasks = lesser<std::int64_t>(job_.workers.tasks_for(cycles), job_.workers.threads());
    pipeline.strips = greater_of<std::int64_t>(lesser(tasks, most), 1);
  }

  void set_memory(Pipeline& pipeline) {
    constexpr std::int64_t step_bytes = 12 << 10;  // Enough to repay starting a nest.
    std::int64_t pitch = 1;
    for (const Ring& ring : pipeline.rings) pitch = greater_of(pitch, ring.pitch);
    pipeline.step = greater_of<std::int64_t>(step_bytes / pitch, 1);
    const auto take = [&](std::int64_t bytes) {
      return std::exchange(pipeline.strip_bytes,
                           round_up<std::int64_t>(pipeline.strip_bytes + bytes, buffer_alignment));
    };
    for (int number = 0; number < ring_count_; ++number) {
      const Content& content = contents_[number];
      Ring& ring = rings_[number];
      if (!out_.places[content.value].is_ring) continue;
      ring.lines = lesser(ring.lines + pipeline.step, job_.values[content.value].shape[content.axis]);
      ring.offset = take(ring.bytes());
    }
    for (const PipelineStage& drain : pipeline.stages.subspan(member_count_)) {
      Transfer& transfer = drain.transfers[0];
      if (pipeline.strips == 1) transfer.margin = 0;
      transfer.waiting = take(2 * transfer.margin * rings_[drain.taps[0].ring].pitch);
    }
    pipeline.memory = out_.scratch(pipeline.strips * pipeline.strip_bytes, contents_[0].value);
  }

  ScheduleBuilder& out_;
  const Job& job_;
  int first_;
  int last_ = 0;
  Span<Ring> rings_;
  int ring_count_ = 0;
  int member_count_ = 0;
  Content contents_[max_rings];
  Member members_[max_stages];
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
