#include <fuseflow/fuse.hpp>

namespace ff = fuseflow;

inline constexpr auto misuse = ff::fuse([](auto x) {
#ifdef AXIS_OUT_OF_RANGE
  // error: fuseflow: an axis is out of range or given twice
  reduce_sum(x, ff::axes<2>);
#endif
#ifdef MATMUL_INNER_EXTENTS
  // error: fuseflow: matmul needs shapes (..., m, k) and (..., k, n)
  matmul(x, x);
#endif
#ifdef RESHAPE_LOSES_ELEMENTS
  // error: fuseflow: the tensor cannot take this shape
  ff::reshape<ff::Shape<4, 2>>(x);
#endif
#ifdef TOO_MANY_INDICES
  // error: fuseflow: there are more indices than axes
  x(0, ff::all, 1);
#endif
#ifdef UNEVEN_SPLIT
  // error: fuseflow: the axis is out of range or does not divide into this many equal parts
  ff::split<2>(x, ff::axes<1>);
#endif
#ifdef REDUCE_ALL_OF_REALS
  // error: fuseflow: this op is not defined for this dtype
  reduce_all(x);
#endif
  return -x;
});

float first(const ff::Array<float, ff::Shape<2, 3>>& x) { return misuse(x)(0, 0); }
