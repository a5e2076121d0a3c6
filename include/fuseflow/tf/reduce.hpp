// The family of all reductions, as TensorFlow's nodes may ask for them.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "fuseflow/ops/bincount.hpp"
#include "fuseflow/ops/sequence.hpp"
#include "fuseflow/tf/retired.hpp"
#include "fuseflow/tf/search.hpp"
#include "fuseflow/tf/segment.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// ArgMax or ArgMin with either dtype of result.
template <class Op>
struct AnySearchOp : ExpandedOp {
  using Plain = Op;
  static constexpr std::string_view type = Op::type;
  static constexpr std::string_view signature = Op::signature;

  template <class T>
  static constexpr bool accepts = Number<T> || std::is_same_v<T, bool>;

  template <class T>
  static void expand(Parts<T>& parts) {
    using Ordered = std::conditional_t<Number<T>, T, std::int32_t>;
    AnyTensor values = parts.any(0);
    if constexpr (!Number<T>) values = cast<Ordered>(parts[0]);
    const auto places = typed<std::int64_t>(wire<Op, Ordered>({values, parts.any(1)}));
    parts.result() == DType::Int64 ? parts.yield(places) : parts.yield(cast<std::int32_t>(places));
  }
};

/// The norm of any numbers.
struct EuclideanNormOp : AlsoComplex<OnNumbers<ExpandedOp>> {
  using Plain = NormOp;
  static constexpr std::string_view type = NormOp::type;
  static constexpr std::string_view signature = FoldOp::signature;
  static constexpr auto parameters = FoldOp::parameters;

  template <class T>
  static void expand(Parts<T>& parts) {
    const auto norm_of = [&]<class R>(const Tensor<R>& reals) {
      AttrMap attrs = parts.attrs();
      attrs.set("T", dtype_of<R>);
      return typed<R>(wire<NormOp, R>({reals, parts.any(1)}, std::move(attrs)));
    };
    if constexpr (ComplexNumber<T>) {
      parts.yield(cast<T>(norm_of(abs(parts[0]))));
    } else {
      parts.yield(cast<T>(norm_of(cast<std::conditional_t<Integer<T>, double, T>>(parts[0]))));
    }
  }

  static auto gradient(auto& op, auto dy, auto y, auto x) { return NormOp::gradient(op, dy, y, x); }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

using ReduceOps =
    OpList<detail::FoldingOps, detail::AnySearchOp<detail::ArgMaxOp>, detail::AnySearchOp<detail::ArgMinOp>,
           detail::EuclideanNormOp, detail::ScanOp<false>, detail::ScanOp<true>, detail::TopKV2Op,
           detail::TopKOp, detail::InTopKV2Op, detail::InTopKOp, detail::NthElementOp, detail::BincountOp,
           detail::UnsortedSegmentOp<detail::Segments::Sum>,
           detail::UnsortedSegmentOp<detail::Segments::Prod>,
           detail::UnsortedSegmentOp<detail::Segments::Min>, detail::UnsortedSegmentOp<detail::Segments::Max>,
           detail::SegmentOp<detail::Segments::Sum>, detail::SegmentOp<detail::Segments::Mean>,
           detail::SegmentOp<detail::Segments::Prod>, detail::SegmentOp<detail::Segments::Min>,
           detail::SegmentOp<detail::Segments::Max>, detail::SegmentOp<detail::Segments::Sum, true>,
           detail::SegmentOp<detail::Segments::Mean, true>, detail::SegmentOp<detail::Segments::SqrtN, true>>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
