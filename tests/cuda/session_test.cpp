// Sessions on a GPU, against the same graphs on the CPU.
#include <fuseflow/cuda/fused.hpp>
#include <fuseflow/debug.hpp>
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/ops/all.hpp>
#include <fuseflow/train.hpp>

#include <numeric>
#include <thread>
#include <vector>

#include "fashion_mnist/model.hpp"
#include "support/catalog.hpp"

namespace {

namespace ff = fuseflow;
using Floats = ff::Array<float>;
using support::NewGraph;

TEST_CASE_FIXTURE(NewGraph, "a device scope puts ops on a GPU, between ops on the CPU") {
  const auto x = ff::placeholder<float>();
  const auto doubled = x * 2;
  const auto on_gpu = [&] {
    const auto scope = ff::device("/job:localhost/device:GPU:0");
    return square(doubled) + doubled;
  }();
  ff::Session session;
  const auto run = session.make_callable(on_gpu - x, std::tuple{x});
  for (int round = 0; round < 4; ++round)
    CHECK(run(Floats{1, 2, static_cast<float>(round)}) ==
          Floats{5, 18, static_cast<float>(4 * round * round + round)});
  CHECK(run.kernel_count() == 3);
  support::check_mentions(run.explain(), {"one generated kernel over (3,), on GPU 0"});
}

TEST_CASE_FIXTURE(NewGraph, "feeds and outputs may be in a GPU's memory, at new addresses on each call") {
  const auto x = ff::placeholder<float>();
  const auto shape = ff::placeholder<int>();
  ff::Session session({.device = "/gpu:0"});
  const ff::cuda::Stream stream;
  const auto run = session.make_callable(reduce_sum(x * x) + x, std::tuple{x});
  std::vector<ff::cuda::Array<float>> arrays;
  for (const float first : {1.F, 2.F, 3.F}) arrays.emplace_back(stream, Floats{first, 1, 0, 0, 0});
  ff::cuda::Array<float> out(stream, ff::Dims{4});
  for (std::size_t round = 0; round < 12; ++round) {
    const auto first = static_cast<float>(round % 3 + 1);
    run.into(out.view(), ff::view<ff::dyn>(arrays[round % 3].data(), 4)).check();
    CHECK(out.to_host().data()[0] == first * first + 1 + first);
  }
  CHECK(run(ff::view<ff::dyn>(arrays[0].data() + 1, 4)) == Floats{2, 1, 1, 1});
  CHECK(run(Floats{0, 0, 2, 0}) == Floats{4, 4, 6, 4});

  const ff::cuda::Array extents(stream, std::vector{2, 2});
  CHECK(session.make_callable(reshape(x, shape) + 1, std::tuple{x, shape})(out.view(), extents.view())
            .shape() == ff::Dims{2, 2});

  const auto on_cpu = ff::Session().make_callable(x + 1, std::tuple{x});
  CHECK_FAILS(InvalidArgument, "is given a GPU's memory", on_cpu(out.view()));
  CHECK_FAILS(InvalidArgument, "is given a GPU's memory",
              on_cpu.into(out.view(), Floats{1, 2, 3, 4}).check());
  static_assert(!ff::Viewable<ff::cuda::Array<float>>);
}

TEST_CASE_FIXTURE(NewGraph, "strict placement refuses what soft placement moves to the CPU") {
  const auto x = ff::placeholder<float>();
  const auto on = [&](const char* device) {
    const auto scope = ff::device(device);
    return digamma(x + 1, {.name = "special"}) * 0 + x;
  };
  const ff::Feeds feeds{{x, 2.F}};
  ff::Session strict, soft({.allow_soft_placement = true});
  CHECK_FAILS(InvalidArgument, "no GPU kernel of Digamma for float32", strict.run(on("/gpu:0"), feeds));
  CHECK_FAILS(InvalidArgument, "there is no GPU 99", strict.run(on("/gpu:99"), feeds));
  CHECK_FAILS(InvalidArgument, "'/tpu:0'", strict.run(on("/tpu:0"), feeds));
  for (const char* device : {"/gpu:0", "/gpu:99", "/gpu:-1", "/tpu:0"})
    CHECK(soft.run(on(device), feeds).item() == 2);
  CHECK(strict.run(on("/cpu:0"), feeds).item() == 2);
  CHECK_FAILS(InvalidArgument, "there is no GPU 99",
              ff::Session({.allow_soft_placement = true, .device = "/gpu:99"}));
}

TEST_CASE_FIXTURE(NewGraph, "a run that fails on a GPU changes no variable") {
  const auto scope = ff::device("/gpu:0");
  const auto table = ff::variable(Floats{1, 2, 3});
  const auto index = ff::placeholder<int>();
  const auto step = table.assign_add(ones_like(table) * ff::gather(table, index, {.name = "pick"}));
  ff::Session session;
  session.run(table.initializer());
  for (int round = 0; round < 5; ++round) session.run(step, {{index, 0}});
  CHECK_FAILS(InvalidArgument, "'pick' (GatherV2): an index is out of range",
              session.run(step, {{index, 3}}));
  CHECK(session.run(table) == Floats{32, 33, 34});
  CHECK(session.run(step, {{index, 2}}) == Floats{66, 67, 68});
}

TEST_CASE_FIXTURE(NewGraph, "running out of memory leaves the session usable") {
  const auto scope = ff::device("/gpu:0");
  const auto count = ff::placeholder<std::int64_t>();
  const auto total = ff::variable(0.F);
  const auto large = exp(ff::fill(count, total + 0));
  const auto step = total.assign_add(reduce_sum(matmul(large, large, ff::transpose_a)));
  ff::Session session({.memory_limit = std::int64_t{1} << 46});
  session.run(total.initializer());
  CHECK_FAILS(ResourceExhausted, "out of memory on GPU",
              session.run(step, {{count, ff::Array<std::int64_t>{std::int64_t{1} << 40, 1}}}));
  CHECK(session.run(step, {{count, ff::Array<std::int64_t>{5, 1}}}).item() == 5);
}

TEST_CASE_FIXTURE(NewGraph, "random ops draw the CPU's numbers, and new ones on each replay") {
  ff::set_random_seed(5);
  const std::vector<ff::AnyTensor> draws{ff::random_uniform<float>({37}), ff::random_uniform<double>({5}),
                                         ff::random_normal<float>({37}), ff::truncated_normal<double>({99}),
                                         ff::random_uniform<int>({21}, {.minval = -3, .maxval = 1000})};
  ff::Session cpu, gpu({.device = "/gpu:0"});
  for (int round = 0; round < 4; ++round) {
    const auto wanted = cpu.run(draws), got = gpu.run(draws);
    for (std::size_t i = 0; i < draws.size(); ++i) CHECK(support::difference(got[i], wanted[i]) == "");
  }
}

TEST_CASE_FIXTURE(NewGraph, "variables on a GPU are saved, restored, watched and used by loops") {
  const auto scope = ff::device("/gpu:0");
  const auto w = ff::variable(Floats{1, 2});
  const auto limit = ff::placeholder<int>();
  const auto [count, power] =
      ff::while_loop([&](auto i, auto /*product*/) { return i < limit; },
                     [&](auto i, auto product) { return std::tuple{i + 1, product * w}; },
                     std::tuple{ff::constant(0), ff::constant(Floats{1, 1})});
  const support::Folder folder;
  const ff::train::Saver saver;
  ff::Session session;
  session.run(w.initializer());
  session.run(w.assign_add(Floats{1, 1}));
  const std::string saved = saver.save(session, folder.path / "model");

  ff::Session other;
  saver.restore(other, saved);
  const ff::cuda::Array three(ff::cuda::Stream(), other.run(ff::constant(3)));
  CHECK(other.make_callable(power, std::tuple{limit})(three.view()) == Floats{8, 27});
  ff::debug::NumericsCheck check;
  CHECK_FAILS(InvalidArgument, "'root'", other.run(sqrt(-w, {.name = "root"}) + 1, {}, {.observer = &check}));
  ff::debug::Profile profile;
  other.run(exp(w, {.name = "grown"}), {}, {.observer = &profile});
  support::check_mentions(profile.table(), {"grown"});
}

TEST_CASE_FIXTURE(NewGraph, "threads may call one callable at once") {
  const auto x = ff::placeholder<float>();
  ff::Session session({.device = "/gpu:0"});
  const auto run = session.make_callable(reduce_sum(matmul(x, x) + 1), std::tuple{x});
  std::vector<int> wrong(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(wrong.size());
    for (std::size_t number = 0; number < wrong.size(); ++number) {
      threads.emplace_back([&, number] {
        Floats matrix(ff::Dims{8, 8});
        std::ranges::fill(matrix, static_cast<float>(number));
        for (int round = 0; round < 20; ++round)
          wrong[number] += run(matrix).item() != static_cast<float>(64 * (8 * number * number + 1));
      });
    }
  }
  CHECK(wrong == std::vector<int>(4));
}

std::vector<float> losses_of_training(bool is_convolutional, const char* device) {
  const NewGraph graph;
  const auto scope = ff::device(device);
  const fashion::Model model(is_convolutional);
  ff::Session session;
  session.run(ff::global_variables_initializer());
  ff::Array<std::uint8_t> pixels(ff::Dims{6, idx::pixels_per_image});
  for (unsigned next = 1; std::uint8_t& pixel : pixels)
    pixel = static_cast<std::uint8_t>((next = next * 69'069 + 1) >> 24);
  const ff::Feeds feeds{{model.pixels, pixels}, {model.labels, ff::Array<std::uint8_t>{0, 9, 3, 3, 7, 1}}};
  std::vector<float> losses(6);
  for (float& loss : losses)
    loss = std::get<0>(session.run(std::tuple{model.loss, model.train.step}, feeds)).item();
  losses.push_back(static_cast<float>(session.run(model.right, feeds).item()));
  return losses;
}

TEST_CASE("Fashion-MNIST's networks train as on the CPU, with no op placed there") {
  for (const bool is_convolutional : {false, true}) {
    const std::vector<float> wanted = losses_of_training(is_convolutional, "/cpu:0");
    const std::vector<float> got = losses_of_training(is_convolutional, "/gpu:0");
    CHECK(got[5] < got[0]);
    for (std::size_t i = 0; i < got.size(); ++i) CHECK(got[i] == doctest::Approx(wanted[i]).epsilon(1e-4));
  }
}

TEST_CASE_FIXTURE(NewGraph, "the manual's snippets for GPUs") {
  const Floats host_matrix{0, 0};
#include "manual/cuda/fused_functions.inc"
  CHECK(result == Floats{0.5f, 0.5f});
#include "manual/cuda/sessions.inc"
  const auto y = ff::placeholder_with_default(ff::constant(2.f)) * 3;
  CHECK((y.device() == "/gpu:0" && session.run(y).item() == 6));
}

}  // namespace
