// On a GPU too, totals stay in range and scalar arguments keep their precision.
#include <doctest/doctest.h>
#include <fuseflow/cuda/fused.hpp>
#include <fuseflow/fuse.hpp>

#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

namespace {
namespace range_tests {

namespace ff = fuseflow;

TEST_CASE("means, norms and products of extreme values on a GPU") {
  constexpr auto totals = ff::fuse([](auto x) { return std::tuple{reduce_mean(x), norm(x)}; });
  constexpr auto product = ff::fuse([](auto x) { return reduce_prod(x); });
  const ff::cuda::Stream stream;
  for (const float value : {0.F, 0x1p-140F, 0x1p-70F, 1.F, 0x1p119F}) {
    const auto [mean, length] = totals.on(stream)(std::vector(1 << 16, value));
    CHECK(mean.to_host().item() == value);
    CHECK(length.to_host().item() == value * 256);
  }
  std::vector<float> factors;
  for (int i = 0; i < 1000; ++i) factors.insert(factors.end(), {0x1p100F, 0x1p-100F});
  factors.push_back(0x3p90F);
  CHECK(product.on(stream)(factors).to_host().item() == 0x3p90F);
}

TEST_CASE("the mean of 64-bit integers is exact on a GPU") {
  constexpr auto mean = ff::fuse([](auto x) { return reduce_mean(x); });
  const ff::cuda::Stream stream;
  using Limits = std::numeric_limits<std::int64_t>;
  for (const std::int64_t value : {Limits::min(), std::int64_t{-5}, Limits::max() - 1}) {
    const std::vector values{value, value + 1, value};
    CHECK(mean.on(stream)(values).to_host().item() == (value < 0 ? value + 1 : value));
  }
}

TEST_CASE("a scalar argument takes its dtype where it is used on a GPU") {
  constexpr auto elapsed = ff::fuse([](auto x, auto now, auto start) { return x * (now - start); });
  const ff::cuda::Stream stream;
  CHECK(elapsed.on(stream)(std::vector{4.F}, 1700000001.5, 1700000001).to_host().item() == 2);
  std::vector<std::uint8_t> bytes{1};
  CHECK(elapsed.on(stream).into(bytes, bytes, 300, 1).code() == ff::Code::InvalidArgument);
}

}  // namespace range_tests
}  // namespace
