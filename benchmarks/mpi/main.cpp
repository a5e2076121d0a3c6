// Run on two ranks. Times all_reduce against MPI_Allreduce, and a training step on both ranks against one.
#include <fuseflow/dist.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <thread>
#include <vector>

namespace {

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using Step = std::function<void()>;

// Without spinning, so that a rank with no work leaves the machine to the one that is timed.
void idle_barrier() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// The best microseconds of each step, over interleaved rounds.
std::vector<double> race(int calls, const std::vector<Step>& steps) {
  std::vector<double> best(steps.size(), 1e30);
  for (int round = 0; round < 15; ++round) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      idle_barrier();
      steps[i]();
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls; ++call) steps[i]();
      best[i] = std::min(
          best[i],
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
              calls);
    }
  }
  return best;
}

void time_all_reduce(const ff::dist::Communicator& world, int count) {
  const ff::Graph graph;
  const auto in_graph = graph.as_default();
  const auto x = ff::placeholder<float, Shape<dyn>>();
  ff::Session session(graph, {.communicator = world});
  const auto sum = session.make_callable(ff::dist::all_reduce(x, world), std::tuple{x});
  ff::Array<float> in(ff::Dims{count}), out(ff::Dims{count});
  std::ranges::fill(in, 1.F);
  sum.into(out, in).check();
  if (std::ranges::count(out, static_cast<float>(world.size())) != count)
    throw std::runtime_error("the sum is wrong");
  const auto times =
      race(count < 100'000 ? 2000 : 8,
           {[&] { sum.into(out, in).check(); },
            [&] { MPI_Allreduce(in.data(), out.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }});
  if (world.rank() == 0)
    std::printf("all_reduce of %d bytes: %.1f us, MPI_Allreduce %.1f us, ratio %.2f\n", 4 * count, times[0],
                times[1], times[0] / times[1]);
}

// Four dense layers of 1024, on a share of a batch of 2048.
Step training_step(const ff::dist::Communicator* world) {
  constexpr std::int64_t width = 1024;
  const ff::Graph graph;
  const auto in_graph = graph.as_default();
  const auto x = ff::placeholder<float, Shape<dyn, width>>();
  ff::Tensor<float, Shape<dyn, width>> value = x;
  for (int layer = 0; layer < 4; ++layer)
    value = tanh(matmul(value, ff::variable(ff::random_normal<float, Shape<width, width>>() * 0.03F)));
  const auto loss = reduce_mean(square(value));

  ff::train::MomentumOptimizer optimizer;
  ff::SessionOptions options;
  ff::Operation step, initializer;
  if (world != nullptr) {
    ff::dist::DataParallel parallel(optimizer, *world);
    step = parallel.minimize(loss);
    initializer = parallel.initializer();
    options.communicator = *world;
  } else {
    step = optimizer.minimize(loss);
    initializer = ff::global_variables_initializer();
  }
  ff::Session session(graph, options);
  session.run(initializer);
  auto batch = session.run(ff::random_normal<float>({2048 / (world != nullptr ? world->size() : 1), width}));
  return [run = session.make_callable(step, std::tuple{x}), batch = std::move(batch)] { run(batch); };
}

}  // namespace

int main() {
  const ff::dist::Communicator world;
  for (const int count : {1, 1 << 14, 1 << 22}) time_all_reduce(world, count);
  const auto times = race(2, {world.rank() == 0 ? training_step(nullptr) : [] {}, training_step(&world)});
  if (world.rank() == 0)
    std::printf("training step: %.1f ms alone, %.1f ms on %d ranks, speed-up %.2f\n", times[0] / 1000,
                times[1] / 1000, world.size(), times[0] / times[1]);
}
