// Lets a stencil read through pads and rolls, which then copy nothing.
//
// Such an op's result is boxes of its operand. The stencil's domain is cut into *zones*, in each of which
// every read stays within one box: the interior, and the edges and corners around it. Each zone is an
// ordinary loop nest on the operands themselves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/engine/builder.hpp"
#include "fuseflow/kernel/boxes.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

/// Adds the current pad or roll, any others after it, and the nest that reads them, if that spares their
/// copies.
FUSEFLOW_API bool add_zones(ScheduleBuilder& out);

#if FUSEFLOW_DEFINITIONS

/// A pad's or a roll's result, which has no memory. It has the place of a dense array, so that views can be
/// taken of it as of any other.
struct Mosaic {
  /// A Box, and its corner in the result.
  struct Part {
    bool holds(const Dims& position) const {
      bool is_inside = true;
      for (int axis = 0; axis < corner.rank(); ++axis)
        is_inside &= corner[axis] <= position[axis] && position[axis] < corner[axis] + shape[axis];
      return is_inside;
    }

    Dims corner;
    Dims shape;
    Place source;
    const Part* next;
  };

  Dims position_of(std::int64_t element) const {
    Dims position = strides;
    for (int axis = 0; axis < strides.rank(); element %= strides[axis++])
      position[axis] = element / strides[axis];
    return position;
  }

  /// Turns a read of this into one of an operand, and cuts `reach` down to the steps along each of the read's
  /// axes that stay in the same box. False unless each of those axes runs along a different one of this.
  bool resolve(Place& read, Dims& reach) const {
    const Dims position = position_of(read.offset / element_bytes);
    const Part* part = parts;
    while (!part->holds(position)) part = part->next;
    read.base = part->source.base;
    read.offset = part->source.offset;
    for (int axis = 0; axis < strides.rank(); ++axis)
      read.offset += (position[axis] - part->corner[axis]) * part->source.strides[axis] * element_bytes;

    AxisSet taken = 0;
    for (int own = 0; own < read.strides.rank(); ++own) {
      std::int64_t& stride = read.strides[own];
      if (stride == 0) continue;
      int axis = 0;
      while (strides[axis] > __builtin_llabs(stride)) ++axis;
      const std::int64_t step = stride / strides[axis], before = position[axis] - part->corner[axis];
      if (step * strides[axis] != stride || contains(taken, axis)) return false;
      taken |= AxisSet{1} << axis;
      std::int64_t& steps = reach[reach.rank() - read.strides.rank() + own];
      steps = lesser(steps, (step > 0 ? (part->shape[axis] - 1 - before) / step : before / -step) + 1);
      stride = step * part->source.strides[axis];
    }
    return true;
  }

  std::byte* anchor = nullptr;  ///< Its address is the base of the places that are in it.
  std::int64_t element_bytes = 0;
  Dims strides;
  const Part* parts = nullptr;
  const Mosaic* next = nullptr;
};

class ZonePlanner {
 public:
  explicit ZonePlanner(ScheduleBuilder& out) : out_(out), job_(out.job), first_(out.now), last_(out.now) {}

  /// For a smaller value, planning this many zones takes longer than the copy that they spare.
  static bool is_large(const Value& value, std::size_t zones) {
    return dense_bytes(value.dtype, value.shape) >= static_cast<std::int64_t>(zones) * (24 << 10);
  }

  bool add() {
    const bool repays =
        find_nest() && list_operands() && find_zones(Dims::filled(domain().rank(), 0), domain());
    for (int number = first_; number < last_; ++number) {
      const Place trial = std::exchange(out_.places[piece_at(number).outputs[0]], {});
      if (!repays || mosaic_at(trial.base) != nullptr) continue;
      out_.now = number;
      out_.add_view();
    }
    if (repays) build();
    return repays;
  }

 private:
  // These keep planning linear.
  static constexpr int max_clusters = 128;
  static constexpr int max_boxes = 128;
  static constexpr std::size_t max_zones = 49;

  /// A shorter line costs less to copy than its ends do to compute apart.
  static constexpr std::int64_t long_line = 1024;

  /// A stored value that the nest reads or writes.
  struct Operand {
    int value = 0;
    Place whole;
  };

  struct Zone {
    Dims corner;
    Dims shape;
    Span<Place> places;  ///< Where it finds each of the `padded_` operands in memory.
    const Zone* next;
  };

  template <class T>
  T& keep(const T& object) const {
    return out_.arena.copy<T>({&object, 1})[0];
  }

  const Piece& piece_at(int cluster) const { return job_.pieces[out_.clusters[cluster].pieces[0]]; }
  const Cluster& nest() const { return out_.clusters[last_]; }
  const Dims& domain() const { return nest().domain; }

  const Mosaic* mosaic_at(std::byte* const* base) const {
    const Mosaic* mosaic = mosaics_;
    while (mosaic != nullptr && base != &mosaic->anchor) mosaic = mosaic->next;
    return mosaic;
  }

  /// Gives each pad, roll and view up to the next nest a place on trial. Only that nest may need the mosaics.
  bool find_nest() {
    const int limit = lesser(first_ + max_clusters, out_.cluster_count() - 1);
    int needed_until = first_;
    for (; last_ < limit && nest().kind != OpKind::Map; ++last_) {
      const Piece& piece = piece_at(last_);
      const int result = piece.outputs[0];
      if (out_.is_output(result)) return false;
      if (nest().kind == OpKind::View) {
        Place view = out_.places[piece.inputs[0]];
        if (!out_.restride(piece, view)) return false;
        out_.places[result] = view;
      } else {
        if (piece.kernel->add_group != &add_zones || !add_mosaic(piece)) return false;
        needed_until = greater_of(needed_until, out_.lives.last_use(result));
      }
    }
    return nest().kind == OpKind::Map && nest().reductions == 0 && needed_until == last_ &&
           domain().num_elements() > 0;
  }

  bool add_mosaic(const Piece& call) {
    const Value& result = job_.values[call.outputs[0]];
    if (dense_bytes(result.dtype, result.shape) <= 0) return false;
    Mosaic& mosaic =
        keep(Mosaic{nullptr, dtype_size(result.dtype), row_major_strides(result.shape), nullptr, mosaics_});
    mosaics_ = &mosaic;
    Call whole = out_.call_without_data(call);
    whole.output.strides = mosaic.strides;
    bool suits = true;
    const auto take = [&](const Box& box) {
      for (int axis = 0; axis < box.shape.rank(); ++axis) {
        const std::int64_t step = __builtin_llabs(whole.inputs[0].strides[axis]) * mosaic.element_bytes;
        suits &= box.shape[axis] == result.shape[axis] || step >= ceil_div(long_line, result.shape[axis]);
      }
      suits = suits && ++box_count_ <= max_boxes;
      if (!suits) return;
      const Place operand = out_.source_of(box, call);
      const Place source{operand.base, operand.offset + box.from.offset * mosaic.element_bytes,
                         box.from.strides};
      mosaic.parts = &keep(Mosaic::Part{mosaic.position_of(box.to.offset), box.shape, source, mosaic.parts});
    };
    call.kernel->boxes(whole, BoxSink(&take));
    if (suits) out_.places[call.outputs[0]] = {&mosaic.anchor, 0, mosaic.strides};
    return suits;
  }

  /// Calls `visit(value)` for each that the nest reads or writes, and that has a place by now.
  void for_each_operand(const auto& visit) const {
    for (const int piece : nest().pieces) {
      for (const Span<const int> values : {job_.pieces[piece].inputs, job_.pieces[piece].outputs}) {
        for (const int value : values) {
          if (value != Piece::unused && out_.places[value].base != nullptr) visit(value);
        }
      }
    }
  }

  /// Of the operands that have a place by now, those that are in mosaics or else the others.
  Span<const Operand> operands(bool in_mosaics) const {
    std::size_t count = 0;
    for_each_operand([&](int /*value*/) { ++count; });
    const Span<Operand> found = out_.arena.make<Operand>(std::exchange(count, 0));
    for_each_operand([&](int value) {
      if ((mosaic_at(out_.places[value].base) != nullptr) == in_mosaics)
        found[count++] = {value, out_.places[value]};
    });
    return found.first(count);
  }

  /// False if a later loop reads a result, as a pipeline would keep that in the cache.
  bool list_operands() {
    for (const int piece : nest().pieces) {
      for (const int output : job_.pieces[piece].outputs) {
        if (output != Piece::unused && out_.lives.last_use(output) > last_ &&
            (out_.is_output(output) || Destination(job_, out_.clusters, out_.lives, output).output < 0))
          return false;
      }
    }
    padded_ = operands(/*in_mosaics=*/true);
    return true;
  }

  /// Sets `place` to that of an operand from a corner of the domain on.
  void move_to(const Dims& corner, const Operand& operand, Place& place) const {
    const Value& value = job_.values[operand.value];
    const int missing = corner.rank() - value.shape.rank();
    place = operand.whole;
    for (int axis = 0; axis < value.shape.rank(); ++axis) {
      if (value.shape[axis] == 1) place.strides[axis] = 0;
      place.offset += corner[missing + axis] * place.strides[axis] * dtype_size(value.dtype);
    }
  }

  /// Takes the largest zone at the corner of a box, and then covers the rest of the box.
  bool find_zones(const Dims& corner, const Dims& shape) {
    ++zone_count_;
    if (zone_count_ > max_zones || !is_large(job_.values[piece_at(first_).outputs[0]], zone_count_))
      return false;
    Zone& zone = keep(Zone{corner, shape, out_.arena.make<Place>(padded_.size()), zones_});
    zones_ = &zone;
    for (std::size_t number = 0; number < padded_.size(); ++number) {
      Place& place = zone.places[number];
      move_to(corner, padded_[number], place);
      while (const Mosaic* const mosaic = mosaic_at(place.base)) {
        if (!mosaic->resolve(place, zone.shape)) return false;
      }
    }
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      if (zone.shape[axis] == shape[axis]) continue;
      Dims start = corner, rest = shape;
      for (int outer = 0; outer < axis; ++outer) rest[outer] = zone.shape[outer];
      start[axis] += zone.shape[axis];
      rest[axis] -= zone.shape[axis];
      if (!find_zones(start, rest)) return false;
    }
    return true;
  }

  void build() {
    out_.now = first_;
    Launch& launch = out_.open_clusters(last_ - first_ + 1);
    out_.now = last_;
    out_.place_results();
    if (out_.too_large != nullptr) return;

    const Span<const Operand> plain = operands(/*in_mosaics=*/false);
    const Span<Nest> nests = out_.arena.make<Nest>(zone_count_);
    Cluster part = nest();
    double cycles = 0;
    for (const Zone* zone = zones_; Nest & own : nests) {
      for (std::size_t i = 0; i < padded_.size(); ++i) out_.places[padded_[i].value] = zone->places[i];
      for (const Operand& operand : plain) move_to(zone->corner, operand, out_.places[operand.value]);
      part.domain = std::exchange(zone, zone->next)->shape;
      own = build_nest(job_, part, out_.places, out_.arena);
      cycles += own.cycles;
    }
    for (const Operand& operand : padded_) out_.places[operand.value] = {};
    for (const Operand& operand : plain) out_.places[operand.value] = operand.whole;
    out_.set_cycles(cycles);
    launch.piece = nest().pieces.back();
    launch.group = &keep(nests);
    launch.run_group = &run_all;
  }

  static Outcome run_all(const Launch& launch, Workers workers, Deadline deadline) {
    for (const Nest& nest : *static_cast<const Span<Nest>*>(launch.group)) {
      if (const Outcome outcome = run_nest(nest, workers, deadline); outcome.fault != nullptr) return outcome;
    }
    return {};
  }

  ScheduleBuilder& out_;
  const Job& job_;
  int first_;
  int last_;  ///< The nest's cluster, once that is found.
  const Mosaic* mosaics_ = nullptr;
  int box_count_ = 0;
  Span<const Operand> padded_;
  const Zone* zones_ = nullptr;
  std::size_t zone_count_ = 0;
};

FUSEFLOW_API bool add_zones(ScheduleBuilder& out) {
  const Piece& pad = out.job.pieces[out.clusters[out.now].pieces[0]];
  return !out.lives.overwrites_inputs() && ZonePlanner::is_large(out.job.values[pad.outputs[0]], 2) &&
         ZonePlanner(out).add();
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
