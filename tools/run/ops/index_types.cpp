#include <fuseflow/summary/ops.hpp>

#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::index_types_ops() {
  return also_for<ff::OpList<ff::AllOps, ff::SummaryOps>, std::int32_t, std::int64_t>();
}
