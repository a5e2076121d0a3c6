// Eigen's containers, expressions and thread pools in fused calls, and fused calls as Eigen's expressions.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/interop/eigen_dense.hpp"
#include "fuseflow/interop/eigen_pool.hpp"
#include "fuseflow/interop/eigen_tensor.hpp"
#include "fuseflow/interop/eigen_views.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
