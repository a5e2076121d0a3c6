#include <fuseflow/summary/ops.hpp>

#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::wide_integers_ops() {
  return also_for<ff::OpList<ff::AllOps, ff::SummaryOps>, std::int32_t, std::int64_t>() +
         also_for<ff::OpList<AllButLinalg, ff::RandomOps>, std::uint32_t, std::uint64_t>();
}
