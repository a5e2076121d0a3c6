// Ops on strings, and the family TextOps.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/text.hpp"
