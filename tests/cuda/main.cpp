// The tests of real GPUs. Without one it exits with 77, which Meson reports as skipped.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "cuda/gpu.hpp"

int main(int count, char** words) {
  if (support::gpu_count() > 0) return doctest::Context(count, words).run();
  std::cout << "skipped: there is no GPU\n";
  return 77;
}
