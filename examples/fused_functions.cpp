// Fused functions: generic over dtype and shape, with no Graph.
#include <fuseflow/fuse.hpp>

#include <array>
#include <cmath>
#include <iostream>
#include <tuple>
#include <vector>

namespace ff = fuseflow;

constexpr auto layer = ff::fuse([](auto x, auto w) {
  auto h = tanh(x * w + 1);  // literals adopt the tensor's dtype
  return h * h + 0.5 * h;    // tanh runs once
});

constexpr auto normalize = ff::fuse([](auto x) { return x / reduce_sum(x, ff::axes<-1>, ff::keepdims); });

constexpr auto sum_and_product = ff::fuse([](auto a, auto b) { return std::tuple{a + b, a * b}; });

int main() {
  // Into your own memory, in one pass, with no allocation and no exception.
  const std::vector<float> a{1, 2, 3}, b{4, 5, 6};
  std::vector<float> sum(3), product(3);
  if (const ff::Result result = sum_and_product.into(std::tie(sum, product), a, b); !result) {
    std::cerr << result.message() << '\n';
    return 1;
  }

  // Into a new Array. The weights broadcast over the rows.
  const std::array<double, 6> rows{1, 1, 2, 3, 4, 1};
  const std::array<double, 3> weights{0, 0.5, -0.5};
  const auto activations = layer(ff::view<2, 3>(rows.data()), weights);
  const auto shares = normalize(ff::view<ff::dyn, 3>(rows.data(), 2));
  std::cout << activations << '\n' << shares << '\n';

  const bool right = sum == std::vector<float>{5, 7, 9} && product == std::vector<float>{4, 10, 18} &&
                     std::abs(activations(0, 2)) < 1e-12 && shares(1, 1) == 0.5;
  return right ? 0 : 1;
}
