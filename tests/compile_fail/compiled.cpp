#include <fuseflow/compiled.hpp>

#include "compiled/dense.hpp"

namespace ff = fuseflow;

void misuse(dense::Model& model, float* y, const float* x, const double* wide) {
#ifdef WRONG_STATIC_INPUT
  // error: fuseflow: an input does not have the shape that the model takes
  (void)model.into(ff::view<3, 2>(y), ff::view<2, 3>(x));
#endif
#ifdef WRONG_STATIC_OUTPUT
  // error: fuseflow: an output
  (void)model.into(ff::view<3, 3>(y), ff::view<3, 2>(x));
#endif
#ifdef WRONG_DTYPE
  // error: fuseflow: an input does not have the dtype that the model takes
  (void)model(ff::view<3, 2>(wide));
#endif
#ifdef NO_OUTPUT
  // error: fuseflow: into takes each of the model's outputs, and then each of its inputs
  (void)model.into(ff::view<3, 2>(x));
#endif
}
