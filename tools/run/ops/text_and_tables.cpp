#include <fuseflow/io/example.hpp>

#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::text_and_tables_ops() {
  return ff::op_set<ff::OpList<ff::TextOps, ff::TableOps, ff::ExampleOps>>();
}
