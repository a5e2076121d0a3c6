// Control flow and the checks that a run makes, as the family ControlOps.
#pragma once

#include "fuseflow/catalog/sequence.hpp"
#include "fuseflow/tf/control.hpp"
