// A user's own ops, and a user's kernels for existing ones.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/custom.hpp"
