#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "mpi/world.hpp"

namespace {

namespace ff = fuseflow;
namespace dist = ff::dist;
using Floats = ff::Array<float>;
using support::World;

TEST_CASE_FIXTURE(World, "collectives combine the ranks' values") {
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn>>();
  const auto run =
      session.make_callable(std::tuple{dist::all_reduce(x, world), dist::broadcast(x, world, {.root = last}),
                                       dist::all_gather(x, world)},
                            std::tuple{x});
  for (int round = 0; round < 3; ++round) {
    const auto [sum, from_last, all] = run(std::vector{static_cast<float>(rank), static_cast<float>(round)});
    CHECK(sum == Floats{static_cast<float>(size * last) / 2, static_cast<float>(size * round)});
    CHECK(from_last == Floats{static_cast<float>(last), static_cast<float>(round)});
    REQUIRE(all.size() == 2 * size);
    for (int other = 0; other < size; ++other) CHECK(all(2 * other) == static_cast<float>(other));
  }
  CHECK(std::get<2>(run(std::vector<float>())).size() == 0);
  CHECK(session.run(dist::all_reduce(ff::constant(std::int64_t{1} << 40), world)).item() == std::int64_t{size}
                                                                                                << 40);
  CHECK(session.run(dist::all_reduce(ff::cast<ff::Half>(ff::constant(0.5F)), world)).item() == 0.5 * size);
  CHECK(session.run(dist::broadcast(ff::constant(rank == 0), world)).item());
  CHECK_FAILS(InvalidArgument, "the root must be a rank", dist::broadcast(x, world, {.root = size}));
  CHECK_FAILS(InvalidArgument, "the session has no communicator",
              ff::Session().run(dist::all_reduce(ff::constant(1), world)));
}

TEST_CASE_TEMPLATE("sums of narrow integers wrap", T, std::int8_t, std::uint8_t, std::int16_t,
                   std::uint16_t) {
  World all;
  constexpr T large = std::numeric_limits<T>::max() - 20;
  const auto x = ff::placeholder<T, ff::Shape<ff::dyn>>();
  const auto sum = all.session.make_callable(dist::all_reduce(x, all.world), std::tuple{x});
  for (const std::size_t count : {1, 37, 5000})
    CHECK(support::flat(sum(std::vector(count, large))) ==
          std::vector(count, static_cast<T>(large * all.size)));
}

TEST_CASE_FIXTURE(World, "a collective's gradient is that of the sum of the ranks' results") {
  const auto x = ff::constant(Floats{1, 2});
  const auto weight = static_cast<float>(rank + 1);
  const auto total = static_cast<float>(size * (size + 1)) / 2;
  const auto gradient = [&](const auto& y) {
    return ff::gradients(reduce_sum(y), std::vector{x})[0]->template as<float>();
  };
  CHECK(session.run(gradient(dist::all_reduce(x, world) * weight)) == Floats{total, total});
  const float on_root = rank == last ? total : 0;
  CHECK(session.run(gradient(dist::broadcast(x, world, {.root = last}) * weight)) ==
        Floats{on_root, on_root});

  Floats places(ff::Dims{2 * size});
  for (int i = 0; i < 2 * size; ++i) places(i) = static_cast<float>(i) * weight;
  const auto own = static_cast<float>(2 * rank);
  CHECK(session.run(gradient(dist::all_gather(x, world) * ff::constant(places))) ==
        Floats{own * total, (own + 1) * total});

  // The sum over the ranks of |all_gather(x)|^2 has the gradient 2 n x, and that one's sum 2 n.
  const auto twice = static_cast<float>(2 * size);
  CHECK(session.run(gradient(gradient(square(dist::all_gather(x, world))))) == Floats{twice, twice});
}

TEST_CASE_FIXTURE(World,
                  "collectives keep their order with threads, and run in loops and on part of the world") {
  const auto x = ff::constant(Floats(ff::Dims{300'000})) + ff::placeholder_with_default(ff::constant(1.F));
  const auto both =
      reduce_max(dist::all_reduce(exp(x - 1), world)) - reduce_max(dist::all_reduce(tanh(x * 0) + 3, world));
  CHECK(ff::Session({.threads = 2, .communicator = world}).run(both).item() == static_cast<float>(-2 * size));

  const auto [count, value] =
      ff::while_loop([](auto i, auto /*v*/) { return i < 3; },
                     [&](auto i, auto v) { return std::tuple{i + 1, dist::all_reduce(v, world)}; },
                     std::tuple{ff::constant(0), ff::constant(1)});
  CHECK(session.run(value).item() == size * size * size);

  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  const dist::Communicator part(half);
  MPI_Comm_free(&half);
  const auto members = dist::all_reduce(ff::constant(1), part);
  CHECK(ff::Session({.communicator = part}).run(members).item() == (size + 1 - rank % 2) / 2);
  CHECK_FAILS(InvalidArgument, "but the session has",
              session.run(dist::all_reduce(ff::constant(1), dist::Communicator(MPI_COMM_SELF))));
}

TEST_CASE_FIXTURE(World, "tensors past 2^31 bytes go in pieces" * doctest::skip()) {
  constexpr std::int64_t count = (std::int64_t{1} << 31) + 5;
  const auto x = ff::placeholder<std::uint8_t, ff::Shape<count>>();
  ff::Array<std::uint8_t, ff::Shape<count>> bytes;
  bytes(0) = bytes(count / 2) = bytes(count - 1) = static_cast<std::uint8_t>(rank + 1);
  const auto marks = [&](const auto& y) {
    return ff::Session({.communicator = world}).run(reduce_sum(ff::cast<int>(y)), {{x, bytes}}).item();
  };
  CHECK(marks(dist::all_reduce(x, world)) == 3 * size * (size + 1) / 2);
  CHECK(marks(dist::broadcast(x, world, {.root = 1})) == 3 * 2);
  CHECK(marks(dist::all_gather(x(ff::Slice{.start = count / 2}), world)) == size * (size + 1));
  const auto sent = on(0, [&] { return ff::cast<std::int8_t>(x); });
  CHECK(marks(on(1, [&] { return reduce_sum(sent); })) == 3);
}

}  // namespace
