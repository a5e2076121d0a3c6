// Ops that read a tensor at indices.
#pragma once

#include "fuseflow/ops/scatter.hpp"
#include "fuseflow/tf/parts.hpp"
