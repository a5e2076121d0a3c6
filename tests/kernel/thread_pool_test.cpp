#include "fuseflow/engine/thread_pool.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "fuseflow/ops/random.hpp"
#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;
namespace detail = fuseflow::detail;

static_assert(ff::Pool<ff::ThreadPool>);

// The counts are not atomic, so a sanitizer also checks that the loop publishes its writes.
bool runs_each_task_once(ff::ThreadPool& pool, int count) {
  std::vector<int> runs(static_cast<std::size_t>(count));
  pool.parallel_for(count, ff::Task([&](std::int64_t i) { ++runs[static_cast<std::size_t>(i)]; }));
  return std::count(runs.begin(), runs.end(), 1) == count;
}

struct Draw {
  std::int64_t count = 200'000;
  std::int64_t seed = 1;
  std::int64_t seed2 = 2;
  std::uint64_t number = 0;
  detail::Workers workers = {};
};

template <class Op, class T>
std::vector<T> sample(Draw draw = {}, T low = 0, T high = 0) {
  std::vector<T> out(static_cast<std::size_t>(draw.count));
  const detail::RawView bounds[] = {ff::view<>(&low), ff::view<>(&high)};
  const ff::Dims parameters[] = {{draw.count}, {draw.seed}, {draw.seed2}};
  const detail::Fault fault =
      Op::template run<T>({bounds, ff::view(out), parameters, draw.number, draw.workers});
  if (fault != nullptr) throw ff::Error(ff::Code::InvalidArgument, fault);
  return out;
}

// The Kolmogorov-Smirnov statistic, scaled so that a true sample passes 1.95 once in a thousand.
template <class T>
double distance_from(double (*cumulative)(double), std::vector<T> values) {
  std::sort(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  double worst = 0;
  double seen = 0;
  for (const T value : values) worst = std::max(worst, std::abs(cumulative(value) - (seen++ + 0.5) / count));
  return worst * std::sqrt(count);
}

double uniform(double x) { return x; }
double normal(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }
double truncated(double x) { return (normal(x) - normal(-2)) / (normal(2) - normal(-2)); }

}  // namespace

TEST_CASE("a pool runs each task once") {
  for (const int threads : {1, 2, 5}) {
    ff::ThreadPool pool(threads);
    CHECK(pool.threads() == threads);
    for (const int count : {0, 1, 2, 3, 17, 10'000}) CHECK(runs_each_task_once(pool, count));
  }
}

TEST_CASE("a pool refuses a bad number of threads") {
  CHECK_THROWS_WITH_AS(ff::ThreadPool(0), "a thread pool needs from 1 to 1024 threads, not 0", ff::Error);
  CHECK_THROWS_AS(ff::ThreadPool(-1), ff::Error);
  CHECK_THROWS_AS(ff::ThreadPool(1025), ff::Error);
}

TEST_CASE("every thread of a pool takes part, the caller too, even after a rest") {
  ff::ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    std::thread::id ids[3];
    pool.parallel_for(3, ff::Task([&](std::int64_t i) {
                        ids[i] = std::this_thread::get_id();
                        for (++arrived; arrived < 3;) std::this_thread::yield();
                      }));
    CHECK(std::count(ids, ids + 3, std::this_thread::get_id()) == 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(5 * round));
  }
}

TEST_CASE("a pool serves concurrent and nested loops") {
  ff::ThreadPool pool(3);
  std::atomic<int> sound = 0;
  const auto inner_loop = [&](std::int64_t i) {
    sound += runs_each_task_once(pool, 2 + static_cast<int>(i));
  };
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 300; ++round) pool.parallel_for(5, ff::Task(inner_loop));
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(sound == 4 * 300 * 5);
}

TEST_CASE("a loop finishes while every helper is busy elsewhere") {
  ff::ThreadPool pool(2);
  std::atomic<int> blocked = 0;
  std::atomic<bool> released = false;
  const auto block = [&](std::int64_t) {
    for (++blocked; !released;) std::this_thread::yield();
  };
  std::thread other([&] { pool.parallel_for(2, ff::Task(block)); });
  while (blocked < 2) std::this_thread::yield();
  CHECK(runs_each_task_once(pool, 10));
  released = true;
  other.join();
}

TEST_CASE("threads that are kept awake share smaller work, and each gets as many tasks") {
  ff::ThreadPool pool(3);
  const detail::Workers workers(pool), awake = workers.kept_awake();
  CHECK(workers.tasks_for(70'000) == 1);
  CHECK(awake.tasks_for(70'000) == 3);
  CHECK(awake.tasks_for(30'000) == 1);
  CHECK(awake.alone().tasks_for(1e9) == 1);
  for (const double cycles : {2e5, 5e5, 1e9}) {
    CHECK(workers.tasks_for(cycles) % 3 == 0);
    CHECK(awake.tasks_for(cycles) == workers.tasks_for(cycles));
  }
}

TEST_CASE("a parallel loop allocates nothing") {
  ff::ThreadPool pool(3);
  std::atomic<std::int64_t> total = 0;
  const auto add = [&](std::int64_t i) { total += i; };
  CHECK(support::allocations_during([&] { pool.parallel_for(100, ff::Task(add)); }) == 0);
  CHECK(total == 4950);
}

TEST_CASE("Philox4x32-10 gives the known answers of the Random123 library") {
  using detail::philox;
  using Block = detail::RandomBlock;
  CHECK(philox({0, 0, 0, 0}, 0) == Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox({~0U, ~0U, ~0U, ~0U}, ~0ULL) == Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0'a4093822) ==
        Block{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE_TEMPLATE("random reals follow their distributions", T, float, double) {
  CHECK(distance_from(uniform, sample<detail::RandomUniformOp, T>()) < 1.95);
  CHECK(distance_from(normal, sample<detail::RandomStandardNormalOp, T>()) < 1.95);
  const std::vector<T> values = sample<detail::TruncatedNormalOp, T>();
  CHECK(distance_from(truncated, values) < 1.95);
  CHECK(std::all_of(values.begin(), values.end(), [](T value) { return std::abs(value) < 2; }));
}

TEST_CASE_TEMPLATE("the extreme random bits give values in range", T, float, double) {
  for (const std::uint32_t word : {0U, ~0U}) {
    const detail::RandomBlock block{word, word, word, word};
    detail::UniformReal<T>{}(block, [](T value) { CHECK((value >= 0 && value < 1)); });
    detail::StandardNormal<T>{}(block, [](T value) { CHECK(std::isfinite(value)); });
  }
}

TEST_CASE("random integers are uniform over any range") {
  using Op = detail::RandomUniformIntOp;
  const auto dice = sample<Op, std::int32_t>({.count = 70'000}, -3, 4);
  std::int64_t in_range = 0;
  for (int face = -3; face < 4; ++face) {
    const auto count = std::count(dice.begin(), dice.end(), face);
    CHECK(std::abs(count - 10'000) < 400);
    in_range += count;
  }
  CHECK(in_range == 70'000);

  // Over three quarters of int64, a plain remainder would put half of the values in the lowest third.
  constexpr std::int64_t quarter = std::int64_t{1} << 62;
  const auto wide = sample<Op, std::int64_t>({.count = 30'000}, -2 * quarter, quarter);
  CHECK(std::abs(std::count_if(wide.begin(), wide.end(), [](auto x) { return x < -quarter; }) - 10'000) <
        400);

  CHECK_THROWS_WITH((sample<Op, std::int32_t>({}, 3, 3)), "minval must be less than maxval");
}

TEST_CASE("a random value depends on the seeds, the draw and its position, and nothing else") {
  const auto draw = [](Draw settings) { return sample<detail::TruncatedNormalOp, float>(settings); };
  const std::vector<float> first = draw({});
  ff::ThreadPool pool(3);
  CHECK(draw({.workers = detail::Workers(pool)}) == first);
  CHECK(draw({.count = 7}) == std::vector(first.begin(), first.begin() + 7));
  for (const Draw other : {Draw{.seed = 3}, {.seed2 = 3}, {.seed = 2, .seed2 = 1}, {.number = 1}}) {
    const std::vector<float> second = draw(other);
    double correlation = 0;
    for (std::size_t i = 0; i < first.size(); ++i) correlation += first[i] * second[i] / 200'000;
    CHECK(std::abs(correlation) < 0.01);
  }
}
