// Resizes, crops, warps, colours and the suppression of boxes, and the family ImageOps.
#pragma once

#include "fuseflow/catalog/resize.hpp"
#include "fuseflow/tf/image.hpp"
