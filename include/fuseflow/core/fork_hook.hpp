// Lets an object with locks survive `fork`, after which a child has only the thread that called it.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>

#include "fuseflow/core/config.hpp"

namespace fuseflow::detail {

/// The first three come before the fork. They follow the order in which any thread takes locks.
enum class ForkStage : std::uint8_t { LockVariables, LockGraphs, LockTheRest, InParent, InChild };

/// While this lives, each fork calls `owner.at_fork(stage)` for every stage. It must be its owner's last
/// member.
class ForkHook {
 public:
  template <class Owner>
  explicit ForkHook(Owner& owner)
      : owner_(&owner),
        notify_([](void* erased, ForkStage stage) { static_cast<Owner*>(erased)->at_fork(stage); }) {
    enlist();
  }

  ForkHook(const ForkHook&) = delete;
  ForkHook& operator=(const ForkHook&) = delete;

  FUSEFLOW_COLD ~ForkHook() {
    const std::lock_guard lock(all().mutex);
    *link_ = next_;
    if (next_ != nullptr) next_->link_ = link_;
  }

 private:
  struct List {
    std::mutex mutex;  ///< A fork holds it from the first stage to the last.
    ForkHook* first = nullptr;
  };

  /// It is never destroyed, as a global may have a hook.
  FUSEFLOW_COLD FUSEFLOW_SHARED static List& all() {
    alignas(List) static std::byte memory[sizeof(List)];
    static List* const list = [] {
      pthread_atfork(before_fork, after_fork<ForkStage::InParent>, after_fork<ForkStage::InChild>);
      return new (memory) List;
    }();
    return *list;
  }

  FUSEFLOW_COLD void enlist() {
    const std::lock_guard lock(all().mutex);
    link_ = &all().first;
    next_ = *link_;
    *link_ = this;
    if (next_ != nullptr) next_->link_ = &next_;
  }

  static void announce(ForkStage stage) {
    for (ForkHook* hook = all().first; hook != nullptr; hook = hook->next_)
      hook->notify_(hook->owner_, stage);
  }

  static void before_fork() {
    all().mutex.lock();
    announce(ForkStage::LockVariables);
    announce(ForkStage::LockGraphs);
    announce(ForkStage::LockTheRest);
  }

  template <ForkStage Stage>
  static void after_fork() {
    announce(Stage);
    all().mutex.unlock();
  }

  void* owner_;
  void (*notify_)(void*, ForkStage);
  ForkHook* next_ = nullptr;
  ForkHook** link_ = nullptr;  ///< What points to this.
};

}  // namespace fuseflow::detail
