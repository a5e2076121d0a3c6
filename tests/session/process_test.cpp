// Sessions and pools in someone else's process: before and after main, across fork, and under a time limit.
#include <doctest/doctest.h>

#include <fuseflow/catalog/conv.hpp>
#include <fuseflow/fuseflow.hpp>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "support/children.hpp"

namespace {

namespace ff = fuseflow;

/// It uses the default graph and a kernel's working memory when it is made, and again when it is destroyed.
class LongLivedModel {
 public:
  LongLivedModel() { check(); }
  LongLivedModel(const LongLivedModel&) = delete;
  LongLivedModel& operator=(const LongLivedModel&) = delete;
  ~LongLivedModel() { check(); }

  void check() const {
    const auto taps = ff::conv2d(image_, ff::ones<float>({3, 3, 2, 4}), {.padding = ff::Padding::Same});
    const ff::Tensor<float> total = reduce_sum(taps);
    const std::vector<float> ones(128, 1);
    const auto fed = ff::view<1, 8, 8, 2>(ones.data());
    if (ff::Session().run(total, {{image_, fed}}).item() != 22 * 22 * 2 * 4) std::abort();
  }

 private:
  ff::Tensor<float> image_ = ff::placeholder<float>();
};

const LongLivedModel global_model;

TEST_CASE("a thread's last destructors may still build graphs and run them") {
  struct Latecomer {
    ~Latecomer() {
      const ff::Graph graph;
      const auto scope = graph.as_default();
      *finished = (LongLivedModel(), true);
    }
    bool* finished = nullptr;
  };
  bool finished = false;
  std::thread([&] {
    static thread_local Latecomer latecomer;
    latecomer.finished = &finished;
    const LongLivedModel model;
  }).join();
  CHECK(finished);
}

TEST_CASE("a child of fork uses and destroys a pool that another thread was using") {
  auto pool = std::make_unique<ff::ThreadPool>(3);
  const auto counts_to_ten = [&] {
    std::atomic<std::int64_t> total = 0;
    pool->parallel_for(5, ff::Task([&](std::int64_t i) { total += i; }));
    return total == 10;
  };
  std::atomic<bool> is_done = false;
  std::thread busy([&] {
    while (!is_done) counts_to_ten();
  });
  for (int round = 0; round < 20; ++round) {
    CHECK(support::has_passed(support::start_child([&] {
      const bool is_right = counts_to_ten();
      pool.reset();
      return is_right;
    })));
  }
  is_done = true;
  busy.join();
}

ff::Code code_after_a_millisecond(ff::Session& session, const ff::Tensor<float>& y,
                                  const ff::Feeds& feeds = {}) {
  try {
    session.run(y, feeds, {.timeout = std::chrono::milliseconds(1)});
  } catch (const ff::Error& error) {
    return error.code();
  }
  return ff::Code::Ok;
}

// Unless it is stopped, each of these takes far longer than the test is given.
TEST_CASE("a timeout stops a large product, whether it is folded or run") {
  const ff::Graph graph;
  const auto scope = graph.as_default();
  ff::Session session({.threads = 2});
  const float one = 1;
  const ff::Tensor<float> x = ff::placeholder<float>();
  const ff::View<const float> deep(&one, ff::Dims{1000, std::int64_t{1} << 32}, ff::Dims{0, 0});
  CHECK(code_after_a_millisecond(session, matmul(x, x, ff::transpose_b), {{x, deep}}) ==
        ff::Code::DeadlineExceeded);

  const ff::Tensor<float> zeros = ff::constant(ff::Array<float>(ff::Dims{2000, 2000}));
  ff::Tensor<float> power = zeros;
  for (int i = 0; i < 10'000; ++i) power = matmul(power, zeros);
  CHECK(code_after_a_millisecond(session, power) == ff::Code::DeadlineExceeded);
  CHECK(session.run(ff::Tensor<float>(matmul(x, x)), {{x, {{2.F}}}})(0, 0) == 4);
}

}  // namespace
