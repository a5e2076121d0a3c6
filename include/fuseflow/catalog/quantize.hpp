// Fake quantization, and the family QuantizeOps.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/ops/quantize.hpp"
