// xtensor's containers and expressions in fused calls, and fused calls as xtensor's expressions.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/interop/xtensor_expression.hpp"
#include "fuseflow/interop/xtensor_views.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
