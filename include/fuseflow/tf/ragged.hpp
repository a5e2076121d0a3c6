// Ops on ragged tensors. One is a tensor of values, and for each ragged axis the splits where its rows start.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/tf/action.hpp"
#include "fuseflow/tf/range.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// An input of splits, which must rise from 0 to `count`.
inline Int64s row_splits(const ActionCall& action, std::size_t input, std::int64_t count) {
  Int64s splits = action.integers(input, {dyn});
  if (splits.empty() || splits.front() != 0 || splits.back() != count ||
      !std::is_sorted(splits.begin(), splits.end()))
    action.refuse("the splits in input ", input, " must rise from 0 to ", count);
  return splits;
}

/// The rows of an input, which must have some axis.
inline std::int64_t rows_in(const ActionCall& action, std::size_t input) {
  if (action.shape(input).rank() == 0) action.refuse("input ", input, " needs at least one axis");
  return action.shape(input)[0];
}

/// The splits in the first inputs, outermost first, of the values in input `depth`.
inline std::vector<Int64s> nested_splits(const ActionCall& action, std::size_t depth) {
  std::vector<Int64s> all(depth);
  std::int64_t count = rows_in(action, depth);
  for (std::size_t level = depth; level-- > 0;)
    count = std::ssize(all[level] = row_splits(action, level, count)) - 1;
  return all;
}

/// A range for each row. Its operands are vectors of one length, or scalars.
struct RaggedRangeOp : ActingOp {
  static constexpr std::string_view type = "RaggedRange";
  static constexpr std::string_view signature = "T T T -> rt_nested_splits:#Tsplits=int64 rt_dense_values:T";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{dyn}; }

  static void act(const ActionCall& action) {
    visit_dtype(action.dtype(0), [&]<class T>(std::type_identity<T>) {
      if constexpr (Real<Widened<T>> || std::is_same_v<T, std::int32_t> || std::is_same_v<T, std::int64_t>) {
        fill_rows<T>(action);
      } else {
        action.refuse("a range cannot be of ", dtype_of<T>);
      }
    });
  }

  /// Each value is the one before it plus the delta, as in TensorFlow.
  template <class T>
  static void fill_rows(const ActionCall& action) {
    Dims rows;
    for (std::size_t input = 0; input < 3; ++input) {
      if (action.shape(input).rank() > 0)
        rows = action.shape(input, ranked(rows.rank() > 0 ? rows : Dims::unknown(), 1));
    }
    const Span<const T> operands[] = {action.elements<T>(0), action.elements<T>(1), action.elements<T>(2)};
    const auto at = [&](int input, std::int64_t row) -> Widened<T> {
      return operands[input][operands[input].size() == 1 ? 0 : row];
    };
    Int64s splits{0};
    for (std::int64_t row = 0; row < rows.num_elements(); ++row) {
      const Widened<T> start = at(0, row), limit = at(1, row), delta = at(2, row);
      if (delta == 0) action.refuse("a delta is 0");
      const bool is_empty = delta > 0 ? start > limit : start < limit;
      splits.push_back(extent_sum(splits.back(), is_empty ? 0 : RangeLengthOp::length(start, limit, delta)));
      if (!fits<std::int32_t>(splits.back())) action.refuse("the ranges are too long, or not finite");
    }
    action.yield(0, splits);
    T* const values = action.make(1, {splits.back()}).template as<T>();
    for (std::int64_t row = 0; row < rows.num_elements(); ++row) {
      for (std::int64_t i = splits[row]; i < splits[row + 1]; ++i)
        values[i] = static_cast<T>(i == splits[row] ? at(0, row)
                                                    : wrapping_sum<Widened<T>>(values[i - 1], at(2, row)));
    }
  }
};

/// Pads or cuts each ragged axis to one extent. Each has splits, or else the row of each of its entries.
struct RaggedTensorToTensorOp : ActingOp {
  static constexpr std::string_view type = "RaggedTensorToTensor";
  static constexpr std::string_view signature = "#Tshape T T #Tindex*num_row_partition_tensors -> T";

  /// The splits of each ragged axis, outermost first.
  static std::vector<Int64s> splits_of(const ActionCall& action) {
    const Span<const AttrValue> kinds =
        list_attr(action.node, "row_partition_types", AttrValue::Kind::String);
    const std::size_t first = !kinds.empty() && kinds[0].as_string() == "FIRST_DIM_SIZE" ? 1 : 0;
    if (kinds.size() + 3 != action.size() || kinds.size() == first)
      action.refuse("each partition needs a type, and one must be of rows");
    std::vector<Int64s> all;
    std::int64_t rows = first > 0 ? action.integer(3) : dyn;
    for (std::size_t kind = first; kind < kinds.size(); ++kind) {
      const bool is_splits = kinds[kind].as_string() == "ROW_SPLITS";
      if (!is_splits && kinds[kind].as_string() != "VALUE_ROWIDS")
        action.refuse("no partition is of type '", kinds[kind].as_string(), "'");
      const Int64s given = action.integers(3 + kind, {dyn});
      all.push_back(is_splits ? row_splits(action, 3 + kind, given.empty() ? 0 : given.back())
                              : splits_of_rows(action, given, rows));
      if (rows != dyn && std::ssize(all.back()) != rows + 1)
        action.refuse("expected a partition of ", rows, " rows");
      rows = all.back().back();
    }
    if (rows != rows_in(action, 1))
      action.refuse("the partitions have ", rows, " entries, but there are ", rows_in(action, 1), " values");
    return all;
  }

  static Int64s splits_of_rows(const ActionCall& action, const Int64s& row_of, std::int64_t rows) {
    const bool is_inside = row_of.empty() || (row_of.front() >= 0 && row_of.back() < rows);
    if (rows < 0 || !is_inside || !std::is_sorted(row_of.begin(), row_of.end()))
      action.refuse("the rows must be sorted, and below ", rows);
    action.allow(rows, sizeof rows);
    Int64s splits(static_cast<std::size_t>(rows) + 1);
    for (const std::int64_t row : row_of) ++splits[row + 1];
    for (std::size_t row = 1; row < splits.size(); ++row) splits[row] += splits[row - 1];
    return splits;
  }

  /// The extents that input 0 asks for, and elsewhere the least that hold everything.
  static Dims result_shape(const ActionCall& action, const std::vector<Int64s>& splits, const Dims& entry) {
    if (std::ssize(splits) + entry.rank() >= max_rank) action.refuse("the result would have too many axes");
    Dims shape{std::ssize(splits[0]) - 1};
    for (const Int64s& level : splits) {
      std::int64_t longest = 0;
      for (std::size_t row = 1; row < level.size(); ++row)
        longest = greater_of(longest, level[row] - level[row - 1]);
      shape.push_back(longest);
    }
    shape = joined_shape(shape, entry).shape;
    const Int64s wanted = action.shape(0).rank() > 0 ? action.integers(0, {shape.rank()}) : Int64s();
    for (int axis = 0; axis < std::ssize(wanted); ++axis) {
      if (wanted[axis] < dyn || (axis > std::ssize(splits) && !may_equal(wanted[axis], shape[axis])))
        action.refuse("values of shape ", action.shape(1), " cannot give shape ", Dims(wanted));
      if (wanted[axis] != dyn) shape[axis] = wanted[axis];
    }
    return shape;
  }

  static void act(const ActionCall& action) {
    const std::vector<Int64s> splits = splits_of(action);
    const RawView values = action.dense(1);
    const Dims entry = without_axes(values.shape, 1);
    RawView filler = action.dense(2);
    if (Dims both = entry; !broadcast_into(both, filler.shape) || both != entry)
      action.refuse("a default of shape ", filler.shape, " does not broadcast to ", entry);
    const RawView& result = action.make(0, result_shape(action, splits, entry));
    if (result.shape.num_elements() == 0) return;
    copy_elements({filler.dtype, filler.data, result.shape, broadcast_strides(filler, result.shape.rank())},
                  result);

    Int64s places;  // Of each entry of an axis among those of the result, or -1 if it is cut off.
    for (std::int64_t row = 0; row + 1 < std::ssize(splits[0]); ++row)
      places.push_back(row < result.shape[0] ? row : -1);
    for (int axis = 1; const Int64s& level : splits) {
      const std::int64_t extent = result.shape[axis++];
      Int64s inner;
      for (std::size_t row = 0; row < places.size(); ++row) {
        for (std::int64_t i = 0; i < level[row + 1] - level[row]; ++i)
          inner.push_back(places[row] >= 0 && i < extent ? places[row] * extent + i : -1);
      }
      places = std::move(inner);
    }
    const std::int64_t bytes = bytes_from(values, 1);
    for (std::int64_t i = 0; i < std::ssize(places); ++i) {
      if (places[i] >= 0) move_bytes(result.data + places[i] * bytes, values.data + i * bytes, bytes);
    }
    action.keep_text_of(0);
  }
};

struct RaggedTensorToSparseOp : ActingOp {
  static constexpr std::string_view type = "RaggedTensorToSparse";
  static constexpr std::string_view signature =
      "#Tsplits*RAGGED_RANK T -> sparse_indices:int64 sparse_values:T sparse_dense_shape:int64";
  static constexpr Inferred shape(const OpArguments& args) {
    return Dims::filled(args.output == 0 ? 2 : 1, dyn);
  }

  static void act(const ActionCall& action) {
    const std::vector<Int64s> splits = nested_splits(action, action.size() - 1);
    const RawView values = action.dense(action.size() - 1);
    const Dims entry = without_axes(values.shape, 1);
    if (std::ssize(splits) + entry.rank() >= max_rank) action.refuse("the result would have too many axes");
    Int64s extents{std::ssize(splits[0]) - 1};
    std::vector<Dims> coordinates(static_cast<std::size_t>(extents[0]));
    for (std::int64_t row = 0; Dims & place : coordinates) place = {row++};
    const auto add_axis = [&](std::int64_t least, const auto& length_of_row) {
      std::vector<Dims> inner;
      extents.push_back(least);
      for (std::size_t row = 0; row < coordinates.size(); ++row) {
        extents.back() = greater_of(extents.back(), length_of_row(row));
        action.allow(std::ssize(inner) + length_of_row(row), sizeof(Dims));
        for (std::int64_t i = 0; i < length_of_row(row); ++i)
          inner.emplace_back(coordinates[row]).push_back(i);
      }
      coordinates = std::move(inner);
    };
    for (const Int64s& level : splits)
      add_axis(0, [&](std::size_t row) { return level[row + 1] - level[row]; });
    for (const std::int64_t extent : entry) add_axis(extent, [&](std::size_t /*row*/) { return extent; });
    auto* next = action.make(0, {std::ssize(coordinates), std::ssize(extents)}).as<std::int64_t>();
    for (const Dims& place : coordinates) next = std::copy(place.begin(), place.end(), next);
    action.call.output(1) =
        action.call.memory.copy(action.node, {values.dtype, values.data, {values.shape.num_elements()}, {1}});
    action.yield(2, extents);
  }
};

/// The rows at some indices. Each of their axes but the first becomes a ragged axis with rows of one length.
struct RaggedGatherOp : ActingOp {
  static constexpr std::string_view type = "RaggedGather";
  static constexpr std::string_view signature =
      "#Tsplits*PARAMS_RAGGED_RANK Tvalues #Tindices -> output_nested_splits:#Tsplits*OUTPUT_RAGGED_RANK "
      "output_dense_values:Tvalues";

  static void act(const ActionCall& action) {
    const std::size_t depth = action.size() - 2;
    const std::vector<Int64s> splits = nested_splits(action, depth);
    const Dims axes = action.shape(depth + 1);
    if (axes.rank() == 0 || depth + axes.rank() != action.node.outputs.size())
      action.refuse("indices of shape ", axes, " do not give ", action.node.outputs.size() - 1,
                    " ragged axes");
    Int64s picks = action.integers(depth + 1);
    for (const std::int64_t pick : picks) {
      if (pick < 0 || pick + 1 >= std::ssize(splits[0]))
        action.refuse("index ", pick, " is not in [0, ", splits[0].size() - 1, ")");
    }
    std::size_t output = 0;
    for (int axis = 1; axis < axes.rank(); ++axis) {
      action.allow(count_of(axes, 0, axis), sizeof(std::int64_t));
      Int64s ends;
      for (std::int64_t row = 0; row <= count_of(axes, 0, axis); ++row) ends.push_back(row * axes[axis]);
      action.yield(output++, ends);
    }
    for (const Int64s& level : splits) {
      Int64s ends{0}, inner;
      for (const std::int64_t pick : picks) {
        action.allow(ends.emplace_back(ends.back() + level[pick + 1] - level[pick]), sizeof pick);
        for (std::int64_t i = level[pick]; i < level[pick + 1]; ++i) inner.push_back(i);
      }
      action.yield(output++, ends);
      picks = std::move(inner);
    }
    action.yield_rows(output, depth, picks);
  }
};

using RaggedOps = OpList<RaggedRangeOp, RaggedTensorToTensorOp, RaggedTensorToSparseOp, RaggedGatherOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// A `range` for each entry of the arguments, which are vectors of one length, scalars or numbers. It gives a
/// tuple of the int64 splits where the ranges start and end, and all their values.
template <detail::Operand Starts, detail::Operand Limits, detail::Operand Deltas = int>
auto ragged_range(const Starts& starts, const Limits& limits, const Deltas& deltas = 1,
                  OpOptions options = {}) {
  using namespace detail;
  using T = decltype(range_type<Starts, Limits, Deltas>());
  const AnyTensor splits = wire<RaggedRangeOp>(as_tensors<T>(starts, limits, deltas), {}, {options.name, {}});
  return std::tuple{typed<std::int64_t, Shape<dyn>>(splits), typed<T, Shape<dyn>>(sibling(splits, 1))};
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
