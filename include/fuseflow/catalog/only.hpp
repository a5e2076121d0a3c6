// Choosing ops from a family by name.
#pragma once

#include "fuseflow/tf/only.hpp"
