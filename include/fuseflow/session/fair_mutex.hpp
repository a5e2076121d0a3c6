// A lock for many readers or one writer, under which neither can starve the other.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

#include "fuseflow/core/config.hpp"

#if FUSEFLOW_DEFINITIONS
#include <condition_variable>
#endif

namespace fuseflow::detail {

/// As std::shared_mutex, but threads that have to wait get it in the order in which they came. While none
/// waits, locking and unlocking are one atomic operation each.
class FairSharedMutex {
 public:
  using Clock = std::chrono::steady_clock;

  void lock() {
    std::uint32_t free = 0;
    if (!state_.compare_exchange_strong(free, writer, std::memory_order_acquire)) wait(writer, nullptr);
    ++turns_;
  }

  void unlock() {
    ++turns_;
    leave(writer);
  }

  /// For a thread that holds it in any way: whether no writer has held it since `seen` was last passed.
  bool is_unchanged(std::uint64_t& seen) const {
    return std::exchange(seen, turns_) == turns_ && turns_ % 2 == 0;
  }

  void lock_shared() {
    if (!try_enter(reader, obstacles_to_reading())) wait(reader, nullptr);
    ++reads_on_this_thread();
  }

  bool try_lock_shared_until(Clock::time_point deadline) {
    if (!try_enter(reader, obstacles_to_reading()) && !wait(reader, &deadline)) return false;
    ++reads_on_this_thread();
    return true;
  }

  void unlock_shared() {
    --reads_on_this_thread();
    leave(reader);
  }

  bool has_waiters() const { return (state_.load(std::memory_order_relaxed) & queued) != 0; }

  /// Frees it in a child of `fork`, which lacks the other threads that held it or waited for it.
  FUSEFLOW_API void reset(bool this_thread_reads);

 private:
  struct Waiter;

  // The state is a sum of these, with a `reader` for each one.
  static constexpr std::uint32_t writer = 1;
  static constexpr std::uint32_t queued = 2;
  static constexpr std::uint32_t reader = 4;

  static int& reads_on_this_thread() {
    static thread_local int count = 0;
    return count;
  }

  /// A read within a read, as by a custom op, goes ahead of the queue, which may be waiting for the outer
  /// one.
  static std::uint32_t obstacles_to_reading() {
    return reads_on_this_thread() > 0 ? writer : writer | queued;
  }

  bool try_enter(std::uint32_t share, std::uint32_t obstacles) {
    for (std::uint32_t state = state_.load(std::memory_order_relaxed); (state & obstacles) == 0;) {
      if (state_.compare_exchange_weak(state, state + share, std::memory_order_acquire)) return true;
    }
    return false;
  }

  void leave(std::uint32_t share) {
    if (state_.fetch_sub(share, std::memory_order_release) == share + queued) hand_over();
  }

  /// False if there is a deadline, and it comes first.
  FUSEFLOW_API bool wait(std::uint32_t share, const Clock::time_point* deadline);
  FUSEFLOW_API void hand_over();

  /// Lets in the first waiter, or the first few if they read. The caller holds `queue_mutex_`.
  FUSEFLOW_API void admit();

  std::atomic<std::uint32_t> state_ = 0;
  std::uint64_t turns_ = 0;  ///< How often a writer has come or gone.
  std::mutex queue_mutex_;
  Waiter* first_ = nullptr;
};

#if FUSEFLOW_DEFINITIONS

struct FairSharedMutex::Waiter {
  std::uint32_t share;
  bool is_admitted = false;
  Waiter* next = nullptr;
  std::condition_variable bell = {};
};

[[gnu::cold]] FUSEFLOW_API bool FairSharedMutex::wait(std::uint32_t share,
                                                      const Clock::time_point* deadline) {
  const auto link_to = [&](const Waiter* waiter) {
    Waiter** link = &first_;
    while (*link != waiter) link = &(*link)->next;
    return link;
  };
  Waiter self{share};
  std::unique_lock lock(queue_mutex_);
  *link_to(nullptr) = &self;
  state_.fetch_or(queued);
  admit();  // The last holder may have left before it could see the queue.
  while (!self.is_admitted && (deadline == nullptr || Clock::now() < *deadline))
    deadline == nullptr ? self.bell.wait(lock) : void(self.bell.wait_until(lock, *deadline));
  if (self.is_admitted) return true;
  *link_to(&self) = self.next;
  admit();
  return false;
}

[[gnu::cold]] FUSEFLOW_API void FairSharedMutex::hand_over() {
  const std::lock_guard lock(queue_mutex_);
  admit();
}

[[gnu::cold]] FUSEFLOW_API void FairSharedMutex::admit() {
  for (; first_ != nullptr; first_ = first_->next) {
    if (!try_enter(first_->share, first_->share == writer ? ~queued : writer)) return;
    first_->is_admitted = true;
    first_->bell.notify_one();
  }
  state_.fetch_and(~queued);
}

[[gnu::cold]] FUSEFLOW_API void FairSharedMutex::reset(bool this_thread_reads) {
  turns_ += turns_ % 2;
  if (this_thread_reads) --reads_on_this_thread();
  new (this) FairSharedMutex();
}

#endif

}  // namespace fuseflow::detail
