// Evenly spaced numbers, and running sums and products.
#pragma once

#include "fuseflow/ops/sequence.hpp"
#include "fuseflow/tf/range.hpp"
