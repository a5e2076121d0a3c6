// All of session.hpp, with control flow and gradients.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/flow/cond.hpp"
#include "fuseflow/grad/gradients.hpp"
#include "fuseflow/session.hpp"

#if defined(FUSEFLOW_IMPLEMENTATION)
// Otherwise only the ops that use these include them.
#include "fuseflow/engine/attention.hpp"
#include "fuseflow/engine/bands.hpp"
#include "fuseflow/engine/zones.hpp"
#endif

#pragma pop_macro("max")
#pragma pop_macro("min")
