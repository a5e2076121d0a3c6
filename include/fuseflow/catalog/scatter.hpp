// Ops that write into a tensor at indices.
#pragma once

#include "fuseflow/tf/scatter.hpp"
