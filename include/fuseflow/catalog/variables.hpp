// Reading variables and scattering into them.
#pragma once

#include "fuseflow/catalog/scatter.hpp"
#include "fuseflow/tf/variables.hpp"
