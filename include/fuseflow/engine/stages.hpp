// Finds the clusters, from the current one on, that can slide down an axis together.
//
// It knows no op. A value gets the strides of a ring on trial, views are taken of that as of any array, and a
// reader can slide if it steps from line to line.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/builder.hpp"
#include "fuseflow/engine/pipeline.hpp"
#include "fuseflow/kernel/boxes.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

/// How a stage steps through a stored value. Its line `y` takes the bytes of `each`, at `offset + y *
/// stride`.
struct Sweep {
  Sweep() = default;

  /// Axis `axis` of a box at `place` is the stage's lines from `start` on. For a negative axis, each of
  /// `lines` takes the whole box.
  FUSEFLOW_NOINLINE Sweep(int stored, DType dtype, Dims shape, const Place& place, int axis,
                          std::int64_t start, std::int64_t lines)
      : value(stored),
        base(place.base),
        stride(axis < 0 ? 0 : place.strides[axis] * dtype_size(dtype)),
        offset(place.offset - start * stride),
        first(start),
        last(start + lines - 1) {
    if (axis >= 0) shape[axis] = 1;
    each = ByteRange({dtype, Role::Input, shape, nullptr, place.strides});
  }

  int value = 0;
  std::byte* const* base = nullptr;
  std::int64_t stride = 0;
  std::int64_t offset = 0;
  std::int64_t first = 0;  ///< Of the stage's lines that take any.
  std::int64_t last = 0;
  ByteRange each;
};

class StageFinder {
 public:
  static constexpr int max_members = 48;
  static constexpr int max_rings = 96;

  /// A cluster that slides.
  struct Member {
    int cluster = 0;
    int axis = 0;  ///< Of a nest's domain, or of a call's result.
    std::int64_t lines = 0;
    std::int64_t period = 1;  ///< How many lines the first member makes for each of its own.
    bool folds = false;       ///< Whether it reduces all its axes, and so has results only at the end.
    int first_ring = 0;
    int end_ring = 0;
    Span<const Sweep> reads = {};
    Span<Transfer> boxes = {};
    std::size_t old_boxes = 0;  ///< How many of those copy the first operand.
    Linewise linewise = {};
  };

  /// The value in a ring.
  struct Content {
    int value;
    int axis;         ///< Of the value.
    int maker;        ///< A member.
    bool is_sealed;   ///< Whether no member may read it.
    int last_reader;  ///< The last member that does, or -1.
    bool is_delayed;  ///< Whether it is an output that overwrites lines which members still read.
  };

  explicit StageFinder(ScheduleBuilder& builder)
      : out(builder), job(out.job), rings(out.arena.make<Ring>(max_rings)) {
    constexpr int max_clusters = 1024;  // Keeps planning linear.
    const int limit = lesser(out.cluster_count(), out.now + max_clusters);
    end_ = out.now;
    for (bool slides = true; slides && end_ < limit; ++end_) slides = try_cluster(end_);
  }

  /// Keeps only the first `count` members, and takes back the places that the other clusters had on trial.
  void keep(int count) {
    for (int number = count > 0 ? members[count - 1].cluster + 1 : out.now; number < end_; ++number) {
      for (const int piece : out.clusters[number].pieces) {
        for (const int output : job.pieces[piece].outputs) {
          if (output != Piece::unused) out.places[output] = {};
        }
      }
    }
    member_count = count;
    ring_count = count > 0 ? members[count - 1].end_ring : 0;
  }

  /// The ring that a place with this base is in, or -1.
  int ring_at(std::byte* const* base) const {
    int ring = ring_count - 1;
    while (ring >= 0 && base != &rings[ring].anchor) --ring;
    return ring;
  }

  bool is_single(int value) const { return job.values[value].shape.num_elements() == 1; }

  bool is_nest(const Member& member) const { return out.clusters[member.cluster].kind == OpKind::Map; }

  bool writes_any_strides(const Member& member) const {
    return is_nest(member) || piece_of(member).def->call.writes_any_strides;
  }

  const Piece& piece_of(const Member& member) const {
    return job.pieces[out.clusters[member.cluster].pieces[0]];
  }

  /// Calls `visit(operand, transfer, is_first_operand)` for each box of a call. Of its axes, only the first
  /// has extent 1. That one stands for the lines of a box that is within one line.
  void for_each_box(const Piece& piece, const auto& visit) const {
    const Value& result = job.values[piece.outputs[0]];
    const auto moved = [&](const Place& whole, const Layout& layout, const Dims& shape) {
      Place place{whole.base, whole.offset + layout.offset * dtype_size(result.dtype), {0}};
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] > 1) place.strides.push_back(layout.strides[axis]);
      }
      return place;
    };
    const auto take = [&](const Box& box) {
      const int operand = box.operand == Box::zeros ? Piece::unused : piece.inputs[box.operand];
      Transfer transfer{result.dtype,
                        {1},
                        0,
                        0,
                        moved(out.source_of(box, piece), box.from, box.shape),
                        moved(out.places[piece.outputs[0]], box.to, box.shape)};
      for (const std::int64_t extent : box.shape) {
        if (extent > 1) transfer.shape.push_back(extent);
      }
      visit(operand, transfer, box.operand == 0);
    };
    piece.kernel->boxes(out.call_without_data(piece), BoxSink(&take));
  }

  ScheduleBuilder& out;
  const Job& job;
  Span<Ring> rings;
  int ring_count = 0;
  int member_count = 0;
  Content contents[max_rings];
  Member members[max_members];

 private:
  static constexpr std::size_t max_boxes = 128;
  static constexpr std::int64_t max_period = 16;

  /// Whether a value is a result of a member that folds.
  bool is_pending(int value) const { return out.places[value].base == &pending_; }

  /// Calls `visit(value, axes)` for each stored value that a nest reads and does not make.
  void for_each_read(const Cluster& cluster, const auto& visit) const {
    for (std::size_t i = 0; i < cluster.pieces.size(); ++i) {
      const Piece& piece = job.pieces[cluster.pieces[i]];
      for (const int input : piece.inputs) {
        if (input != Piece::unused && out.places[input].base != nullptr)
          visit(input, own_axes(cluster, input, Cluster::input_frame(piece, cluster.frames[i])));
      }
    }
  }

  /// For each axis of the domain, the value's own, or -1 if it has none or that has extent 1.
  FUSEFLOW_NOINLINE Dims own_axes(const Cluster& cluster, int value, Frame frame) const {
    Dims numbers = job.values[value].shape;
    for (int axis = 0; axis < numbers.rank(); ++axis) numbers[axis] = numbers[axis] == 1 ? -1 : axis;
    return cluster.spread(numbers, frame, -1);
  }

  bool try_cluster(int number) {
    const Cluster& cluster = out.clusters[number];
    const Piece& piece = job.pieces[cluster.pieces[0]];
    if (cluster.kind == OpKind::View) {
      return !out.is_output(piece.outputs[0]) && !is_pending(piece.inputs[0]) &&
             out.restride(piece, out.places[piece.outputs[0]] = out.places[piece.inputs[0]]);
    }
    if (member_count == max_members || cluster.domain.num_elements() <= 0) return false;
    Member member{.cluster = number, .first_ring = ring_count};
    const bool slides = cluster.kind == OpKind::Map         ? try_nest(cluster, member)
                        : piece.kernel->boxes != nullptr    ? try_boxes(cluster, member)
                        : piece.kernel->linewise != nullptr ? try_linewise(cluster, member)
                                                            : false;
    if (!slides) {
      ring_count = member.first_ring;
      return false;
    }
    member.end_ring = ring_count;
    for (const Sweep& read : member.reads) {
      if (const int ring = ring_at(read.base); ring >= 0) contents[ring].last_reader = member_count;
    }
    members[member_count++] = member;
    return true;
  }

  /// Whether each line of a stage takes one line of a ring, if it uses one, and they follow in order. A nest
  /// may skip some, and a box may mirror them or repeat one.
  bool keeps_to_lines(const Sweep& sweep, const Member& member) const {
    const int ring = ring_at(sweep.base);
    if (ring < 0) return true;
    const std::int64_t pitch = rings[ring].pitch;
    const std::int64_t within = (sweep.offset + sweep.first * sweep.stride) % pitch;
    const std::int64_t step = sweep.stride / pitch;
    return sweep.stride % pitch == 0 && step >= (member.boxes.empty() ? 1 : -1) &&
           (is_nest(member) || step <= 1) && within + sweep.each.low >= 0 &&
           within + sweep.each.high <= pitch;
  }

  /// Also sets the member's period, on which all the rings that it reads must agree.
  bool can_read(Member& member) const {
    std::int64_t period = 0;
    for (const Sweep& read : member.reads) {
      const int ring = ring_at(read.base);
      if (read.base == &pending_) return false;
      if (ring < 0) continue;
      const std::int64_t own = members[contents[ring].maker].period * rings[ring].step_of(read.stride);
      if (contents[ring].is_sealed || !keeps_to_lines(read, member) || (period != 0 && own != period))
        return false;
      period = own;
    }
    member.period = greater_of<std::int64_t>(period, 1);
    return period <= max_period;
  }

  /// Whether a nest reduces all its axes in one pass: nothing that it does for each element needs a total.
  bool folds_in_one_pass(const Cluster& cluster) const {
    bool folds = cluster.reductions > 0;
    for (int axis = 0; axis < cluster.domain.rank(); ++axis)
      folds &= contains(cluster.reduced, axis) || cluster.domain[axis] == 1;
    for (const int number : cluster.pieces) {
      const Piece& piece = job.pieces[number];
      bool is_per_element = piece.kind == OpKind::Reduce;
      folds &= !is_per_element || piece.kernel->reduction->collapse != nullptr;
      for (const int output : piece.outputs) is_per_element |= output != Piece::unused && !is_single(output);
      for (const int input : piece.inputs.first(is_per_element ? piece.inputs.size() : 0))
        folds &= input == Piece::unused || !is_single(input) ||
                 (out.places[input].base != nullptr && !is_pending(input));
    }
    return folds;
  }

  /// The axes of a domain from the outermost to the innermost, for these strides.
  static Dims memory_order(const Dims& domain, const Dims& strides) {
    Dims order;
    for (int axis = 0; axis < domain.rank(); ++axis) {
      if (domain[axis] == 1) continue;
      order.push_back(axis);
      for (int i = order.rank() - 1; i > 0; --i) {
        if (__builtin_llabs(strides[static_cast<int>(order[i - 1])]) >= __builtin_llabs(strides[axis])) break;
        std::swap(order[i], order[i - 1]);
      }
    }
    return order;
  }

  /// Tries the axes that are long from the outermost on, and then the short ones. Lines that cut across the
  /// innermost of several would leave the kernels no rows.
  static bool find_axis(const Dims& domain, const Dims& order, const auto& try_axis) {
    constexpr std::int64_t many_lines = 32;
    for (const bool is_long : {true, false}) {
      for (int i = 0; i < order.rank() - (order.rank() > 1 ? 1 : 0); ++i) {
        const auto axis = static_cast<int>(order[i]);
        if ((domain[axis] >= many_lines) == is_long && try_axis(axis)) return true;
      }
    }
    return false;
  }

  bool try_nest(const Cluster& cluster, Member& member) {
    const Dims& domain = cluster.domain;
    Dims strides = Dims::unknown();  // Of the first input that has all the axes.
    for_each_read(cluster, [&](int value, const Dims& axes) {
      Dims own = domain;
      bool is_whole = !strides.has_rank();
      for (int axis = 0; axis < domain.rank(); ++axis) {
        own[axis] = axes[axis] < 0 ? 0 : out.places[value].strides[static_cast<int>(axes[axis])];
        is_whole &= own[axis] != 0 || domain[axis] == 1;
      }
      if (is_whole) strides = own;
    });
    const Dims order = memory_order(domain, strides.has_rank() ? strides : row_major_strides(domain));
    const Span<Sweep> reads = out.arena.make<Sweep>(ScheduleBuilder::weight_of(job, cluster));
    member.folds = folds_in_one_pass(cluster);
    bool slides = find_axis(domain, order, [&](int axis) {
      std::size_t count = 0;
      for_each_read(cluster, [&](int index, const Dims& axes) {
        const Value& value = job.values[index];
        if (member.folds && is_pending(index)) return;
        reads[count++] = {index, value.dtype, value.shape, out.places[index], static_cast<int>(axes[axis]),
                          0,     domain[axis]};
      });
      member.axis = axis;
      member.lines = domain[axis];
      member.reads = reads.first(count);
      return (member.folds || !contains(cluster.reduced, axis)) && can_read(member);
    });
    for (std::size_t i = 0; i < cluster.pieces.size() && slides; ++i) {
      for (const int output : job.pieces[cluster.pieces[i]].outputs) {
        if (output == Piece::unused ||
            !(out.is_output(output) || out.lives.last_use(output) > member.cluster))
          continue;
        if (member.folds && is_single(output)) {
          out.places[output].base = &pending_;
        } else {
          slides =
              slides && add_ring(output, own_axes(cluster, output, cluster.frames[i]), order, member.axis);
        }
      }
    }
    return slides;
  }

  /// Whether the operands of a call that copies boxes are written straight to an output, or can be. So is an
  /// update of a computed value, which is cheaper in place than from ring to ring.
  bool is_better_alone(const Piece& piece) const {
    const int result = piece.outputs[0];
    const auto destination_of = [&](int value) {
      return Destination(job, out.clusters, out.lives, value).output;
    };
    const int output = !out.is_output(result)           ? destination_of(result)
                       : out.lives.last_use(result) < 0 ? result
                                                        : -1;
    bool can_be = output >= 0 && out.lives.overwritten_by(output).empty();
    for (const int input : piece.inputs) {
      if (out.is_in_output(input) && !out.is_output(out.lives.root(input))) return true;
      const int ring = ring_at(out.places[input].base);
      can_be = can_be && (ring < 0 || (contents[ring].value == input && contents[ring].last_reader < 0 &&
                                       writes_any_strides(members[contents[ring].maker]) &&
                                       destination_of(input) == output));
    }
    const int first = piece.inputs[0];
    return can_be || (output >= 0 && piece.def->call.overwrites && out.lives.root(first) == first &&
                      job.values[first].role == Role::Temporary);
  }

  /// Whether the first member only makes the new elements of a slice, and alone could write them over the
  /// old.
  bool is_update_in_place(const Piece& piece, int number) const {
    if (member_count != 1 || ring_count != 1 || members[0].cluster + 1 != number || !is_nest(members[0]) ||
        !out.may_update_in_place(piece, number, piece.outputs[0]) || contents[0].value != piece.inputs[1])
      return false;
    const Destination destination(job, out.clusters, out.lives, contents[0].value);
    const auto is_safe = [&](int value, std::size_t /*member*/) {
      const Value read = out.located(value);
      return !shares_elements(read, destination.part) || coincide(read, destination.part);
    };
    return destination.output >= 0 &&
           out.lives.may_write_in_place(destination.output, number - 1, is_safe, number);
  }

  bool try_boxes(const Cluster& cluster, Member& member) {
    const Piece& piece = piece_of(member);
    const int result = piece.outputs[0];
    const Dims& domain = cluster.domain;
    if (piece.inputs.size() > max_boxes || domain.rank() == max_rank || is_better_alone(piece) ||
        is_update_in_place(piece, member.cluster))
      return false;
    const Dims& like = out.places[piece.inputs[0]].strides;
    const Dims order = memory_order(domain, like.rank() == domain.rank() ? like : row_major_strides(domain));
    return find_axis(domain, order, [&](int axis) {
      ring_count = member.first_ring;
      if (!add_ring(result, own_axes(cluster, result, Frame::Full), order, axis)) return false;
      // What follows an update in place reads it from the output, so that only the new elements are copied.
      contents[member.first_ring].is_sealed =
          piece.def->call.overwrites && !out.lives.overwritten_by(result).empty();
      member.axis = axis;
      member.lines = domain[axis];
      return place_boxes(member) && can_read(member);
    });
  }

  /// Finds the lines of each box in the member's ring.
  bool place_boxes(Member& member) const {
    std::size_t count = 0;
    member.old_boxes = 0;
    for_each_box(piece_of(member), [&](int /*operand*/, const Transfer& /*box*/, bool is_old) {
      ++count;
      member.old_boxes += is_old ? 1 : 0;
    });
    if (count > max_boxes) return false;
    member.boxes = out.arena.make<Transfer>(count);
    const Span<Sweep> reads = out.arena.make<Sweep>(count);
    const std::int64_t pitch = rings[member.first_ring].pitch;
    std::size_t read_count = count = 0;
    bool fits = true;
    for_each_box(piece_of(member), [&](int operand, Transfer box, bool /*is_old*/) {
      for (int axis = 1; axis < box.shape.rank(); ++axis) {
        if (box.to.strides[axis] * dtype_size(box.dtype) == pitch) box.axis = axis;
      }
      box.start = box.to.offset / pitch;
      const auto sweep = [&](const Place& place) {
        return Sweep(operand, box.dtype, box.shape, place, box.axis, box.start, box.shape[box.axis]);
      };
      fits &= keeps_to_lines(sweep(box.to), member);
      if (operand != Piece::unused) reads[read_count++] = sweep(box.from);
      member.boxes[count++] = box;
    });
    member.reads = reads.first(read_count);
    return fits;
  }

  /// Its kernel takes dense operands, so it gets one line at a time of a ring that has gaps.
  bool try_linewise(const Cluster& cluster, Member& member) {
    const Piece& piece = piece_of(member);
    const int result = piece.outputs[0];
    const Call whole = out.call_without_data(piece);
    member.linewise = piece.kernel->linewise(whole);
    if (!member.linewise.applies || piece.inputs.size() >= LinewiseCall::max_views ||
        cluster.domain.rank() == 0)
      return false;
    member.lines = cluster.domain[0];
    const Span<Sweep> reads = out.arena.make<Sweep>(piece.inputs.size());
    for (std::size_t i = 0; i < reads.size(); ++i) {
      const RawView& view = whole.inputs[i];
      const bool has_lines = contains(member.linewise.operands, static_cast<int>(i));
      if (has_lines) member.lines = view.shape[0];
      Dims line = view.shape;
      if (has_lines) line[0] = 1;
      if (view.shape.num_elements() == 0 && has_lines) return false;
      if (piece.def->call.dense && !is_row_major(line, view.strides)) return false;
      reads[i] = {piece.inputs[i],    view.dtype, view.shape, out.places[piece.inputs[i]],
                  has_lines ? 0 : -1, 0,          1};
    }
    for (Sweep& read : reads) read.last = member.lines - 1;
    member.reads = reads;
    const Dims axes = own_axes(cluster, result, Frame::Full);
    const bool is_dense = !out.is_output(result) || piece.def->call.writes_any_strides ||
                          is_row_major(cluster.domain, job.values[result].strides);
    if (member.lines < 2 || !is_dense || !can_read(member) ||
        !add_ring(result, axes, memory_order(cluster.domain, row_major_strides(cluster.domain)), 0,
                  /*is_dense=*/true))
      return false;
    contents[member.first_ring].is_sealed = member.linewise.accumulates;
    return true;
  }

  /// `axes` gives the value's own for those of a domain, which `order` and `sliding` name. A call can fill
  /// many lines at once only if the ring `is_dense`.
  bool add_ring(int index, const Dims& axes, const Dims& order, int sliding, bool is_dense = false) {
    constexpr std::int64_t long_line = 512;
    const Value& value = job.values[index];
    if (ring_count == max_rings || axes[sliding] < 0 || dense_bytes(value.dtype, value.shape) < 0)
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
    if (pitch >= long_line && !is_dense) pitch = round_up<std::int64_t>(pitch, buffer_alignment);
    // Lines a large power of two apart would compete for a few sets of the cache.
    if (pitch % 1024 == 0 && !is_dense) pitch += buffer_alignment;
    const auto axis = static_cast<int>(axes[sliding]);
    strides[axis] = pitch / size;
    rings[ring_count].pitch = pitch;
    contents[ring_count] = {index, axis, member_count, false, -1, false};
    out.places[index] = {.base = &rings[ring_count++].anchor, .strides = strides, .is_ring = true};
    return true;
  }

  int end_ = 0;  ///< Of the clusters that were tried.
  std::byte* pending_ = nullptr;
};

#endif

}  // namespace fuseflow::detail
