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

#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/rows.hpp"
#include "fuseflow/ops/segment.hpp"
#include "fuseflow/tf/scatter.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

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
