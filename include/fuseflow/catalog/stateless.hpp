// Random numbers for fused functions: `stateless_uniform_like` and `stateless_normal_like`.
#pragma once

#include "fuseflow/fuse/stateless.hpp"
