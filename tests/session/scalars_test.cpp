// The scalar arguments of a fused function that is called on a graph's tensors.
#include <doctest/doctest.h>

#include <cstdint>
#include <tuple>
#include <vector>

#include "fuseflow/fuseflow.hpp"

namespace {
namespace scalar_tests {

namespace ff = fuseflow;

TEST_CASE("in a graph, a scalar argument takes its dtype where it is used, and the rest is one kernel") {
  const ff::Graph graph;
  const auto guard = graph.as_default();
  static constexpr auto scaled = ff::fuse([](auto x, auto w) { return x * w + x; });
  constexpr auto elapsed = ff::fuse([](auto x, auto now, auto start) { return scaled(x, now - start); });
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn>>();
  ff::Session session;
  const auto call = session.make_callable(elapsed(x, 1700000001.5, 1700000001), std::tuple{x});
  CHECK(call(std::vector{2.F, 4.F}) == ff::Array<float>{3, 6});
  CHECK(call.kernels().size() == 1);

  constexpr auto shift = ff::fuse([](auto p, auto k) { return p + (k - 1); });
  const auto bytes = ff::constant<std::uint8_t>(0);
  CHECK(session.run(shift(bytes, 256)).item() == 255);
  CHECK_THROWS_AS(shift(bytes, 257), ff::Error);
}

}  // namespace scalar_tests
}  // namespace
