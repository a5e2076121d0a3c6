// Where the values of a loop nest are: in memory, or in slots of its scratch space.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/geometry.hpp"

namespace fuseflow::detail {

/// Where a job's value lies, if it is stored.
struct Place {
  std::byte* address() const { return *base + offset; }

  std::byte* const* base = nullptr;  ///< Null if it lives only in tiles.
  std::int64_t offset = 0;           ///< In bytes.
  Dims strides;                      ///< In elements.

  /// If it is written over inputs: the last piece that reads them.
  int last_old_reader = -1;

  int local = -1;        ///< Its number in the nest being built.
  bool is_ring = false;  ///< Whether only a few of its lines exist at a time, which stay in the cache.
};

#if FUSEFLOW_DEFINITIONS

/// Hands out the scratch space of a nest.
class Slots {
 public:
  /// A `lasting` slot keeps its contents from tile to tile, so it is never shared.
  int take(std::int64_t bytes, bool lasting) {
    bytes = round_up<std::int64_t>(greater_of<std::int64_t>(bytes, 1), buffer_alignment);
    for (int slot = 0; slot < count_ && !lasting && free_ > 0; ++slot) {
      if (slots_[slot].state != State::Free || slots_[slot].bytes != bytes) continue;
      slots_[slot].state = State::Taken;
      --free_;
      return slot;
    }
    slots_[count_] = {std::exchange(used_, used_ + bytes), bytes, lasting ? State::Lasting : State::Taken};
    return count_++;
  }

  void release(int slot) {
    if (slot < 0 || slots_[slot].state != State::Taken) return;
    slots_[slot].state = State::Free;
    ++free_;
  }

  void clear() { used_ = count_ = free_ = 0; }
  std::int64_t offset(int slot) const { return slots_[slot].offset; }
  std::int64_t used() const { return used_; }

 private:
  enum class State : std::uint8_t { Free, Taken, Lasting };

  struct Slot {
    std::int64_t offset;
    std::int64_t bytes;
    State state;
  };

  Slot slots_[max_cluster_weight];
  int count_ = 0;
  int free_ = 0;
  std::int64_t used_ = 0;
};

/// The values that a cluster touches, numbered from 0.
class Locals {
 public:
  struct Local {
    int value;
    Frame frame;
    int maker;      ///< The member of the cluster that computes it, or -1.
    int last_user;  ///< The last member that reads it, or -1.
    int ready;      ///< The first pass in which it can be had.
  };

  Locals(const Job& job, const Cluster& cluster, Span<Place> places)
      : job_(job), cluster_(cluster), places_(places) {
    int next = 0;
    for (int member = 0; member < static_cast<int>(cluster.pieces.size()); ++member) {
      const Piece& piece = job.pieces[cluster.pieces[member]];
      const Frame frame = cluster.frames[member];
      int ready = piece.kind == OpKind::Reduce ? 1 : 0;
      int inputs_ready = 0;
      first_operand_[member] = next;
      for (const int input : piece.inputs) {
        const int local = operands_[next++] = find(input, Cluster::input_frame(piece, frame));
        if (local < 0) continue;
        locals_[local].last_user = member;
        inputs_ready = greater_of(inputs_ready, locals_[local].ready);
      }
      ready += inputs_ready;
      for (const int output : piece.outputs) operands_[next++] = add(output, frame, member, ready);
    }
  }

  /// A member's inputs and then its outputs, with -1 for those that are unused.
  const int* operands(int member) const { return operands_ + first_operand_[member]; }

  const Local& operator[](int local) const { return locals_[local]; }
  int size() const { return count_; }
  Span<const Footprint> footprints() const { return {footprints_, static_cast<std::size_t>(count_)}; }

 private:
  int find(int value, Frame frame) {
    if (value == Piece::unused) return -1;
    const int known = places_[value].local;
    const bool is_here = known >= 0 && known < count_ && locals_[known].value == value;
    return is_here && (locals_[known].maker >= 0 || locals_[known].frame == frame) ? known
                                                                                   : add(value, frame, -1, 0);
  }

  FUSEFLOW_NOINLINE int add(int value, Frame frame, int maker, int ready) {
    if (value == Piece::unused) return -1;
    Place& place = places_[value];
    Footprint& footprint = footprints_[count_];
    footprint.varying = 0;
    footprint.size = dtype_size(job_.values[value].dtype);
    footprint.in_memory = place.base != nullptr;
    footprint.written = footprint.in_memory && maker >= 0;

    const Dims& shape = job_.values[value].shape;
    for (int axis = cluster_.domain.rank() - 1, own = shape.rank(); axis >= 0; --axis) {
      const bool skipped = frame == Frame::Kept && contains(cluster_.reduced, axis);
      own -= skipped ? 0 : 1;
      const bool varies = !skipped && own >= 0 && shape[own] != 1;
      footprint.varying |= AxisSet{varies} << axis;
      footprint.strides[axis] = varies && footprint.in_memory ? place.strides[own] * footprint.size : 0;
    }
    if (shape.num_elements() == 0)
      footprint.varying |= cluster_.reduced;  // Whichever of them is looped over.
    locals_[count_] = {value, frame, maker, -1, ready};
    return place.local = count_++;
  }

  const Job& job_;
  const Cluster& cluster_;
  Span<Place> places_;
  int count_ = 0;
  int first_operand_[max_cluster_weight];
  int operands_[max_cluster_weight];
  Local locals_[max_cluster_weight];
  Footprint footprints_[max_cluster_weight];
};

#endif

}  // namespace fuseflow::detail
