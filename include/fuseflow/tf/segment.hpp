// Reductions over sorted segments, whose number depends on the ids.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/ops/segment.hpp"
#include "fuseflow/tf/scatter.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <Segments How>
struct SortedRowsOp : UnsortedSegmentOp<How> {
  static constexpr Inferred shape(const OpArguments& args) {
    return may_have_rank(args.inputs[1], 1) ? UnsortedSegmentOp<How>::shape(args)
                                            : "the segment ids must be a vector";
  }

  static constexpr std::string_view device_code = {};

  static Linewise linewise(const Call& /*call*/) { return {}; }

  template <class T, class...>
  static Fault run(const Call& call) {
    if constexpr (How == Segments::Mean && Integer<T>) {
      return integer_means<T>(call);
    } else {
      const Fault fault = UnsortedSegmentOp<How>::fold(call, T(How == Segments::Prod ? 1 : 0));
      if constexpr ((How == Segments::Mean || How == Segments::SqrtN) && std::is_same_v<T, double>) {
        if (fault == nullptr) redo_overflows(call);
      }
      return fault;
    }
  }

 private:
  /// Calls `visit(rows, count, results)` for each segment that has rows.
  template <class T>
  static Fault for_each_segment(const Call& call, const auto& visit) {
    const std::int64_t width = count_of(call.output.shape, 1);
    const RawView& ids = call.inputs[1];
    for (std::int64_t first = 0, last = 0; first < ids.shape[0]; first = last) {
      const std::int64_t id = integer_at(ids, first);
      if (id < 0 || id >= call.output.shape[0]) return out_of_range(call, id, call.output.shape[0]);
      while (last < ids.shape[0] && integer_at(ids, last) == id) ++last;
      visit(call.inputs[0].as<T>() + first * width, last - first,
            Span<T>(call.output.as<T>() + id * width, static_cast<std::size_t>(width)));
    }
    return nullptr;
  }

  template <class T>
  static Fault integer_means(const Call& call) {
    std::vector<std::conditional_t<sizeof(T) == 8, __int128_t, std::int64_t>> totals;
    clear(call.output);
    return for_each_segment<T>(call, [&](const T* next, std::int64_t count, Span<T> means) {
      totals.assign(means.size(), 0);
      for (std::int64_t row = 0; row < count; ++row) {
        for (auto& total : totals) total += *next++;
      }
      for (std::size_t i = 0; i < means.size(); ++i) means[i] = static_cast<T>(totals[i] / count);
    });
  }

  static void redo_overflows(const Call& call) {
    for_each_segment<double>(call, [](const double* rows, std::int64_t count, Span<double> results) {
      const auto size = static_cast<double>(count);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (headroom<double>(results[i]) >= 0) continue;
        ScaledSum sum;
        for (std::int64_t row = 0; row < count; ++row) sum.add(rows[row * results.size() + i]);
        results[i] = sum.over(How == Segments::Mean ? size : std::sqrt(size));
      }
    });
  }
};

template <Segments How, bool Sparse = false>
struct SegmentOp : ExpandedOp {
  static constexpr std::array<std::string_view, 6> types{"SparseSegmentSum",   "SparseSegmentMean",
                                                         "SparseSegmentSqrtN", "SparseSegmentProd",
                                                         "SparseSegmentMin",   "SparseSegmentMax"};
  static constexpr std::string_view type =
      types[static_cast<int>(How)].substr(Sparse ? 0 : sizeof "Sparse" - 1);
  static constexpr std::string_view signature = Sparse ? "T #Tidx #Tsegmentids -> T" : "T #Tindices -> T";

  template <class T>
  static constexpr bool accepts =
      Sparse && How != Segments::Sum ? Real<T> : UnsortedSegmentOp<How>::template accepts<T>;

  template <class T>
  static void expand(Parts<T>& parts) {
    const AnyTensor ids = parts.any(Sparse ? 2 : 1);
    const AnyTensor rows = Sparse ? wire<GatherOp>({parts[0], parts.any(1)}) : parts.any(0);
    parts.yield(wire<SortedRowsOp<How>, T>({rows, ids, wire<IndexBoundOp>({ids}, {{"is_sorted", true}})}));
  }

  static auto gradient(auto& op, auto dy, auto y, auto x, auto ids)
    requires(!Sparse)
  {
    return std::tuple{UnsortedSegmentOp<How>::gradient_of_rows(op, dy, y, x, ids, op.extent(y, 0)),
                      NoGradient{}};
  }

  static auto gradient(auto& op, auto dy, auto y, auto x, auto indices, auto ids) {
    const auto rows =
        UnsortedSegmentOp<How>::gradient_of_rows(op, dy, y, gather(x, indices), ids, op.extent(y, 0));
    return std::tuple{op.added_rows(rows, indices, x), NoGradient{}, NoGradient{}};
  }
};

template <Segments How, class X, class... Indices>
auto segments(OpOptions options, const X& data, const Indices&... indices) {
  using S = CertainShape<UnsortedSegmentOp<How>, Given<Dims>, X, Tensor<std::int32_t, Shape<dyn>>>;
  return typed<dtype_t<X>, S>(
      wire<SegmentOp<How, sizeof...(Indices) == 2>, dtype_t<X>>({data, indices...}, {}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Row `i` is the sum of the rows of `data` whose entry of the sorted vector `ids` is `i`, or 0 if there are
/// none.
auto segment_sum(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                 OpOptions options = {}) {
  return detail::segments<detail::Segments::Sum>(options, data, ids);
}

/// The same as `segment_sum`, for means.
auto segment_mean(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                  OpOptions options = {}) {
  return detail::segments<detail::Segments::Mean>(options, data, ids);
}

/// The same as `segment_sum`, for products. An empty segment gives 1.
auto segment_prod(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                  OpOptions options = {}) {
  return detail::segments<detail::Segments::Prod>(options, data, ids);
}

/// The same as `segment_sum`, for minima.
auto segment_min(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                 OpOptions options = {}) {
  return detail::segments<detail::Segments::Min>(options, data, ids);
}

/// The same as `segment_sum`, for maxima.
auto segment_max(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                 OpOptions options = {}) {
  return detail::segments<detail::Segments::Max>(options, data, ids);
}

/// `segment_sum` of `gather(data, indices)`.
auto sparse_segment_sum(const detail::GraphTensor auto& data, const detail::IndexTensor auto& indices,
                        const detail::IndexTensor auto& ids, OpOptions options = {}) {
  return detail::segments<detail::Segments::Sum>(options, data, indices, ids);
}

/// `segment_mean` of `gather(data, indices)`.
auto sparse_segment_mean(const detail::GraphTensor auto& data, const detail::IndexTensor auto& indices,
                         const detail::IndexTensor auto& ids, OpOptions options = {}) {
  return detail::segments<detail::Segments::Mean>(options, data, indices, ids);
}

/// `sparse_segment_sum`, with each sum divided by the square root of its count.
auto sparse_segment_sqrt_n(const detail::GraphTensor auto& data, const detail::IndexTensor auto& indices,
                           const detail::IndexTensor auto& ids, OpOptions options = {}) {
  return detail::segments<detail::Segments::SqrtN>(options, data, indices, ids);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
