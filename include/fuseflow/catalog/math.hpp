// Every elementwise op but the activations, and the families MathOps and CastOps.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/math.hpp"
