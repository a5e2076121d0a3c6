// Shapes as tensors.
#pragma once

#include "fuseflow/ops/coordinates.hpp"
#include "fuseflow/tf/shape.hpp"
