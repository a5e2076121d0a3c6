// Whatever goes wrong on one rank is an error on all, after which they go on together.
#include <fuseflow/catalog/control.hpp>

#include <chrono>
#include <cmath>
#include <optional>
#include <string_view>
#include <thread>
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

TEST_CASE_FIXTURE(FaultyWorld,
                  "an error on one rank undoes the writes of all the ranks' branches and loops") {
  using Real = ff::Tensor<float, ff::Shape<>>;
  const Real x = ff::placeholder<float, ff::Shape<>>();
  const auto placed = on(1, [] { return ff::variable(1.F); });
  const auto own = ff::variable(1.F);
  const Real written =
      ff::cond(placed.assign_add(1) > 0, [&] { return own.assign_add(1); }, [&] { return identity(x); });
  const Real looped =
      ff::while_loop([](Real i) { return i < 5; }, [&](Real) { return own.assign_add(1); }, written);
  const Real y = on(0, [&] { return ff::check_numerics(looped * x, "y"); }) * 10 + placed;
  session.run(ff::global_variables_initializer());
  CHECK_FAILS(InvalidArgument, "rank 0: ", session.run(y, {{x, NAN}}));
  CHECK_FAILS(InvalidArgument,
              "rank 1: ", session.run(ff::check_numerics(looped * x, "y"), {{x, rank == 1 ? NAN : 1}}));
  CHECK(session.run(placed * 10 + own).item() == 11);

  const auto [value, start] = session.run(std::tuple{y, placed}, {{x, 1}});
  CHECK(value.item() == 51);
  CHECK(start.item() == 1);
  CHECK(session.run(placed * 10 + own).item() == 25);
}

/// Counts its runs on this rank.
struct TallyOp : ff::detail::DenseOp {
  static constexpr std::string_view type = "Tally";
  static constexpr std::string_view signature = "T -> T";
  static constexpr bool stateful = true;
  static constexpr ff::detail::Inferred shape(const ff::detail::OpArguments& /*args*/) { return ff::Dims{}; }

  static ff::detail::Fault run_any(const ff::detail::Call& call) {
    *call.output.as<int>() = ++runs;
    return nullptr;
  }

  static inline int runs = 0;
};

TEST_CASE_FIXTURE(FaultyWorld, "an op does not run before its control input on another rank has") {
  using Int = ff::Tensor<int, ff::Shape<>>;
  const Int x = ff::placeholder<int, ff::Shape<>>();
  const Int check = on(0, [&] { return floordiv(1, x); });
  const auto tally = [](const Int& input) {
    return ff::AnyTensor(ff::detail::wire<TallyOp>({input})).as<int, ff::Shape<>>();
  };
  const auto after = [](const ff::GraphElement& first, const auto& build) -> Int {
    const auto scope = ff::control_dependencies({first});
    return build();
  };
  const auto in_branch = [&] {
    return ff::cond(x < 9, [&] { return tally(x); }, [&] { return identity(x); });
  };
  const Int passed_on = after(ff::group({check}), [&] { return identity(x); });

  for (const Int& y :
       {after(check, [&] { return on(1, [&] { return tally(x); }); }), after(check, [&] { return tally(x); }),
        on(1, [&] { return tally(passed_on); }), after(check, in_branch)}) {
    TallyOp::runs = 0;
    CHECK_FAILS(InvalidArgument, "rank 0: ", session.run(y, {{x, 0}}));
    CHECK(TallyOp::runs == 0);
    session.run(y, {{x, 1}});
    if (rank == 1) CHECK(TallyOp::runs == 1);
  }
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

TEST_CASE_FIXTURE(FaultyWorld, "a rank that leaves several communicators waits on none") {
  const auto one = ff::constant(1);
  const dist::Communicator first, second;
  if (rank == last) return;
  // Rank 0 also fails by itself, so its last messages are never received.
  ff::Session on_first({.communicator = first});
  if (rank == 0) CHECK_FAILS(InvalidArgument, "no operation named 'typo'", on_first.run("typo:0"));
  CHECK_FAILS(Unavailable, "has left", on_first.run(one));
  CHECK_FAILS(Unavailable, "has left", ff::Session({.communicator = second}).run(one));
}

TEST_CASE_FIXTURE(FaultyWorld, "after MPI_Init, only the main thread may use a communicator") {
  const auto one = ff::constant(1);
  std::optional<dist::Communicator> spare(std::in_place);
  std::thread([&] {
    CHECK_FAILS(FailedPrecondition, "only the thread that started MPI", session.run(one));
    CHECK_FAILS(FailedPrecondition, "only the thread that started MPI", dist::Communicator());
    spare.reset();
  }).join();
}

TEST_CASE_FIXTURE(FaultyWorld, "an intercommunicator is refused") {
  MPI_Comm half = MPI_COMM_NULL, both = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &both);
  CHECK_FAILS(InvalidArgument, "but got an intercommunicator", dist::Communicator(both));
  MPI_Comm_free(&both);
  MPI_Comm_free(&half);
}

}  // namespace
