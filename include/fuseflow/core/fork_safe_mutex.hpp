// A lock that a child of `fork` finds free.
#pragma once

#include <mutex>

#include "fuseflow/core/fork_hook.hpp"

namespace fuseflow::detail {

/// A mutex that a fork waits for. Whoever holds it takes no other lock, and makes or destroys no hook.
class ForkSafeMutex {
 public:
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  friend ForkHook;

  void at_fork(ForkStage stage) {
    if (stage == ForkStage::LockTheRest) lock();
    if (stage == ForkStage::InParent || stage == ForkStage::InChild) unlock();
  }

  std::mutex mutex_;
  ForkHook hook_{*this};
};

}  // namespace fuseflow::detail
