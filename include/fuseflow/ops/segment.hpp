// Reductions into a given number of segments.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>
#include <utility>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/kernel/lender.hpp"
#include "fuseflow/ops/combine.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// How an op that adds its lines into bins takes a few at a time. Sums of integers are exact, so they are
/// made in the result itself, and sums of reals in doubles beside it.
inline Linewise binning(const Call& call, bool has_lines, AxisSet operands) {
  const bool is_exact = is_integer(call.output.dtype);
  return {.applies = has_lines,
          .operands = operands,
          .accumulates = true,
          .carried_bytes = is_exact ? 0 : dense_bytes(DType::Float64, call.output.shape)};
}

/// Runs `add_up(bins)` for such an op.
template <class T>
Fault add_to_bins(const Call& call, const auto& add_up) {
  const std::int64_t count = call.output.shape.num_elements();
  auto* const bins = reinterpret_cast<Running<T>*>(Integer<T> ? call.output.data : call.carried);
  if (call.first_line == 0) std::fill_n(bins, count, 0);
  const Fault fault = add_up(bins);
  for (std::int64_t i = 0; !Integer<T> && call.is_last && i < count; ++i)
    call.output.as<T>()[i] = static_cast<T>(bins[i]);
  return fault;
}

template <class Total, class T>
FUSEFLOW_INLINE void add_row(Total* __restrict totals, const T* __restrict row, std::int64_t width) {
  FUSEFLOW_UNROLL(4)
  for (std::int64_t column = 0; column < width; ++column)
    totals[column] = wrapping_sum<Total>(totals[column], static_cast<Total>(row[column]));
}

/// Returns how many rows it added before an id that is out of range.
template <int Width, class Total, class T>
std::int64_t add_short_rows(Total* totals, std::int64_t segments, const std::int32_t* ids, const T* rows,
                            std::int64_t count) {
  FUSEFLOW_UNROLL(4)
  for (std::int64_t i = 0; i < count; ++i) {
    if (static_cast<std::uint64_t>(ids[i]) >= static_cast<std::uint64_t>(segments)) return i;
    add_row(totals + std::int64_t{ids[i]} * Width, rows + i * Width, Width);
  }
  return count;
}

enum class Segments : std::uint8_t { Sum, Mean, SqrtN, Prod, Min, Max };

/// Folds the rows of its first operand by the ids in its second. Rows with a negative id are left out.
template <Segments How>
struct UnsortedSegmentOp : DenseOp {
  static constexpr std::array<std::string_view, 6> types{"UnsortedSegmentSum", "SegmentMean",
                                                         "SegmentSqrtN",       "UnsortedSegmentProd",
                                                         "UnsortedSegmentMin", "UnsortedSegmentMax"};
  static constexpr std::string_view type = types[static_cast<int>(How)];
  static constexpr std::string_view signature = "T #Tindices #Tnumsegments -> T";
  static constexpr std::array parameters{scalar_input("num_segments")};
  static constexpr Combine combine = How == Segments::Prod  ? Combine::Mul
                                     : How == Segments::Min ? Combine::Min
                                     : How == Segments::Max ? Combine::Max
                                                            : Combine::Add;

  /// An empty segment gets an end of the dtype's own range.
  static constexpr bool widens = How != Segments::Min && How != Segments::Max;

  template <class T>
  static constexpr bool accepts = How == Segments::SqrtN ? Real<T> : can_combine<combine, T>;

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.parameters[0].has_rank() && args.parameters[0][0] < 0)
      return "the number of segments is negative";
    if (!all_known(args.inputs)) return Dims::unknown();
    if (!args.inputs[1].is_compatible_with(part_of(args.inputs[0], 0, args.inputs[1].rank())))
      return "the data's shape must start with that of the segment ids";
    return joined_shape({value_or_dyn(args.parameters[0])}, part_of(args.inputs[0], args.inputs[1].rank()));
  }

  template <class T>
  static constexpr T start() {
    if constexpr (widens) {
      return T(How == Segments::Prod ? 1 : 0);
    } else if constexpr (Narrow<T>) {
      return T(How == Segments::Min ? T::largest : -T::largest);
    } else {
      return How == Segments::Min ? (std::numeric_limits<T>::max)() : std::numeric_limits<T>::lowest();
    }
  }

  /// `empty` is the result of a segment that has no rows.
  template <class T>
  static Fault fold(const Call& call, T empty) {
    const std::int64_t segments = call.output.shape[0];
    const std::int64_t width = count_of(call.output.shape, 1);
    const std::int64_t ids = call.inputs[1].shape.num_elements();
    // Only the segments that have rows get a total, in the order that they are met.
    ScratchVector<Running<T>> totals(static_cast<std::size_t>(lesser(segments, ids) * width));
    ScratchVector<Running<T>> row(static_cast<std::size_t>(width));
    ScratchVector<std::int64_t> counts(static_cast<std::size_t>(segments));
    ScratchVector<Running<T>*> total_of(counts.size());
    Running<T>* unused = totals.data();
    for (std::int64_t i = 0; i < ids; ++i) {
      const std::int64_t id = integer_at(call.inputs[1], i);
      if (id >= segments) return out_of_range(call, id, segments);
      if (id < 0) continue;
      const bool is_first = counts[static_cast<std::size_t>(id)]++ == 0;
      Running<T>*& total = total_of[static_cast<std::size_t>(id)];
      if (is_first) total = std::exchange(unused, unused + width);
      std::copy_n(call.inputs[0].as<T>() + i * width, width, is_first ? total : row.data());
      if (!is_first) combine_into<combine>(total, row.data(), width);
    }
    std::fill_n(call.output.as<T>(), segments * width, empty);
    for (std::size_t id = 0; id < counts.size(); ++id) {
      const std::int64_t count = counts[id];
      for (std::size_t column = 0; count > 0 && column < row.size(); ++column) {
        Running<T> total = total_of[id][column];
        if constexpr (How == Segments::SqrtN) total /= std::sqrt(static_cast<double>(count));
        if constexpr (How == Segments::Mean && Integer<T>) total = static_cast<T>(total / count);
        if constexpr (How == Segments::Mean && !Integer<T>) total /= static_cast<double>(count);
        call.output.as<T>()[id * row.size() + column] = static_cast<T>(total);
      }
    }
    return nullptr;
  }

  static constexpr const char* fault = index_fault;
  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code = How != Segments::Sum ? "" : R"(
    const I width = out.count(1);
    const i64 id = y[i / width];
    if (id >= out.shape[0]) fail();
    if (id >= 0 && id < out.shape[0]) add_atomically(&out[I(id) * width + i % width], x[i]);)";

  /// Where most segments are empty, a total for each would take more memory than the rows do.
  static Linewise linewise(const Call& call) {
    const DType dtype = call.output.dtype;
    const bool is_full = call.output.shape.num_elements() <= call.inputs[0].shape.num_elements();
    const bool has_bins =
        is_integer(dtype) || (is_full && (dtype == DType::Float32 || dtype == DType::Float64));
    return How == Segments::Sum && has_bins ? binning(call, call.inputs[1].shape.rank() > 0, 0b11)
                                            : Linewise{};
  }

  /// Adds each row to the totals of its segment.
  template <class Total, class T>
  static Fault add_up(const Call& call, Total* totals, const T* rows) {
    const std::int64_t segments = call.output.shape[0];
    const std::int64_t width = count_of(call.output.shape, 1);
    const RawView& ids = call.inputs[1];
    const std::int64_t count = ids.shape.num_elements();
    auto add_short = ids.dtype == DType::Int32 && width == 1 ? &add_short_rows<1, Total, T> : nullptr;
    if constexpr (Real<T>) {
      constexpr decltype(add_short) by_width[] = {add_short_rows<2, Total, T>, add_short_rows<3, Total, T>,
                                                  add_short_rows<4, Total, T>};
      if (ids.dtype == DType::Int32 && width >= 2 && width <= 4) add_short = by_width[width - 2];
    }
    for (std::int64_t i = 0; i < count; ++i) {
      if (add_short != nullptr)
        i += add_short(totals, segments, ids.as<std::int32_t>() + i, rows + i * width, count - 1 - i);
      const std::int64_t id = integer_at(ids, i);
      if (id >= segments) return out_of_range(call, id, segments);
      if (id >= 0) add_row(totals + id * width, rows + i * width, width);
    }
    return nullptr;
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    if constexpr (How == Segments::Sum && Number<T>) {
      if (Integer<T> || call.carried != nullptr)
        return add_to_bins<T>(call, [&](auto* bins) { return add_up(call, bins, call.inputs[0].as<T>()); });
    }
    return fold(call, start<T>());
  }

  /// The gradient of the rows `x` that have these ids. `count` is the argument for the number of segments.
  static constexpr auto gradient_of_rows(auto& op, auto dy, [[maybe_unused]] auto y, [[maybe_unused]] auto x,
                                         auto ids, const auto& count) {
    // A row of zeros in front serves the negative ids.
    const auto spread = [&](auto rows) {
      const auto padded = concat(std::tuple{reduce_sum(zeros_like(rows), axes<0>, keepdims), rows}, axes<0>);
      return gather(padded, maximum(ids + 1, 0));
    };
    [[maybe_unused]] const auto total = [&](auto rows) {
      return spread(emit_op<UnsortedSegmentOp<Segments::Sum>>(op, std::tuple(count), rows, ids));
    };
    if constexpr (How == Segments::Prod) {
      const auto product = [&](auto rows) {
        return spread(emit_op<UnsortedSegmentOp>(op, std::tuple(count), rows, ids));
      };
      return spread(dy) * product_of_others(x, total, product);
    } else if constexpr (How == Segments::Min || How == Segments::Max) {
      const auto ties = where(equal(x, spread(y)), ones_like(x), 0);
      const auto shares = total(ties);
      return where(shares > 0, ties * spread(dy) / shares, 0);
    } else if constexpr (How == Segments::Mean) {
      return spread(dy) / total(ones_like(x));
    } else if constexpr (How == Segments::SqrtN) {
      return spread(dy) * rsqrt(total(ones_like(x)));
    } else {
      return spread(dy);
    }
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x, auto ids) {
    return std::tuple{gradient_of_rows(op, dy, y, x, ids, std::get<0>(op.parameters())), NoGradient{}};
  }
};

template <Segments How, class X, class Ids, class Count>
constexpr auto unsorted_segments(OpOptions options, const X& data, const Ids& ids, const Count& count) {
  check_indices<Ids>();
  return record<UnsortedSegmentOp<How>>({options.name, {}}, std::tuple(amount(count)), data, ids);
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `count` rows, of which row `i` is the sum of the rows of `data` whose id is `i`. The ids may have any
/// order and shape, and negative ones are left out.
constexpr auto unsorted_segment_sum(const Symbolic auto& data, const Symbolic auto& ids,
                                    const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Sum>(options, data, ids, count);
}

/// The same as `unsorted_segment_sum`, for products.
constexpr auto unsorted_segment_prod(const Symbolic auto& data, const Symbolic auto& ids,
                                     const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Prod>(options, data, ids, count);
}

/// The same as `unsorted_segment_sum`, for minima. That of an empty segment is the highest finite value.
constexpr auto unsorted_segment_min(const Symbolic auto& data, const Symbolic auto& ids,
                                    const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Min>(options, data, ids, count);
}

/// The same as `unsorted_segment_sum`, for maxima. That of an empty segment is the lowest finite value.
constexpr auto unsorted_segment_max(const Symbolic auto& data, const Symbolic auto& ids,
                                    const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Max>(options, data, ids, count);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
