// Which plans a session keeps.
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/allocations.hpp"
#include "support/graphs.hpp"

namespace ff = fuseflow;

namespace {

/// Fetches whose plans each keep a product of a chosen size.
struct Products : support::NewGraph {
  std::vector<ff::Tensor<float>> make(std::size_t count) const {
    std::vector<ff::Tensor<float>> fetches(count);
    for (ff::Tensor<float>& fetch : fetches) fetch = reduce_sum(product);
    return fetches;
  }

  /// Returns how many allocations it took.
  std::int64_t run(const std::vector<ff::Tensor<float>>& fetches, std::int64_t side) {
    const ff::Array<float> column(ff::Dims{side, 1});
    const ff::Array<float> row(ff::Dims{1, side});
    return support::allocations_during([&] {
      for (const ff::Tensor<float>& fetch : fetches) session.run(fetch, {{x, column}, {y, row}});
    });
  }

  ff::Tensor<float> x = ff::placeholder<float>();
  ff::Tensor<float> y = ff::placeholder<float>();
  ff::Tensor<float> product = matmul(x, y);
  ff::Session session;
};

}  // namespace

TEST_CASE_FIXTURE(Products, "a session's memory is level however many fetches it has run") {
  std::size_t count = 1500;
  std::int64_t side = 1;
  SUBCASE("small plans") {}
  SUBCASE("plans of 4 MiB") { count = 20, side = 1024; }
  const auto first = make(count);
  const auto second = make(count);
  const auto callable = session.make_callable(first[0], std::tuple{x, y});
  const std::int64_t before = support::live_bytes();
  run(first, side);
  const std::int64_t level = support::live_bytes();
  run(second, side);
  CHECK(support::live_bytes() - level < (level - before) / 20);
  const ff::Array<float, ff::Shape<1, 1>> three{{3}};
  CHECK(callable(three, three).item() == 9);
  CHECK(session.run(first[0], {{x, three}, {y, three}}).item() == 9);
}

TEST_CASE_FIXTURE(Products, "a loop over many small plans, or a few large ones, plans each once") {
  std::size_t count = 300;
  std::int64_t side = 1;
  SUBCASE("small plans") {}
  SUBCASE("plans of 16 MiB") { count = 4, side = 2048; }
  const auto fetches = make(count);
  run(fetches, side);
  const std::int64_t for_all = run(fetches, side);
  CHECK(for_all == std::ssize(fetches) * run({fetches.back()}, side));
}

TEST_CASE_FIXTURE(Products, "a plan in steady use stays, and a loop that loses plans comes to keep them") {
  const auto steady = make(1);
  run(steady, 1024);
  const std::int64_t warm = run(steady, 1024);
  const auto others = make(20);
  for (const ff::Tensor<float>& other : others) {
    run({other}, 1024);
    CHECK(run(steady, 1024) == warm);
  }
  for (int pass = 0; pass < 2; ++pass) run(others, 1024);
  CHECK(run(others, 1024) == std::ssize(others) * warm);
}
