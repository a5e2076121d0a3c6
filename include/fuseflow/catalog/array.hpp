// The family of ops that make, move and pick elements.
#pragma once

#include "fuseflow/catalog/blocks.hpp"
#include "fuseflow/catalog/diagonal.hpp"
#include "fuseflow/catalog/layout.hpp"
#include "fuseflow/catalog/pad.hpp"
#include "fuseflow/catalog/scatter.hpp"
#include "fuseflow/catalog/search.hpp"
#include "fuseflow/catalog/sequence.hpp"

namespace fuseflow {

using ArrayOps = OpList<detail::RearrangingOps, detail::JoiningOps, detail::ShapeOps, detail::LayoutOps,
                        detail::PaddingOps, detail::BlockOps, detail::GatheringOps, detail::ScatteringOps,
                        detail::SearchingOps, detail::DiagonalOps, detail::RangeOp, detail::LinSpaceOp>;

}  // namespace fuseflow
