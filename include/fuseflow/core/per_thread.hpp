// Thread-local state that destructors of globals may still use.
#pragma once

#include <cstddef>
#include <new>

#include "fuseflow/core/config.hpp"

namespace fuseflow::detail {

/// Each thread's own T. A plain `thread_local` is destroyed before the program's globals are. This one is
/// only emptied when its thread ends, and not even that on the thread that constructs and destroys globals.
template <class T>
class PerThread {
 public:
  static T& get() {
    Slot& own = slot();
    if (own.value == nullptr) [[unlikely]] {
      start(own);
    }
    return *own.value;
  }

  /// Whether it has been emptied, so that nothing would free what is put in it now.
  static bool has_ended() { return slot().has_ended; }

 private:
  struct Slot {
    T* value;
    bool has_ended;
    bool runs_globals;
    alignas(T) std::byte memory[sizeof(T)];
  };

  struct Sweeper {
    ~Sweeper() {
      Slot& own = slot();
      if (marks_first_thread && own.runs_globals) return;
      *own.value = T();
      own.has_ended = true;
    }
  };

  // A static inside a visible function is the one form of thread_local that shared libraries do not
  // duplicate.
  FUSEFLOW_SHARED static Slot& slot() {
    static thread_local constinit Slot own{};
    return own;
  }

  FUSEFLOW_COLD static void start(Slot& own) {
    own.value = new (own.memory) T();
    static thread_local const Sweeper sweeper;
  }

  static inline const bool marks_first_thread = slot().runs_globals = true;
};

}  // namespace fuseflow::detail
