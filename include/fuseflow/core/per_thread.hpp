// Thread-local state that destructors of globals may still use.
#pragma once

#include <cstddef>
#include <new>

#include "fuseflow/core/config.hpp"

namespace fuseflow::detail {

/// A T for a `thread_local` variable, of which there is one for each type. A plain one is destroyed before
/// the program's globals are. This is only emptied when its thread ends, and not even that on the thread that
/// constructs and destroys globals.
template <class T>
class PerThread {
 public:
  T& get() {
    if (value_ == nullptr) [[unlikely]] {
      start();
    }
    return *value_;
  }

  /// Whether it has been emptied, so that nothing would free what is put in it now.
  bool has_ended() const { return has_ended_; }

 private:
  struct Sweeper {
    FUSEFLOW_COLD ~Sweeper() {
      if (has_marked_thread && runs_globals) return;
      *owner.value_ = T();
      owner.has_ended_ = true;
    }

    PerThread& owner;
  };

  FUSEFLOW_COLD void start() {
    value_ = new (memory_) T();
    static thread_local const Sweeper sweeper{*this};
  }

  static inline thread_local constinit bool runs_globals = false;
  static inline const bool has_marked_thread = runs_globals = true;

  T* value_ = nullptr;
  bool has_ended_ = false;
  alignas(T) std::byte memory_[sizeof(T)] = {};
};

}  // namespace fuseflow::detail
