// Whatever goes wrong on one rank is an error on all, after which they go on together.
#include <chrono>
#include <vector>

#include "mpi/world.hpp"

namespace {

namespace ff = fuseflow;
namespace dist = ff::dist;
using Ints = ff::Array<int>;

struct FaultyWorld : support::World {
  ~FaultyWorld() {
    const support::NewGraph another;
    CHECK(ff::Session({.communicator = world}).run(dist::all_reduce(ff::constant(1), world)).item() == size);
  }
};

TEST_CASE_FIXTURE(FaultyWorld, "ranks whose graphs or fetches differ are told so before anything runs") {
  const auto count = ff::variable(0);
  const auto step = count.assign_add(1, {.name = "step"});
  const auto other = count.assign_add(2, {.name = "other"});
  session.run(count.initializer());
  support::check_error(ff::Code::FailedPrecondition,
                       {"rank 0 is at a run of 'step:0'", "rank 1 is at a run of 'other:0'"},
                       [&] { session.run(rank == 1 ? other : step); });
  const ff::AnyTensor differs =
      rank == last ? ff::AnyTensor(subtract(step, 1, {.name = "y"})) : add(step, 1, {.name = "y"});
  CHECK_FAILS(FailedPrecondition, "have different graphs for a run of 'y:0'", session.run(differs));
  CHECK_FAILS(InvalidArgument, "rank 1: the graph has no operation named 'typo'",
              session.run(rank == 1 ? "typo:0" : "step:0"));
  CHECK(session.run(count).item() == 0);
}

TEST_CASE_FIXTURE(FaultyWorld,
                  "an error before, between or after collectives is raised on all, and changes no variable") {
  const auto divisors = ff::placeholder<int, ff::Shape<3>>({.name = "divisors"});
  const auto total = ff::variable(0);
  ff::Tensor<int> value = ff::constant(1);
  for (int stage = 0; stage < 3; ++stage) {
    value = floordiv(value, divisors(stage), {.name = "divide" + std::to_string(stage)});
    if (stage < 2) value = dist::all_reduce(value, world);
  }
  session.run(total.initializer());
  const auto step = session.make_callable(total.assign_add(value), std::tuple{divisors});
  for (int stage = 0; stage < 3; ++stage) {
    Ints given{1, 1, 1};
    given(stage) = rank == last ? 0 : 1;
    const std::string cause = "rank " + std::to_string(last) + ": node 'divide" + std::to_string(stage) +
                              "' (FloorDiv): integer division by zero";
    CHECK_FAILS(InvalidArgument, cause, step(given));
  }
  int out = 0;
  CHECK(step.into(out, rank == 0 ? Ints{1} : Ints{1, 1, 1}).message().starts_with("rank 0: node 'divisors'"));
  CHECK(step(Ints{1, 1, 1}).item() == size * size);
}

TEST_CASE_FIXTURE(FaultyWorld,
                  "an error ends the receives that wait on it, and drops the messages that are under way") {
  const auto divisor = ff::placeholder<int, ff::Shape<>>();
  const auto large = on(1, [&] { return ff::fill({1 << 20}, divisor) + 1; });
  const auto first = on(0, [&] { return floordiv(6, divisor, {.name = "first"}); });
  const auto second = on(1, [&] { return first + 1; });
  const auto run = session.make_callable(
      on(last, [&] { return second * 2; }) + on(0, [&] { return reduce_max(large); }), std::tuple{divisor});
  for (int round = 0; round < 2; ++round) {
    CHECK_FAILS(InvalidArgument, "rank 0: node 'first'", run(0));
    CHECK(run(3).item() == 10);
  }
}

TEST_CASE_FIXTURE(FaultyWorld, "operands of different shapes, and branches that differ, are errors") {
  const auto x = ff::placeholder<int>();
  const auto sum = dist::all_reduce(x, world, {.name = "sum"});
  support::check_error(ff::Code::FailedPrecondition,
                       {"node 'sum' (MpiAllReduce) with shape (0,)", "with shape (2,)"},
                       [&] { session.run(sum, {{x, Ints(ff::Dims{rank == 0 ? 0 : 2})}}); });
  const auto chosen =
      ff::cond(reduce_sum(x) > 0, [&] { return on(0, [&] { return x + 1; }); }, [&] { return x - 1; });
  CHECK_FAILS(FailedPrecondition, "the ranks disagree", session.run(chosen, {{x, rank}}));
}

TEST_CASE_FIXTURE(FaultyWorld, "a time limit on one rank ends the run on all") {
  const auto sum = dist::all_reduce(ff::constant(1), world);
  CHECK_FAILS(DeadlineExceeded,
              "rank 1: ", session.run(sum, {}, {.timeout = std::chrono::nanoseconds(rank == 1 ? 1 : 0)}));
}

TEST_CASE_FIXTURE(FaultyWorld, "a rank that leaves is not waited for") {
  const dist::Communicator brief;
  const auto one = ff::constant(1);
  ff::Session on_brief({.communicator = brief});
  if (rank == 1) return;
  CHECK_FAILS(Unavailable, "rank 1 has left", on_brief.run(one));
  CHECK_FAILS(Unavailable, "rank 1 has left", on_brief.run(one));
}

}  // namespace
