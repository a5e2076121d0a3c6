// Loops inside fused functions: `while_each` and `scan`.
#pragma once

#include "fuseflow/fuse/scan.hpp"
#include "fuseflow/fuse/scan_gradient.hpp"
#include "fuseflow/fuse/while_each.hpp"
