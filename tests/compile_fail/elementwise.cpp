#include <fuseflow/fuse.hpp>
#include <fuseflow/interop/eigen.hpp>

namespace ff = fuseflow;

void misuse(ff::Array<float, ff::Shape<3>>& reals, ff::Array<int, ff::Shape<3>>& integers,
            ff::Array<float>& any_shape) {
  const auto function = ff::fuse([](auto x, [[maybe_unused]] auto n) {
#ifdef REAL_FUNCTION_OF_INTEGERS
    // error: fuseflow: this op is not defined for this dtype
    // names: EluOp
    elu(n);
#endif
#ifdef DIVISION_OF_MIXED_DTYPES
    // error: fuseflow: the operands have different dtypes
    n / x;
#endif
#ifdef CONDITION_THAT_IS_NOT_BOOL
    // error: fuseflow: the condition of where must be bool
    where(n, x, 0);
#endif
#ifdef COMPOUND_ASSIGNMENT_THAT_CHANGES_THE_DTYPE
    // error: fuseflow: the result does not have the left operand's type
    n /= 2;
#endif
    return x + 1;
  });
  function.into(reals, reals, integers).check();

  ff::as_eigen<1>(any_shape);
#ifdef TENSOR_MAP_OF_UNKNOWN_RANK
  // error: fuseflow: the rank is not in the type
  ff::as_eigen(any_shape);
#endif
#ifdef TENSOR_MAP_OF_A_TEMPORARY
  // error: fuseflow: a view of a temporary container would dangle
  ff::as_eigen(ff::Array<float, ff::Shape<3>>());
#endif
}
