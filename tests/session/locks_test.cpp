// The lock on a session's variables, and what becomes of a session's locks in a child of fork.
#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "support/children.hpp"
#include "support/graphs.hpp"

namespace ff = fuseflow;

namespace {

using ff::detail::FairSharedMutex;

void yield_until(const auto& holds) {
  while (!holds()) std::this_thread::yield();
}

/// Starts a thread that locks as `Waiting` does while this one holds the lock as `Holding` does. Then this
/// one lets go and at once asks again. Returns whether the other thread came in between.
template <class Holding, class Waiting>
bool waiter_goes_first() {
  FairSharedMutex mutex;
  bool has_entered = false;
  Holding held(mutex);
  std::thread waiter([&] {
    const Waiting lock(mutex);
    has_entered = true;
  });
  yield_until([&] { return mutex.has_waiters(); });
  held.unlock();
  held.lock();
  const bool went_first = has_entered;
  held.unlock();
  waiter.join();
  return went_first;
}

using Reading = std::shared_lock<FairSharedMutex>;
using Writing = std::unique_lock<FairSharedMutex>;

/// A variable whose elements are all equal between runs.
struct Uniform : support::NewGraph {
  Uniform() { session->run(ff::global_variables_initializer()); }

  bool is_usable() {
    session->run(step);
    const auto values = read();
    return std::ranges::count(values, values(0)) == values.size();
  }

  ff::Variable<float, ff::Shape<1 << 16>> v = ff::variable(ff::zeros<float, ff::Shape<1 << 16>>());
  ff::Operation step = v.assign(v + 1).op();
  std::unique_ptr<ff::Session> session = std::make_unique<ff::Session>();
  decltype(session->make_callable(v)) read = session->make_callable(v);
};

}  // namespace

TEST_CASE("whoever waits for the variables goes before whoever asks later") {
  CHECK(waiter_goes_first<Reading, Writing>());
  CHECK(waiter_goes_first<Writing, Reading>());
  CHECK(waiter_goes_first<Writing, Writing>());
}

TEST_CASE("a writer that waits for a reader holds up new readers, but not a read within that read") {
  FairSharedMutex mutex;
  Reading outer(mutex);
  std::thread writer([&] { const Writing lock(mutex); });
  yield_until([&] { return mutex.has_waiters(); });
  std::thread([&] { CHECK(!mutex.try_lock_shared_until(FairSharedMutex::Clock::now())); }).join();
  CHECK(Reading(mutex, FairSharedMutex::Clock::now()).owns_lock());
  outer.unlock();
  writer.join();
  CHECK(!mutex.has_waiters());
}

TEST_CASE("a writer is alone among many readers and writers") {
  FairSharedMutex mutex;
  int count = 0;
  std::atomic<int> odd_counts = 0;
  std::vector<std::thread> threads(6);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int round = 0; round < 200; ++round) {
        odd_counts += (Reading(mutex), count % 2);
        const Writing lock(mutex);
        ++count;
        std::this_thread::yield();
        ++count;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(count == 2400);
  CHECK(odd_counts == 0);
}

TEST_CASE_FIXTURE(Uniform, "a child uses and destroys a session in which other threads were running") {
  std::atomic<bool> goes_on = true;
  const auto repeat = [&](auto action) {
    return std::thread([&goes_on, action] {
      while (goes_on) action();
    });
  };
  std::thread threads[] = {repeat([&] { session->run(step); }), repeat([&] { read(); }),
                           repeat([&] { session->make_callable(step); })};
  for (int trial = 0; trial < 20; ++trial) {
    CHECK(support::has_passed(support::start_child([&] {
      const bool was_usable = is_usable() && session->run(ff::constant(3)).item() == 3;
      session->close();
      session = nullptr;
      return was_usable;
    })));
  }
  goes_on = false;
  for (std::thread& thread : threads) thread.join();
  CHECK(is_usable());
}

TEST_CASE_FIXTURE(Uniform, "a fork does not wait for ever for a write, and the child has none of it") {
  const auto torn = ff::variable(1.f, {.name = "torn"});
  session->run(torn.initializer());
  ff::detail::SessionState& state = ff::detail::session_state(*session);
  std::atomic<bool> is_writing = false;
  std::thread writer([&] {
    const Writing lock(state.variables_mutex());
    state.state_of(*ff::detail::port_of(torn).node).is_half_written = true;
    is_writing = true;
    is_writing.wait(true);
  });
  yield_until([&] { return is_writing.load(); });
  CHECK(support::has_passed(support::start_child([&] {
    float value = 0;
    return is_usable() && session->make_callable(torn).into(value).code() == ff::Code::FailedPrecondition;
  })));
  is_writing = false;
  is_writing.notify_one();
  writer.join();
  CHECK(session->run(torn).item() == 1);
}
