// The planner and the loop nests, compiled once for programs built with FUSEFLOW_SEPARATE_COMPILATION.
#define FUSEFLOW_IMPLEMENTATION
#include "fuseflow/fuseflow.hpp"
