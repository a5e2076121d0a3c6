// All of fuseflow.hpp, with control flow and the whole catalogue of ops. One header of catalog/ compiles
// faster.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/catalog/array.hpp"
#include "fuseflow/catalog/control.hpp"
#include "fuseflow/catalog/custom.hpp"
#include "fuseflow/catalog/image.hpp"
#include "fuseflow/catalog/linalg.hpp"
#include "fuseflow/catalog/loops.hpp"
#include "fuseflow/catalog/math.hpp"
#include "fuseflow/catalog/nn.hpp"
#include "fuseflow/catalog/only.hpp"
#include "fuseflow/catalog/quantize.hpp"
#include "fuseflow/catalog/random.hpp"
#include "fuseflow/catalog/recurrent.hpp"
#include "fuseflow/catalog/reduce.hpp"
#include "fuseflow/catalog/sparse.hpp"
#include "fuseflow/catalog/state.hpp"
#include "fuseflow/catalog/stateless.hpp"
#include "fuseflow/catalog/tables.hpp"
#include "fuseflow/catalog/text.hpp"
#include "fuseflow/fuseflow.hpp"
#include "fuseflow/tf/all.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
