// The list of every family of ops.
#pragma once

#include "fuseflow/tf/array.hpp"
#include "fuseflow/tf/control.hpp"
#include "fuseflow/tf/linalg.hpp"
#include "fuseflow/tf/math.hpp"
#include "fuseflow/tf/nn.hpp"
#include "fuseflow/tf/random.hpp"
#include "fuseflow/tf/reduce.hpp"
#include "fuseflow/tf/state.hpp"

namespace fuseflow {

/// Every family, for `op_set`.
using AllOps = OpList<MathOps, ArrayOps, ReduceOps, LinalgOps, NnOps, RandomOps, StateOps, ControlOps>;

}  // namespace fuseflow
