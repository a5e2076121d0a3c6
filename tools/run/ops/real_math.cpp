#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::real_math_ops() { return with_reals<ff::OpList<ff::MathOps, ff::ReduceOps>>(); }
