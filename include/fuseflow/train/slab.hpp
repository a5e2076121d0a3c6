// One block of memory for many variables, which is large enough for huge pages where each alone is not.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "fuseflow/core/memory.hpp"

namespace fuseflow::detail {

class Slab final : public Heap {
 public:
  /// A buffer of each size. Their memory is freed with the last of them.
  static std::vector<Buffer> cut(const std::vector<std::size_t>& sizes) {
    std::vector<Buffer> buffers;
    if (sizes.empty()) return buffers;
    buffers.reserve(sizes.size());
    std::size_t total = 0;
    for (const std::size_t size : sizes)
      total = lesser<std::size_t>(total + padded(size), 4 * max_buffer_bytes);
    Slab& slab = *new Slab(total, sizes.size());
    for (const std::size_t size : sizes) buffers.emplace_back(size, slab);
    return buffers;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): they own the slab.
  }

  std::byte* allocate(std::size_t bytes) override { return std::exchange(next_, next_ + padded(bytes)); }

  void release(std::byte* /*memory*/) noexcept override {
    if (buffers_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }

 private:
  Slab(std::size_t bytes, std::size_t buffers) : memory_(bytes), next_(memory_.data()), buffers_(buffers) {}
  ~Slab() = default;

  static std::size_t padded(std::size_t bytes) {
    return round_up(greater_of<std::size_t>(bytes, 1), buffer_alignment);
  }

  Buffer memory_;
  std::byte* next_;
  std::atomic<std::size_t> buffers_;
};

}  // namespace fuseflow::detail
