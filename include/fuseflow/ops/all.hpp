// All of fuseflow.hpp, with the whole catalogue of ops.
#pragma once

#include "fuseflow/catalog/all.hpp"
