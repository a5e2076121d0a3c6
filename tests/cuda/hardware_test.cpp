// What only a real GPU can show.
#include <fuseflow/cuda.hpp>

#include <cstdint>
#include <vector>

#include "support/graphs.hpp"

namespace {

namespace ff = fuseflow;
namespace gpu = ff::detail::gpu;
using ff::Dims;

TEST_CASE("kernels reach past 2^31 and 2^32 elements") {
  const ff::cuda::Stream stream;
  for (const std::int64_t count : {(std::int64_t{1} << 31) + 5, (std::int64_t{1} << 32) + 6}) {
    ff::cuda::Array<std::uint8_t> bytes(stream, Dims{count});
    REQUIRE(cudaMemset(bytes.data(), 0, static_cast<std::size_t>(count)) == cudaSuccess);
    REQUIRE(cudaMemset(bytes.data() + count - 1, 7, 1) == cudaSuccess);
    CHECK(ff::fuse([](auto x) { return reduce_max(x); }).on(stream)(bytes).to_host().item() == 7);
    ff::fuse([](auto x) { return x + 1; }).on(stream).into(bytes, bytes).check();
    CHECK(ff::fuse([](auto x) { return argmax(x); }).on(stream)(bytes).to_host().item() == count - 1);
    CHECK(ff::fuse([](auto x) { return reduce_sum(ff::cast<std::int64_t>(x)); })
              .on(stream)(bytes)
              .to_host()
              .item() == count + 7);
  }
}

TEST_CASE("a long sum of floats is exact along every axis") {
  const ff::cuda::Stream stream;
  const ff::cuda::Array ones(stream, std::vector<float>(1 << 26, 1));
  const auto rows = ff::fuse([](auto x) { return reduce_sum(x, ff::axes<1>); }).on(stream);
  const auto columns = ff::fuse([](auto x) { return reduce_sum(x, ff::axes<0>); }).on(stream);
  CHECK(rows(ff::View<const float>(ones.data(), {2, 1 << 25})).to_host() ==
        ff::Array<float>{1 << 25, 1 << 25});
  CHECK(columns(ff::View<const float>(ones.data(), {1 << 25, 2})).to_host() ==
        ff::Array<float>{1 << 25, 1 << 25});
}

TEST_CASE("memory works without pools") {
  gpu::GpuHeap heap(gpu::Context(0), /*has_pools=*/false);
  CHECK_FAILS(ResourceExhausted, "out of memory on GPU", ff::detail::Buffer(std::size_t{1} << 42, heap));
  const ff::detail::Buffer memory(sizeof(float), heap);
  float value = 3;
  heap.copy(memory.data(), &value, sizeof value);
  ff::fuse([](auto x) { return x + x; })
      .on(ff::cuda::Stream())
      .into(value, ff::view<>(reinterpret_cast<float*>(memory.data())))
      .check();
  CHECK(value == 6);
}

}  // namespace
