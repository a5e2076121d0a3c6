// Pools.
#pragma once

#include "fuseflow/catalog/pad.hpp"
#include "fuseflow/ops/pool.hpp"
