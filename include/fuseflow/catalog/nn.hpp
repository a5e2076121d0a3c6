// Losses and every other op of neural networks, and the family NnOps.
#pragma once

#include "fuseflow/catalog/conv.hpp"
#include "fuseflow/catalog/math.hpp"
#include "fuseflow/catalog/normalize.hpp"
#include "fuseflow/catalog/pool.hpp"
#include "fuseflow/catalog/resize.hpp"
#include "fuseflow/tf/nn.hpp"
