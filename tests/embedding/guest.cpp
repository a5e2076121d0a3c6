// Built without exceptions or RTTI, under the macros of Windows and X11.
#include <unsupported/Eigen/CXX11/Tensor>

#include <array>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming)
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define ERROR 0
#define OPAQUE 2
#define Status int
#define None 0L
#define Bool int
// NOLINTEND(readability-identifier-naming)

#include <fuseflow/fuseflow.hpp>

namespace ff = fuseflow;

int main() {
  constexpr auto shares = ff::fuse([](auto x) { return x / reduce_sum(x); });
  const std::array<float, 2> x{1, 3};
  std::vector<float> out(2), too_long(3);
  const bool right = shares.into(out, x) && out[1] == 0.75f;
  return right && shares.into(too_long, x).code() == ff::Code::InvalidArgument ? 0 : 1;
}
