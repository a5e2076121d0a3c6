// Watching tensors, finding NaNs and timing kernels.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/debug/profile.hpp"
#include "fuseflow/debug/watch.hpp"
#include "fuseflow/fuseflow.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
