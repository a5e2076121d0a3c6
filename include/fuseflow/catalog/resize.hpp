// Resizing images.
#pragma once

#include "fuseflow/catalog/pad.hpp"
#include "fuseflow/ops/resize.hpp"
