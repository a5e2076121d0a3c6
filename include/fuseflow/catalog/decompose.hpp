// Decompositions, inverses and determinants of matrices.
#pragma once

#include "fuseflow/catalog/diagonal.hpp"
#include "fuseflow/tf/lu.hpp"
