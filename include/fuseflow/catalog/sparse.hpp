// Sparse and ragged tensors and histograms, and the family SparseOps.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/histogram.hpp"
