// What runs the headers that `fuseflow-run --compile` writes. It needs no Graph, exceptions or RTTI.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/compiled/model.hpp"
#include "fuseflow/compiled/spelling.hpp"
#include "fuseflow/core/print.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
