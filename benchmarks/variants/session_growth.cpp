// How time and memory grow with a job. Each case runs at one size and at ten times that, in a process of its
// own.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <fuseflow/catalog/gather.hpp>
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/train/optimizers.hpp>
#include <fuseflow/train/saver.hpp>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "harness/system.hpp"

namespace bench {
namespace {

namespace ff = fuseflow;
using Floats = ff::Tensor<float>;

double seconds_for(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Each case builds in the default graph, and returns the seconds of the part that it is about.

double plans(ff::Session& session, int count) {
  const Floats x = ff::placeholder<float>({.shape = {512, 4}});
  const Floats product = matmul(x, Floats(transpose(x)));
  const ff::Array<float> zeros(ff::Dims{512, 4});
  return seconds_for([&] {
    for (int i = 0; i < count; ++i) session.run(Floats(reduce_sum(Floats(product * i))), {{x, zeros}});
  });
}

double slices(ff::Session& session, int rows) {
  const Floats x = ff::placeholder<float>({.shape = {rows, 64}});
  Floats state = x(0);
  for (int row = 1; row < rows; ++row) state = tanh(state + x(row));
  const ff::Array<float> zeros(ff::Dims{rows, 64});
  return seconds_for([&] { session.run(std::get<0>(ff::gradients(state, std::tuple{x})), {{x, zeros}}); });
}

double embedding(ff::Session& session, int rows) {
  constexpr int steps = 100;
  const auto table = ff::variable(ff::zeros<float>({rows, 64}));
  const Floats picked = ff::embedding_lookup(table, ff::constant(std::vector<int>(32, 7)));
  const ff::Operation step =
      ff::train::GradientDescentOptimizer().minimize(Floats(reduce_sum(square(picked - 1))));
  session.run(table.initializer());
  session.run(step);
  const double seconds = seconds_for([&] {
    for (int i = 0; i < steps; ++i) session.run(step);
  });
  return seconds / steps;
}

double minimize(ff::Session& /*session*/, int variables) {
  std::vector<Floats> terms(static_cast<std::size_t>(variables));
  for (Floats& term : terms) term = reduce_sum(square(Floats(ff::variable(ff::ones<float>({16})))));
  return seconds_for([&] { ff::train::AdamOptimizer().minimize(Floats(add_n(terms))); });
}

double save(ff::Session& session, int megabytes) {
  for (int half = 0; half < 2; ++half) ff::variable(ff::ones<float>({megabytes * 125'000}));
  session.run(ff::global_variables_initializer());
  const auto folder = std::filesystem::temp_directory_path() / ("fuseflow-bench-" + std::to_string(getpid()));
  const double seconds = seconds_for([&] { ff::train::Saver().save(session, (folder / "model").string()); });
  std::filesystem::remove_all(folder);
  return seconds;
}

template <double (*Case)(ff::Session&, int)>
void grow(benchmark::State& state) {
  static const std::int64_t idle_bytes = peak_resident_bytes();
  pin_to_cpus(1);
  for ([[maybe_unused]] auto iteration : state) {
    const ff::Graph graph;
    const auto in_graph = graph.as_default();
    ff::Session session(graph);
    state.SetIterationTime(Case(session, static_cast<int>(state.range())));
  }
  state.counters["peak_bytes"] = static_cast<double>(peak_resident_bytes() - idle_bytes);
}

template <int Size>
void at_both_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(Size)->Arg(10 * Size)->Iterations(1)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK(grow<plans>)->Name("growth_plans")->Apply(at_both_sizes<50>);
BENCHMARK(grow<slices>)->Name("growth_slices")->Apply(at_both_sizes<200>);
BENCHMARK(grow<embedding>)->Name("growth_embedding")->Apply(at_both_sizes<100'000>);
BENCHMARK(grow<minimize>)->Name("growth_minimize")->Apply(at_both_sizes<1000>);
BENCHMARK(grow<save>)->Name("growth_save")->Apply(at_both_sizes<5>);

}  // namespace
}  // namespace bench
