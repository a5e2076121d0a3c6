// The family of ops that make, move and pick elements.
#pragma once

#include <cstdint>
#include <string_view>

#include "fuseflow/ops/blocks.hpp"
#include "fuseflow/ops/diagonal.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/tf/layout.hpp"
#include "fuseflow/tf/range.hpp"
#include "fuseflow/tf/retired.hpp"
#include "fuseflow/tf/scatter.hpp"
#include "fuseflow/tf/search.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct AnyRankOp : ExpandedOp {
  using Plain = RankOp;
  static constexpr std::string_view type = "Rank";
  static constexpr std::string_view signature = "T -> int32";
  static void expand_any(auto& parts) { parts.yield(size_of(shape_of(parts[0]), DType::Int32)); }
};

struct ShapeNOp : ExpandedOp {
  static constexpr std::string_view type = "ShapeN";
  static constexpr std::string_view signature = "T*N -> #out_type*N=int32";

  static void expand_any(auto& parts) {
    for (const AnyTensor& input : parts.inputs()) parts.yield(shape_of(input, parts.result()));
  }
};

using ShapeOps =
    OpList<ShapeOp, AnySizeOp, AnyRankOp, ShapeNOp, BroadcastArgsOp, BroadcastGradientArgsOp, ConcatOffsetOp>;

/// SpaceToBatchND or its inverse, for images and square blocks.
template <bool ToBatch>
struct SquareBatchOp : ExpandedOp {
  static constexpr std::string_view type = ToBatch ? "SpaceToBatch" : "BatchToSpace";
  static constexpr std::string_view signature = ToBatch ? "T #Tpaddings -> T" : "T #Tidx -> T";
  static constexpr bool has_gradient_of_parts = true;

  static void expand_any(Parts<void>& parts) {
    const std::int64_t side = parts.parameter(int_attr("block_size"));
    parts.yield(wire<BatchOp<ToBatch>>({parts[0], constant({side, side}), parts[1]}));
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

using ArrayOps =
    OpList<detail::RearrangingOps, detail::JoiningOps, detail::ShapeOps, detail::LayoutOps,
           detail::PaddingOps, detail::BlockOps, detail::SquareBatchOp<true>, detail::SquareBatchOp<false>,
           detail::GatheringOps, detail::ScatteringOps, detail::SearchingOps, detail::DiagonalOps,
           detail::RetiredBandOps, detail::RangeOp, detail::LinSpaceOp>;

}  // namespace fuseflow
