// The ops that make, move and pick elements, and the family ArrayOps.
#pragma once

#include "fuseflow/tf/array.hpp"
