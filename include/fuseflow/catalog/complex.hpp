// Making complex numbers and taking them apart.
#pragma once

#include "fuseflow/ops/complex.hpp"
