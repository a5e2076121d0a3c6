// Short names for the tests of plans and sessions.
#pragma once

#include <vector>

#include "support/runs.hpp"

namespace ff = fuseflow;
using ff::Code;
using ff::Dims;
using ff::dyn;
using ff::Shape;
using support::check_error;
using support::check_mentions;
using support::erased;
using support::flat;
using support::NewGraph;
using support::occurrences;

using Floats = std::vector<float>;
using Vector = ff::Tensor<float, Shape<dyn>>;
using Matrix = ff::Tensor<float, Shape<dyn, dyn>>;
