// A GPU's memory, and the host's memory that GPUs can reach.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/cuda/queue.hpp"

namespace fuseflow::detail::gpu {

/// A GPU's memory. What is released stays in a pool, until an allocation would fail without it. Some virtual
/// GPUs have no pools.
class GpuHeap final : public Heap {
 public:
  GpuHeap(const Context& context, bool has_pools) : context_(context) {
    const OnGpuBesideCaptures current(context_);
    stream_ = new_stream(cudaStreamNonBlocking);
    std::size_t free = 0;
    check(cudaMemGetInfo(&free, &total_), "ask about a GPU's memory");
    if (!has_pools) return;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, context_.gpu};
    check(cudaMemPoolCreate(&pool_, &properties), "create a memory pool");
    std::uint64_t keep_all = ~std::uint64_t{0};
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all), "set up a memory pool");
  }

  std::byte* allocate(std::size_t bytes) override {
    const OnGpuBesideCaptures current(context_);
    void* memory = nullptr;
    // A hopeless request would first take all that is free, from other programs too.
    const cudaError_t status = bytes > total_ ? cudaErrorMemoryAllocation
                               : pool_ == nullptr
                                   ? cudaMalloc(&memory, bytes)
                                   : cudaMallocFromPoolAsync(&memory, bytes, pool_, stream_.get());
    if (status == cudaErrorMemoryAllocation) {
      ignore(status);
      if (pool_ != nullptr) ignore(cudaMemPoolTrimTo(pool_, 0));
      fail(Code::ResourceExhausted, "out of memory on GPU ", context_.gpu, " when allocating ", bytes,
           " bytes");
    }
    check(status, "allocate memory");
    check(cudaStreamSynchronize(stream_.get()), "allocate memory");  // Then any stream may use it.
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override {
    const OnGpuBesideCaptures current(context_);
    ignore(pool_ == nullptr ? cudaFree(memory) : cudaFreeAsync(memory, stream_.get()));
  }

  /// Copies on the default stream, so that the copy follows the caller's work there.
  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const OnGpuBesideCaptures current(context_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread), "copy a tensor");
    check(cudaStreamSynchronize(cudaStreamPerThread), "copy a tensor");
  }

 private:
  Context context_;
  OwnedStream stream_;
  cudaMemPool_t pool_ = nullptr;
  std::size_t total_ = 0;
};

/// Page-locked host memory, which kernels can write and copies need not wait for. It belongs to one GPU's
/// context, but all can reach it.
class PinnedHeap final : public Heap {
 public:
  explicit PinnedHeap(const Context& context) : context_(context) {}

  std::byte* allocate(std::size_t bytes) override {
    const OnGpuBesideCaptures current(context_);
    void* memory = nullptr;
    const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
    if (status == cudaErrorMemoryAllocation) {
      ignore(status);
      fail(Code::ResourceExhausted, "out of memory when page-locking ", bytes, " bytes");
    }
    check(status, "allocate page-locked memory");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override {
    const OnGpuBesideCaptures current(context_);
    ignore(cudaFreeHost(memory));
  }

  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }

 private:
  Context context_;
};

}  // namespace fuseflow::detail::gpu
