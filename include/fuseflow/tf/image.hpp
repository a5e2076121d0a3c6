// The family of ops on images and boxes. The commonest resizes are among the NnOps.
#pragma once

#include "fuseflow/ops/color.hpp"
#include "fuseflow/ops/draw.hpp"
#include "fuseflow/ops/resample.hpp"
#include "fuseflow/ops/warp.hpp"
#include "fuseflow/tf/suppression.hpp"

namespace fuseflow {

using ImageOps = OpList<detail::ResamplingOps, detail::WarpingOps, detail::ColorOps, detail::SuppressionOps,
                        detail::DrawBoundingBoxesOp<false>, detail::DrawBoundingBoxesOp<true>>;

}  // namespace fuseflow
