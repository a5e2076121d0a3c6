#include <fuseflow/fuse.hpp>

#include <array>
#include <tuple>
#include <vector>

namespace ff = fuseflow;

inline constexpr auto twice = ff::fuse([](auto x) { return x + x; });

ff::Result misuse(std::array<float, 3>& out, const std::array<float, 3>& x) {
#ifdef OUTPUT_DTYPE
  // error: fuseflow: an output's dtype is not that of its result
  std::vector<double> doubles(3);
  twice.into(doubles, x).check();
#endif
#ifdef OUTPUT_SHAPE
  // error: fuseflow: an output's shape is not that of its result
  std::array<float, 2> two{};
  twice.into(two, x).check();
#endif
#ifdef OUTPUT_COUNT
  // error: fuseflow: give one output for each result
  twice.into(std::tie(out, out), x).check();
#endif
#ifdef OUTPUT_READ_ONLY
  // error: fuseflow: an output is read-only
  twice.into(x, x).check();
#endif
#ifdef VIEW_OF_TEMPORARY
  // error: fuseflow: a view of a temporary container would dangle
  ff::view(std::vector<float>(3));
#endif
#ifdef EMPTY_AGAINST_TWO
  // error: broadcast
  ff::fuse([](auto a, auto b) { return a + b; })(ff::view<2, 1>(x.data()), ff::view<0, 1>(x.data()));
#endif
#ifdef ASSIGNMENT_TO_A_SUM
  // error: only_a_slice_of_a_named_value_can_be_assigned_to
  // cascades
  ff::fuse([](auto y) { return (y + y) = y, y; })(x);
#endif
#ifdef COMPOUND_ASSIGNMENT_TO_A_SLICE_OF_A_SLICE
  // error: only_a_slice_of_a_named_value_can_be_assigned_to
  // cascades
  ff::fuse([](auto y) { return y(ff::all)(0) += 1, y; })(x);
#endif
#ifdef ASSIGNMENT_TO_A_TEMPORARY_VIEW
  // error: fuseflow: assigning to a view writes no element
  ff::view(out) = ff::view(out);
#endif
#ifdef ASSIGNMENT_TO_A_RESULT
  // error: fuseflow: an assignment to a temporary array would be lost
  twice(x) = twice(x);
#endif
#ifdef ASSIGNMENT_TO_AN_ELEMENT_OF_A_RESULT
  // error: assign
  twice(x)(0) = 1;
#endif
#ifdef SLICE_OF_A_RESULT
  // error: fuseflow: a slice of a temporary array would dangle
  twice(x)(ff::all);
#endif
#ifdef TOO_MANY_INDICES_FOR_A_VIEW
  // error: fuseflow: there are more indices than axes
  ff::view(x)(ff::all, 0);
#endif
#ifdef TEMPORARY_OUTPUT
  // error: fuseflow: an output is a temporary
  twice.into(std::vector<float>(3), x).check();
#endif
#ifdef COPIES_AS_OUTPUTS
  // error: fuseflow: an output is a temporary
  twice.into(std::tuple{out}, x).check();
#endif
  return twice.into(out, x);
}
