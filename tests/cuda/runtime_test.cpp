// The backend beside a program that calls CUDA itself: its streams, captures, threads and precision.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <fuseflow/catalog/conv.hpp>
#include <fuseflow/cuda/fused.hpp>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "support/graphs.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using support::NewGraph;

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

/// A stream of the caller's.
struct Lent {
  /// Captures `work`, and runs its graph twice.
  void capture_and_replay(const auto& work) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    REQUIRE(cudaStreamBeginCapture(own.get(), cudaStreamCaptureModeGlobal) == cudaSuccess);
    work();
    REQUIRE(cudaStreamEndCapture(own.get(), &graph) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&replay, graph, 0) == cudaSuccess);
    for (int round = 0; round < 2; ++round) CHECK(cudaGraphLaunch(replay, own.get()) == cudaSuccess);
    cudaGraphExecDestroy(replay);
    cudaGraphDestroy(graph);
  }

  /// Delays its next work, so that work which does not wait for that comes first.
  void delay() const {
    const auto sleep = [](void* /*unused*/) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); };
    REQUIRE(cudaLaunchHostFunc(own.get(), sleep, nullptr) == cudaSuccess);
  }

  static cudaStream_t new_stream() {
    cudaStream_t made = nullptr;
    REQUIRE(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking) == cudaSuccess);
    return made;
  }

  std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> own{new_stream(), cudaStreamDestroy};
  ff::cuda::Stream stream{own.get()};
};

constexpr auto twice = ff::fuse([](auto x) { return x + x; });

TEST_CASE_FIXTURE(Lent, "a warm function can be captured into the caller's CUDA graph") {
  const auto square = ff::fuse([](auto x) { return matmul(x, x) + 1; }).on(stream);
  ff::cuda::Array x(stream, ff::Array<float, ff::Shape<1, 1>>{{1}});
  ff::cuda::Array<float> other(stream, Dims{2, 2});
  square.into(x, x).check();
  capture_and_replay([&] {
    square.into(x, x).check();
    CHECK(square.into(other, other).code() == ff::Code::FailedPrecondition);
  });
  CHECK(x.to_host().item() == 26);
}

TEST_CASE_FIXTURE(Lent, "what cannot be captured is refused, and the capture goes on") {
  const auto divide = ff::fuse([](auto x, auto y) { return floordiv(x, y); }).on(stream);
  const std::vector on_host{1, 2};
  ff::cuda::Array x(stream, on_host);
  divide.into(x, x, 1).check();
  twice.on(stream).into(x, on_host).check();
  twice.on(stream).into(x, twice.on(stream)(x)).check();
  capture_and_replay([&] {
    CHECK(divide.into(x, x, 1).code() == ff::Code::FailedPrecondition);
    CHECK(twice.on(stream).into(x, on_host).code() == ff::Code::FailedPrecondition);
    CHECK_FAILS(FailedPrecondition, "captured", x.to_host());
    CHECK_FAILS(FailedPrecondition, "captured", stream.synchronize());
    CHECK_FAILS(FailedPrecondition, "captured", ff::cuda::Array(stream, on_host));
    twice.on(stream).into(x, twice.on(stream)(x)).check();
  });
  CHECK(x.to_host() == ff::Array<int>{128, 256});
}

TEST_CASE_FIXTURE(Lent, "a session may plan and run while another stream is captured") {
  const NewGraph graph;
  const auto x = ff::placeholder<float>();
  capture_and_replay([&] {
    ff::Session session({.device = "/gpu:0"});
    for (int round = 0; round < 3; ++round)
      CHECK(session.run(reduce_sum(x * x), {{x, ff::Array<float>{3, 4}}}).item() == 25);
  });
}

TEST_CASE_FIXTURE(Lent, "an array waits for a slow stream that uses it") {
  const ff::cuda::Stream fast;
  ff::cuda::Array here(stream, std::vector{1.F}), there(fast, std::vector{1.F});
  twice.on(stream).into(here, here).check();
  twice.on(fast).into(there, there).check();
  delay();
  twice.on(stream).into(here, here).check();
  CHECK(twice.on(fast)(here).to_host().item() == 8);
  delay();
  twice.on(stream).into(there, there).check();
  CHECK(there.to_host().item() == 4);
}

TEST_CASE_FIXTURE(NewGraph, "another thread may wait for the whole GPU while sessions record their graphs") {
  const auto x = ff::placeholder<float>();
  const auto y = reduce_sum(matmul(x + 1, x) + 1);
  std::atomic<int> refusals = 0;
  {
    const std::jthread waiter([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        refusals += cudaDeviceSynchronize() != cudaSuccess;
        std::this_thread::yield();
      }
    });
    for (int round = 0; round < 60; ++round) {
      ff::Session session({.device = "/gpu:0"});
      const auto run = session.make_callable(y, std::tuple{x});
      for (int call = 0; call < 3; ++call) CHECK(run(ff::Array<float>(Dims{8, 8})).item() == 64);
    }
  }
  CHECK(refusals == 0);
}

TEST_CASE("a thread that had no GPU is left with none, so that work on one GPU starts no other") {
  std::jthread([] {
    {
      const NewGraph graph;
      const auto x = ff::placeholder<float>();
      const ff::cuda::Array matrix(ff::cuda::Stream(), ff::Array<float>(Dims{4, 4}));
      ff::Session session({.device = "/gpu:0"});
      const auto run = session.make_callable(reduce_sum(matmul(x + 1, x + 2)), std::tuple{x});
      for (int call = 0; call < 3; ++call) CHECK(run(matrix.view()).item() == 128);
    }
    void* ask = nullptr;
    REQUIRE(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &ask, 12'000, cudaEnableDefault) ==
            cudaSuccess);
    CUcontext current = nullptr;
    CHECK(reinterpret_cast<decltype(&cuCtxGetCurrent)>(ask)(&current) == CUDA_SUCCESS);
    CHECK(current == nullptr);
  }).join();
}

}  // namespace
