// Lists a cluster's actions for one tile, and the scratch space that they share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "fuseflow/engine/assembly.hpp"
#include "fuseflow/engine/locals.hpp"
#include "fuseflow/engine/overlap.hpp"

namespace fuseflow::detail {

/// A nest for a cluster whose inputs and stored outputs have places.
FUSEFLOW_API Nest build_nest(const Job& job, const Cluster& cluster, Span<Place> places, Arena& arena);

#if FUSEFLOW_DEFINITIONS

class NestBuilder {
 public:
  NestBuilder(const Job& job, const Cluster& cluster, Span<Place> places, Arena& arena)
      : job_(job),
        cluster_(cluster),
        places_(places),
        arena_(arena),
        locals_(job, cluster, places),
        geometry_(cluster, locals_.footprints(), total_cost(), has_cheap_rows()) {}

  Nest build() {
    for (int number = 0; number < geometry_.count; ++number) {
      if (geometry_.is_reduced(number)) reduced_ |= AxisSet{1} << number;
      if (!geometry_.is_reduced(number) && geometry_.extent(number) == 0) return {};
    }
    locate();
    for (std::int64_t elements = preferred_elements(); !plan_tile(elements);) {
      elements = greater_of<std::int64_t>(loop(row_loop).block, 1) *
                 greater_of<std::int64_t>(loop(column_loop).block, 1) / 2;
    }
    return finished();
  }

 private:
  static constexpr AxisSet tile_loops = 1U << column_loop | 1U << row_loop;

  /// The form in which a kernel wants an argument's rows.
  enum class Form : std::uint8_t { Rows, Column, Flat };

  /// A local's tile, as the actions so far leave it.
  struct Holding {
    Access memory;
    AxisSet depends;  ///< The loops along which it varies.
    unsigned passes;  ///< Those in which it is read or stored.
    bool is_far;      ///< Whether it is a FarInput.
    Access current;
    int slot;
    Action* adapter;  ///< What copied it for a kernel, or null.
    int adapter_slot;
    Form adapted_for;
    bool repeats;  ///< Whether that copy holds one value many times in each row.
  };

  const Loop& loop(int number) const { return geometry_.loops[number]; }
  const Footprint& footprint(int local) const { return locals_.footprints()[local]; }
  const Piece& piece_of(int member) const { return job_.pieces[cluster_.pieces[member]]; }
  int members() const { return static_cast<int>(cluster_.pieces.size()); }

  int total_cost() const {
    int cost = 0;
    for (int member = 0; member < members(); ++member) cost += piece_of(member).kernel->cost;
    return cost;
  }

  /// Whether the members all have kernels that are tailored to short rows, but for those that run once a row.
  bool has_cheap_rows() const {
    bool are_cheap = true;
    for (int member = 0; member < members(); ++member) {
      const Piece& piece = piece_of(member);
      const Kernel* const tailored = piece.kernel->tailored[0];
      are_cheap &= piece.kind == OpKind::Reduce
                       ? tailored != nullptr && tailored->width != 0
                       : tailored != nullptr || (cluster_.reductions > 0 && !spans_reduced(member));
    }
    return are_cheap;
  }

  FUSEFLOW_NOINLINE bool spans_reduced(int member) const {
    bool spans = false;
    for (const int local : outputs_of(member))
      spans |= local >= 0 && (footprint(local).varying & cluster_.reduced) != 0;
    return spans;
  }

  /// Those that go through the elements. Any others only see a reduction's results.
  int count_element_kernels() const {
    int count = cluster_.reductions == 0 ? members() : 0;
    for (int member = 0; member < members(); ++member)
      count += piece_of(member).kind == OpKind::Reduce || spans_reduced(member) ? 1 : 0;
    return count;
  }

  std::int64_t bytes_of(int local) const {
    const int value = locals_[local].value;
    return places_[value].is_ring ? 0 : job_.values[value].shape.num_elements() * footprint(local).size;
  }

  void locate() {
    for (int local = 0; local < locals_.size(); ++local) {
      const Footprint& value = footprint(local);
      const Place& place = places_[locals_[local].value];
      std::int64_t* strides = value.in_memory ? arena_.make<std::int64_t>(geometry_.count).data() : nullptr;
      Holding& holding = holdings_[local];
      holding.depends = 0;
      for (int number = 0; number < geometry_.count; ++number) {
        const int axis = geometry_.axis(number);
        if (axis == Geometry::no_axis || !contains(value.varying, axis)) continue;
        holding.depends |= AxisSet{1} << number;
        if (value.in_memory) strides[number] = value.strides[axis];
      }
      if (value.in_memory)
        holding.memory = {place.base, strides, place.offset, strides[row_loop], strides[column_loop], 1};
      if (value.written) written_bytes_ += bytes_of(local);
      holding.is_far = locals_[local].maker < 0 && bytes_of(local) >= 1 << 20;
      reads_far_ |= holding.is_far;
      gathers_ |= value.in_memory && strides[column_loop] != 0 && strides[column_loop] != value.size;
    }
  }

  /// One kernel alone has nothing to keep in the cache. Otherwise a tile's values should share L1,
  /// though a row that is reduced and then used again should stay whole.
  std::int64_t preferred_elements() const {
    const std::int64_t shared = reads_far_ ? 1024 : 2048;
    constexpr std::int64_t around_reductions = 4096;
    const bool is_lone = has_lone_kernel_ && (!gathers_ || geometry_.reduced_loop != no_loop);
    if (is_lone || geometry_.transposes) return lone_tile;
    if (geometry_.reduced_loop == no_loop) return shared;
    const std::int64_t row = geometry_.extent(column_loop);
    return geometry_.reduced_loop == column_loop && row <= lone_tile ? greater_of(row, around_reductions)
                                                                     : around_reductions;
  }

  /// Lists the actions for tiles of about this many elements. False if smaller tiles would be better.
  bool plan_tile(std::int64_t elements) {
    // A lone reduction spends much of its time starting tiles, unless they may spill from L1 a little.
    const int lone = geometry_.reduced_loop != no_loop ? 44 : 12;
    const std::int64_t cache_bytes = (members() == 1 ? lone : reads_far_ ? 24 : 32) * 1024;
    geometry_.size_tile(elements, has_lone_kernel_);
    draft_.restart();
    slots_.clear();
    assign_passes();
    for (int member = 0; member < members(); ++member) add_piece(member);
    for (int local = 0; local < locals_.size(); ++local) add_store(local);

    const bool splits_a_fold = geometry_.reduced_loop == column_loop && loop(row_loop).block == 1;
    const bool roomy = splits_a_fold || geometry_.transposes || draft_.nest.blocks > 1 || elements <= 256;
    return slots_.used() <= (roomy ? scratch_bytes : cache_bytes);
  }

  bool is_per_element(int local) const { return (holdings_[local].depends & reduced_) != 0; }

  /// Everything is stored after its last chance to be computed again from the inputs, which it may overwrite.
  unsigned store_pass(int local) const {
    return draft_.nest.blocks == 1
               ? 1U
               : 1U << (is_per_element(local) ? draft_.nest.passes - 1 : draft_.nest.passes);
  }

  /// Values are not kept from pass to pass: each pass computes again what it needs.
  void assign_passes() {
    for (int local = 0; local < locals_.size() && draft_.nest.blocks > 1; ++local) {
      const bool needs_a_pass = footprint(local).written && is_per_element(local);
      draft_.nest.passes = greater_of(draft_.nest.passes, locals_[local].ready + (needs_a_pass ? 1 : 0));
    }
    for (int local = 0; local < locals_.size(); ++local) {
      Holding& holding = holdings_[local];
      holding.passes = footprint(local).written ? store_pass(local) : 0;
      holding.slot = holding.adapter_slot = -1;
      holding.adapter = nullptr;
      if (locals_[local].maker < 0) holding.current = holding.memory;
    }
    for (int member = members() - 1; member >= 0; --member) {
      const unsigned passes = passes_of(member);
      for (std::size_t i = 0; i < piece_of(member).inputs.size(); ++i) {
        if (const int local = locals_.operands(member)[i]; local >= 0) holdings_[local].passes |= passes;
      }
    }
  }

  Span<const int> outputs_of(int member) const {
    return {locals_.operands(member) + piece_of(member).inputs.size(), piece_of(member).outputs.size()};
  }

  unsigned passes_of(int member) const {
    if (draft_.nest.blocks == 1) return 1;
    const bool reduces = piece_of(member).kind == OpKind::Reduce;
    unsigned passes = 0;
    for (const int local : outputs_of(member))
      passes |= local < 0 ? 0 : reduces ? 1U << (locals_[local].ready - 1) : holdings_[local].passes;
    return passes;
  }

  Reach reach(int number, bool spans, AxisSet depends) const {
    if (!spans) return {no_loop, 1};
    return contains(depends, number) ? Reach{number, 0} : Reach{no_loop, loop(number).block};
  }

  /// Scratch space for a value that spans some of the tile's loops.
  FUSEFLOW_NOINLINE Access take_tile(AxisSet spans, int size, bool lasting, int& slot) {
    const std::int64_t columns = contains(spans, column_loop) ? loop(column_loop).block : 1;
    const std::int64_t rows = contains(spans, row_loop) ? loop(row_loop).block : 1;
    const bool padded = contains(spans, column_loop) && !geometry_.flat;
    std::int64_t pitch = padded ? round_up<std::int64_t>(columns * size, buffer_alignment) : columns * size;
    // Many rows a large power of two apart would compete for a few sets of the cache.
    if (padded && rows > 8 && pitch % 1024 == 0) pitch += buffer_alignment;
    slot = slots_.take(rows * pitch, lasting);
    return {nullptr,
            nullptr,
            slots_.offset(slot),
            contains(spans, row_loop) ? pitch : 0,
            contains(spans, column_loop) ? size : 0,
            1};
  }

  static Access turned(Access access) {
    std::swap(access.row_bytes, access.column_bytes);
    return access;
  }

  /// Whether a kernel can go through these elements where they lie.
  bool is_dense(const Access& access, int size, Form form) const {
    if (form == Form::Column) return access.row_bytes == size || loop(row_loop).block == 1;
    const std::int64_t columns = loop(column_loop).block;
    return (access.column_bytes == size || columns == 1) &&
           (form != Form::Flat || access.row_bytes == columns * size);
  }

  /// A local as a kernel's argument: where it lies, or after a copy that gathers it or repeats it.
  FUSEFLOW_NOINLINE Access argument(int local, Form form, unsigned passes, bool wants_whole_rows) {
    Holding& holding = holdings_[local];
    const int size = footprint(local).size;
    const Access source = form == Form::Column ? turned(holding.current) : holding.current;
    if (is_dense(holding.current, size, form)) return source;

    if (holding.adapter == nullptr || holding.adapted_for != form || (holding.repeats && wants_whole_rows)) {
      const int lanes_loop = form == Form::Column ? row_loop : column_loop;
      const bool many_rows = form != Form::Column && contains(holding.depends, row_loop);
      const bool repeats =
          !contains(holding.depends, lanes_loop) && !(form == Form::Flat && many_rows) && !wants_whole_rows;
      Access target;
      Reach rows = reach(row_loop, many_rows, holding.depends);
      Reach columns = reach(lanes_loop, true, holding.depends);
      if (repeats) {
        const std::int64_t length = loop(lanes_loop).block * (form == Form::Flat ? loop(row_loop).block : 1);
        const auto pitch =
            round_up<std::int64_t>(lesser<std::int64_t>(length * size, max_bundle_bytes), buffer_alignment);
        columns = {no_loop, pitch / size};
        holding.adapter_slot =
            slots_.take(pitch * (many_rows ? loop(row_loop).block : 1), draft_.lasts(holding.depends));
        target = {nullptr, nullptr, slots_.offset(holding.adapter_slot), many_rows ? pitch : 0, size, 1};
      } else if (form == Form::Flat && !many_rows) {
        const std::int64_t pitch = loop(column_loop).block * size;
        rows = {no_loop, geometry_.period()};
        holding.adapter_slot = slots_.take(rows.fixed * pitch, draft_.lasts(holding.depends));
        target = {nullptr, nullptr, slots_.offset(holding.adapter_slot), pitch, size, 1};
      } else {
        const AxisSet spans = many_rows ? tile_loops : AxisSet{1} << lanes_loop;
        rows = reach(row_loop, spans == tile_loops, holding.depends);
        target = take_tile(spans, size, draft_.lasts(holding.depends), holding.adapter_slot);
        if (form == Form::Column) target = turned(target);
      }
      const Access operands[] = {source, target};
      holding.adapted_for = form;
      Action& copy = draft_.add_action(Action::Kind::Copy, 0, holding.depends, operands);
      holding.adapter = &copy;
      copy.size = size;
      copy.rows = rows;
      copy.columns = columns;
      holding.repeats = repeats;
    }
    holding.adapter->passes |= passes;
    Access adapted = draft_.target_of(*holding.adapter);
    if (holding.repeats) adapted.column_bytes = 0;
    if (!contains(holding.depends, row_loop)) adapted.row_bytes = 0;
    return adapted;
  }

  /// Whether a local has the step that a kernel can load it with, in rows that fill a register.
  bool takes_spaced(int local, int step, Form form) const {
    const int size = footprint(local).size;
    return step != 1 && form != Form::Column && is_dense(holdings_[local].current, step * size, form) &&
           loop(column_loop).block * lesser(size, 4) >= Geometry::typical_register;
  }

  /// Whether a kernel may write a stored value straight to its place, if that suits it.
  bool may_write(int member, int local) const {
    return footprint(local).written && passes_of(member) == store_pass(local) &&
           cluster_.pieces[member] >= places_[locals_[local].value].last_old_reader;
  }

  bool writes_directly(int member, int local, Form form) const {
    return may_write(member, local) && is_dense(holdings_[local].memory, footprint(local).size, form);
  }

  /// If the operands of a member from `first` on are the parts of records that it can take interleaved as
  /// they are in memory, writes their accesses and returns how many they are. Otherwise returns 0.
  std::size_t take_records(int member, std::size_t first, Form form, Access* accesses) {
    const Piece& piece = piece_of(member);
    const std::uint64_t later_parts = piece.kernel->later_parts >> first;
    const int parts = __builtin_ctzll(~(later_parts >> 1)) + 1;
    if (parts == 1 || (later_parts & 1) != 0) return 0;
    const int* const locals = locals_.operands(member) + first;
    for (int part = 0; part < parts; ++part) {
      const int local = locals[part];
      if (local < 0 || (first < piece.inputs.size() ? locals_[local].maker >= 0 : !may_write(member, local)))
        return 0;
      const Access& memory = holdings_[local].memory;
      const Place& place = places_[locals_[local].value];
      const Place& front = places_[locals_[locals[0]].value];
      const int size = footprint(local).size;
      const bool have_memory = *place.base != nullptr && *front.base != nullptr;
      const std::int64_t gap = place.base == front.base ? place.offset - front.offset
                               : have_memory            ? distance(front.address(), place.address())
                                                        : -1;
      if (gap != part * size || !is_dense(memory, parts * size, form)) return 0;
      accesses[part] = form == Form::Column ? turned(memory) : memory;
      accesses[part].column_bytes = parts * size;
      accesses[part].advances = parts;
    }
    for (const int local : Span(locals, parts)) holdings_[local].current = holdings_[local].memory;
    return parts;
  }

  /// The same for a reduction's results, which it writes in one line once its loops have ended.
  bool finishes_directly(int member, int local) const {
    const Access& memory = holdings_[local].memory;
    const int size = footprint(local).size;
    return footprint(local).written && draft_.nest.blocks == 1 &&
           cluster_.pieces[member] >= places_[locals_[local].value].last_old_reader &&
           (geometry_.reduced_loop == row_loop ? memory.column_bytes : memory.row_bytes) == size;
  }

  bool should_stream(int local) const {
    constexpr std::int64_t long_row = 256;
    return written_bytes_ >= streaming_bytes && locals_[local].last_user < 0 && holdings_[local].slot < 0 &&
           places_[locals_[local].value].last_old_reader < 0 && !places_[locals_[local].value].is_ring &&
           loop(column_loop).block * (geometry_.flat ? loop(row_loop).block : 1) >= long_row;
  }

  /// A member's tailored kernel if the tile is what that expects, and else its ordinary one.
  const Kernel& kernel_for(int member, Form form) const {
    const Piece& piece = piece_of(member);
    const bool reduces = piece.kind == OpKind::Reduce;
    const Kernel* const tailored = piece.kernel->tailored[reduces && geometry_.reduced_loop == row_loop];
    if (tailored == nullptr || form != Form::Rows) return *piece.kernel;
    const Loop& columns = loop(column_loop);
    bool suits =
        (tailored->width == 0 || (columns.extent == tailored->width && columns.blocks == 1)) &&
        (reduces || (written_bytes_ < streaming_bytes && columns.block >= geometry_.fills_register()));
    for (std::size_t i = 0; i < piece.inputs.size() && suits; ++i) {
      const int local = locals_.operands(member)[i];
      suits = local >= 0 && contains(holdings_[local].depends, column_loop) !=
                                (((tailored->per_row | tailored->uniform) >> i & 1) != 0);
    }
    return suits ? *tailored : *piece.kernel;
  }

  FUSEFLOW_NOINLINE void add_piece(int member) {
    const Piece& piece = piece_of(member);
    const bool reduces = piece.kind == OpKind::Reduce;
    const unsigned passes = passes_of(member);
    AxisSet depends = reduces ? ~AxisSet{0} : 0;
    for (const int local : outputs_of(member)) depends |= local < 0 ? 0 : holdings_[local].depends;
    const AxisSet spans = depends & tile_loops;
    const Form form = !contains(spans, column_loop)           ? Form::Column
                      : spans == tile_loops && geometry_.flat ? Form::Flat
                                                              : Form::Rows;
    const Kernel& kernel = kernel_for(member, form);

    Access operands[max_kernel_operands + 2];
    std::size_t count = 0;
    int spare = -1;
    for (; count < piece.inputs.size(); ++count) {
      const int local = locals_.operands(member)[count];
      if (const std::size_t parts = take_records(member, count, form, operands + count)) {
        count += parts - 1;
      } else if (local < 0) {
        if (spare < 0) spare = slots_.take(max_bundle_bytes, false);
        operands[count] = {nullptr, nullptr, slots_.offset(spare), 0, 0, 0};
      } else if (const int step = kernel.step_of(count); takes_spaced(local, step, form)) {
        operands[count] = holdings_[local].current;
        operands[count].advances = step;
      } else if (spans == 0 || ((kernel.uniform | kernel.per_row) >> count & 1) != 0) {
        operands[count] = holdings_[local].current;
      } else {
        operands[count] = argument(local, form, passes, kernel.wants_whole_rows);
      }
    }

    bool streams = !reduces && form != Form::Column;
    const std::size_t followers = reduces ? piece.outputs.size() - 1 : 0;
    if (reduces) operands[count++] = take_states(*kernel.reduction, std::ssize(piece.outputs));
    int size = 0;
    for (std::size_t next = piece.inputs.size(); next < piece.inputs.size() + piece.outputs.size(); ++next) {
      if (const std::size_t parts = take_records(member, next, form, operands + count)) {
        next += parts - 1;
        count += parts;
        streams = false;
        continue;
      }
      const int local = locals_.operands(member)[next];
      int discarded = -1;
      Access result;
      if (local < 0) {
        result =
            take_tile(reduces ? spans & ~reduced_ : spans, dtype_size(DType::Complex128), false, discarded);
      } else if (Holding& holding = holdings_[local];
                 reduces ? finishes_directly(member, local) : writes_directly(member, local, form)) {
        result = holding.current = holding.memory;
      } else {
        result = holding.current = take_tile(holding.depends & tile_loops, footprint(local).size,
                                             reduces || draft_.lasts(depends), holding.slot);
      }
      streams = streams && local >= 0 && should_stream(local);
      size = reduces && local >= 0 ? footprint(local).size : size;
      operands[count++] = result;
    }

    const std::int64_t period = form == Form::Flat ? geometry_.period() : 1;
    for (Access& operand : Span(operands, count)) operand.row_bytes *= period;

    Action& action = draft_.add_action(reduces ? Action::Kind::Reduce : Action::Kind::Map, passes, depends,
                                       {operands, count - followers});
    action.kernel = &kernel;
    action.piece = cluster_.pieces[member];
    action.size = size;
    action.period = static_cast<int>(period);
    action.streams = streams;
    action.rows = reach(row_loop, spans == tile_loops, depends);
    action.columns = reach(form == Form::Column ? row_loop : column_loop, spans != 0, depends);
    if (followers > 0)
      action.states_gap =
          static_cast<int>(operands[piece.inputs.size()].row_bytes * fold_levels(draft_.nest.blocks));
    for (const Access& values : Span(operands, count).last(followers)) draft_.add_follower(values);
    draft_.nest.streams |= streams;
    slots_.release(spare);
    release_inputs(member);
  }

  /// The states of the first of `folds`. Those of the others follow.
  Access take_states(const Reduction& reduction, std::int64_t folds) {
    const std::int64_t bytes = loop(1 - geometry_.reduced_loop).block * reduction.state_bytes;
    // `across` writes a whole register of states at a time, and those of a search are four times as wide.
    const std::int64_t padding = reduction.state_bytes > 8 ? max_bundle_bytes : buffer_alignment;
    const std::int64_t pitch = round_up(bytes, padding);
    return {
        nullptr, nullptr, slots_.offset(slots_.take(folds * pitch * fold_levels(draft_.nest.blocks), true)),
        pitch,   0,       0};
  }

  void release_inputs(int member) {
    for (std::size_t i = 0; i < piece_of(member).inputs.size(); ++i) {
      const int local = locals_.operands(member)[i];
      if (local < 0 || locals_[local].last_user != member) continue;
      slots_.release(holdings_[local].adapter_slot);
      if (!footprint(local).written) slots_.release(holdings_[local].slot);
    }
  }

  void add_store(int local) {
    const Holding& holding = holdings_[local];
    if (!footprint(local).written || holding.slot < 0) return;
    const Access operands[] = {holding.current, holding.memory};
    Action& copy = draft_.add_action(Action::Kind::Copy, store_pass(local), ~AxisSet{0}, operands);
    copy.size = footprint(local).size;
    copy.rows = reach(row_loop, contains(holding.depends, row_loop), holding.depends);
    copy.columns = reach(column_loop, contains(holding.depends, column_loop), holding.depends);
  }

  Nest finished() {
    FarInput inputs[max_cluster_weight];
    std::size_t count = 0;
    for (int local = 0; local < locals_.size(); ++local) {
      const Holding& holding = holdings_[local];
      if (holding.is_far) inputs[count++] = {holding.memory, footprint(local).size, holding.passes};
    }
    draft_.nest.scratch = slots_.used();
    return draft_.assemble({inputs, count}, members() == 1, arena_);
  }

  const Job& job_;
  const Cluster& cluster_;
  Span<Place> places_;
  Arena& arena_;
  Locals locals_;
  Geometry geometry_;
  NestDraft draft_{geometry_};
  AxisSet reduced_ = 0;  ///< Of the loops.
  std::int64_t written_bytes_ = 0;
  const bool has_lone_kernel_ = count_element_kernels() == 1;
  bool reads_far_ = false;
  bool gathers_ = false;  ///< Whether the rows of some value in memory are not dense.

  Slots slots_;
  Holding holdings_[max_cluster_weight];
};

FUSEFLOW_API Nest build_nest(const Job& job, const Cluster& cluster, Span<Place> places, Arena& arena) {
  // The rows of an empty domain may be countless, and their reductions wanted by nothing.
  bool has_work = cluster.domain.num_elements() != 0;
  for (const int piece : cluster.pieces) {
    for (const int output : job.pieces[piece].outputs) {
      has_work |= output != Piece::unused && places[output].base != nullptr &&
                  job.values[output].shape.num_elements() != 0;
    }
  }
  if (!has_work) return {};
  static_assert(sizeof(NestBuilder) <= WorkBlocks::block_bytes &&
                std::is_trivially_destructible_v<NestBuilder>);
  const Workspace memory(sizeof(NestBuilder));
  return (new (memory.data()) NestBuilder(job, cluster, places, arena))->build();
}

#endif

}  // namespace fuseflow::detail
