// Where kernels that may allocate get their memory: the heap, or a compiled model's workspace.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "fuseflow/core/error.hpp"

namespace fuseflow::detail {

/// While one is on duty on a thread, the kernels there take their working memory from it.
struct Lender {
  /// Null if there is no memory.
  virtual std::byte* take(std::size_t bytes) noexcept = 0;
  virtual void give_back(void* memory, std::size_t bytes) noexcept = 0;

  static Lender*& on_duty() noexcept {
    static thread_local constinit Lender* lender = nullptr;
    return lender;
  }

 protected:
  ~Lender() = default;
};

/// Takes from the Lender that was on duty when it was made, or else from the heap.
template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;

  template <class U>
  ScratchAllocator(const ScratchAllocator<U>& other) noexcept : lender(other.lender) {}

  T* allocate(std::size_t count) {
    if (lender == nullptr) return std::allocator<T>().allocate(count);
    std::byte* const memory = lender->take(count * sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    if (memory == nullptr) fail(Code::ResourceExhausted, "out of memory");
    return reinterpret_cast<T*>(memory);
  }

  void deallocate(T* memory, std::size_t count) noexcept {
    if (lender == nullptr) return std::allocator<T>().deallocate(memory, count);
    lender->give_back(static_cast<void*>(memory), count * sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }

  friend bool operator==(ScratchAllocator a, ScratchAllocator b) = default;

  Lender* lender = Lender::on_duty();
};

/// It must end within its kernel's call, and only the thread that made it may change its size.
template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

}  // namespace fuseflow::detail
