#include <fuseflow/summary/ops.hpp>

#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::real_arrays_ops() {
  return with_reals<
      ff::OpList<ff::ArrayOps, ff::RandomOps, ff::StateOps, ff::ControlOps, ff::SparseOps, ff::SummaryOps>>();
}
