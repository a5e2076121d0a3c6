// Ops that take a tensor apart or turn it round.
#pragma once

#include "fuseflow/tf/layout.hpp"
