// Biases, and normalization by batch and across channels.
#pragma once

#include "fuseflow/catalog/diagonal.hpp"
#include "fuseflow/catalog/layout.hpp"
#include "fuseflow/ops/normalize.hpp"
