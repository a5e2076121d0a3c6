// Random choices and dropout, and the family RandomOps.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/random.hpp"
