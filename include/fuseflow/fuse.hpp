// Fused functions, views and the ops that they can use. It needs no Graph, exceptions or RTTI.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/core/array.hpp"
#include "fuseflow/core/print.hpp"
#include "fuseflow/engine/thread_pool.hpp"
#include "fuseflow/fuse/fused.hpp"
#include "fuseflow/fuse/grad.hpp"
#include "fuseflow/ops/activation.hpp"
#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/bits.hpp"
#include "fuseflow/ops/cast.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/norm.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/ops/saturate.hpp"
#include "fuseflow/ops/slice.hpp"
#include "fuseflow/ops/softmax.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
