// Graphs and training across the ranks of an MPI communicator. Compile and link it as any MPI program.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/dist/collectives.hpp"
#include "fuseflow/dist/communicator.hpp"
#include "fuseflow/dist/data_parallel.hpp"
#include "fuseflow/fuseflow.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
