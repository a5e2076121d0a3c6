#include "support/allocations.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::int64_t> count = 0;
std::atomic<std::int64_t> total = 0;
std::atomic<std::int64_t> live = 0;
std::atomic<std::int64_t> until_failure = 0;

void* try_take(std::size_t bytes, std::align_val_t alignment) noexcept {
  if (until_failure.load(std::memory_order_relaxed) > 0 && until_failure.fetch_sub(1) == 1) return nullptr;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(static_cast<std::size_t>(alignment), sizeof memory), bytes) != 0) {
    return nullptr;
  }
  ++count;
  total += static_cast<std::int64_t>(bytes);
  live += static_cast<std::int64_t>(malloc_usable_size(memory));
  return memory;
}

void* take(std::size_t bytes, std::align_val_t alignment) {
  if (void* memory = try_take(bytes, alignment)) return memory;
  throw std::bad_alloc();
}

void give_back(void* memory) noexcept {
  live -= static_cast<std::int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

constexpr std::align_val_t usual{alignof(std::max_align_t)};

}  // namespace

std::int64_t support::allocation_count() { return count; }
std::int64_t support::bytes_allocated() { return total; }
std::int64_t support::live_bytes() { return live; }
bool support::fail_allocation(std::int64_t number) { return until_failure.exchange(number) > 0; }

// A sanitizer has array forms of its own, so they are all here.
void* operator new[](std::size_t bytes) { return take(bytes, usual); }
void operator delete[](void* memory) noexcept { give_back(memory); }
void operator delete[](void* memory, std::size_t) noexcept { give_back(memory); }
void* operator new(std::size_t bytes) { return take(bytes, usual); }
void* operator new(std::size_t bytes, std::align_val_t alignment) { return take(bytes, alignment); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return try_take(bytes, usual); }
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return try_take(bytes, alignment);
}
void operator delete(void* memory) noexcept { give_back(memory); }
void operator delete(void* memory, std::size_t) noexcept { give_back(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { give_back(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { give_back(memory); }
