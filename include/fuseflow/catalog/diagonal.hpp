// Diagonals and bands of matrices.
#pragma once

#include "fuseflow/ops/diagonal.hpp"
#include "fuseflow/tf/parts.hpp"
