// Discrete Fourier transforms.
#pragma once

#include "fuseflow/catalog/pad.hpp"
#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/fft.hpp"
