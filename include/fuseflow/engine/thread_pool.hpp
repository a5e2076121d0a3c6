// Threads for large kernels.
#pragma once

#include <cstdint>

#include "fuseflow/core/error.hpp"
#include "fuseflow/kernel/workers.hpp"

#if FUSEFLOW_DEFINITIONS
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "fuseflow/core/fork_hook.hpp"
#endif

namespace fuseflow {
namespace detail {

template <class Lazy>
class Crew;

}  // namespace detail

/// A fixed number of threads, of which one is whichever calls it. Any number of threads may use it at once.
/// In a child of `fork`, which has none of the others, the caller does all the work.
class ThreadPool {
 public:
  static constexpr int max_threads = 1024;

  /// Starts `threads - 1` threads. Throws unless `threads` is from 1 to `max_threads`.
  FUSEFLOW_LAZY explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  ~ThreadPool() {
    if (crew_ != nullptr) dismiss_(crew_);
  }

  int threads() const noexcept { return threads_; }

  /// Calls `task(i)` once for each i below `count`, and returns when all the calls have. It allocates
  /// nothing, and a task may itself call it.
  FUSEFLOW_LAZY void parallel_for(std::int64_t count, Task task) noexcept;

 private:
  int threads_;
  detail::Crew<void>* crew_ = nullptr;
  void (*dismiss_)(detail::Crew<void>*) = nullptr;  ///< So that only a program that makes a pool compiles it.
};

#if FUSEFLOW_DEFINITIONS

namespace detail {

/// The threads besides the callers, and the loops that they may join.
///
/// A helper is not sent to any one loop: once it starts, it looks for one that is open. So a caller
/// waits only for tasks that are already running, and nested or concurrent loops cannot deadlock.
template <class Lazy>
class Crew {
 public:
  // It delegates, so that the destructor ends the threads so far if one cannot be started.
  FUSEFLOW_COLD explicit Crew(int helpers) : Crew() {
    threads_ = new std::thread[helpers];
    for (; size_ < helpers; ++size_) threads_[size_] = std::thread([this] { serve(); });
  }

  FUSEFLOW_COLD ~Crew() {
    {
      const std::lock_guard lock(mutex_);
      ending_ = true;
    }
    pthread_cond_broadcast(&bell_);
    for (int i = 0; i < size_; ++i) threads_[i].join();
    delete[] threads_;
    pthread_cond_destroy(&bell_);
  }

  static void dismiss(Crew* crew) {
    if (!crew->is_inherited()) delete crew;
  }

  /// If so, its threads are gone, and one of them may have held its lock, so it must be left alone.
  bool is_inherited() const noexcept { return is_inherited_; }

  void run(std::int64_t count, Task task) noexcept {
    Loop loop{.task = task, .count = count};
    for (int missing = open(loop); missing > 0; --missing) pthread_cond_signal(&bell_);
    loop.work();
    close(loop);
    const auto finished = [&] { return loop.helpers.load(std::memory_order_acquire) == 0; };
    if (spin_until(finished, patience)) return;
    while (!finished()) std::this_thread::sleep_for(nap);
  }

 private:
  using Clock = std::chrono::steady_clock;

  friend ForkHook;

  Crew() = default;

  void at_fork(ForkStage stage) {
    if (stage == ForkStage::InChild) is_inherited_ = true;
  }

  /// How long an idle helper stays awake. Kernels come in bursts, and waking a thread takes tens of
  /// microseconds.
  static constexpr std::chrono::microseconds linger{200};

  /// How long a caller polls for the last tasks before a nap is cheap by comparison.
  static constexpr std::chrono::microseconds patience{5000};
  static constexpr std::chrono::microseconds nap{50};

  struct Loop {
    // The caller starts from one end and the helpers from the other, so that in loop after loop a thread
    // tends to get the same part of the data, which is in its own cache.
    void work() noexcept {
      for (std::int64_t index = 0; claim(); ++index) task(index);
    }

    void work_backwards() noexcept {
      while (claim()) task(count - 1 - helped.fetch_add(1, std::memory_order_relaxed));
    }

    bool claim() noexcept { return claimed.fetch_add(1, std::memory_order_relaxed) < count; }
    bool has_work() const noexcept { return claimed.load(std::memory_order_relaxed) < count; }

    Task task;
    std::int64_t count;
    Loop* next = nullptr;
    std::atomic<std::int64_t> claimed = 0;
    std::atomic<std::int64_t> helped = 0;
    std::atomic<int> helpers = 0;
  };

  /// Yields every microsecond or two, so that it does no harm where threads outnumber cores.
  template <class Condition>
  static bool spin_until(const Condition& holds, std::chrono::microseconds limit) {
    constexpr int tries_per_yield = 64;  // Each reads the clock, which spaces them out.
    const Clock::time_point deadline = Clock::now() + limit;
    for (int tries = 1; !holds(); ++tries) {
      if (Clock::now() > deadline) return false;
      if (tries % tries_per_yield == 0) std::this_thread::yield();
    }
    return true;
  }

  /// Returns how many more helpers to wake.
  int open(Loop& loop) {
    std::unique_lock lock(mutex_);
    const bool alone = loops_ == nullptr;
    const auto wanted = static_cast<int>(alone ? lesser<std::int64_t>(loop.count - 1, size_) : size_);
    const int missing = greater_of(wanted - awake_, 0);
    awake_ += missing;
    summons_ += missing;
    loop.next = loops_;
    loops_ = &loop;
    lock.unlock();
    opened_.fetch_add(1, std::memory_order_relaxed);
    return missing;
  }

  void close(Loop& loop) {
    const std::lock_guard lock(mutex_);
    Loop** link = &loops_;
    while (*link != &loop) link = &(*link)->next;
    *link = loop.next;
  }

  /// A loop with tasks left, or null. A helper that is `leaving` and finds none counts as asleep.
  Loop* join(bool leaving) {
    const std::lock_guard lock(mutex_);
    for (Loop* loop = loops_; loop != nullptr; loop = loop->next) {
      if (!loop->has_work()) continue;
      loop->helpers.fetch_add(1, std::memory_order_relaxed);
      return loop;
    }
    if (leaving) --awake_;
    return nullptr;
  }

  void help() {
    for (bool leaving = false;;) {
      const std::uint64_t seen = opened_.load(std::memory_order_relaxed);
      if (Loop* loop = join(leaving)) {
        loop->work_backwards();
        loop->helpers.fetch_sub(1, std::memory_order_release);
        leaving = false;
      } else if (leaving) {
        return;
      } else {
        leaving = !spin_until([&] { return opened_.load(std::memory_order_relaxed) != seen; }, linger);
      }
    }
  }

  void serve() {
    for (std::unique_lock lock(mutex_);; lock.lock()) {
      while (summons_ == 0 && !ending_) pthread_cond_wait(&bell_, mutex_.native_handle());
      if (ending_) return;
      --summons_;
      lock.unlock();
      help();
    }
  }

  int size_ = 0;
  std::thread* threads_ = nullptr;
  pthread_cond_t bell_ = PTHREAD_COND_INITIALIZER;  ///< <condition_variable> takes 0.15 s to compile.
  std::atomic<std::uint64_t> opened_ = 0;
  std::mutex mutex_;  ///< Guards the rest.
  Loop* loops_ = nullptr;
  int awake_ = 0;
  int summons_ = 0;  ///< How many of those that count as awake have yet to wake.
  bool ending_ = false;

  bool is_inherited_ = false;
  ForkHook fork_hook_{*this};
};

}  // namespace detail

FUSEFLOW_LAZY ThreadPool::ThreadPool(int threads) : threads_(threads) {
  if (threads < 1 || threads > max_threads) {
    detail::fail(Code::InvalidArgument, "a thread pool needs from 1 to ", max_threads, " threads, not ",
                 threads);
  }
  if (threads > 1) crew_ = new detail::Crew<void>(threads - 1);
  dismiss_ = &detail::Crew<void>::dismiss;
}

FUSEFLOW_LAZY void ThreadPool::parallel_for(std::int64_t count, Task task) noexcept {
  if (crew_ != nullptr && count > 1 && !crew_->is_inherited()) return crew_->run(count, task);
  for (std::int64_t index = 0; index < count; ++index) task(index);
}

#endif

}  // namespace fuseflow
