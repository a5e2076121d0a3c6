// The one place that includes Eigen for the kernels.
#pragma once

// It comes first, to quieten g++'s warnings about the intrinsics that Eigen includes too.
#include "fuseflow/simd/isa.hpp"

#include <unsupported/Eigen/CXX11/Tensor>
