// Graphs that are split over ranks, against the same graphs in one process.
#include <fuseflow/summary.hpp>
#include <fuseflow/train.hpp>

#include <vector>

#include "mpi/world.hpp"
#include "support/catalog.hpp"

namespace {

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using Floats = ff::Array<float>;
using support::World;

Floats ramp(const ff::Dims& shape) {
  Floats values(shape);
  for (int i = 0; float& value : values) value = static_cast<float>(++i * 37 % 23 - 11) / 16;
  return values;
}

template <std::int64_t In, std::int64_t Out>
ff::Tensor<float, Shape<dyn, Out>> layer(const ff::Tensor<float, Shape<dyn, In>>& x) {
  const auto w = ff::variable(ff::Array<float, Shape<In, Out>>(ramp({In, Out})));
  return tanh(matmul(x, w));
}

/// On a folder that every rank names alike.
struct SharedFolder : World {
  SharedFolder() {
    path.resize(4096);
    MPI_Bcast(path.data(), static_cast<int>(path.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
    path.resize(path.find('\0'));
  }

  ~SharedFolder() { MPI_Barrier(MPI_COMM_WORLD); }

  support::Folder own;
  std::string path = own.path;
};

TEST_CASE_FIXTURE(SharedFolder, "a split network gives the outputs, gradients and steps of one process") {
  const auto x = ff::placeholder<float, Shape<dyn, 6>>();
  const auto hidden = on(0, [&] { return layer<6, 5>(x); });
  const auto side = on(last, [&] { return layer<6, 5>(x); });
  const auto y = on(1, [&] { return layer<5, 3>(hidden * side); });
  const auto loss = reduce_mean(square(y));
  std::vector<ff::AnyTensor> fetches{y, loss};
  for (const auto& gradient : ff::gradients(loss, ff::trainable_variables())) fetches.push_back(*gradient);
  const ff::Operation step = ff::train::AdamOptimizer({.learning_rate = 0.1}).minimize(loss);
  const ff::Operation initializer = ff::global_variables_initializer();

  ff::Session alone, plain({.optimize = false, .communicator = world});
  const auto compare = [&](ff::Session& split, std::int64_t rows) {
    const ff::Feeds feeds{{x, ramp({rows, 6})}};
    const auto wanted = alone.run(fetches, feeds), got = split.run(fetches, feeds);
    for (std::size_t i = 0; i < got.size(); ++i) CHECK(support::difference(got[i], wanted[i]) == "");
  };
  for (ff::Session* each : {&alone, &session, &plain}) each->run(initializer);
  for (const std::int64_t rows : {4, 4, 9000, 1}) {
    compare(session, rows);
    compare(plain, rows);
    for (ff::Session* each : {&alone, &session, &plain}) each->run(step, {{x, ramp({rows, 6})}});
  }

  // Each variable is on its own rank only, and so are the optimizer's.
  for (const ff::GraphElement& item : ff::get_collection(ff::GraphKeys::global_variables)) {
    const bool is_here =
        session_state(session).state_of(*ff::detail::port_of(item.tensor()).node).value.data() != nullptr;
    CHECK(is_here == item.tensor().device().ends_with("task:" + std::to_string(rank)));
  }

  const ff::train::Saver saver;
  const std::string saved = saver.save(session, path + "/model");
  ff::Session restored({.communicator = world});
  saver.restore(restored, saved);
  saver.restore(alone, saved);
  compare(restored, 3);
  CHECK_FAILS(NotFound, "rank 1: ", saver.restore(restored, rank == 1 ? saved + "x" : saved));
  CHECK_FAILS(FailedPrecondition, "rank 0: ", saver.save(session, saved + ".index/model"));
}

TEST_CASE_FIXTURE(World, "a checkpoint has the draws of a random op that is placed on another rank") {
  const support::Folder own;
  ff::set_random_seed(3);
  const auto count = ff::variable(0);
  const auto draw = on(last, [] { return ff::random_normal<float, Shape<4>>(); });
  session.run(count.initializer());
  session.run(draw);
  const std::string saved = ff::train::Saver().save(session, own.path / "model");
  const auto next = support::flat(session.run(draw));
  if (rank != 0) return;
  ff::Session alone({.allow_soft_placement = true});
  ff::train::Saver().restore(alone, saved);
  CHECK(support::flat(alone.run(draw)) == next);
}

TEST_CASE_FIXTURE(World, "reads and writes keep their order across ranks") {
  const auto count = on(0, [] { return ff::variable(1); });
  const auto before = on(1, [&] { return count * 10; });
  const auto added = on(1, [&] { return count.assign_add(before); });
  const auto after = [&] {
    const auto scope = ff::control_dependencies({added});
    return on(last, [&] { return count + 0; });
  }();
  session.run(count.initializer());
  for (const int start : {1, 11}) {
    const auto [old_value, new_value] = session.run(std::tuple{before, after});
    CHECK(old_value.item() == 10 * start);
    CHECK(new_value.item() == 11 * start);
  }
}

TEST_CASE_FIXTURE(World, "any dtype and shape crosses, and a fed tensor is each rank's own") {
  const auto x = ff::placeholder<float>();
  const auto doubled = on(1, [&] { return x * 2; });
  CHECK(session.run(doubled, {{x, static_cast<float>(rank)}}).item() == 2);
  for (const ff::Dims& shape : {ff::Dims{0, 3}, ff::Dims::filled(12, 1)})
    CHECK(session.run(doubled, {{x, Floats(shape)}}).shape() == shape);
  const auto summary = on(1, [&] { return ff::summary::scalar("tag", reduce_sum(x)); });
  const ff::Feeds feeds{{x, 3.F}};
  CHECK(session.run(summary, feeds) == ff::Session().run(summary, feeds));
}

TEST_CASE_FIXTURE(World, "a cond may span ranks, and a loop may lie on one, but not span them") {
  const auto w = on(0, [] { return ff::variable(3.F); });
  const auto flag = on(1, [] { return ff::variable(true); });
  session.run(ff::global_variables_initializer());
  const auto chosen = ff::cond(
      flag, [&] { return on(0, [&] { return w * 2; }); }, [&] { return on(1, [&] { return w * 5; }); });
  CHECK(session.run(chosen).item() == 6);
  session.run(flag.assign(false));
  CHECK(session.run(chosen).item() == 15);

  const auto power = [&](int body_rank) {
    return std::get<1>(ff::while_loop(
        [](auto i, auto /*product*/) { return i < 4; },
        [&](auto i, auto product) { return std::tuple{i + 1, on(body_rank, [&] { return product * w; })}; },
        std::tuple{ff::constant(0), ff::constant(1.F)}, {.name = "power"}));
  };
  const auto whole = on(1, [&] { return power(1); });
  CHECK(session.run(whole).item() == 81);
  CHECK(session.run(*ff::gradients(whole, std::vector{w})[0]).item() == 108);
  CHECK_FAILS(Unimplemented, "the loop 'power_1", session.run(on(1, [&] { return power(0); })));
}

TEST_CASE_FIXTURE(World, "a task must be a rank, and a collective cannot have one") {
  const auto beyond =
      on(size + 1, [] { return ff::constant(2) + ff::placeholder_with_default(ff::constant(1)); });
  CHECK_FAILS(InvalidArgument, "but the ranks are /job:worker/task:0 to", session.run(beyond));
  CHECK(ff::Session({.allow_soft_placement = true, .communicator = world}).run(beyond).item() == 3);
  CHECK_FAILS(InvalidArgument, "runs on every rank",
              session.run(on(0, [&] { return ff::dist::all_reduce(ff::constant(1), world); })));
}

}  // namespace
