// Reading variables and scattering into them.
#pragma once

#include "fuseflow/tf/variables.hpp"
