// A job made ready to run: its clusters in order, with a place for every value that has to be stored.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/launch.hpp"
#include "fuseflow/engine/regions.hpp"
#include "fuseflow/engine/tiling.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

class Schedule {
 public:
  /// Takes all its memory from `arena`, and keeps the job's spans.
  FUSEFLOW_API Result prepare(const Job& job, Arena& arena);

  /// Once only the values' `data` have changed: whether they still overlap as they did.
  bool is_current() { return regions_.are_current(); }

  /// Reads the values' `data` and the pieces' `draw` anew, and allocates nothing. One run at a time.
  Outcome run(Deadline deadline = {}) const {
    return waves_.empty() ? run_launches(first_, workers_, deadline) : run_waves(waves_, workers_, deadline);
  }

  std::int64_t temporary_bytes() const { return temporary_bytes_; }
  int temporary_count() const { return temporary_count_; }

 private:
  class Planner;

  Workers workers_;
  Launch* first_ = nullptr;
  Span<const Wave> waves_;  ///< Empty unless launches may run at once.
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
      const int first = now_;
      if (cluster.kind == OpKind::Map) {
        add_nest(cluster);
      } else {
        cluster.kind == OpKind::View ? add_view(job_.pieces[cluster.pieces[0]]) : add_call(cluster.pieces[0]);
      }
      if (too_large_ != nullptr) {
        return Result(Code::ResourceExhausted, "out of memory for a ", too_large_->dtype, " array of shape ",
                      too_large_->shape);
      }
      for (Block*& list : dying_.subspan(first, now_ - first + 1)) {
        while (list != nullptr) {
          Block* block = std::exchange(list, list->next);
          block->next = std::exchange(free_[size_class(block->bytes)], block);
        }
      }
    }
    for (int value = 0; value < static_cast<int>(job_.values.size()); ++value) {
      if (is_output(value) && places_[value].base != &job_.values[value].data) {
        open_launch(0).waits_for_all = true;
        add_copy(value, places_[value], own_place(value));
      }
    }
    if (threaded() && !communicates_ && job_.workers.tasks_for(cycles_) > 1 &&
        schedule_.first_->next != nullptr) {
      schedule_.waves_ = form_waves(schedule_.first_, job_.workers, arena_);
    }
    return {};
  }

 private:
  struct Block;

  struct Life {
    int root;                                    ///< The value whose memory it may be a view of.
    int last = -1;                               ///< The last cluster that reads it or a view of it.
    Span<const Region::Member> neighbours = {};  ///< For an Output: the values that it may overlap.
    Launch* writer = nullptr;                    ///< Of the memory that it lies in.
    Block* block = nullptr;                      ///< That memory, if it is a temporary.
  };

  /// The memory of a temporary.
  struct Block {
    std::byte* data;
    std::int64_t bytes;
    Block* next = nullptr;
    const Launch* reader = nullptr;  ///< The last to use it.
    int readers = 0;
  };

  bool threaded() const { return job_.workers.threads() > 1; }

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

  /// Whether the current launch is sure to start after every user of a block has ended.
  bool follows_users(const Block& block) const {
    bool follows = !threaded();
    for (const Launch* source : launch_->sources) follows |= block.readers == 1 && source == block.reader;
    return follows;
  }

  /// It grows by one for each factor of four.
  static int size_class(std::int64_t bytes) {
    return (64 - std::countl_zero(static_cast<std::uint64_t>(greater_of<std::int64_t>(bytes, 64)))) / 2;
  }

  /// A free block of about this size. Small branches keep their own, so that they can run side by side.
  Block* reuse(std::int64_t bytes) {
    constexpr int blocks_to_try = 16;  // Keeps planning linear.
    constexpr std::int64_t small_block = 1 << 20;
    constexpr std::int64_t spare_memory = 32 << 20;
    const bool may_wait = bytes > small_block || schedule_.temporary_bytes_ > spare_memory;
    for (const int size : {size_class(bytes), size_class(bytes) + 1}) {
      Block** link = &free_[size];
      for (int tried = 0; *link != nullptr && tried < blocks_to_try; ++tried, link = &(*link)->next) {
        const Block& block = **link;
        if (block.bytes < bytes || block.bytes / 4 > greater_of<std::int64_t>(bytes, 64) ||
            !(may_wait || follows_users(block)))
          continue;
        launch_->waits_for_all |= !follows_users(block);
        return std::exchange(*link, block.next);
      }
    }
    return nullptr;
  }

  /// Dense memory for a value like number `index`, which `holder` lies in until the end of cluster `until`.
  Place temporary(int index, int holder, int until) {
    const Value& value = job_.values[index];
    const std::int64_t bytes = dense_bytes(value.dtype, value.shape);
    Block* block = bytes < 0 ? nullptr : reuse(bytes);
    if (block == nullptr) {
      const bool allowed = bytes >= 0 && bytes <= job_.memory_limit - schedule_.temporary_bytes_;
      block = &(arena_.make<Block>(1)[0] = {allowed ? arena_.try_allocate(bytes) : nullptr, bytes});
      if (block->data == nullptr) too_large_ = &value;
      schedule_.temporary_bytes_ += bytes;
      ++schedule_.temporary_count_;
    }
    *block = {block->data, block->bytes, std::exchange(dying_[until], block), launch_, 0};
    lives_[holder].block = block;
    return {&block->data, 0, bytes < 0 ? value.shape : row_major_strides(value.shape)};
  }

  /// Decides where the current cluster puts a value. An output that cannot be written where it belongs
  /// goes to a temporary, and is copied once everything else has run.
  void place(int value, Frame frame) {
    const bool calls = clusters_[now_].kind == OpKind::Call;
    lives_[value].writer = launch_;
    if (!is_output(value)) {
      if (calls || lives_[value].last > now_)
        places_[value] = temporary(value, value, greater_of(lives_[value].last, now_));
      return;
    }
    places_[value] = own_place(value);
    launch_->waits_for_all |= lives_[value].neighbours.size() > 1;
    if (!may_write_in_place(value, frame) ||
        (calls && !is_row_major(job_.values[value].shape, job_.values[value].strides))) {
      places_[value] = temporary(value, value, static_cast<int>(clusters_.size()));
    }
  }

  /// Starts a launch that reads at most this many values.
  FUSEFLOW_NOINLINE Launch& open_launch(std::size_t reads) {
    launch_ = arena_.make<Launch>(1).data();
    if (threaded()) launch_->sources = arena_.make<Launch*>(reads).first(0);
    *std::exchange(link_, &launch_->next) = launch_;
    return *launch_;
  }

  /// Notes that the current launch depends on whatever wrote a value.
  FUSEFLOW_NOINLINE void read(int value) {
    if (value == Piece::unused || lives_[value].writer == nullptr) return;
    if (Block* block = lives_[value].block;
        block != nullptr && std::exchange(block->reader, launch_) != launch_)
      ++block->readers;
    Span<Launch*>& sources = launch_->sources;
    for (const Launch* source : sources.last(lesser<std::size_t>(sources.size(), max_cluster_weight))) {
      if (source == lives_[value].writer) return;
    }
    sources = {sources.data(), sources.size() + 1};
    sources.back() = lives_[value].writer;
  }

  /// Starts one launch for `count` clusters from the current one on.
  Launch& open_clusters(int count) {
    const Span<const Cluster> clusters = clusters_.subspan(now_, count);
    std::size_t reads = 0;
    for (const Cluster& cluster : clusters) reads += weight_of(cluster);
    open_launch(reads);
    for (const Cluster& cluster : clusters.first(threaded() ? count : 0)) {
      for (const int piece : cluster.pieces) {
        for (const int input : job_.pieces[piece].inputs) read(input);
      }
    }
    return *launch_;
  }

  void set_cycles(double cycles) { cycles_ += launch_->cycles = cycles; }

  FUSEFLOW_NOINLINE void set_view(std::size_t position, int value, const Place& place) {
    launch_->views[position] = {job_.values[value].dtype, nullptr, job_.values[value].shape, place.strides};
    launch_->places[position] = place;
  }

  /// Makes the current launch copy a value like number `like`.
  void add_copy(int like, const Place& from, const Place& to) {
    launch_->views = arena_.make<RawView>(2);
    launch_->places = arena_.make<Place>(2);
    set_view(0, like, from);
    set_view(1, like, to);
    set_cycles(static_cast<double>(job_.values[like].shape.num_elements()) / 2);
  }

  void add_view(const Piece& piece) {
    const int input = piece.inputs[0];
    const int output = piece.outputs[0];
    Life& life = lives_[output];
    life.writer = lives_[input].writer;
    life.block = lives_[input].block;
    Place view = places_[input];
    if (piece.kind == OpKind::View) {
      const OpArguments arguments{{&job_.values[input].shape, 1}, piece.parameters, piece.output};
      Layout layout{0, view.strides};
      if (!piece.def->view.restride(arguments, layout)) {
        life.writer = &open_clusters(1);
        view = temporary(input, output, greater_of(lives_[life.root].last, now_));
        add_copy(input, places_[input], view);
        layout = {0, view.strides};
        piece.def->view.restride(arguments, layout);
      }
      view.offset += layout.offset * dtype_size(job_.values[output].dtype);
      view.strides = layout.strides;
    }
    if (!is_output(output)) {
      places_[output] = view;
      return;
    }
    open_launch(1);
    if (threaded()) read(output);
    life.block = nullptr;
    place(output, Frame::Full);
    add_copy(output, view, places_[output]);
  }

  void add_nest(const Cluster& cluster) {
    Launch& launch = open_clusters(1);
    launch.piece = Piece::unused;
    for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
      for (const int output : job_.pieces[cluster.pieces[member]].outputs) {
        if (output != Piece::unused) place(output, cluster.frames[member]);
      }
    }
    if (too_large_ != nullptr) return;
    launch.piece = cluster.pieces.back();
    launch.nest = build_nest(job_, cluster, places_, arena_);
    set_cycles(launch.nest.cycles);
  }

  /// Unless a value is row-major, points `place` at a copy that is, which lasts through cluster `until`.
  bool make_dense(int value, Place& place, int until) {
    if (is_row_major(job_.values[value].shape, place.strides)) return false;
    open_launch(0).waits_for_all = true;
    Block* const own = lives_[value].block;
    place = temporary(value, value, until);
    lives_[value].block->readers = 2;  // The call reads it unseen, so its next user must wait for all.
    lives_[value].block = own;
    add_copy(value, places_[value], place);
    return true;
  }

  /// Puts a call's result where its first operand lies, if that is a temporary which nothing else needs.
  bool take_over(const Piece& piece) {
    const int input = piece.inputs[0];
    const int output = piece.outputs[0];
    Block* const block = lives_[input].block;
    if (block == nullptr || lives_[input].root != input || lives_[input].last != now_) return false;
    if (is_output(input) || is_output(output)) return false;
    for (const int other : piece.inputs.subspan(1)) {
      if (lives_[other].root == input) return false;
    }
    Block** link = &dying_[now_];
    while (*link != block) link = &(*link)->next;
    *link = block->next;
    launch_->waits_for_all |= block->readers > 1;
    *block = {block->data, block->bytes, std::exchange(dying_[greater_of(lives_[output].last, now_)], block),
              launch_, 0};
    lives_[output].block = block;
    lives_[output].writer = launch_;
    places_[output] = places_[input];
    return true;
  }

  void add_call(int index) {
    const Piece& piece = job_.pieces[index];
    const int output = piece.outputs[0];
    const std::size_t count = piece.inputs.size();
    const std::int64_t elements = job_.values[output].shape.num_elements();
    const bool is_idle = elements == 0 && !piece.def->call.communicates;
    const bool has_epilogue = job_.fuses && piece.kernel->depth != nullptr && elements > 0 &&
                              now_ + 1 < static_cast<int>(clusters_.size()) &&
                              is_epilogue(clusters_[now_ + 1], piece);
    const Span<Place> operands = arena_.make<Place>(count);
    bool copies = false;
    for (std::size_t i = 0; i < count; ++i) {
      operands[i] = places_[piece.inputs[i]];
      if (!piece.def->call.dense || is_idle) continue;
      copies |= make_dense(piece.inputs[i], operands[i], has_epilogue ? now_ + 1 : now_);
    }
    Launch& launch = open_clusters(has_epilogue ? 2 : 1);
    launch.waits_for_all = piece.def->stateful || copies;
    if (has_epilogue) {
      add_epilogue(clusters_[++now_], piece);
    } else {
      if (!piece.def->call.overwrites || !take_over(piece)) place(output, Frame::Full);
      launch.places = arena_.make<Place>(count + 1);
    }
    communicates_ |= piece.def->call.communicates;
    if (is_idle || too_large_ != nullptr) return;

    launch.call = &piece;
    launch.piece = index;
    launch.views = arena_.make<RawView>(count + 1);
    for (std::size_t i = 0; i < count; ++i) set_view(i, piece.inputs[i], operands[i]);
    set_view(count, output, places_[output]);
    const Call call{launch.views, launch.views.back(), piece.parameters, 0, {}};
    const auto cost = piece.kernel->depth != nullptr ? piece.kernel->depth(call) / 2 + 1 : piece.kernel->cost;
    set_cycles(static_cast<double>(elements) * static_cast<double>(cost) / typical_lanes);
  }

  /// Whether a value is one row of a product's width, or else has a row for each of the product's.
  static bool is_one_row(const Dims& shape) {
    return shape.rank() <= 0 || shape.num_elements() == shape[shape.rank() - 1];
  }

  /// Whether a cluster is a chain of kernels on a contraction's result, which can take their operands where
  /// they lie. All the result's axes but the last count as its rows.
  bool is_epilogue(const Cluster& cluster, const Piece& contraction) const {
    int chain = contraction.outputs[0];
    const Value& product = job_.values[chain];
    if (cluster.kind != OpKind::Map || cluster.reductions > 0 || product.shape.rank() < 2) return false;
    for (const int index : cluster.pieces) {
      const Piece& piece = job_.pieces[index];
      if (is_output(chain) || lives_[chain].last != now_ + 1 || piece.kernel->fallible ||
          piece.outputs.size() != 1)
        return false;
      for (std::size_t i = 0; i < piece.inputs.size(); ++i) {
        const int input = piece.inputs[i];
        if (input == chain) continue;
        if (places_[input].base == nullptr) return false;
        const Dims& shape = job_.values[input].shape;
        const int last = shape.rank() - 1;
        const bool has_rows = last >= 0 && shape[last] == product.shape[product.shape.rank() - 1] &&
                              places_[input].strides[last] == 1 &&
                              (product.shape.rank() == 2 || is_one_row(shape) ||
                               (shape == product.shape && is_row_major(shape, places_[input].strides)));
        if (!has_rows && (piece.kernel->uniform >> i & 1) == 0) return false;
      }
      chain = piece.outputs[0];
      const Value& result = job_.values[chain];
      if (result.shape != product.shape || dtype_size(result.dtype) != dtype_size(product.dtype))
        return false;
    }
    for (const Region::Member& neighbour : lives_[chain].neighbours) {
      for (const int factor : contraction.inputs) {
        if (lives_[factor].root == index_of(neighbour.value)) return false;
      }
    }
    return !is_output(chain) || is_row_major(product.shape, job_.values[chain].strides);
  }

  /// The product is made where the chain's result belongs, unless that holds an input. All else is in place.
  void add_epilogue(const Cluster& cluster, const Piece& contraction) {
    const int product = contraction.outputs[0];
    const int result = job_.pieces[cluster.pieces.back()].outputs[0];
    place(result, Frame::Full);
    places_[product] =
        places_[result].last_old_reader < 0 ? places_[result] : temporary(product, product, now_);

    std::size_t next = contraction.inputs.size() + 1;
    launch_->places = arena_.make<Place>(next + weight_of(cluster));
    launch_->epilogue.steps = arena_.make<Epilogue::Step>(cluster.pieces.size());
    for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
      const Piece& piece = job_.pieces[cluster.pieces[member]];
      if (piece.outputs[0] != result) places_[piece.outputs[0]] = places_[product];
      const Span<Grid> operands = arena_.make<Grid>(piece.inputs.size() + 1);
      launch_->epilogue.steps[member] = {piece.kernel, operands};
      for (std::size_t i = 0; i < operands.size(); ++i) {
        const int index = i < piece.inputs.size() ? piece.inputs[i] : piece.outputs[0];
        const Value& value = job_.values[index];
        const Place& place = launch_->places[next++] = places_[index];
        const std::int64_t size = dtype_size(value.dtype);
        const int rank = value.shape.rank();
        const std::int64_t row = is_one_row(value.shape) ? 0
                                 : rank == 2             ? place.strides[0]
                                                         : value.shape[rank - 1];
        operands[i] = {nullptr, row * size, rank > 0 ? size : 0};
      }
    }
  }

  std::size_t weight_of(const Cluster& cluster) const {
    std::size_t operands = 0;
    for (const int piece : cluster.pieces) operands += job_.pieces[piece].inputs.size() + 1;
    return operands;
  }

  Schedule& schedule_;
  const Job& job_;
  Arena& arena_;
  Span<const Cluster> clusters_;
  Span<Place> places_;
  Span<Life> lives_;
  Span<Block*> dying_;    ///< The blocks that each cluster is the last to use.
  Block* free_[33] = {};  ///< By size class, so that many small blocks hide no large one.
  Launch** link_;
  Launch* launch_ = nullptr;  ///< The current one.
  double cycles_ = 0;
  bool communicates_ = false;  ///< If so, launches stay in order on the calling thread, as MPI needs.
  const Value* too_large_ = nullptr;
  int now_ = 0;
};

FUSEFLOW_API Result Schedule::prepare(const Job& job, Arena& arena) {
  *this = {};
  workers_ = job.workers;
  return Planner(*this, job, arena).run();
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
