// The list of every family of ops.
#pragma once

#include "fuseflow/ops/quantize.hpp"
#include "fuseflow/tf/array.hpp"
#include "fuseflow/tf/control.hpp"
#include "fuseflow/tf/histogram.hpp"
#include "fuseflow/tf/image.hpp"
#include "fuseflow/tf/linalg.hpp"
#include "fuseflow/tf/math.hpp"
#include "fuseflow/tf/nn.hpp"
#include "fuseflow/tf/random.hpp"
#include "fuseflow/tf/recurrent.hpp"
#include "fuseflow/tf/reduce.hpp"
#include "fuseflow/tf/state.hpp"
#include "fuseflow/tf/tables.hpp"
#include "fuseflow/tf/text.hpp"

namespace fuseflow {

/// Every family, for `op_set`.
using AllOps = OpList<MathOps, ArrayOps, ReduceOps, LinalgOps, NnOps, RandomOps, StateOps, ControlOps,
                      ImageOps, RecurrentOps, QuantizeOps, SparseOps, TableOps, TextOps>;

}  // namespace fuseflow
