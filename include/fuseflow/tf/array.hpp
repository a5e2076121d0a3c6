// The family of ops that make, move and pick elements.
#pragma once

#include "fuseflow/ops/blocks.hpp"
#include "fuseflow/ops/diagonal.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/tf/layout.hpp"
#include "fuseflow/tf/range.hpp"
#include "fuseflow/tf/scatter.hpp"
#include "fuseflow/tf/search.hpp"

namespace fuseflow {

using ArrayOps = OpList<detail::RearrangingOps, detail::JoiningOps, detail::ShapeOps, detail::LayoutOps,
                        detail::PaddingOps, detail::BlockOps, detail::GatheringOps, detail::ScatteringOps,
                        detail::SearchingOps, detail::DiagonalOps, detail::RangeOp, detail::LinSpaceOp>;

}  // namespace fuseflow
