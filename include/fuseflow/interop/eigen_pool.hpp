// Eigen's thread pools, and the devices that have one, as Pools.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "fuseflow/kernel/workers.hpp"

namespace fuseflow::detail {

/// One parallel loop on a pool that only has a queue. The caller takes tasks too, and waits only for those
/// that have begun, so it may itself be one of the pool's threads.
class QueuedLoop {
 public:
  QueuedLoop(std::int64_t count, Task task) : count_(count), task_(task) {}

  static void run(auto& pool, int threads, std::int64_t count, Task task) {
    const auto loop = std::make_shared<QueuedLoop>(count, task);
    for (std::int64_t helpers = lesser<std::int64_t>(threads, count) - 1; helpers > 0; --helpers)
      pool.Schedule([loop] { loop->take_tasks(); });
    loop->take_tasks();
    for (std::int64_t ended = loop->ended_; ended != count; ended = loop->ended_) loop->ended_.wait(ended);
  }

 private:
  void take_tasks() {
    for (std::int64_t index = next_++; index < count_; index = next_++) {
      task_(index);
      if (++ended_ == count_) ended_.notify_one();
    }
  }

  std::int64_t count_;
  Task task_;
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::int64_t> ended_ = 0;
};

// They are recognised by their members, as Eigen declares them only under EIGEN_USE_THREADS.
template <class P>
  requires requires(P& pool) { pool.Schedule([] {}), pool.NumThreads(); }
struct PoolAdapter<P> {
  static int threads(P& pool) { return pool.NumThreads(); }
  static void run(P& pool, std::int64_t count, Task task) {
    QueuedLoop::run(pool, threads(pool), count, task);
  }
};

template <class Device>
  requires requires(Device& device) { device.getPool(), device.numThreads(); }
struct PoolAdapter<Device> {
  static int threads(Device& device) { return device.numThreads(); }

  static void run(Device& device, std::int64_t count, Task task) {
    QueuedLoop::run(*device.getPool(), threads(device), count, task);
  }
};

}  // namespace fuseflow::detail
