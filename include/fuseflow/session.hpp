// All of fuse.hpp, with Graph, Session and variables, but without control flow and gradients.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/fuse.hpp"
#include "fuseflow/graph/builder.hpp"
#include "fuseflow/graph/constant.hpp"
#include "fuseflow/graph/hints.hpp"
#include "fuseflow/graph/initializers.hpp"
#include "fuseflow/graph/node_def.hpp"
#include "fuseflow/graph/op_set.hpp"
#include "fuseflow/graph/placeholder.hpp"
#include "fuseflow/graph/print.hpp"
#include "fuseflow/graph/random.hpp"
#include "fuseflow/graph/scopes.hpp"
#include "fuseflow/session/session.hpp"
#include "fuseflow/variable/get_variable.hpp"
#include "fuseflow/variable/variable.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
