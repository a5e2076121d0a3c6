// How fast is my expression? Build with -O3 -march=native for figures that mean something.
#include <fuseflow/measure.hpp>

#include <iostream>
#include <vector>

namespace ff = fuseflow;

constexpr auto huber = ff::fuse([](auto x, auto y) {
  auto error = abs(x - y);
  return where(error < 1, 0.5 * square(error), error - 0.5);
});

int main() {
  const std::vector<float> x(100'000, 1.5f), y(100'000, 2.f);
  std::cout << ff::measure(huber, x, y) << '\n';
  return huber(x, y)(0) == 0.125f ? 0 : 1;
}
