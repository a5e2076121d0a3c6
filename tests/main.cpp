// Every test runs on a thread with the least stack that the manual allows, so every test also checks that
// bound.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <pthread.h>

#include <algorithm>
#include <climits>
#include <cstddef>

namespace {

struct Run {
  doctest::Context context;
  int status = 1;
};

}  // namespace

int main(int count, char** words) {
  Run run{doctest::Context(count, words)};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#if !defined(FUSEFLOW_SANITIZED)  // Sanitizers pad every frame.
  pthread_attr_setstacksize(&attributes, std::max<std::size_t>(64 << 10, PTHREAD_STACK_MIN));
#endif
  const auto body = [](void* given) -> void* {
    Run& same = *static_cast<Run*>(given);
    same.status = same.context.run();
    return nullptr;
  };
  pthread_t thread;
  if (pthread_create(&thread, &attributes, body, &run) == 0) pthread_join(thread, nullptr);
  return run.status;
}
