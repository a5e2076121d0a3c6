// What only a real GPU can show.
#include <fuseflow/catalog/conv.hpp>
#include <fuseflow/cuda.hpp>

#include <cmath>
#include <cstdint>
#include <vector>

#include "support/graphs.hpp"

namespace {

namespace ff = fuseflow;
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

TEST_CASE("TF32 is off unless it is asked for") {
  constexpr float fine = 1 + 0x1p-14F;  // TF32 rounds it to 1.
  const std::vector<float> values(256 * 256, fine);
  const auto first_of = [&](const auto& function, const Dims& a, const Dims& b, bool allow_tf32) {
    const auto on_gpu = function.on(ff::cuda::Stream({.allow_tf32 = allow_tf32}));
    return on_gpu(ff::View<const float>(values.data(), a), ff::View<const float>(values.data(), b))
        .to_host()
        .data()[0];
  };
  constexpr auto product = ff::fuse([](auto a, auto b) { return matmul(a, b); });
  constexpr auto convolution = ff::fuse([](auto x, auto w) { return ff::conv2d(x, w); });
  CHECK(first_of(product, {256, 256}, {256, 256}, false) == doctest::Approx(256 * fine * fine).epsilon(1e-5));
  CHECK(first_of(convolution, {4, 16, 16, 64}, {2, 2, 64, 64}, false) ==
        doctest::Approx(256 * fine * fine).epsilon(1e-5));

  int major = 0;
  REQUIRE(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) == cudaSuccess);
  if (major >= 8) CHECK(first_of(product, {256, 256}, {256, 256}, true) == 256);
}

TEST_CASE("a warm function can be captured into the caller's CUDA graph") {
  const ff::detail::gpu::OwnedStream own = ff::detail::gpu::new_stream(cudaStreamNonBlocking);
  const ff::cuda::Stream stream(own.get());
  const auto square = ff::fuse([](auto x) { return matmul(x, x) + 1; }).on(stream);
  ff::cuda::Array x(stream, ff::Array<float, ff::Shape<1, 1>>{{1}});
  ff::cuda::Array<float> other(stream, Dims{2, 2});
  square.into(x, x).check();

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  REQUIRE(cudaStreamBeginCapture(own.get(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  square.into(x, x).check();
  CHECK(square.into(other, other).code() == ff::Code::FailedPrecondition);
  REQUIRE(cudaStreamEndCapture(own.get(), &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&replay, graph, 0) == cudaSuccess);
  for (int round = 0; round < 2; ++round) CHECK(cudaGraphLaunch(replay, own.get()) == cudaSuccess);
  CHECK(x.to_host().item() == 26);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

}  // namespace
