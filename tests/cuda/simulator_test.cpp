// The simulator refuses what CUDA does, and hides no disorder.
#include <doctest/doctest.h>

#include <fuseflow/cuda/kernels.hpp>
#include <fuseflow/cuda/runtime.hpp>

#include <string>
#include <thread>

namespace {

namespace gpu = fuseflow::detail::gpu;

struct TwoStreams {
  void note(const gpu::OwnedStream& stream) {
    const auto second_is_next = [](void* notes) { *static_cast<std::string*>(notes) += '2'; };
    const auto first_is_next = [](void* notes) { *static_cast<std::string*>(notes) += '1'; };
    REQUIRE(cudaLaunchHostFunc(stream.get(), stream == first ? +first_is_next : +second_is_next, &order) ==
            cudaSuccess);
  }

  /// Whether a call fails while the first is captured, and spoils the capture.
  bool spoils(const auto& call) const {
    REQUIRE(cudaStreamBeginCapture(first.get(), cudaStreamCaptureModeGlobal) == cudaSuccess);
    const bool fails = call() != cudaSuccess;
    cudaGraph_t graph = nullptr;
    const bool is_spoilt = cudaStreamEndCapture(first.get(), &graph) == cudaErrorStreamCaptureInvalidated;
    cudaGraphDestroy(graph);
    return fails && is_spoilt;
  }

  /// The status of a kernel with these statements, which is declared for 256 threads.
  cudaError_t run(const std::string& body, unsigned threads) const {
    const std::string source = gpu::kernel_heading(256) + ") {" + body + "}\n";
    const std::string_view sources[] = {source};
    static auto& driver = *new gpu::CudaDriver;
    const gpu::Function kernel = driver.compile(0, gpu::module_of(sources), 1)[0];
    const cudaError_t status = cudaLaunchKernel(kernel, dim3(1), dim3(threads), nullptr, 0, first.get());
    return status != cudaSuccess ? status : cudaStreamSynchronize(first.get());
  }

  gpu::OwnedStream first = gpu::new_stream(cudaStreamNonBlocking);
  gpu::OwnedStream second = gpu::new_stream(cudaStreamNonBlocking);
  std::string order;
};

TEST_CASE_FIXTURE(TwoStreams, "simulated streams run out of order, unless an event orders them") {
  note(first), note(second);
  cudaStreamSynchronize(second.get()), cudaStreamSynchronize(first.get());
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  note(first), cudaEventRecord(event, first.get()), cudaStreamWaitEvent(second.get(), event), note(second);
  cudaStreamSynchronize(second.get());
  cudaEventDestroy(event);
  CHECK(order == "2112");
}

TEST_CASE_FIXTURE(TwoStreams, "simulated captures forbid waits and frees, and freed addresses return") {
  void *memory = nullptr, *next = nullptr;
  REQUIRE(cudaMalloc(&memory, 100) == cudaSuccess);
  CHECK(spoils([&] { return cudaStreamSynchronize(first.get()); }));
  CHECK(spoils([&] { return cudaFree(memory); }));
  CHECK(spoils([] {
    cudaError_t status = cudaSuccess;
    std::thread([&] { status = cudaDeviceSynchronize(); }).join();
    return status;
  }));
  CHECK(cudaFree(memory) == cudaSuccess);
  REQUIRE(cudaMalloc(&next, 100) == cudaSuccess);
  CHECK(next == memory);
  cudaFree(next);
}

TEST_CASE_FIXTURE(TwoStreams, "simulated kernels have limits to their threads and shared memory") {
  const auto filling = [](const std::string& count) {
    return "__shared__ int all[" + count + "]; for (int i = threadIdx.x; i < " + count +
           "; i += 256) all[i] = 1;";
  };
  CHECK(run(filling("12288"), 256) == cudaSuccess);
  CHECK(run(filling("12288"), 512) == cudaErrorInvalidValue);
  CHECK(run(filling("12290"), 256) == cudaErrorLaunchOutOfResources);
}

}  // namespace
