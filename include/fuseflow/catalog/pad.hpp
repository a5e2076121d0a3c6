// `tile`, `pad`, `roll` and `reverse_sequence`.
#pragma once

#include "fuseflow/ops/pad.hpp"
#include "fuseflow/tf/parts.hpp"
