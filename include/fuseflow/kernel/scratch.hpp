// Working memory of any size, for the kernels that may allocate.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/core/per_thread.hpp"
#include "fuseflow/kernel/lender.hpp"

namespace fuseflow::detail {

/// Uninitialised, aligned bytes. Without a Lender, each thread keeps the last for its next kernel, unless
/// it is large.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) : bytes_(static_cast<std::size_t>(bytes)) {
    if (bytes_ == 0) return;
    if (allocator_.lender != nullptr) {
      data_ = allocator_.allocate(bytes_);
      return;
    }
    buffer_ = std::move(kept().get());
    if (buffer_.size() < bytes_) buffer_ = Buffer(bytes_);
    data_ = buffer_.data();
  }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    if (bytes_ == 0) return;
    if (allocator_.lender != nullptr) {
      allocator_.deallocate(data_, bytes_);
    } else if (buffer_.size() <= most_kept && !kept().has_ended()) {
      kept().get() = std::move(buffer_);
    }
  }

  /// Null if it has no bytes.
  std::byte* data() const noexcept { return data_; }

 private:
  static constexpr std::size_t most_kept = 16 << 20;

  static PerThread<Buffer>& kept() {
    static thread_local constinit PerThread<Buffer> buffer;
    return buffer;
  }

  ScratchAllocator<std::byte> allocator_;
  std::size_t bytes_;
  std::byte* data_ = nullptr;
  Buffer buffer_;
};

}  // namespace fuseflow::detail
