// Ops that look for elements.
#pragma once

#include "fuseflow/ops/scatter.hpp"
#include "fuseflow/tf/search.hpp"
