#include <fuseflow/fuse.hpp>

#include <vector>

constexpr auto diamond = fuseflow::fuse([](auto a, auto b) { return a * b + (a + b); });

int main(int argc, char**) {
  const std::vector<float> a(argc, 5), b(argc, 3);
  const auto y = diamond(a, b);
  return y(0) == 23 ? 0 : 1;
}
