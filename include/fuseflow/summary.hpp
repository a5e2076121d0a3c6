// Summaries and event files, for TensorBoard. This header needs protozero.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/fuseflow.hpp"
#include "fuseflow/summary/events.hpp"
#include "fuseflow/summary/ops.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
