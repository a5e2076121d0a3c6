// The threads that a kernel may split its work across.
#pragma once

#include <atomic>
#include <cfenv>
#include <concepts>
#include <cstdint>
#include <exception>

#include "fuseflow/core/config.hpp"
#include "fuseflow/kernel/deadline.hpp"

namespace fuseflow {

/// A borrowed reference to the body of a parallel loop. It never throws.
class Task {
 public:
  template <class Body>
    requires(!std::same_as<Body, Task>)
  explicit Task(const Body& body) noexcept
      : body_(&body), call_([](const void* self, std::int64_t i) { (*static_cast<const Body*>(self))(i); }) {}

  void operator()(std::int64_t index) const noexcept { call_(body_, index); }

 private:
  const void* body_;
  void (*call_)(const void*, std::int64_t);
};

namespace detail {

/// interop/eigen_pool.hpp specialises it too.
template <class P>
struct PoolAdapter;

template <class P>
  requires requires(P& pool, std::int64_t count, Task task) {
    { pool.threads() } -> std::convertible_to<int>;
    pool.parallel_for(count, task);
  }
struct PoolAdapter<P> {
  static int threads(P& pool) { return static_cast<int>(pool.threads()); }
  static void run(P& pool, std::int64_t count, Task task) { pool.parallel_for(count, task); }
};

}  // namespace detail

/// ThreadPool, one of Eigen's, or a user's own threads. Those have `threads()`, and `parallel_for(count,
/// task)`, which calls `task(i)` once for each i below `count`, in any order and on any threads, and returns
/// when all the calls have.
template <class P>
concept Pool = requires { &detail::PoolAdapter<P>::run; };

namespace detail {

/// A thread's rounding mode, flush-to-zero setting and traps, for the threads that do its work. The exception
/// flags that they raise come back to it.
class FloatEnvironment {
 public:
  FloatEnvironment() noexcept { std::fegetenv(&lent_); }
  FloatEnvironment(const FloatEnvironment&) = delete;
  FloatEnvironment& operator=(const FloatEnvironment&) = delete;

  ~FloatEnvironment() {
    const int missing = raised_.load(std::memory_order_relaxed) & ~std::fetestexcept(FE_ALL_EXCEPT);
    if (missing != 0) std::feraiseexcept(missing);
  }

  void run(Task task, std::int64_t index) noexcept {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&lent_);
    task(index);
    raised_.fetch_or(std::fetestexcept(FE_ALL_EXCEPT), std::memory_order_relaxed);
    std::fesetenv(&own);
  }

 private:
  std::fenv_t lent_;
  std::atomic<int> raised_ = 0;
};

/// A borrowed Pool of any type, and when its work is due. By default, only the calling thread.
class Workers {
 public:
  constexpr Workers() = default;

  template <Pool P>
    requires(!std::same_as<P, Workers>)
  explicit Workers(P& pool) noexcept
      : pool_(const_cast<void*>(static_cast<const void*>(&pool))),
        run_([](void* self, std::int64_t count, Task task) {
          PoolAdapter<P>::run(*static_cast<P*>(self), count, task);
        }),
        threads_(PoolAdapter<P>::threads(pool)) {}

  constexpr int threads() const noexcept { return threads_; }

  /// The same threads, with a deadline that must outlive them.
  Workers until(const Deadline& deadline) const noexcept {
    Workers limited = *this;
    limited.deadline_ = deadline.is_set() ? &deadline : nullptr;
    return limited;
  }

  /// Only the calling thread, with the same deadline.
  Workers alone() const noexcept {
    Workers one = *this;
    one.threads_ = 1;
    return one;
  }

  /// The same threads, for work that comes so soon after other work that they have not gone to sleep.
  constexpr Workers kept_awake() const noexcept {
    Workers awake = *this;
    awake.least_cycles_ = 20'000;
    return awake;
  }

  /// If so, a kernel may return with its result unfinished, as the run is going to fail.
  bool is_overdue() const noexcept { return deadline_ != nullptr && deadline_->has_passed(); }

  /// How many tasks repay their cost on work of about `cycles` processor cycles: 1 keeps it on this thread.
  constexpr std::int64_t tasks_for(double cycles) const noexcept {
    return threads_ > 1 ? tasks_among_threads(cycles) : 1;
  }

  /// If calls of `body` throw, one of their exceptions is thrown here once all have ended.
  template <class Body>
  void parallel_for(std::int64_t count, const Body& body) const {
    if (count > 1 && threads_ > 1)
      return share(count, &body,
                   [](const void* self, std::int64_t i) { (*static_cast<const Body*>(self))(i); });
    for (std::int64_t index = 0; index < count; ++index) body(index);
  }

 private:
  static constexpr int cycles_per_task = 60'000;  ///< Several times the cost of waking a thread.

  FUSEFLOW_NOINLINE constexpr std::int64_t tasks_among_threads(double cycles) const noexcept {
    constexpr double tasks_per_thread = 4;  // Evens out threads that start late.
    const auto rounds = static_cast<int>(lesser(cycles / cycles_per_task / threads_, tasks_per_thread));
    const auto few = static_cast<int>(lesser<double>(cycles / least_cycles_, threads_));
    return greater_of(rounds * threads_, greater_of(few, 1));
  }

  FUSEFLOW_COLD void share(std::int64_t count, const void* body,
                           void (*call)(const void*, std::int64_t)) const {
#if defined(__cpp_exceptions)
    std::exception_ptr failure;
    std::atomic<bool> has_failed = false;
    run_all(count, Task([&](std::int64_t index) {
              try {
                call(body, index);
              } catch (...) {
                if (!has_failed.exchange(true)) failure = std::current_exception();
              }
            }));
    if (failure != nullptr) std::rethrow_exception(failure);
#else
    run_all(count, Task([&](std::int64_t index) { call(body, index); }));
#endif
  }

  void run_all(std::int64_t count, Task task) const {
    FloatEnvironment callers;
    run_(pool_, count, Task([&](std::int64_t index) { callers.run(task, index); }));
  }

  const Deadline* deadline_ = nullptr;
  void* pool_ = nullptr;
  void (*run_)(void*, std::int64_t, Task) = nullptr;
  int threads_ = 1;
  int least_cycles_ = cycles_per_task;  ///< That repay sharing with one more thread.
};

}  // namespace detail
}  // namespace fuseflow
