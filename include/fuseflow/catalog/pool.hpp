// Pools.
#pragma once

#include "fuseflow/catalog/pad.hpp"
#include "fuseflow/tf/windows.hpp"
