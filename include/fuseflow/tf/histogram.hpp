// Histograms of the rows of dense, ragged and sparse tensors, and the family SparseOps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/ops/bincount.hpp"
#include "fuseflow/tf/sparse.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// As DenseBincountOp, for the rows of a ragged or a sparse tensor.
template <bool IsRagged>
struct RowBincountOp : ActingOp {
  static constexpr std::string_view type = IsRagged ? "RaggedBincount" : "SparseBincount";
  static constexpr std::string_view signature =
      IsRagged ? "int64 #Tidx #Tidx T -> T" : "int64 #Tidx int64 #Tidx T -> T";

  /// Fills in the row of each value, and returns the extents of the result but the last.
  static Dims find_rows(const ActionCall& action, Int64s& rows) {
    if constexpr (IsRagged) {
      const Int64s splits = row_splits(action, 0, std::ssize(rows));
      for (std::size_t row = 1; row < splits.size(); ++row)
        std::fill(rows.begin() + splits[row - 1], rows.begin() + splits[row], row - 1);
      return {std::ssize(splits) - 1};
    } else {
      const SparseInput input(action, 0, 1, 2);
      for (std::int64_t i = 0; i < input.count && input.shape.rank() > 1; ++i) rows[i] = input.at(i, 0);
      return input.shape.rank() > 1 ? Dims{input.shape[0]} : Dims{};
    }
  }

  static void act(const ActionCall& action) {
    Int64s rows(static_cast<std::size_t>(action.shape(1).num_elements()));
    Dims shape = find_rows(action, rows);
    const std::int64_t size = action.integer(action.size() - 2);
    if (size < 0) action.refuse("the size must be at least 0, but is ", size);
    shape.push_back(size);
    const Fault fault =
        count_in_rows(action.dense(1), action.dense(action.size() - 1), action.flag("binary_output"),
                      action.make(0, shape), [&](std::int64_t position) { return rows[position]; });
    if (fault != nullptr) action.refuse(fault);
  }
};

/// Counts values in bins of one width. Those outside the range go to the first or the last.
struct HistogramFixedWidthOp : ActingOp {
  static constexpr std::string_view type = "HistogramFixedWidth";
  static constexpr std::string_view signature = "T T int32 -> #dtype=int32";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{dyn}; }

  static void act(const ActionCall& action) {
    const std::vector<double> range = action.numbers<double>(1, {2});
    const std::int64_t bins = action.integer(2);
    if (bins < 1 || !(range[0] < range[1]) || !is_finite_number(range[1] - range[0]))
      action.refuse("it needs at least one bin, and a finite range that rises");
    action.allow(bins, sizeof bins);
    // TensorFlow subtracts in the values' own dtype, which decides the bin of a value at an edge.
    const bool is_single = action.dtype(0) == DType::Float32;
    const auto from_start = [&](double value) {
      const auto single = static_cast<double>(static_cast<float>(value) - static_cast<float>(range[0]));
      return is_single && is_finite_number(single) ? single : value - range[0];
    };
    const double width = range[1] / static_cast<double>(bins) - range[0] / static_cast<double>(bins);
    Int64s counts(static_cast<std::size_t>(bins));
    for (const double value : action.numbers<double>(0)) {
      if (is_not_a_number(value)) action.refuse("a value is NaN");
      const double place = value > range[0] ? from_start(value) / width : 0;
      ++counts[place < static_cast<double>(bins) ? static_cast<std::size_t>(place) : counts.size() - 1];
    }
    action.yield(0, counts);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct BincountOptions {
  std::string_view name = {};
  bool binary_output = false;  ///< Whether to give 1 for a value that appears, however often.
};

inline namespace FUSEFLOW_ISA {

/// Ops on sparse and ragged tensors, and histograms of rows.
using SparseOps =
    OpList<detail::SparseTensorOps, detail::RaggedOps, detail::DenseBincountOp, detail::RowBincountOp<true>,
           detail::RowBincountOp<false>, detail::HistogramFixedWidthOp>;

/// How often each value from 0 to before `size` appears in a vector, or in each row of a matrix, as T's.
template <class T = std::int32_t, detail::IndexTensor X, detail::Integers Size>
auto dense_bincount(const X& values, const Size& size, BincountOptions options = {}) {
  using namespace detail;
  return typed<T, SameRank<X>>(wire<DenseBincountOp>(
      {values, scalar_in<dtype_t<X>>(values, size), tensor_in<T>(values, std::vector<T>())},
      {{"binary_output", options.binary_output}}, {options.name, {}}));
}

/// The int32 counts of the values in `bins` equal parts of the range from `low` to `high`. Values outside it
/// count in the first or the last.
template <detail::GraphTensor X, detail::Integers Bins = int>
auto histogram_fixed_width(const X& values, dtype_t<X> low, dtype_t<X> high, const Bins& bins = 100,
                           OpOptions options = {}) {
  using namespace detail;
  return typed<std::int32_t, Shape<dyn>>(wire<HistogramFixedWidthOp>(
      {values, tensor_in<dtype_t<X>>(values, std::vector{low, high}), scalar_in<std::int32_t>(values, bins)},
      {}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
