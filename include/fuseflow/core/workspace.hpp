// Working memory for the length of one call, which neither allocates nor needs a large stack.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

#include "fuseflow/core/memory.hpp"

namespace fuseflow::detail {

/// Blocks in static storage that calls borrow. They need no constructor, destructor or lock, so they serve
/// before `main`, after it, and after `fork`. A page that no call has used takes no memory.
class WorkBlocks {
 public:
  static constexpr std::size_t block_bytes = 256 << 10;

  /// The block comes from the heap only if all the static ones are in use.
  FUSEFLOW_NOINLINE static std::byte* borrow() {
    // Each thread starts at a block that its stack picks, so that it tends to find its own in its cache.
    const auto stack = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) >> 16;
    const auto first = static_cast<std::size_t>(stack * std::uint64_t{0x9e3779b97f4a7c15} >> 40);
    for (std::size_t tried = 0; tried < count; ++tried) {
      const std::size_t number = (first + tried) % count;
      std::atomic<bool>& is_lent = loans()[number].is_lent;
      if (!is_lent.load(std::memory_order_relaxed) && !is_lent.exchange(true, std::memory_order_acquire))
        return blocks() + number * block_bytes;
    }
    void* const extra = ::operator new(block_bytes, alignment, std::nothrow);
    if (extra == nullptr) fail(Code::ResourceExhausted, "out of memory");
    return static_cast<std::byte*>(extra);
  }

  FUSEFLOW_NOINLINE static void give_back(std::byte* block) noexcept {
    const std::size_t number =
        (reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(blocks())) / block_bytes;
    if (number >= count) return ::operator delete(block, alignment);
    loans()[number].is_lent.store(false, std::memory_order_release);
  }

 private:
  static constexpr std::size_t count = 32;
  static constexpr std::align_val_t alignment{buffer_alignment};

  struct alignas(buffer_alignment) Loan {
    std::atomic<bool> is_lent = false;
  };

  FUSEFLOW_SHARED static Loan* loans() noexcept {
    static constinit Loan all[count];
    return all;
  }

  FUSEFLOW_SHARED static std::byte* blocks() noexcept {
    alignas(buffer_alignment) static std::byte all[count * block_bytes];
    return all;
  }
};

/// Uninitialised, aligned memory: on the stack if `OnStack` bytes are enough, and otherwise a borrowed block.
template <std::size_t OnStack = 0>
class Workspace {
 public:
  FUSEFLOW_INLINE explicit Workspace(std::size_t bytes)
      : data_(bytes <= OnStack ? local_ : WorkBlocks::borrow()) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  FUSEFLOW_INLINE ~Workspace() {
    if (data_ != local_) WorkBlocks::give_back(data_);
  }

  std::byte* data() const noexcept { return data_; }

  /// The whole workspace. It is smaller than requested if more than a block was requested.
  Span<std::byte> bytes() const noexcept {
    return {data_, data_ == local_ ? OnStack : WorkBlocks::block_bytes};
  }

 private:
  alignas(buffer_alignment) std::byte local_[greater_of<std::size_t>(OnStack, 1)];
  std::byte* data_;
};

}  // namespace fuseflow::detail
