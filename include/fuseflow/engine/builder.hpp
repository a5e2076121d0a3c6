// A schedule while it is being made: a place for each stored value, the memory behind those, and the
// launches.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/engine/destination.hpp"
#include "fuseflow/engine/launch.hpp"
#include "fuseflow/engine/lifetimes.hpp"
#include "fuseflow/engine/tiling.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

/// Clusters are added in order, and `now` is the number of the current one.
class ScheduleBuilder {
 public:
  ScheduleBuilder(const Job& whole, const Regions& regions, Arena& memory)
      : job(whole),
        arena(memory),
        clusters(partition(job, arena)),
        lives(job, clusters, regions, arena),
        places(arena.make<Place>(job.values.size())),
        origins_(arena.make<Origin>(job.values.size())),
        dying_(arena.make<Block*>(clusters.size() + 1)) {
    for (int value = 0; value < static_cast<int>(job.values.size()); ++value) {
      if (job.values[value].role == Role::Input) places[value] = own_place(value);
    }
  }

  ScheduleBuilder(const ScheduleBuilder&) = delete;
  ScheduleBuilder& operator=(const ScheduleBuilder&) = delete;

  int cluster_count() const { return static_cast<int>(clusters.size()); }
  bool is_threaded() const { return job.workers.threads() > 1; }
  bool is_output(int value) const { return job.values[value].role == Role::Output; }
  Place own_place(int value) const { return {&job.values[value].data, 0, job.values[value].strides}; }

  /// Whether a stored value is in the memory of some output.
  bool is_in_output(int value) const {
    const auto offset = reinterpret_cast<std::uintptr_t>(places[value].base) -
                        reinterpret_cast<std::uintptr_t>(job.values.data());
    return offset < job.values.size() * sizeof(Value) && is_output(static_cast<int>(offset / sizeof(Value)));
  }

  /// A stored value, where it is now.
  Value located(int index) const {
    const Value& value = job.values[index];
    return {value.dtype, value.role, value.shape, places[index].address(), places[index].strides};
  }

  /// A call on its operands and its result as they are laid out now. The result's view follows the inputs.
  Call call_without_data(const Piece& piece) const {
    const Span<RawView> views = arena.make<RawView>(piece.inputs.size() + 1);
    for (std::size_t i = 0; i < views.size(); ++i) {
      const int index = i < piece.inputs.size() ? piece.inputs[i] : piece.outputs[0];
      views[i] = {job.values[index].dtype, nullptr, job.values[index].shape, places[index].strides};
    }
    return {views.first(piece.inputs.size()), views.back(), piece.parameters, 0, {}};
  }

  /// The whole operand from which a call copies a box.
  Place source_of(const Box& box, const Piece& call) const {
    static constexpr std::byte* zeros = const_cast<std::byte*>(zero_element);
    return box.operand == Box::zeros ? Place{&zeros, 0, {}} : places[call.inputs[box.operand]];
  }

  static std::size_t weight_of(const Job& job, const Cluster& cluster) {
    std::size_t operands = 0;
    for (const int piece : cluster.pieces) operands += job.pieces[piece].inputs.size() + 1;
    return operands;
  }

  /// Starts a launch that reads at most this many values.
  FUSEFLOW_NOINLINE Launch& open_launch(std::size_t reads) {
    launch = arena.make<Launch>(1).data();
    if (is_threaded()) launch->sources = arena.make<Launch*>(reads).first(0);
    *std::exchange(link_, &launch->next) = launch;
    return *launch;
  }

  /// Starts one launch for `count` clusters from the current one on.
  FUSEFLOW_NOINLINE Launch& open_clusters(int count) {
    const Span<const Cluster> some = clusters.subspan(now, count);
    std::size_t reads = 0;
    for (const Cluster& cluster : some) reads += weight_of(job, cluster);
    open_launch(reads);
    for (const Cluster& cluster : some.first(is_threaded() ? count : 0)) {
      for (const int piece : cluster.pieces) {
        for (const int input : job.pieces[piece].inputs) read(input);
      }
    }
    return *launch;
  }

  void set_cycles(double launch_cycles) { cycles += launch->cycles = launch_cycles; }

  FUSEFLOW_NOINLINE void set_view(std::size_t position, int value, const Place& place) {
    launch->views[position] = {job.values[value].dtype, nullptr, job.values[value].shape, place.strides};
    launch->places[position] = place;
  }

  /// Makes the current launch copy a value like number `like`.
  void add_copy(int like, const Place& from, const Place& to) {
    launch->views = arena.make<RawView>(2);
    launch->places = arena.make<Place>(2);
    set_view(0, like, from);
    set_view(1, like, to);
    set_cycles(static_cast<double>(job.values[like].shape.num_elements()) / 2);
  }

  /// Memory that the current launch has to itself. If there is none, `too_large` is set to `value`.
  std::byte* scratch(std::int64_t bytes, int value) {
    return bytes != 0 ? take(bytes, value, now, /*may_wait=*/false)->data : nullptr;
  }

  /// Dense memory for a value like number `index`, which holds `holder` until the end of cluster `until`.
  Place temporary(int index, int holder, int until) {
    const Value& value = job.values[index];
    const std::int64_t bytes = dense_bytes(value.dtype, value.shape);
    origins_[holder].block = take(bytes, index, until, /*may_wait=*/true);
    return {&origins_[holder].block->data, 0, bytes < 0 ? value.shape : row_major_strides(value.shape)};
  }

  /// Stores a value that the current launch makes. An output that cannot be written `in_place` goes to a
  /// temporary, and is copied once everything else has run.
  void store(int value, bool in_place) {
    origins_[value].writer = launch;
    if (!is_output(value)) {
      places[value] = temporary(value, value, greater_of(lives.last_use(value), now));
    } else if (in_place) {
      launch->waits_for_all |= !lives.overwritten_by(value).empty();
      places[value] = {&job.values[value].data, 0, job.values[value].strides, places[value].last_old_reader};
    } else {
      places[value] = temporary(value, value, cluster_count());
    }
  }

  /// Decides whether and where the current cluster stores a value, unless that is in a band.
  void place(int value, Frame frame) {
    if (places[value].is_ring) return void(origins_[value].writer = launch);
    const bool calls = clusters[now].kind == OpKind::Call;
    const Value& made = job.values[value];
    const bool needs_dense = calls && !job.pieces[clusters[now].pieces[0]].def->call.writes_any_strides;
    if (is_output(value)) {
      store(value, may_write_in_place(value, value, made, frame) &&
                       (!needs_dense || is_row_major(made.shape, made.strides)));
    } else if ((calls || lives.last_use(value) > now) && (needs_dense || !store_in_output(value, &frame))) {
      store(value, false);
    }
  }

  /// Has the current launch write a temporary to its destination, if it has one and that is safe. Only a
  /// cluster that runs alone may overwrite inputs, and gives the `frame` of the value.
  bool store_in_output(int value, const Frame* frame = nullptr) {
    if (!job.fuses || lives.last_use(value) < 0) return false;
    const Destination destination(job, clusters, lives, value);
    if (destination.output < 0) return false;
    if (!lives.overwritten_by(destination.output).empty()) {
      if (frame == nullptr || !may_overwrite_with(value, destination, *frame)) return false;
      launch->waits_for_all = true;
    }
    const Value& output = job.values[destination.output];
    origins_[value].writer = launch;
    places[value] = {&output.data, destination.offset, destination.part.strides,
                     places[value].last_old_reader};
    return true;
  }

  /// Turns the place of a View's or a Forward's input into that of its output, if strides can.
  FUSEFLOW_NOINLINE bool restride(const Piece& piece, Place& place) const {
    if (piece.kind != OpKind::View) return true;
    const Value& input = job.values[piece.inputs[0]];
    Layout layout{0, place.strides};
    if (!piece.def->view.restride({{&input.shape, 1}, piece.parameters, piece.output}, layout)) return false;
    place.offset += layout.offset * dtype_size(input.dtype);
    place.strides = layout.strides;
    return true;
  }

  /// Adds the current cluster, which is a View or a Forward.
  FUSEFLOW_NOINLINE void add_view() {
    const Piece& piece = job.pieces[clusters[now].pieces[0]];
    const int input = piece.inputs[0];
    const int output = piece.outputs[0];
    origins_[output] = origins_[input];
    Place view = places[input];
    if (!restride(piece, view)) {
      origins_[output].writer = &open_clusters(1);
      view = temporary(input, output, greater_of(lives.last_use(lives.root(output)), now));
      add_copy(input, places[input], view);
      restride(piece, view);
    }
    if (!is_output(output)) {
      places[output] = view;
      return;
    }
    open_launch(1);
    if (is_threaded()) read(output);
    origins_[output].block = nullptr;
    place(output, Frame::Full);
    if (view.base != places[output].base) add_copy(output, view, places[output]);
  }

  /// Places the values that the current cluster makes, which is a loop nest.
  void place_results() {
    const Cluster& cluster = clusters[now];
    for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
      for (const int output : job.pieces[cluster.pieces[member]].outputs) {
        if (output != Piece::unused) place(output, cluster.frames[member]);
      }
    }
  }

  /// Adds the current cluster, with no other but for a contraction's epilogue.
  void add_alone() {
    const Cluster& cluster = clusters[now];
    if (cluster.kind == OpKind::View) return add_view();
    if (cluster.kind == OpKind::Call) return job.pieces[cluster.pieces[0]].kernel->add_call(*this);
    open_clusters(1).piece = cluster.pieces.back();
    place_results();
    if (too_large != nullptr) return;
    launch->nest = build_nest(job, cluster, places, arena);
    set_cycles(launch->nest.cycles);
  }

  /// Points `place` at a row-major copy of a value, which lasts through cluster `until`.
  void set_aside(int value, Place& place, int until) {
    open_launch(0).waits_for_all = true;
    Block* const own = origins_[value].block;
    place = temporary(value, value, until);
    // The call reads it unseen, so its next user must wait for all.
    std::exchange(origins_[value].block, own)->readers = 2;
    add_copy(value, places[value], place);
  }

  /// Whether a call in cluster `number` may change the elements of its first operand in place: its result
  /// goes to an output that holds that operand, and nothing else needs the old elements.
  bool may_update_in_place(const Piece& piece, int number, int output) const {
    if (!piece.def->call.overwrites || !is_output(output) ||
        job.values[lives.root(piece.inputs[0])].role != Role::Input)
      return false;
    bool may = coincide(located(piece.inputs[0]), job.values[output]);
    for (const int old : lives.overwritten_by(output)) {
      may &= lives.last_use(old) <= number;
      for (const int other : piece.inputs.subspan(1))
        may &= lives.root(other) != old ||
               (old == lives.root(piece.inputs[0]) && can_update_from(job, lives, piece, other));
    }
    return may;
  }

  /// Puts a call's result in the memory of its first operand, if that is a temporary which nothing else
  /// needs.
  bool take_over(const Piece& piece) {
    const int input = piece.inputs[0];
    const int output = piece.outputs[0];
    Block* const block = origins_[input].block;
    if (block == nullptr || lives.root(input) != input || lives.last_use(input) != now) return false;
    if (is_output(input) || is_output(output)) return false;
    for (const int other : piece.inputs.subspan(1)) {
      if (!can_update_from(job, lives, piece, other)) return false;
    }
    Block** link = &dying_[now];
    while (*link != block) link = &(*link)->next;
    *link = block->next;
    launch->waits_for_all |= block->readers > 1;
    lend(block, greater_of(lives.last_use(output), now));
    origins_[output] = {launch, block};
    places[output] = places[input];
    return true;
  }

  /// Frees the memory that the clusters from `first` to the current one were the last to use.
  void release_from(int first) {
    for (Block*& list : dying_.subspan(first, now - first + 1)) {
      while (list != nullptr) {
        Block* block = std::exchange(list, list->next);
        block->next = std::exchange(free_[size_class(block->bytes)], block);
      }
    }
  }

  /// Gives the large temporaries their memory, in one piece. An allocator keeps that for the next call,
  /// whereas it would hand several back to the system, whose page faults then take longer than the loops.
  void allocate_waiting() {
    std::int64_t bytes = 0;
    for (const Waiting* each = waiting_; each != nullptr; each = each->next) bytes += each->padded_bytes();
    std::byte* memory = bytes > 0 ? arena.try_allocate(bytes) : nullptr;
    if (bytes > 0 && memory == nullptr) too_large = &job.values[waiting_->value];
    for (const Waiting* each = waiting_; each != nullptr && memory != nullptr; each = each->next)
      each->block->data = std::exchange(memory, memory + each->padded_bytes());
  }

  const Job& job;
  Arena& arena;
  const Span<const Cluster> clusters;
  const Lifetimes lives;
  const Span<Place> places;

  int now = 0;
  Launch* first_launch = nullptr;
  Launch* launch = nullptr;  ///< The current one.
  double cycles = 0;
  std::int64_t temporary_bytes = 0;
  int temporary_count = 0;
  const Value* too_large = nullptr;  ///< A value for which there was no memory.

 private:
  /// The memory of a temporary.
  struct Block {
    std::byte* data;
    std::int64_t bytes;
    Block* next = nullptr;
    const Launch* reader = nullptr;  ///< The last to use it.
    int readers = 0;
  };

  /// A block that has no memory yet.
  struct Waiting {
    std::int64_t padded_bytes() const { return round_up<std::int64_t>(block->bytes, buffer_alignment); }

    Block* block;
    int value;
    const Waiting* next;
  };

  struct Origin {
    Launch* writer = nullptr;  ///< Of the memory that holds a value.
    Block* block = nullptr;    ///< That memory, if it is a temporary.
  };

  /// Notes that the current launch depends on whatever wrote a value.
  FUSEFLOW_NOINLINE void read(int value) {
    if (value == Piece::unused || origins_[value].writer == nullptr) return;
    const auto [writer, block] = origins_[value];
    if (block != nullptr && std::exchange(block->reader, launch) != launch) ++block->readers;
    Span<Launch*>& sources = launch->sources;
    for (const Launch* source : sources.last(lesser<std::size_t>(sources.size(), max_cluster_weight))) {
      if (source == writer) return;
    }
    sources = {sources.data(), sources.size() + 1};
    sources.back() = writer;
  }

  /// Whether the current cluster may write a value to `part` of an output. Notes whom it must wait for.
  bool may_write_in_place(int value, int output, const Value& part, Frame frame, int harmless = 0) {
    const Cluster& cluster = clusters[now];
    const auto is_safe = [&](int input, std::size_t member) {
      const Value read = located(input);
      if (!shares_elements(read, part)) return true;
      const int piece = cluster.pieces[member];
      places[value].last_old_reader = greater_of(places[value].last_old_reader, piece);
      return Cluster::input_frame(job.pieces[piece], cluster.frames[member]) == frame && coincide(read, part);
    };
    return lives.may_write_in_place(output, now, is_safe, harmless);
  }

  /// Whether the current cluster may write a temporary to a destination that holds inputs. It may if they are
  /// no longer needed, or only for an update in place that this cluster or the next one makes.
  bool may_overwrite_with(int value, const Destination& destination, Frame frame) {
    const int number = clusters[now].kind == OpKind::Call ? now : now + 1;
    const Piece& update = job.pieces[clusters[number].pieces[0]];
    const bool updates = update.kind == OpKind::Call && (number == now || lives.last_use(value) == number) &&
                         update.def->call.overwrites && job.values[update.inputs[0]].role == Role::Input &&
                         may_update_in_place(update, number, destination.output);
    if (updates && number == now) return coincide(destination.part, job.values[destination.output]);
    return may_write_in_place(value, destination.output, destination.part, frame, updates ? number : 0);
  }

  /// Whether the current launch is sure to start after every user of a block has ended.
  bool follows_users(const Block& block) const {
    bool follows = !is_threaded();
    for (const Launch* source : launch->sources) follows |= block.readers == 1 && source == block.reader;
    return follows;
  }

  /// It grows by one for each factor of four.
  static int size_class(std::int64_t bytes) {
    return (64 - std::countl_zero(static_cast<std::uint64_t>(greater_of<std::int64_t>(bytes, 64)))) / 2;
  }

  /// A free block of about this size. Small branches keep their own, so that they can run side by side.
  Block* reuse(std::int64_t bytes, bool needs_memory) {
    constexpr int blocks_to_try = 16;  // Keeps planning linear.
    constexpr std::int64_t small_block = 1 << 20;
    constexpr std::int64_t spare_memory = 32 << 20;
    const bool may_wait = bytes > small_block || temporary_bytes > spare_memory;
    for (const int size : {size_class(bytes), size_class(bytes) + 1}) {
      Block** link = &free_[size];
      for (int tried = 0; *link != nullptr && tried < blocks_to_try; ++tried, link = &(*link)->next) {
        const Block& block = **link;
        if ((needs_memory && block.data == nullptr) || block.bytes < bytes ||
            block.bytes / 4 > greater_of<std::int64_t>(bytes, 64) || !(may_wait || follows_users(block)))
          continue;
        launch->waits_for_all |= !follows_users(block);
        return std::exchange(*link, block.next);
      }
    }
    return nullptr;
  }

  /// A negative size stands for too much. If it `may_wait`, the block may get its memory only at the end.
  Block* take(std::int64_t bytes, int value, int until, bool may_wait) {
    constexpr std::size_t large = 64 << 10;
    Block* block = bytes < 0 ? nullptr : reuse(bytes, !may_wait);
    if (block == nullptr) {
      const bool allowed = bytes >= 0 && bytes <= job.memory_limit - temporary_bytes;
      const bool waits = allowed && may_wait && std::cmp_greater(bytes, greater_of(arena.left(), large));
      block = &(arena.make<Block>(1)[0] = {allowed && !waits ? arena.try_allocate(bytes) : nullptr, bytes});
      if (waits) waiting_ = &(arena.make<Waiting>(1)[0] = {block, value, waiting_});
      if (block->data == nullptr && !waits) too_large = &job.values[value];
      temporary_bytes += bytes;
      ++temporary_count;
    }
    lend(block, until);
    return block;
  }

  /// Gives a block to the current launch, and has it freed after cluster `until`.
  void lend(Block* block, int until) {
    *block = {block->data, block->bytes, std::exchange(dying_[until], block), launch, 0};
  }

  Span<Origin> origins_;
  Span<Block*> dying_;    ///< The blocks that each cluster is the last to use.
  Block* free_[33] = {};  ///< By size class, so that many small blocks hide no large one.
  const Waiting* waiting_ = nullptr;
  Launch** link_ = &first_launch;
};

#endif

}  // namespace fuseflow::detail
