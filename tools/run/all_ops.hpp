// Every op for every dtype. Each part has a source file in ops/, so that the parts build side by side.
#pragma once

#include <fuseflow/graph/op_set.hpp>

namespace runner {

fuseflow::OpSet real_math_ops();
fuseflow::OpSet real_networks_ops();
fuseflow::OpSet real_arrays_ops();
fuseflow::OpSet linalg_ops();
fuseflow::OpSet text_and_tables_ops();
fuseflow::OpSet images_and_boxes_ops();
fuseflow::OpSet casts_ops();
fuseflow::OpSet wide_integers_ops();
fuseflow::OpSet narrow_integers_ops();
fuseflow::OpSet complex_and_strings_ops();

inline fuseflow::OpSet all_ops() {
  return real_math_ops() + real_networks_ops() + real_arrays_ops() + linalg_ops() + text_and_tables_ops() +
         images_and_boxes_ops() + casts_ops() + wide_integers_ops() + narrow_integers_ops() +
         complex_and_strings_ops();
}

}  // namespace runner
