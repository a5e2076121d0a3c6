// Room for the recursion of a deeply nested file, which the caller's stack may lack.
#pragma once

#include <pthread.h>

#include <exception>

#include "fuseflow/graph/context.hpp"

namespace fuseflow::detail {

/// Calls `body` on a new thread with a large stack and this thread's scopes, and waits for it. The caller
/// must hold no lock that it takes.
template <class Body>
void on_large_stack(const Body& body) {
  struct Errand {
    const Body& body;
    const ThreadContext& context;
    std::exception_ptr failure = {};
  } errand{body, thread_context()};
  const auto run = [](void* given) -> void* {
    Errand& own = *static_cast<Errand*>(given);
    try {
      thread_context() = own.context;
      own.body();
    } catch (...) {
      own.failure = std::current_exception();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 8 << 20);
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, run, &errand);
  pthread_attr_destroy(&attributes);
  if (error != 0) fail(Code::ResourceExhausted, "could not start a thread to read a deeply nested graph");
  pthread_join(thread, nullptr);
  if (errand.failure != nullptr) std::rethrow_exception(errand.failure);
}

/// Calls `body`, which is at this depth of a recursion, and moves to a large stack once that is unusually
/// deep.
void descend(int depth, const auto& body) {
  constexpr int unusual = 16;
  depth == unusual ? on_large_stack(body) : body();
}

}  // namespace fuseflow::detail
