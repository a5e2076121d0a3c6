// Random numbers that depend only on a seed, such as `stateless_uniform` and `stateless_normal_like`.
#pragma once

#include "fuseflow/fuse/stateless.hpp"
