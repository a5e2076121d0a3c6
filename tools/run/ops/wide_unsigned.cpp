#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::wide_unsigned_ops() { return also_for<AllButLinalg, std::uint32_t, std::uint64_t>(); }
