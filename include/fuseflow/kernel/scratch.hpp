// Working memory of any size, for the kernels that may allocate.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/core/per_thread.hpp"

namespace fuseflow::detail {

/// Each thread keeps the last for its next kernel, unless it is large.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) : buffer_(std::move(kept().get())) {
    if (buffer_.size() < static_cast<std::size_t>(bytes)) buffer_ = Buffer(static_cast<std::size_t>(bytes));
  }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    if (buffer_.size() <= most_kept && !kept().has_ended()) kept().get() = std::move(buffer_);
  }

  std::byte* data() const noexcept { return buffer_.data(); }

 private:
  static constexpr std::size_t most_kept = 16 << 20;

  static PerThread<Buffer>& kept() {
    static thread_local constinit PerThread<Buffer> buffer;
    return buffer;
  }

  Buffer buffer_;
};

}  // namespace fuseflow::detail
