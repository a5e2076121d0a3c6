#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::linalg_ops() { return with_reals<ff::LinalgOps, Complex64, Complex128>(); }
