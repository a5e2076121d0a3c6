// Runs a job on small matrices without a schedule, which would take longer to make than the work does. Its
// pieces take turns, each on whole values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/engine/nest.hpp"
#include "fuseflow/engine/overlap.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

/// False if the job needs a schedule, and then no output has changed. The bits are the same either way.
FUSEFLOW_API bool run_if_small(Span<Value> values, Span<const Piece> pieces, Outcome& outcome);

#if FUSEFLOW_DEFINITIONS

class SmallJob {
 public:
  explicit SmallJob(Span<Value> values)
      : values_(values), outputs_(arena_.make<const Value*>(values.size())) {}

  bool try_run(Span<const Piece> pieces, Outcome& outcome) {
    const Span<Turn> turns = arena_.make<Turn>(pieces.size());
    for (std::size_t number = 0; number < pieces.size(); ++number) {
      if (!add(pieces[number], turns[number])) return false;
    }
    if (cycles_ > 100'000) return false;  // Threads may repay a schedule, if the caller has any.
    for (std::size_t number = 0; number < pieces.size() && outcome.fault == nullptr; ++number)
      outcome = {run(pieces[number], turns[number]), static_cast<int>(number)};
    return true;
  }

 private:
  /// The one tile of a Map or a Reduce.
  struct Turn {
    const Kernel* kernel;
    Span<Grid> grids;  ///< Where the operands are.
    std::int64_t rows;
    std::int64_t columns;
    bool is_across;           ///< For a Reduce: whether it folds the rows together.
    Strip* strips = nullptr;  ///< As `grids`, but for those that are repeated in scratch space.
    Strip states = {};        ///< A row for each of its folds.
  };

  /// Places the next piece's results, and makes its tile. False if that is a task for a schedule.
  bool add(const Piece& piece, Turn& turn) {
    for (std::size_t i = 0; i < piece.inputs.size() + piece.outputs.size(); ++i) {
      if (index_of(piece, i) == Piece::unused) return false;
      const Dims& shape = values_[index_of(piece, i)].shape;
      if (shape.rank() > 2 || from_end(shape, 1) == 0 || from_end(shape, 2) == 0) return false;
    }
    if (piece.kind == OpKind::View) return add_view(piece);
    if (piece.kind == OpKind::Call) return piece.kernel->boxes != nullptr && place_results(piece);
    return piece.kind != OpKind::Forward && place_results(piece) && shape_tile(piece, turn) &&
           make_strips(piece, turn);
  }

  Fault run(const Piece& piece, const Turn& turn) {
    if (turn.kernel == nullptr) return piece.kind == OpKind::Call ? call(piece) : nullptr;
    for (std::size_t i = 0; i < piece.inputs.size(); ++i) {
      const Strip& strip = turn.strips[i];
      const auto size = static_cast<int>(size_of(piece, i));
      if (strip.advances == 0)
        copy_grid(size, turn.grids[i], {strip.data, max_bundle_bytes, size},
                  strip.row_bytes != 0 ? turn.rows : 1, max_bundle_bytes / size);
    }
    const Tile tile{.operands = turn.strips,
                    .rows = turn.rows,
                    .columns = turn.columns,
                    .states_gap = turn.states.row_bytes};
    if (piece.kind == OpKind::Map) return turn.kernel->map(tile);
    const Reduction& reduction = *turn.kernel->reduction;
    const Fault fault = (turn.is_across ? reduction.across : reduction.along)(tile, turn.states.data);
    const auto [results, folded] =
        turn.is_across ? std::pair{tile.columns, tile.rows} : std::pair{tile.rows, tile.columns};
    for (std::int64_t fold = 0; const int output : piece.outputs)
      reduction.finish(turn.states.data + fold++ * tile.states_gap, values_[output].data, results, folded);
    return fault;
  }

  /// The inputs are numbered first.
  static int index_of(const Piece& piece, std::size_t operand) {
    return operand < piece.inputs.size() ? piece.inputs[operand]
                                         : piece.outputs[operand - piece.inputs.size()];
  }

  std::int64_t size_of(const Piece& piece, std::size_t operand) const {
    return dtype_size(values_[index_of(piece, operand)].dtype);
  }

  /// The entry that is `back` from the end, where 1 is the last. Missing ones are 1.
  static std::int64_t from_end(const Dims& dims, int back) {
    return back > dims.rank() ? 1 : dims[dims.rank() - back];
  }

  /// Null once the job has taken more than stays in the cache.
  std::byte* take(std::int64_t bytes) { return (room_ -= bytes) < 0 ? nullptr : arena_.try_allocate(bytes); }

  bool add_view(const Piece& piece) {
    Value& view = values_[piece.outputs[0]];
    const Value& whole = values_[piece.inputs[0]];
    Layout layout{0, whole.strides};
    if (view.role == Role::Output ||
        !piece.def->view.restride({{&whole.shape, 1}, piece.parameters, piece.output}, layout))
      return false;
    view.data = whole.data + layout.offset * dtype_size(whole.dtype);
    view.strides = layout.strides;
    return true;
  }

  /// An output may be exactly an argument of its Map. Nothing else that is still to be used may overlap it.
  bool place_results(const Piece& piece) {
    const std::size_t earlier = output_count_;
    for (const int index : piece.outputs) {
      Value& result = values_[index];
      const std::int64_t count = result.shape.num_elements();
      if (count > elements_left_) return false;
      if (result.role == Role::Temporary) {
        result.strides = row_major_strides(result.shape);
        result.data = take(count * dtype_size(result.dtype));
        if (result.data == nullptr) return false;
        continue;
      }
      bool overlaps = may_overlap_itself(result);
      for (const Value* other : outputs_.first(output_count_)) overlaps |= shares_elements(result, *other);
      if (overlaps || (piece.kind == OpKind::Reduce && !is_row_major(result.shape, result.strides)))
        return false;
      outputs_[output_count_++] = &result;
    }
    for (std::size_t number = 0; number < output_count_; ++number) {
      for (const Value& output = *outputs_[number]; const int index : piece.inputs) {
        if (&values_[index] == &output || !shares_elements(output, values_[index])) continue;
        if (number < earlier || piece.kind != OpKind::Map || !coincide(output, values_[index])) return false;
      }
    }
    return true;
  }

  /// A Reduce's results are not among the operands of its kernel.
  Span<Grid> find_grids(const Piece& piece) {
    const Span<Grid> grids =
        arena_.make<Grid>(piece.inputs.size() + (piece.kind == OpKind::Map ? piece.outputs.size() : 0));
    for (std::size_t i = 0; i < grids.size(); ++i) {
      const Value& value = values_[index_of(piece, i)];
      const auto bytes = [&](int back) { return from_end(value.strides, back) * dtype_size(value.dtype); };
      grids[i] = {value.data, from_end(value.shape, 2) > 1 ? bytes(2) : 0,
                  from_end(value.shape, 1) > 1 ? bytes(1) : 0};
    }
    return grids;
  }

  /// It takes only the folds that a nest would make in one tile, and in the same direction: see Geometry.
  bool shape_tile(const Piece& piece, Turn& turn) {
    const bool folds = piece.kind == OpKind::Reduce;
    Dims domain;
    for (const int index : folds ? piece.inputs : piece.outputs.first(1))
      broadcast_into(domain, values_[index].shape);
    const AxisSet reduced =
        folds ? piece.def->reduce.axes({{&domain, 1}, piece.parameters}) << (2 - domain.rank()) : 0;
    bool folds_rows = contains(reduced, 0), folds_columns = contains(reduced, 1);
    std::int64_t rows = from_end(domain, 2), columns = from_end(domain, 1);
    elements_left_ -= rows * columns;
    if (elements_left_ < 0) return false;
    cycles_ += static_cast<double>(rows * columns * piece.kernel->cost) / typical_lanes;

    const Span<Grid> grids = find_grids(piece);
    bool is_one_row = folds_rows == folds_columns, has_dense_columns = true, may_collide = false;
    for (std::size_t i = 0; i < grids.size(); ++i) {
      is_one_row &= grids[i].row_bytes == columns * grids[i].column_bytes;
      has_dense_columns &= grids[i].row_bytes == 0 || grids[i].row_bytes == size_of(piece, i);
      may_collide |= __builtin_llabs(grids[i].row_bytes) + __builtin_llabs(grids[i].column_bytes) > 4000;
    }
    if (columns == 1 || (has_dense_columns && rows >= 128 && folds_columns && !folds_rows)) {
      for (Grid& grid : grids) grid = grid.transposed();
      std::swap(rows, columns);
      std::swap(folds_rows, folds_columns);
    } else if (is_one_row) {
      columns *= std::exchange(rows, 1);
    }
    turn = {piece.kernel, grids, rows, columns, folds && !folds_columns};
    if (!folds) return rows < 128 || columns >= 64;  // A nest joins many short rows.
    if (rows > 1 && folds_rows == folds_columns) return false;
    return turn.is_across ? rows <= (may_collide ? 8 : 64) && columns >= 5
                          : columns <= lone_tile && (rows < 5 || (columns >= 64 && !has_dense_columns));
  }

  static const Kernel* kernel_for(const Piece& piece, const Turn& turn) {
    std::uint64_t per_row = 0;
    for (std::size_t i = 0; i < piece.inputs.size(); ++i)
      per_row |= std::uint64_t{turn.grids[i].column_bytes == 0} << i;
    const Kernel* const tailored = turn.kernel->tailored[turn.is_across];
    const bool suits = tailored != nullptr && per_row == (tailored->per_row | tailored->uniform) &&
                       (tailored->width == 0 || tailored->width == turn.columns);
    return suits ? tailored : turn.kernel;
  }

  bool make_strips(const Piece& piece, Turn& turn) {
    const Kernel& kernel = *(turn.kernel = kernel_for(piece, turn));
    turn.strips = arena_.make<Strip>(turn.grids.size()).data();
    for (std::size_t i = 0; i < turn.grids.size(); ++i) {
      const auto [data, row_bytes, column_bytes] = turn.grids[i];
      const bool is_one_value = turn.columns == 1 || ((kernel.uniform | kernel.per_row) >> i & 1) != 0;
      const int step = is_one_value || column_bytes == size_of(piece, i) ? 1 : kernel.step_of(i);
      if (is_one_value || column_bytes == step * size_of(piece, i)) {
        turn.strips[i] = {data, row_bytes, step};
      } else if (column_bytes == 0) {
        turn.strips[i] = {take((row_bytes != 0 ? turn.rows : 1) * max_bundle_bytes),
                          row_bytes != 0 ? max_bundle_bytes : 0, 0};
      } else {
        return false;
      }
    }
    if (piece.kind == OpKind::Reduce) {
      const std::int64_t bytes = (turn.is_across ? turn.columns : turn.rows) * kernel.reduction->state_bytes;
      turn.states.row_bytes = round_up<std::int64_t>(bytes, max_bundle_bytes);
      turn.states.data = take(turn.states.row_bytes * std::ssize(piece.outputs));
    }
    return room_ >= 0;
  }

  Fault call(const Piece& piece) {
    const Span<RawView> views = arena_.make<RawView>(piece.inputs.size() + 1);
    for (std::size_t i = 0; i < views.size(); ++i) {
      const Value& value = values_[index_of(piece, i)];
      views[i] = {value.dtype, value.data, value.shape, value.strides};
    }
    return piece.kernel->call({views.first(piece.inputs.size()), views.back(), piece.parameters, 0, {}});
  }

  const Workspace<> memory_{WorkBlocks::block_bytes};
  Arena arena_{memory_.bytes()};
  Span<Value> values_;
  Span<const Value*> outputs_;  ///< The first `output_count_` are those of the pieces so far.
  std::size_t output_count_ = 0;
  double cycles_ = 0;
  std::int64_t room_ = 48 << 10;                ///< In bytes.
  std::int64_t elements_left_ = 8 * lone_tile;  ///< For all the kernels. More repay sharing each tile.
};

FUSEFLOW_API bool run_if_small(Span<Value> values, Span<const Piece> pieces, Outcome& outcome) {
  constexpr std::size_t most_pieces = 48;  // Their turns then fit in a block.
  return pieces.size() <= most_pieces && SmallJob(values).try_run(pieces, outcome);
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
