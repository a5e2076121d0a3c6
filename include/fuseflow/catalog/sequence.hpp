// Evenly spaced numbers, and running sums and products.
#pragma once

#include "fuseflow/tf/range.hpp"
