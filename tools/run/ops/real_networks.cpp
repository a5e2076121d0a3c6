#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::real_networks_ops() { return with_reals<ff::OpList<ff::NnOps, ff::MatMulOps>>(); }
