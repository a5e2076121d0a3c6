#include "fuseflow/measure.hpp"

#include <doctest/doctest.h>

#include <sstream>
#include <tuple>
#include <vector>

#include "support/runs.hpp"

namespace ff = fuseflow;

TEST_CASE("a measurement prints its rates and its gain") {
  std::ostringstream text;
  text << ff::Measurement{.seconds = 2e-6, .op_by_op_seconds = 5e-6, .copy_seconds = 1e-6, .bytes = 8000};
  CHECK(text.str() == "2 us, 4 GB/s (a copy: 8 GB/s), 2.5 times as fast as op by op");
}

TEST_CASE("a fused function is measured over its arguments and results") {
  constexpr auto both = ff::fuse([](auto x, auto y) { return std::tuple{x * y + 1, reduce_sum(x)}; });
  const std::vector<float> x(100), other(7);
  const ff::Measurement measured = ff::measure(both, x, 2);
  CHECK(measured.bytes == 400 + 4 + 400 + 4);
  CHECK((measured.seconds > 0 && measured.op_by_op_seconds > 0 && measured.copy_seconds > 0));
  CHECK_THROWS_AS(ff::measure(both, x, other), ff::Error);
}

TEST_CASE_FIXTURE(support::NewGraph, "a callable is measured over its variables too, and really runs") {
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn>>();
  const auto calls = ff::variable(0.f);
  ff::Session session;
  session.run(calls.initializer());
  const auto step = session.make_callable(std::tuple{x * x + x, calls.assign_add(1).op()}, std::tuple{x});
  CHECK(ff::measure(step, std::vector<float>(100)).bytes == 400 + 4 + 400 + 4);
  CHECK(session.run(calls).item() >= 15);
}
