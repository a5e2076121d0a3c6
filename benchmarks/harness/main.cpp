// Registers <workload>/<variant> with Google Benchmark for each variant of each workload's formula.
// A variant whose values differ from Eigen's ends the program. `--describe` prints the workloads as JSON.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>

#include "harness/fixture.hpp"
#include "harness/system.hpp"

namespace bench {
namespace {

const Variant& reference_for(const Workload& workload) {
  const auto found = std::ranges::find_if(variants(), [&](const Variant& variant) {
    return variant.name == "eigen" && variant.formula == workload.formula;
  });
  if (found == variants().end())
    throw std::logic_error(workload.name + " has no eigen variant to check against");
  return *found;
}

// Only one workload's buffers exist at a time.
Fixture& fixture_for(const Workload& workload) {
  static std::optional<Fixture> current;
  if (!current || &current->workload() != &workload) current.emplace(workload, reference_for(workload));
  return *current;
}

class Measurement {
 public:
  Measurement(const Workload& workload, const Variant& variant) : workload_(&workload), variant_(variant) {}

  std::string name() const { return workload_->name + "/" + std::string(variant_.name); }

  void operator()(benchmark::State& state) {
    pin_to_cpus(variant_.threads);
    Fixture& fixture = fixture_for(*workload_);
    if (!cold_bytes_) cold_bytes_ = check(fixture);

    std::int64_t allocations = 0;
    variant_.compute(fixture.trial([&](const auto& step) {
      step();
      const HeapUse before = heap_use();
      for ([[maybe_unused]] auto iteration : state) step();
      allocations = heap_use().allocations - before.allocations;
    }));
    state.counters["allocations"] = {static_cast<double>(allocations), benchmark::Counter::kAvgIterations};
    state.counters["cold_bytes"] = static_cast<double>(*cold_bytes_);
    state.counters["checksum"] = fixture.checksum();
  }

 private:
  // Returns the bytes allocated to prepare the variant and run its first step.
  std::int64_t check(Fixture& fixture) const {
    fixture.reset();
    const HeapUse before = heap_use();
    variant_.compute(fixture.trial([](const auto& step) { step(); }));
    const std::int64_t bytes = heap_use().bytes - before.bytes;
    if (const auto disagreement = fixture.disagreement())
      throw std::runtime_error(name() + ": " + *disagreement);
    return bytes;
  }

  const Workload* workload_;
  Variant variant_;
  std::optional<std::int64_t> cold_bytes_;
};

void register_measurements() {
  for (const Workload& workload : workloads()) {
    for (const Variant& variant : variants()) {
      if (variant.formula != workload.formula) continue;
      Measurement measurement(workload, variant);
      const auto measure = [measurement](benchmark::State& state) mutable { measurement(state); };
      benchmark::RegisterBenchmark(measurement.name().c_str(), measure)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc == 2 && std::string_view(argv[1]) == "--describe") {
    bench::describe_workloads(std::cout);
    return 0;
  }
  bench::keep_freed_memory();
  bench::register_measurements();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
