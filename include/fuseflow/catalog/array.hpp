// The ops that make, move and pick elements, and the family ArrayOps.
#pragma once

#include "fuseflow/catalog/sequence.hpp"
#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/array.hpp"
