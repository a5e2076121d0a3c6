// Every elementwise op but the activations, and the families MathOps and CastOps.
#pragma once

#include "fuseflow/tf/math.hpp"
