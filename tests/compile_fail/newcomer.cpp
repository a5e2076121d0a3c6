// Mistakes of someone who knows NumPy or Eigen, and is new to `fuse`.
#include <fuseflow/fuse.hpp>

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <vector>

namespace ff = fuseflow;

inline constexpr auto twice = ff::fuse([](auto x) { return x + x; });
inline constexpr auto sum = ff::fuse([](auto x, auto y) { return x + y; });

void misuse([[maybe_unused]] std::vector<float>& data, [[maybe_unused]] const Eigen::MatrixXf& matrix) {
#ifdef CAPTURING
  // error: fuseflow: a fused function cannot capture
  ff::fuse([factor = data[0]](auto x) { return x * factor; })(data);
#endif
#ifdef PLAIN_FUNCTION
  // error: fuseflow: fuse takes a lambda, not a function
  ff::fuse(sqrtf)(data);
#endif
#ifdef TYPED_PARAMETER
  // error: declare each parameter auto or const auto&
  ff::fuse([](float x) { return x + 1; })(data);
#endif
#ifdef MUTABLE_PARAMETER
  // error: declare each parameter auto or const auto&
  ff::fuse([](auto& x) { return x + 1; })(data);
#endif
#ifdef NO_RESULT
  // error: fuseflow: a fused function must return a tensor
  ff::fuse([](auto x) { x = x + 1; })(data);
#endif
#ifdef MISSING_ARGUMENT
  // error: fuseflow: give one argument for each of the function's parameters
  sum(data);
#endif
#ifdef MISSING_OUTPUT
  // error: fuseflow: into takes the output first
  sum.into(data, data).check();
#endif
#ifdef BRANCH
  // error: fuseflow: a fused function cannot branch on its data
  ff::fuse([](auto x) { return x > 0 ? x : -x; })(data);
#endif
#ifdef STANDARD_MATHS
  // error: fuseflow: a traced value is not a number
  // cascades
  ff::fuse([](auto x) { return x * std::sin(x); })(data);
#endif
#ifdef SQUARE_BRACKETS
  // error: fuseflow: index a traced value with parentheses
  ff::fuse([](auto x) { return x - x[0]; })(data);
#endif
#ifdef UNDECLARED_OP
  // error: no_such_op
  // later: fuseflow: the function's body does not compile
  ff::fuse([](auto x) { return no_such_op(x); })(data);
#endif
#ifdef DATA_BESIDE_A_TRACED_VALUE
  // error: fuseflow: a call cannot mix tensors with data
  // cascades
  ff::fuse([](auto x) { return sum(x, std::array{1.f}), x; })(data);
#endif
#ifdef POINTER
  // error: fuseflow: a pointer has no shape
  twice(data.data());
#endif
#ifdef POINTER_AS_OUTPUT
  // error: fuseflow: a pointer has no shape
  twice.into(data.data(), data).check();
#endif
#ifdef NESTED_VECTORS
  // error: fuseflow: nested containers are not a tensor
  twice(std::vector{data, data});
#endif
#ifdef PACKED_BOOLS
  // error: fuseflow: this container does not store an array of numbers
  twice(std::vector<bool>(2));
#endif
#ifdef ELEMENTS_WITH_NO_DTYPE
  // error: fuseflow: these elements have no dtype
  twice(std::vector<long double>(2));
#endif
#ifdef ANY_ARRAY
  // error: pass array.as<T>()
  twice(ff::AnyArray());
#endif
#ifdef EIGEN_WITHOUT_ITS_HEADER
  // error: fuseflow: to pass Eigen's types, include <fuseflow/interop/eigen.hpp>
  twice(matrix);
#endif
#ifdef EIGEN_EXPRESSION
  // error: fuseflow: to pass Eigen's types, include <fuseflow/interop/eigen.hpp>
  twice(matrix * 2);
#endif
}
