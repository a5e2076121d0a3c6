#include <fuseflow/fuseflow.hpp>

namespace ff = fuseflow;

void misuse(const ff::Tensor<bool, ff::Shape<>>& flag, const ff::Variable<float, ff::Shape<3>>& v) {
  v.assign(ff::constant({1.f, 2.f, 3.f}));
  const ff::Feed feed{flag, true};

#ifdef TENSOR_AS_CONDITION
  // error: fuseflow: a tensor has no value until it is run
  if (flag) return;
#endif

#ifdef ASSIGN_ANOTHER_DTYPE
  // error: fuseflow: the operands have different dtypes
  v.assign(ff::constant({1, 2, 3}));
#endif

#ifdef ASSIGN_ANOTHER_SHAPE
  // error: fuseflow: the value does not have the variable's shape
  v.assign_add(ff::constant({1.f, 2.f}));
#endif

#ifdef ASSIGNMENT_TO_A_SLICE
  // error: fuseflow: a slice or other temporary cannot be assigned to
  v(0) = v(1);
#endif

#ifdef COMPOUND_ASSIGNMENT_TO_A_SLICE
  // error: fuseflow: a slice or other temporary cannot be assigned to
  v(0) *= 2;
#endif

#ifdef ASSIGNMENT_TO_A_TEMPORARY
  // error: fuseflow: a slice or other temporary cannot be assigned to
  v.read_value() = v;
#endif

#ifdef COMPOUND_ASSIGNMENT_TO_A_VARIABLE
  // error: fuseflow: to change a variable, run its assign
  auto same = v;
  same += 1;
#endif

#ifdef FEED_A_TENSOR
  // error: fuseflow: a feed's value must be data
  const ff::Feed symbolic{flag, flag};
#endif

#ifdef REAL_AS_INTEGER_CONSTANT
  // error: fuseflow: a literal of this kind cannot adopt the tensor's dtype
  ff::constant<int>(1.5);
#endif

#ifdef ENSURE_AN_IMPOSSIBLE_SHAPE
  // error: fuseflow: the tensor cannot have this shape
  ff::ensure_shape<ff::Shape<4>>(v);
#endif
}
