// The network of dense_network.cpp, compiled into a header during the build:
//   fuseflow-run dense_network.pbtxt --fetch y --compile dense_network.hpp
// The program reads no file, and needs neither exceptions nor RTTI.
#include <cstdio>

#include "dense_network.hpp"

namespace ff = fuseflow;

int main() {
  const float points[] = {1, 3, -1, -1};
  float chances[4];

  dense_network::Model model;
  if (const ff::Result result = model.into(ff::view<2, 2>(chances), ff::view<2, 2>(points)); !result) {
    std::puts(result.message().c_str());
    return 1;
  }
  std::printf("%g %g\n", static_cast<double>(chances[1]), static_cast<double>(chances[3]));
  return chances[1] > 0.88f && chances[1] < 0.89f && chances[3] == 0.5f ? 0 : 1;
}
