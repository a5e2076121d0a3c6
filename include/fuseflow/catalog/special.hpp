// Special functions, such as `lgamma` and `erfinv`.
#pragma once

#include "fuseflow/ops/special.hpp"
