// Reductions over segments, and the family ReduceOps.
#pragma once

#include "fuseflow/tf/range.hpp"
#include "fuseflow/tf/reduce.hpp"
