#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::images_and_boxes_ops() {
  return with_reals<ff::OpList<ff::ImageOps, ff::RecurrentOps, ff::QuantizeOps>>();
}
