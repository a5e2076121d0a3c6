// Groups a job's pieces into clusters, each of which runs as one loop nest or one call.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/engine/job.hpp"

namespace fuseflow::detail {

/// Which axes of a cluster's domain a piece's shapes line up with, from the right.
enum class Frame : std::uint8_t {
  Full = 1,  ///< All of them.
  Kept = 2,  ///< Those that are not reduced, as after a reduction without keepdims.
};

/// The most pieces, inputs and outputs that a cluster has in all, which bounds its scratch space.
inline constexpr int max_cluster_weight = 192;
inline constexpr int max_cluster_reductions = 12;

struct Cluster {
  /// `values`, one for each axis of `frame`, with `filler` for the domain's other axes.
  constexpr Dims spread(const Dims& values, Frame frame, std::int64_t filler) const {
    Dims result = domain;
    int next = values.rank();
    for (int axis = domain.rank() - 1; axis >= 0; --axis) {
      const bool skipped = next <= 0 || (frame == Frame::Kept && contains(reduced, axis));
      result[axis] = skipped ? filler : values[--next];
    }
    return next > 0 ? Dims::unknown() : result;
  }

  /// The frame of a piece's inputs, given that of its outputs.
  static constexpr Frame input_frame(const Piece& piece, Frame frame) {
    return piece.kind == OpKind::Reduce ? Frame::Full : frame;
  }

  OpKind kind = OpKind::Map;  ///< Map for a loop nest, Call, or View for a View or a Forward.
  Span<const int> pieces;
  Span<const Frame> frames;  ///< Of each piece's outputs.
  Dims domain;               ///< What the nest loops over.
  AxisSet reduced = 0;
  int reductions = 0;
  int device = on_host;
  int sliding_axis = -1;  ///< In a pipeline: the kept axis of which each run of the nest takes a part.
};

/// The clusters, in the order to run them. Shapes may be partly known. Takes linear time.
FUSEFLOW_API Span<const Cluster> partition(const Job& job, Arena& arena);

#if FUSEFLOW_DEFINITIONS

/// Goes from the last piece to the first, and seats each with its earliest consumer if it fits there.
/// Clusters are numbered as they are opened, so a higher number runs earlier.
class Partitioner {
 public:
  Partitioner(const Job& job, Arena& arena)
      : job_(job),
        arena_(arena),
        demands_(arena.make<Demand>(job.values.size())),
        seats_(arena.make<Seat>(job.pieces.size())),
        groups_(arena.make<Group*>(job.pieces.size())) {}

  Span<const Cluster> run() {
    trace_origins();
    for (int piece = static_cast<int>(job_.pieces.size()) - 1; piece >= 0; --piece) place(piece);

    const Span<Cluster> clusters = arena_.make<Cluster>(count_);
    int* pieces = arena_.make<int>(job_.pieces.size()).data();
    Frame* frames = arena_.make<Frame>(job_.pieces.size()).data();
    for (int number = 0; number < count_; ++number) {
      Cluster& cluster = clusters[count_ - 1 - number] = *groups_[number];
      std::size_t size = 0;
      for (int piece = groups_[number]->first; piece >= 0; piece = seats_[piece].next, ++size) {
        pieces[size] = piece;
        frames[size] = seats_[piece].frame;
      }
      cluster.pieces = {std::exchange(pieces, pieces + size), size};
      cluster.frames = {std::exchange(frames, frames + size), size};
    }
    return clusters;
  }

 private:
  /// What the consumers seated so far ask of a value, or of all the outputs of a piece.
  struct Demand {
    void add(int consumer, unsigned consumer_frames) {
      if (consumer < 0) return;
      if (cluster >= 0 && cluster != consumer) stored = true;
      if (consumer > cluster) frames = 0;
      if (consumer >= cluster) frames |= consumer_frames;
      cluster = greater_of(cluster, consumer);
    }

    int cluster = -1;      ///< The earliest to run.
    unsigned frames = 0;   ///< In which that cluster reads it.
    bool stored = false;   ///< Whether it is needed anywhere else.
    int product = 0;       ///< One more than the contraction's value that it comes from elementwise, if any.
    bool reduced = false;  ///< Whether it comes elementwise from a reduction.
  };

  struct Seat {
    Frame frame;
    int next;  ///< The next piece of the same cluster, or -1.
  };

  struct Group : Cluster {
    int first = -1;
    int weight = 0;
    int product = 0;  ///< That of its last piece.
  };

  /// A piece that is looking for a cluster.
  struct Candidate {
    const Piece& piece;
    int index;
    const Dims* shape = nullptr;
    Demand demand = {};
    Dims domain = {};
    AxisSet reduced = 0;
    int product = 0;
    bool follows_reduction = false;
  };

  static int weight_of(const Piece& piece) {
    return static_cast<int>(1 + piece.inputs.size() +
                            piece.outputs.size() * (piece.kind == OpKind::Reduce ? 2 : 1));
  }

  void trace_origins() {
    for (const Piece& piece : job_.pieces) {
      int product = piece.kind == OpKind::Call && piece.kernel->depth != nullptr ? piece.outputs[0] + 1 : 0;
      bool reduced = piece.kind == OpKind::Reduce;
      for (const int input : piece.inputs) {
        if (piece.kind != OpKind::Map || input == Piece::unused) continue;
        product = greater_of(product, demands_[input].product);
        reduced |= demands_[input].reduced;
      }
      for (const int output : piece.outputs) {
        if (output != Piece::unused) demands_[output] = {.product = product, .reduced = reduced};
      }
    }
  }

  Candidate describe(int index) const {
    const Piece& piece = job_.pieces[index];
    Candidate candidate{piece, index};
    for (const int output : piece.outputs) {
      if (output == Piece::unused) continue;
      candidate.product = demands_[output].product;
      candidate.follows_reduction = demands_[output].reduced;
      candidate.shape = &job_.values[output].shape;
      candidate.demand.add(demands_[output].cluster, demands_[output].frames);
      candidate.demand.stored |= demands_[output].stored || job_.values[output].role == Role::Output;
    }
    if (piece.kind == OpKind::Reduce) {
      for (const int input : piece.inputs) {
        if (input != Piece::unused) broadcast_into(candidate.domain, job_.values[input].shape);
      }
      candidate.reduced = piece.def->reduce.axes({{&candidate.domain, 1}, piece.parameters});
    } else {
      candidate.domain = *candidate.shape;
    }
    return candidate;
  }

  void place(int index) {
    Candidate candidate = describe(index);
    const OpKind kind = candidate.piece.kind;
    const bool nests = kind == OpKind::Map || kind == OpKind::Reduce;
    const int consumer = candidate.demand.cluster;
    if (nests && job_.fuses) {
      if (consumer >= 0 && join(consumer, candidate)) return;
      candidate.demand = {.stored = true};
      // Work on different products stays apart, so that each can be its product's epilogue.
      const bool may_share = newest_nest_ > consumer && groups_[newest_nest_]->product == candidate.product;
      if (may_share && join(newest_nest_, candidate)) return;
    }

    Group& group = *(groups_[count_] = arena_.make<Group>(1).data());
    group.kind = nests ? OpKind::Map : kind == OpKind::Call ? OpKind::Call : OpKind::View;
    group.domain = candidate.domain;
    group.device = candidate.piece.device;
    group.product = candidate.product;
    if (nests) newest_nest_ = count_;
    seat(count_++, candidate, result_frame(candidate));
  }

  static Frame result_frame(const Candidate& candidate) {
    const int kept_axes = candidate.domain.rank() - __builtin_popcount(candidate.reduced);
    return candidate.reduced != 0 && candidate.shape->rank() == kept_axes ? Frame::Kept : Frame::Full;
  }

  bool join(int number, const Candidate& candidate) {
    const Group& group = *groups_[number];
    if (group.kind != OpKind::Map || group.device != candidate.piece.device ||
        group.weight + weight_of(candidate.piece) > max_cluster_weight)
      return false;
    return candidate.piece.kind == OpKind::Map ? join_map(number, candidate) : join_reduce(number, candidate);
  }

  /// Whether the cluster's consumers of a value all line it up as `frame` does.
  static bool agree(const Cluster& cluster, const Candidate& candidate, Frame frame) {
    const Frame other = frame == Frame::Full ? Frame::Kept : Frame::Full;
    return (candidate.demand.frames & static_cast<unsigned>(other)) == 0 ||
           cluster.spread(*candidate.shape, other, 1) == cluster.spread(*candidate.shape, frame, 1);
  }

  /// Whether a nest over the cluster visits each element of `shape` in exactly one place.
  static bool covers(const Cluster& cluster, const Dims& shape, Frame frame) {
    const Dims spread = cluster.spread(shape, frame, 1);
    if (spread == cluster.domain) return true;
    Dims kept = cluster.domain;
    for (int axis = 0; axis < kept.rank(); ++axis) {
      if (contains(cluster.reduced, axis)) kept[axis] = 1;
    }
    return spread == kept;
  }

  /// Whether a broadcast value would be so dear to compute in each tile that it should be stored. Not after a
  /// reduction, which would then leave the cluster too, and with it the large values that both read.
  bool repays_storing(const Cluster& cluster, const Candidate& candidate) const {
    constexpr int costly = 12;
    constexpr std::int64_t many_repeats = 16;
    const std::int64_t count = candidate.shape->num_elements();
    return !job_.frugal && !candidate.follows_reduction && candidate.piece.kernel->cost >= costly &&
           count > 1 && count <= cluster.domain.num_elements() / many_repeats;
  }

  bool join_map(int number, const Candidate& candidate) {
    const Group& group = *groups_[number];
    // What has to be stored anyway is better made as its product's epilogue, which cannot reduce.
    if (group.reductions > 0 && group.device == on_host && candidate.demand.stored &&
        candidate.product != 0 && !candidate.follows_reduction)
      return false;
    for (const Frame frame : {Frame::Full, Frame::Kept}) {
      if (candidate.demand.frames != 0 && (candidate.demand.frames & static_cast<unsigned>(frame)) == 0)
        continue;
      if (!agree(group, candidate, frame)) continue;
      if (covers(group, *candidate.shape, frame) ||
          !(candidate.demand.stored || repays_storing(group, candidate))) {
        seat(number, candidate, frame);
        return true;
      }
    }
    return false;
  }

  bool join_reduce(int number, const Candidate& candidate) {
    Group& group = *groups_[number];
    const Frame frame = result_frame(candidate);
    if (group.reductions + std::ssize(candidate.piece.outputs) > max_cluster_reductions) return false;
    if (group.reductions == 0 && group.domain == *candidate.shape) {
      // All that the cluster does so far happens once for each result of this reduction.
      group.domain = candidate.domain;
      for (int piece = group.first; piece >= 0; piece = seats_[piece].next) {
        seats_[piece].frame = frame;
        for (const int input : job_.pieces[piece].inputs) {
          if (input != Piece::unused && demands_[input].cluster == number) {
            demands_[input].frames = static_cast<unsigned>(frame);
          }
        }
      }
    } else {
      Cluster reducing = group;
      reducing.reduced = candidate.reduced;
      if (group.domain != candidate.domain || !agree(reducing, candidate, frame)) return false;
      if (group.reductions > 0 && group.reduced != candidate.reduced) return false;
    }
    seat(number, candidate, frame);
    return true;
  }

  void seat(int number, const Candidate& candidate, Frame frame) {
    Group& group = *groups_[number];
    const Piece& piece = candidate.piece;
    seats_[candidate.index] = {frame, std::exchange(group.first, candidate.index)};
    group.weight += weight_of(piece);
    if (piece.kind == OpKind::Reduce) {
      group.reduced = candidate.reduced;
      group.reductions += static_cast<int>(piece.outputs.size());
    }
    for (const int input : piece.inputs) {
      if (input != Piece::unused)
        demands_[input].add(number, static_cast<unsigned>(Cluster::input_frame(piece, frame)));
    }
  }

  const Job& job_;
  Arena& arena_;
  Span<Demand> demands_;
  Span<Seat> seats_;
  Span<Group*> groups_;
  int count_ = 0;
  int newest_nest_ = -1;
};

FUSEFLOW_API Span<const Cluster> partition(const Job& job, Arena& arena) {
  return Partitioner(job, arena).run();
}

#endif

}  // namespace fuseflow::detail
