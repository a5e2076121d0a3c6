// What a Session costs apart from its kernels: one `run` on scalars, and building and planning long chains.
#include <benchmark/benchmark.h>

#include <fuseflow/fuseflow.hpp>

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "harness/system.hpp"
#include "problems/elementwise.hpp"

namespace bench {
namespace {

void scalar_run(const Trial& trial) {
  ff::Graph graph;
  auto in_graph = graph.as_default();
  auto a = ff::placeholder<float, Scalar>();
  auto b = ff::placeholder<float, Scalar>();
  auto y = ScalarDiamond::formula(a, b);
  ff::Session session(graph, {.threads = 1});

  const float a_value = *trial.inputs[0].data<float>();
  const float b_value = *trial.inputs[1].data<float>();
  auto* result = trial.outputs[0].data<float>();
  trial.run([&] { *result = session.run(y, {{a, a_value}, {b, b_value}}).item(); });
}

const Registration registration{{"run", ScalarDiamond::name, scalar_run}};

enum class Phase { Build, FirstRun };

// Every iteration builds and runs a new graph of state.range() ops, and reports the time of one phase.
template <Phase Timed>
void chain(benchmark::State& state) {
  using Clock = std::chrono::steady_clock;
  pin_to_cpus(1);
  for ([[maybe_unused]] auto iteration : state) {
    ff::Graph graph;
    auto in_graph = graph.as_default();
    ff::Session session(graph, {.threads = 1});

    const auto start = Clock::now();
    auto offset = ff::placeholder<float, Scalar>();
    auto factor = ff::placeholder<float, Scalar>();
    ff::Tensor<float, Scalar> value = offset;
    for (std::int64_t ops = 0; ops < state.range(); ops += 2) value = value * factor + offset;
    const auto built = Clock::now();
    const float limit = session.run(value, {{offset, 1.f}, {factor, 0.5f}}).item();
    const auto ran = Clock::now();

    if (limit != 2) throw std::runtime_error("the chain gives " + std::to_string(limit) + ", expected 2");
    const std::chrono::duration<double> time = Timed == Phase::Build ? built - start : ran - built;
    state.SetIterationTime(time.count());
  }
}

void time_once(benchmark::internal::Benchmark* benchmark) {
  benchmark->Iterations(1)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK(chain<Phase::Build>)->Name("chain_10k/build")->Arg(10'000)->Apply(time_once);
BENCHMARK(chain<Phase::Build>)->Name("chain_100k/build")->Arg(100'000)->Apply(time_once);
BENCHMARK(chain<Phase::FirstRun>)->Name("chain_10k/first_run")->Arg(10'000)->Apply(time_once);
BENCHMARK(chain<Phase::FirstRun>)->Name("chain_100k/first_run")->Arg(100'000)->Apply(time_once);

}  // namespace
}  // namespace bench
