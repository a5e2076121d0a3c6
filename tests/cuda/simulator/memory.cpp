// Device and page-locked memory. Both new and freed memory hold NaNs, and a freed address is the next to be
// used.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "cuda/simulator/internals.hpp"

struct CUmemPoolHandle_st {
  int gpu;
};

namespace simulator {
namespace {

class Heap {
 public:
  explicit Heap(bool is_gpu)
      : is_gpu_(is_gpu),
        first_(static_cast<std::byte*>(mmap(nullptr, span, is_gpu ? PROT_NONE : PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {}

  void open(const std::function<void()>& work) {
    const bool toggles = is_gpu_ && !is_open_;
    if (toggles) protect(true);
    work();
    if (toggles) protect(false);
  }

  bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(first_) < span;
  }

  void* allocate(std::size_t bytes) {
    std::vector<std::byte*>& spare = spare_[room_for(bytes)];
    if (spare.empty()) spare.push_back(first_ + std::exchange(end_, end_ + room_for(bytes)));
    std::byte* const memory = spare.back();
    spare.pop_back();
    open([&] { std::memset(memory, poison, bytes + margin); });
    ++counts().allocations;
    in_use += static_cast<std::int64_t>(sizes_[memory] = bytes);
    return memory;
  }

  /// Returns the work that frees it, as that may be queued.
  Work release(void* address) {
    auto* const memory = static_cast<std::byte*>(address);
    require(sizes_.contains(memory), "memory is freed that is not in use");
    const std::size_t bytes = sizes_.extract(memory).mapped();
    in_use -= static_cast<std::int64_t>(bytes);
    return [=, this] {
      open([&] {
        require(std::count(memory + bytes, memory + bytes + margin, std::byte{poison}) == margin,
                "a write past a buffer");
        std::memset(memory, poison, bytes);
      });
      spare_[room_for(bytes)].push_back(memory);
      return cudaSuccess;
    };
  }

  std::int64_t in_use = 0;

 private:
  static constexpr std::size_t span = std::size_t{1} << 38;
  static constexpr int margin = 64;
  static constexpr int poison = 0xff;

  static std::size_t room_for(std::size_t bytes) {
    return std::bit_ceil(std::max<std::size_t>(bytes + margin, 256));
  }

  void protect(bool is_open) {
    is_open_ = is_open;
    mprotect(first_, end_, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

  bool is_gpu_;
  bool is_open_ = false;
  std::byte* first_;
  std::size_t end_ = 0;
  std::map<std::byte*, std::size_t> sizes_;
  std::map<std::size_t, std::vector<std::byte*>> spare_;
};

Heap& heap_of(int device) {
  static auto& heaps = *new std::array{Heap(false), Heap(true), Heap(true)};
  return heaps[device + 1];
}

cudaError_t allocate_on(int gpu, void** memory, std::size_t bytes) {
  if (std::cmp_greater(bytes, machine().capacity - bytes_in_use())) return report(cudaErrorMemoryAllocation);
  *memory = heap_of(gpu).allocate(bytes);
  return cudaSuccess;
}

}  // namespace

std::int64_t bytes_in_use() { return heap_of(0).in_use + heap_of(1).in_use; }

int owner_of(const void* address) {
  return heap_of(0).holds(address) ? 0 : heap_of(1).holds(address) ? 1 : on_host;
}

void with_memory_of(int gpu, const std::function<void()>& work) { heap_of(gpu).open(work); }

Work copy_work(void* to, const void* from, std::size_t bytes) {
  return [=] {
    if (owner_of(from) == on_host) counts().bytes_up += static_cast<std::int64_t>(bytes);
    if (owner_of(to) == on_host) counts().bytes_down += static_cast<std::int64_t>(bytes);
    std::memcpy(to, from, bytes);
    return cudaSuccess;
  };
}

}  // namespace simulator

using namespace simulator;

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const auto held = lock();
  current_gpu();
  *total = static_cast<std::size_t>(Machine().capacity);
  *free = *total - static_cast<std::size_t>(bytes_in_use());
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const auto held = lock();
  const cudaError_t status = check_captures();
  return status != cudaSuccess ? status : allocate_on(current_gpu(), memory, bytes);
}

cudaError_t cudaFree(void* memory) {
  const auto held = lock();
  const cudaError_t status = check_captures();
  return status != cudaSuccess ? status : heap_of(owner_of(memory)).release(memory)();
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  const auto held = lock();
  current_gpu();
  const cudaError_t status = check_captures();
  if (status == cudaSuccess) *memory = heap_of(on_host).allocate(bytes);
  return status;
}

cudaError_t cudaFreeHost(void* memory) {
  current_gpu();
  return cudaFree(memory);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (!machine().has_pools) return report(cudaErrorNotSupported);
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*which*/, void* /*value*/) {
  return cudaSuccess;
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, std::size_t /*kept*/) { return cudaSuccess; }

cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  const auto held = lock();
  current_gpu();
  if (const cudaError_t status = check_captures(); status != cudaSuccess) return status;
  finish(stream);  // What was freed on it may be used again.
  return allocate_on(pool->gpu, memory, bytes);
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  const auto held = lock();
  if (is_captured(stream)) return report(cudaErrorInvalidValue);
  const cudaError_t status = check_captures();
  return status != cudaSuccess ? status : enqueue(stream, heap_of(owner_of(memory)).release(memory));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return enqueue(stream, copy_work(to, from, bytes));
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  current_gpu();
  *attributes = {};
  attributes->device = owner_of(address);
  attributes->type = attributes->device != on_host ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}
