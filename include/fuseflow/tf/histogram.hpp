// Histograms of the rows of dense, ragged and sparse tensors, and the family SparseOps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/tf/sparse.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Sums the weights in an action's last input at their places, but for negative ones. With no weights each
/// counts 1, and in a binary output so do all together.
inline void add_weights(const ActionCall& action, const Int64s& places, const RawView& bins) {
  const RawView weights = action.dense(action.size() - 1);
  const std::int64_t count = weights.shape.num_elements();
  const bool is_binary = action.flag("binary_output");
  if (count != 0 && count != std::ssize(places))
    action.refuse("expected no weights or ", places.size(), ", but got ", count);
  visit_dtype(bins.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (Number<T> && sizeof(T) >= 4) {
      std::vector<Running<T>> totals(static_cast<std::size_t>(bins.shape.num_elements()));
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (places[i] >= 0)
          totals[places[i]] =
              is_binary ? 1
                        : wrapping_sum<Running<T>>(
                              totals[places[i]], static_cast<Running<T>>(count > 0 ? weights.as<T>()[i] : 1));
      }
      for (std::size_t bin = 0; bin < totals.size(); ++bin) bins.as<T>()[bin] = static_cast<T>(totals[bin]);
    } else {
      action.refuse("weights cannot be ", bins.dtype);
    }
  });
}

enum class RowForm : std::uint8_t { Dense, Ragged, Sparse };

/// A histogram of each row, or one of a vector. Values past the last bin are left out.
template <RowForm Form>
struct RowBincountOp : ActingOp {
  static constexpr std::string_view type = Form == RowForm::Dense    ? "DenseBincount"
                                           : Form == RowForm::Ragged ? "RaggedBincount"
                                                                     : "SparseBincount";
  static constexpr std::string_view signature = Form == RowForm::Dense    ? "#Tidx #Tidx T -> T"
                                                : Form == RowForm::Ragged ? "int64 #Tidx #Tidx T -> T"
                                                                          : "int64 #Tidx int64 #Tidx T -> T";
  static constexpr std::size_t values_input = Form == RowForm::Dense ? 0 : 1;

  /// Fills in the row of each value, and returns the extents of the result but the last.
  static Dims find_rows(const ActionCall& action, Int64s& rows) {
    const Dims given = action.shape(values_input);
    if constexpr (Form == RowForm::Dense) {
      if (given.rank() > 2) action.refuse("the values may have at most two axes, but have shape ", given);
      for (std::int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = given.rank() == 2 ? i / given[1] : 0;
      return part_of(given, 0, given.rank() - 1);
    } else if constexpr (Form == RowForm::Ragged) {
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
    Int64s places = action.integers(values_input), rows(places.size());
    Dims shape = find_rows(action, rows);
    const std::int64_t size = action.integer(action.size() - 2);
    if (size < 0) action.refuse("the size must be at least 0, but is ", size);
    shape.push_back(size);
    const RawView& bins = action.make(0, shape);
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i] < 0) action.refuse("a value is negative: ", places[i]);
      places[i] = places[i] < size ? rows[i] * size + places[i] : -1;
    }
    add_weights(action, places, bins);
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
    OpList<detail::SparseTensorOps, detail::RaggedOps, detail::RowBincountOp<detail::RowForm::Dense>,
           detail::RowBincountOp<detail::RowForm::Ragged>, detail::RowBincountOp<detail::RowForm::Sparse>,
           detail::HistogramFixedWidthOp>;

/// How often each value from 0 to before `size` appears in a vector, or in each row of a matrix, as T's.
template <class T = std::int32_t, detail::IndexTensor X, detail::Integers Size>
auto dense_bincount(const X& values, const Size& size, BincountOptions options = {}) {
  using namespace detail;
  return typed<T, SameRank<X>>(wire<RowBincountOp<RowForm::Dense>>(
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
