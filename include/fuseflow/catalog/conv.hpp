// Convolutions.
#pragma once

#include "fuseflow/catalog/pad.hpp"
#include "fuseflow/ops/conv.hpp"
