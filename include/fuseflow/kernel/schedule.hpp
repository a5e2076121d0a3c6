// A job made ready to run: its clusters in order, with a place for every value that has to be stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "fuseflow/kernel/regions.hpp"
#include "fuseflow/kernel/tiling.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

class Schedule {
 public:
  /// Takes all its memory from `arena`, and keeps the job's spans.
  FUSEFLOW_API Result prepare(const Job& job, Arena& arena);

  /// Once only the values' `data` have changed: whether they still overlap as they did.
  bool is_current() { return regions_.are_current(); }

  /// Reads the values' `data` and the pieces' `draw` anew, and allocates nothing. One run at a time.
  FUSEFLOW_API Outcome run(Workers workers) const;

  std::int64_t temporary_bytes() const { return temporary_bytes_; }
  int temporary_count() const { return temporary_count_; }

 private:
  class Planner;

  /// A loop nest, a call, or with neither a copy. The last of the views is the one that is written.
  struct Stage {
    Nest nest;
    const Piece* call;
    std::span<RawView> views;
    std::span<Place> places;
    const Stage* next;
  };

  static FUSEFLOW_API void copy_in_parallel(const RawView& from, const RawView& to, Workers workers);

  const Piece* pieces_ = nullptr;
  const Stage* first_ = nullptr;
  Regions regions_;
  std::int64_t temporary_bytes_ = 0;
  int temporary_count_ = 0;
};

#if FUSEFLOW_DEFINITIONS

class Schedule::Planner {
 public:
  Planner(Schedule& schedule, const Job& job, Arena& arena)
      : schedule_(schedule),
        job_(job),
        arena_(arena),
        clusters_(partition(job, arena)),
        places_(arena.make<Place>(job.values.size())),
        lives_(arena.make<Life>(job.values.size())),
        dying_(arena.make<Block*>(clusters_.size() + 1)),
        link_(&schedule.first_) {}

  Result run() {
    trace_lives();
    if (!find_overlaps()) return overlapping_outputs();
    for (now_ = 0; now_ < static_cast<int>(clusters_.size()); ++now_) {
      const Cluster& cluster = clusters_[now_];
      cluster.kind == OpKind::View ? add_view(job_.pieces[cluster.pieces[0]]) : add_kernel(cluster);
      if (too_large_ != nullptr) {
        return Result(Code::ResourceExhausted, "out of memory for a ", too_large_->dtype, " array of shape ",
                      too_large_->shape);
      }
      while (Block* block = dying_[now_]) {
        dying_[now_] = std::exchange(block->next, free_);
        free_ = block;
      }
    }
    for (int value = 0; value < static_cast<int>(job_.values.size()); ++value) {
      if (is_output(value) && places_[value].base != &job_.values[value].data) {
        add_copy(value, places_[value], own_place(value));
      }
    }
    return {};
  }

 private:
  struct Life {
    int root;                                         ///< The value whose memory it may be a view of.
    int last = -1;                                    ///< The last cluster that reads it or a view of it.
    std::span<const Region::Member> neighbours = {};  ///< For an Output: the values that it may overlap.
  };

  /// The memory of a temporary.
  struct Block {
    std::byte* data;
    std::int64_t bytes;
    Block* next;
  };

  int index_of(const Value* value) const { return static_cast<int>(value - job_.values.data()); }
  bool is_output(int value) const { return job_.values[value].role == Role::Output; }
  Place own_place(int value) const { return {&job_.values[value].data, 0, job_.values[value].strides}; }

  void trace_lives() {
    for (std::size_t value = 0; value < lives_.size(); ++value) lives_[value].root = static_cast<int>(value);
    for (int number = 0; number < static_cast<int>(clusters_.size()); ++number) {
      for (const int index : clusters_[number].pieces) {
        const Piece& piece = job_.pieces[index];
        for (const int input : piece.inputs) {
          if (input != Piece::unused) lives_[lives_[input].root].last = number;
        }
        for (const int output : piece.outputs) {
          if (output == Piece::unused) continue;
          if (clusters_[number].kind == OpKind::View && !is_output(output))
            lives_[output].root = lives_[piece.inputs[0]].root;
        }
      }
    }
  }

  /// False if two outputs, or two elements of one, share memory.
  bool find_overlaps() {
    for (int value = 0; value < static_cast<int>(job_.values.size()); ++value) {
      if (job_.values[value].role == Role::Input) places_[value] = own_place(value);
    }
    schedule_.regions_ = Regions(job_.values, arena_);
    for (const Region& region : schedule_.regions_.all()) {
      for (const Region::Member& member : region.members) {
        const Value* output = member.value;
        if (output->role != Role::Output) continue;
        if (may_overlap_itself(*output)) return false;
        lives_[index_of(output)].neighbours = region.members;
        for (const Region::Member& other : region.members) {
          if (other.value < output && other.value->role == Role::Output &&
              shares_elements(*output, *other.value))
            return false;
        }
      }
    }
    return true;
  }

  /// Whether reading `input` in one frame and writing `output` in another touch the same addresses in step.
  bool lines_up(int input, Frame input_frame, int output, Frame output_frame) const {
    const Value& read = job_.values[input];
    const Value& written = job_.values[output];
    const Place& place = places_[input];
    bool same = input_frame == output_frame && read.shape == written.shape &&
                dtype_size(read.dtype) == dtype_size(written.dtype) &&
                *place.base + place.offset == written.data;
    for (int axis = 0; same && axis < read.shape.rank(); ++axis) {
      same = read.shape[axis] == 1 || place.strides[axis] == written.strides[axis];
    }
    return same;
  }

  /// Whether the current cluster may write an output to its own place. Notes whom it must wait for.
  bool may_write_in_place(int output, Frame frame) {
    const Cluster& cluster = clusters_[now_];
    for (const Region::Member& neighbour : lives_[output].neighbours) {
      const int overwritten = index_of(neighbour.value);
      if (is_output(overwritten) || lives_[overwritten].last < now_) continue;
      if (!shares_elements(job_.values[output], *neighbour.value)) continue;
      if (lives_[overwritten].last > now_ || cluster.kind != OpKind::Map) return false;
      for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
        const Piece& piece = job_.pieces[cluster.pieces[member]];
        for (const int read : piece.inputs) {
          if (read == Piece::unused || lives_[read].root != overwritten) continue;
          if (!lines_up(read, Cluster::input_frame(piece, cluster.frames[member]), output, frame))
            return false;
          places_[output].last_old_reader =
              greater_of(places_[output].last_old_reader, cluster.pieces[member]);
        }
      }
    }
    return true;
  }

  /// Dense memory for a value, until the end of cluster `until`.
  Place temporary(int index, int until) {
    constexpr int blocks_to_try = 16;  // Keeps planning linear.
    const Value& value = job_.values[index];
    const std::int64_t bytes = dense_bytes(value.dtype, value.shape);
    Block** link = &free_;
    for (int tried = 0;
         *link != nullptr && tried < blocks_to_try && ((*link)->bytes < bytes || (*link)->bytes / 4 > bytes);
         ++tried) {
      link = &(*link)->next;
    }
    Block* block = *link;
    if (block != nullptr && block->bytes >= bytes && bytes >= 0) {
      *link = block->next;
    } else {
      block = arena_.make<Block>(1).data();
      *block = {bytes < 0 ? nullptr : arena_.try_allocate(bytes), bytes, nullptr};
      if (block->data == nullptr) too_large_ = &value;
      schedule_.temporary_bytes_ += bytes;
      ++schedule_.temporary_count_;
    }
    block->next = std::exchange(dying_[until], block);
    return {&block->data, 0, bytes < 0 ? value.shape : row_major_strides(value.shape)};
  }

  /// Decides where the current cluster puts a value. An output that cannot be written where it belongs
  /// goes to a temporary, and is copied once everything else has run.
  void place(int value, Frame frame) {
    const bool calls = clusters_[now_].kind == OpKind::Call;
    if (!is_output(value)) {
      if (calls || lives_[value].last > now_)
        places_[value] = temporary(value, greater_of(lives_[value].last, now_));
      return;
    }
    places_[value] = own_place(value);
    if (!may_write_in_place(value, frame) ||
        (calls && !is_row_major(job_.values[value].shape, job_.values[value].strides))) {
      places_[value] = temporary(value, static_cast<int>(clusters_.size()));
    }
  }

  Stage& add_stage(std::size_t views) {
    Stage& stage = arena_.make<Stage>(1)[0];
    stage.views = arena_.make<RawView>(views);
    stage.places = arena_.make<Place>(views);
    *std::exchange(link_, &stage.next) = &stage;
    return stage;
  }

  FUSEFLOW_NOINLINE void set_view(Stage& stage, std::size_t position, int value, const Place& place) {
    stage.views[position] = {job_.values[value].dtype, nullptr, job_.values[value].shape, place.strides};
    stage.places[position] = place;
  }

  void add_copy(int value, const Place& from, const Place& to) {
    Stage& stage = add_stage(2);
    set_view(stage, 0, value, from);
    set_view(stage, 1, value, to);
  }

  void add_view(const Piece& piece) {
    const int input = piece.inputs[0];
    const int output = piece.outputs[0];
    Place view = places_[input];
    if (piece.kind == OpKind::View) {
      const OpArguments arguments{{&job_.values[input].shape, 1}, piece.parameters, piece.output};
      Layout layout{0, view.strides};
      if (!piece.def->restride(arguments, layout)) {
        view = temporary(input, greater_of(lives_[lives_[output].root].last, now_));
        add_copy(input, places_[input], view);
        layout = {0, view.strides};
        piece.def->restride(arguments, layout);
      }
      view.offset += layout.offset * dtype_size(job_.values[output].dtype);
      view.strides = layout.strides;
    }
    if (!is_output(output)) {
      places_[output] = view;
      return;
    }
    place(output, Frame::Full);
    add_copy(output, view, places_[output]);
  }

  void add_kernel(const Cluster& cluster) {
    for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
      for (const int output : job_.pieces[cluster.pieces[member]].outputs) {
        if (output != Piece::unused) place(output, cluster.frames[member]);
      }
    }
    if (too_large_ != nullptr) return;
    if (cluster.kind == OpKind::Map) {
      add_stage(0).nest = build_nest(job_, cluster, places_, arena_);
      return;
    }
    const Piece& piece = job_.pieces[cluster.pieces[0]];
    if (job_.values[piece.outputs[0]].shape.num_elements() == 0) return;
    Stage& stage = add_stage(piece.inputs.size() + 1);
    stage.call = &piece;
    for (std::size_t i = 0; i <= piece.inputs.size(); ++i) {
      const int value = i < piece.inputs.size() ? piece.inputs[i] : piece.outputs[0];
      set_view(stage, i, value, places_[value]);
    }
  }

  Schedule& schedule_;
  const Job& job_;
  Arena& arena_;
  std::span<const Cluster> clusters_;
  std::span<Place> places_;
  std::span<Life> lives_;
  std::span<Block*> dying_;  ///< The blocks that each cluster is the last to use.
  Block* free_ = nullptr;
  const Stage** link_;
  const Value* too_large_ = nullptr;
  int now_ = 0;
};

FUSEFLOW_API Result Schedule::prepare(const Job& job, Arena& arena) {
  *this = {};
  pieces_ = job.pieces.data();
  return Planner(*this, job, arena).run();
}

FUSEFLOW_API void Schedule::copy_in_parallel(const RawView& from, const RawView& to, Workers workers) {
  int axis = 0;
  while (axis < from.shape.rank() - 1 && from.shape[axis] < workers.threads()) ++axis;
  const std::int64_t tasks = workers.tasks_for(static_cast<double>(from.shape.num_elements()) / 2);
  if (tasks == 1) return copy_elements(from, to);
  workers.parallel_for(tasks, [&](std::int64_t task) {
    const std::int64_t first = from.shape[axis] * task / tasks;
    RawView parts[] = {from, to};
    for (RawView& part : parts) {
      part.data += first * part.strides[axis] * dtype_size(part.dtype);
      part.shape[axis] = from.shape[axis] * (task + 1) / tasks - first;
    }
    copy_elements(parts[0], parts[1]);
  });
}

FUSEFLOW_API Outcome Schedule::run(Workers workers) const {
  for (const Stage* stage = first_; stage != nullptr; stage = stage->next) {
    const std::span<RawView> views = stage->views;
    for (std::size_t i = 0; i < views.size(); ++i)
      views[i].data = *stage->places[i].base + stage->places[i].offset;

    Outcome outcome;
    if (const Piece* piece = stage->call) {
      const Call call{views.first(views.size() - 1), views.back(), piece->parameters, piece->draw, workers};
      outcome = {piece->kernel->call(call), static_cast<int>(piece - pieces_)};
    } else if (!views.empty()) {
      copy_in_parallel(views[0], views[1], workers);
    } else if (stage->nest.tiles > 0) {
      outcome = run_nest(stage->nest, workers);
    }
    if (outcome.fault != nullptr) return outcome;
  }
  return {};
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
