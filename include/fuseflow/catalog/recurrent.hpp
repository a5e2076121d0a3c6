// TensorFlow 1's fused LSTM and GRU, and the family RecurrentOps.
#pragma once

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/tf/recurrent.hpp"
