// Ops that move blocks of an image.
#pragma once

#include "fuseflow/ops/blocks.hpp"
#include "fuseflow/tf/parts.hpp"
