// Streams, graphs and memory of the CUDA runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "fuseflow/cuda/driver.hpp"
#include "fuseflow/cuda/status.hpp"

namespace fuseflow::detail::gpu {

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

inline OwnedStream new_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "create a stream");
  return OwnedStream(stream);
}

class CudaQueue final : public Queue {
 public:
  CudaQueue(int gpu, const cudaStream_t* lent) : gpu_(gpu) {
    const OnGpu current(gpu);
    if (lent == nullptr) own_ = new_stream(cudaStreamDefault);
    stream_ = lent != nullptr ? *lent : own_.get();
  }

  cudaStream_t stream() const { return stream_; }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    const OnGpu current(gpu_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copy a tensor");
  }

  void launch(Function kernel, std::int64_t blocks, int threads, Span<Word> arguments) override {
    if (blocks > (std::numeric_limits<int>::max)())
      fail(Code::ResourceExhausted, "a kernel would need ", blocks, " blocks");
    pointers_.resize(arguments.size());
    for (std::size_t i = 0; i < pointers_.size(); ++i) pointers_[i] = &arguments[i];
    const OnGpu current(gpu_);
    check(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)), dim3(static_cast<unsigned>(threads)),
                           pointers_.data(), 0, stream_),
          "launch a kernel");
  }

  /// On a stream that does not follow the default one, or any thread's use of that would spoil the capture.
  std::unique_ptr<Replay> record(const std::function<void()>& enqueue) override {
    const OnGpu current(gpu_);
    const OwnedStream recorder = new_stream(cudaStreamNonBlocking);
    check(cudaStreamBeginCapture(recorder.get(), cudaStreamCaptureModeRelaxed), "begin a graph");
    cudaGraph_t made = nullptr;
    cudaError_t ended = cudaSuccess;
    {
      const auto end = [&, usual = std::exchange(stream_, recorder.get())](CudaQueue* /*self*/) {
        ended = cudaStreamEndCapture(std::exchange(stream_, usual), &made);
      };
      const std::unique_ptr<CudaQueue, decltype(end)> even_if_it_throws(this, end);
      enqueue();
    }
    const Owned<cudaGraph_t, cudaGraphDestroy> graph(made);
    check(ended, "record a graph");
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, made, 0), "instantiate a graph");
    return std::make_unique<Graph>(*this, executable);
  }

  void wait() override {
    const OnGpu current(gpu_);
    check(cudaStreamSynchronize(stream_), "finish a GPU's work");
  }

  void drain() noexcept override {
    const OnGpu current(gpu_);
    ignore(cudaStreamSynchronize(stream_));
  }

  bool is_captured() override {
    const OnGpu current(gpu_);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream_, &status), "ask about a stream");
    return status != cudaStreamCaptureStatusNone;
  }

 private:
  class Graph final : public Replay {
   public:
    Graph(CudaQueue& queue, cudaGraphExec_t executable) : queue_(queue), executable_(executable) {}

    void run() override {
      const OnGpu current(queue_.gpu_);
      check(cudaGraphLaunch(executable_.get(), queue_.stream_), "launch a graph");
    }

   private:
    CudaQueue& queue_;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
  };

  int gpu_;
  OwnedStream own_;
  cudaStream_t stream_ = nullptr;
  std::vector<void*> pointers_;
};

/// A GPU's memory. What is released stays in a pool, until an allocation would fail without it.
class PooledHeap final : public Heap {
 public:
  explicit PooledHeap(int gpu) : gpu_(gpu) {
    const OnGpu current(gpu);
    stream_ = new_stream(cudaStreamNonBlocking);
    std::size_t free = 0;
    check(cudaMemGetInfo(&free, &total_), "ask about a GPU's memory");
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, gpu};
    check(cudaMemPoolCreate(&pool_, &properties), "create a memory pool");
    std::uint64_t keep_all = ~std::uint64_t{0};
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all), "set up a memory pool");
  }

  std::byte* allocate(std::size_t bytes) override {
    const OnGpu current(gpu_);
    void* memory = nullptr;
    // A hopeless request would first take all that is free, from other programs too.
    const cudaError_t status = bytes > total_ ? cudaErrorMemoryAllocation
                                              : cudaMallocFromPoolAsync(&memory, bytes, pool_, stream_.get());
    if (status == cudaErrorMemoryAllocation) {
      ignore(status);
      ignore(cudaMemPoolTrimTo(pool_, 0));
      fail(Code::ResourceExhausted, "out of memory on GPU ", gpu_, " when allocating ", bytes, " bytes");
    }
    check(status, "allocate memory");
    check(cudaStreamSynchronize(stream_.get()), "allocate memory");  // Then any stream may use it.
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override {
    const OnGpu current(gpu_);
    ignore(cudaFreeAsync(memory, stream_.get()));
  }

  /// On the default stream, so that it comes after what the caller has put there.
  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const OnGpu current(gpu_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread), "copy a tensor");
    check(cudaStreamSynchronize(cudaStreamPerThread), "copy a tensor");
  }

 private:
  int gpu_;
  OwnedStream stream_;
  cudaMemPool_t pool_ = nullptr;
  std::size_t total_ = 0;
};

/// Page-locked memory of the host's, which kernels can write and copies need not wait for.
class PinnedHeap final : public Heap {
 public:
  std::byte* allocate(std::size_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
    if (status == cudaErrorMemoryAllocation) {
      ignore(status);
      fail(Code::ResourceExhausted, "out of memory when page-locking ", bytes, " bytes");
    }
    check(status, "allocate page-locked memory");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override { ignore(cudaFreeHost(memory)); }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
};

}  // namespace fuseflow::detail::gpu
