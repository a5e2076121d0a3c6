// Copies, launches and memory, as the simulator counts them.
#include <fuseflow/catalog/stateless.hpp>
#include <fuseflow/cuda/fused.hpp>
#include <fuseflow/fuseflow.hpp>

#include <array>
#include <utility>
#include <vector>

#include "cuda/simulator.hpp"
#include "support/graphs.hpp"

namespace {

namespace ff = fuseflow;
using Floats = ff::Array<float>;
using support::NewGraph;

simulator::Counts during(const auto& work) {
  simulator::counts() = {};
  work();
  return simulator::counts();
}

TEST_CASE_FIXTURE(NewGraph, "a warm step copies only its feeds and results, and is replayed") {
  const auto scope = ff::device("/gpu:0");
  const auto w = ff::variable(Floats(ff::Dims{50, 4}));
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn, 50>>();
  const auto loss = reduce_mean(square(matmul(x, w) - ff::constant(Floats{1, 2, 3, 4})));
  const auto step = w.assign_sub(*ff::gradients(loss, std::vector{w})[0] * 0.1F).op();
  ff::Session session;
  session.run(w.initializer());
  const auto run = session.make_callable(std::tuple{loss, step}, std::tuple{x});
  const Floats batch(ff::Dims{8, 50});
  // While a stream is captured, no other thread may wait for the whole GPU.
  CHECK(during([&] { run(batch), run(batch); }).captures == 0);
  const simulator::Counts warm = during([&] { run(batch); });
  CHECK(warm.bytes_up == 8 * 50 * 4);
  CHECK(warm.bytes_down == 4);
  CHECK(warm.replays == 3);  // cuBLAS is called twice between them.
  CHECK(warm.waits == 1);
  CHECK(warm.launches + warm.allocations + warm.compiled == 0);
}

TEST_CASE("a fused softmax is one launch that nothing waits for, and a new batch size needs no new kernel") {
  const ff::cuda::Stream stream;
  const auto softmax = ff::fuse([](auto x) { return ff::softmax(x * 1.5); }).on(stream);
  ff::cuda::Array x(stream, Floats(ff::Dims{900, 64})), y(stream, Floats(ff::Dims{777, 64}));
  const simulator::Counts first = during([&] { softmax.into(x, x).check(); });
  CHECK(first.launches == 1);
  CHECK(first.waits + first.bytes_up + first.bytes_down + first.allocations == 0);
  CHECK(during([&] { softmax.into(y, y).check(); }).compiled == 0);
  CHECK(y.to_host().data()[5] == 1.F / 64);
}

TEST_CASE("a stencil's stages are one launch with no temporary, for any number of rows") {
  static constexpr ff::Slice lower{.stop = -2}, upper{.start = 2};
  const ff::cuda::Stream stream;
  const auto slopes = ff::fuse([](auto x, auto scale) {
                        const auto down = (x(upper) - x(lower)) * scale;
                        const auto across = square(down(ff::all, upper) - down(ff::all, lower));
                        return across(upper) + across(lower);
                      }).on(stream);
  ff::cuda::Array x(stream, Floats(ff::Dims{200, 90})), y(stream, Floats(ff::Dims{196, 88}));
  const simulator::Counts first = during([&] { slopes.into(y, x, 2).check(); });
  CHECK(first.launches == 1);
  CHECK(first.waits + first.bytes_up + first.allocations == 0);
  const ff::cuda::Array taller(stream, Floats(ff::Dims{333, 90}));
  CHECK(during([&] { return slopes(taller, 3); }).compiled == 0);
}

TEST_CASE("the parts of a short axis are one launch, in place too") {
  const ff::cuda::Stream stream;
  const auto turn = ff::fuse([](auto p) {
                      return ff::stack(std::array{p(ff::all, 1) * 2, p(ff::all, 2) - p(ff::all, 0),
                                                  reduce_sum(p, ff::axes<1>)},
                                       ff::axes<1>);
                    }).on(stream);
  ff::cuda::Array points(stream, ff::Array<float, ff::Shape<ff::dyn, 3>>{{1, 2, 3}, {4, 5, 7}});
  const simulator::Counts counts = during([&] { turn.into(points, points).check(); });
  CHECK(counts.launches == 1);
  CHECK(counts.allocations == 0);
  CHECK(support::flat(points.to_host()) == std::vector<float>{4, 2, 6, 10, 3, 16});
}

TEST_CASE("neither a scalar seed nor a constant divisor makes a call wait") {
  const ff::cuda::Stream stream;
  const auto dice = ff::fuse([](auto x, auto seed) {
                      return ff::cast<int>(stateless_uniform_like(x, seed) * 600) % 6;
                    }).on(stream);
  const ff::cuda::Array x(stream, Floats(ff::Dims{50}));
  ff::cuda::Array<int> out(stream, ff::Dims{50});
  CHECK(during([&] { dice.into(out, x, 7).check(); }).waits == 0);
}

TEST_CASE_FIXTURE(NewGraph, "a value crosses between two GPUs once") {
  const auto x = ff::placeholder<float>();
  const auto first = [&] {
    const auto scope = ff::device("/gpu:0");
    return x + 1;
  }();
  const auto scope = ff::device("/gpu:1");
  const auto scale = ff::variable(Floats{10, 100});
  ff::Session session;
  session.run(scale.initializer());
  const auto run = session.make_callable(reduce_sum(first * scale) + reduce_max(first), std::tuple{x});
  run(Floats{0, 0});
  const simulator::Counts counts = during([&] { CHECK(run(Floats{1, 2}).item() == 323); });
  CHECK(counts.bytes_up == 8 + 8);
  CHECK(counts.bytes_down == 8 + 4);
  support::check_mentions(run.explain(), {"on GPU 0", "on GPU 1"});
}

TEST_CASE_FIXTURE(NewGraph, "temporaries share memory, and a session returns all that it took") {
  const std::int64_t before = simulator::bytes_in_use();
  {
    const auto x = ff::placeholder<float>();
    ff::Tensor<float> value = x;
    for (int link = 0; link < 40; ++link) value = reverse(value, ff::axes<0>) + 1;
    ff::Session session({.device = "/gpu:0"});
    CHECK(session.run(value, {{x, Floats(ff::Dims{1024})}}).data()[7] == 40);
    CHECK(simulator::bytes_in_use() - before == 2 * 4096);

    ff::Session limited({.memory_limit = 5000, .device = "/gpu:0"});
    CHECK_FAILS(ResourceExhausted, "over the limit of 5000",
                limited.run(reduce_sum(value), {{x, Floats(ff::Dims{100'000})}}));
  }
  CHECK(simulator::bytes_in_use() == before);
}

TEST_CASE_FIXTURE(NewGraph, "a variable keeps its value when there is no memory for its next") {
  const auto scope = ff::device("/gpu:0");
  const auto counts = ff::variable(ff::Array<int>{6, 8});
  const auto halve = counts.assign(floordiv(counts, 2));
  ff::Session session;
  session.run(counts.initializer());
  const std::int64_t usual = std::exchange(simulator::machine().capacity, simulator::bytes_in_use());
  CHECK_FAILS(ResourceExhausted, "out of memory on GPU", session.run(halve));
  simulator::machine().capacity = usual;
  CHECK(session.run(halve) == ff::Array<int>{3, 4});
}

}  // namespace
