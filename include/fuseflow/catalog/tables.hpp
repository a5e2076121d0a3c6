// Lookup tables, and the family TableOps.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/tables.hpp"
