// Random choices and dropout, and the family RandomOps.
#pragma once

#include "fuseflow/tf/random.hpp"
