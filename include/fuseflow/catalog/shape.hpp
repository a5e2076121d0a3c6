// Shapes as tensors.
#pragma once

#include "fuseflow/tf/shape.hpp"
