#include <fuseflow/summary/ops.hpp>

#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::index_types_ops() {
  return ff::op_set<ff::OpList<ff::AllOps, ff::SummaryOps>, std::int32_t, std::int64_t>();
}
