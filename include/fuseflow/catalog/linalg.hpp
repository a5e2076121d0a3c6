// Einstein sums and the cross product, and the families MatMulOps and LinalgOps.
#pragma once

#include "fuseflow/catalog/decompose.hpp"
#include "fuseflow/catalog/fft.hpp"
#include "fuseflow/catalog/math.hpp"
#include "fuseflow/tf/linalg.hpp"
