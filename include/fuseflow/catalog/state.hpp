// The ops on variables and the optimizers' update rules, as the family StateOps.
#pragma once

#include "fuseflow/catalog/variables.hpp"
#include "fuseflow/tf/state.hpp"
