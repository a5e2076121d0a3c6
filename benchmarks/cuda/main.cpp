// Times the variants of the rows that match a regular expression on GPU 0, and prints a line of JSON for
// each, after one that names the row. A variant that fails, or whose values differ from the CPU's, has no
// times. `--describe` prints the workloads.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <limits>
#include <memory>
#include <regex>
#include <string>
#include <vector>

#include "cuda/device.hpp"
#include "harness/fixture.hpp"

namespace bench {
namespace {

const Workload& named(const std::string& name) {
  return *std::ranges::find(workloads(), name, &Workload::name);
}

// With more rows, so that the data is several times the cache.
Workload enlarged(const std::string& name, std::int64_t factor) {
  Workload large = named(name);
  large.name = name.substr(0, name.find("_16m")) + "_large";
  const Extents first = large.inputs[0].extents;
  for (Input& input : large.inputs) {
    if (input.extents.size() == first.size() && input.extents[0] == first[0]) input.extents[0] *= factor;
  }
  for (Extents& extents : large.outputs) {
    if (!extents.empty() && extents[0] == first[0]) extents[0] *= factor;
  }
  return large;
}

std::vector<Workload> gpu_workloads() {
  std::vector<Workload> all = workloads();
  for (const auto& [name, factor] : {std::pair{"diamond_16m", 2},
                                     {"gelu", 512},
                                     {"adam", 16},
                                     {"bias_relu", 8},
                                     {"narrow_broadcast", 48},
                                     {"row_scale", 8},
                                     {"squared_distance", 512},
                                     {"softmax_wide", 8},
                                     {"softmax_narrow", 48},
                                     {"layer_norm", 10},
                                     {"column_variance", 8},
                                     {"pairwise_distance", 16}})
    all.push_back(enlarged(name, factor));
  const Input square{{6144, 6144}};
  all.push_back({"transpose_add_large", "transpose_add", {square, square}, {square.extents}});
  all.push_back({"stencil_large", "stencil", {square}, {Extents{6142, 6142}}});
  all.push_back({"max_pool", "max_pool", {Input{{32, 112, 112, 64}}}, {Extents{32, 56, 56, 64}}});
  return all;
}

// Has a trial's buffers lie on the GPU while it lives.
class OnGpu {
 public:
  explicit OnGpu(const Trial& trial) {
    for (const std::span<Buffer> list : {trial.inputs, trial.outputs}) {
      for (Buffer& buffer : list) {
        bytes_touched += buffer.bytes().size();
        if (buffer.stand_in != nullptr) continue;
        check(cudaMalloc(&buffer.stand_in, buffer.bytes().size()));
        buffers_.push_back(&buffer);
        check(cudaMemcpy(buffer.stand_in, buffer.bytes().data(), buffer.bytes().size(), cudaMemcpyDefault));
      }
    }
    check(cudaDeviceSynchronize());
  }

  OnGpu(const OnGpu&) = delete;

  ~OnGpu() {
    for (Buffer* buffer : buffers_) cudaFree(std::exchange(buffer->stand_in, nullptr));
  }

  std::size_t bytes_touched = 0;

 private:
  std::vector<Buffer*> buffers_;
};

double mean_microseconds(const std::function<void()>& step, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) step();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
}

// The best of several batches.
double microseconds(const std::function<void()>& step) {
  const auto time = [&](int calls) { return mean_microseconds(step, calls); };
  time(3);
  const int calls = std::clamp(static_cast<int>(5000 / time(1)), 1, 500);
  double best = time(calls);
  for (int batch = 1; batch < 5; ++batch) best = std::min(best, time(calls));
  return best;
}

// The GPU's own time for a step, from a CUDA graph that has it many times over.
double replayed_microseconds(const std::function<void()>& step) {
  constexpr int copies = 20;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed));
  for (int copy = 0; copy < copies; ++copy) step();
  check(cudaStreamEndCapture(stream(), &graph));
  check(cudaGraphInstantiate(&replay, graph, 0));
  const double time = microseconds([&] {
    check(cudaGraphLaunch(replay, stream()));
    check(cudaStreamSynchronize(stream()));
  });
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  return time / copies;
}

// What a step costs the host: the best of many batches, each too short to fill CUDA's queue.
double host_microseconds(const std::function<void()>& step) {
  constexpr int calls = 20;
  double best = std::numeric_limits<double>::infinity();
  for (int batch = 0; batch < 10; ++batch) {
    best = std::min(best, mean_microseconds(step, calls));
    check(cudaStreamSynchronize(stream()));
  }
  return best;
}

// Of a copy that reads and writes this many bytes in all.
double copy_microseconds(std::size_t bytes) {
  void* memory = nullptr;
  const std::size_t half = (bytes / 2 + 255) / 256 * 256;
  check(cudaMalloc(&memory, 2 * half));
  const std::unique_ptr<void, decltype(&cudaFree)> owner(memory, cudaFree);
  check(cudaMemsetAsync(memory, 0x5a, half, stream()));
  constexpr int copies = 20;
  return microseconds([&] {
           for (int copy = 0; copy < copies; ++copy)
             check(cudaMemcpyAsync(static_cast<char*>(memory) + half, memory, half, cudaMemcpyDefault,
                                   stream()));
           check(cudaStreamSynchronize(stream()));
         }) /
         copies;
}

void measure(Fixture& fixture, const Variant& variant) {
  fixture.reset();
  Trial trial = fixture.trial({});
  const OnGpu on_gpu(trial);
  const bool waits = variant.name == "session";
  double call = 0;
  double replayed = 0;
  double host = 0;
  trial.run = [&](const auto& step) {
    step();
    check(cudaStreamSynchronize(stream()));
    for (Buffer& result : trial.outputs)
      check(cudaMemcpy(result.bytes().data(), result.stand_in, result.bytes().size(), cudaMemcpyDefault));
    if (const auto disagreement = fixture.disagreement()) throw std::runtime_error(*disagreement);
    call = microseconds([&] {
      step();
      if (!waits) check(cudaStreamSynchronize(stream()));
    });
    if (!waits) replayed = replayed_microseconds(step);
    if (variant.name == "fuse") host = host_microseconds(step);
  };
  variant.compute(trial);
  std::cout << R"({"row": ")" << fixture.workload().name << R"(", "variant": ")" << variant.name
            << R"(", "call": )" << call << R"(, "queued": )" << replayed << R"(, "host": )" << host
            << R"(, "copy": )" << (variant.name == "fuse" ? copy_microseconds(on_gpu.bytes_touched) : 0)
            << R"(, "checksum": )" << fixture.checksum() << "}\n"
            << std::flush;
}

// Throws only if the failure has left the GPU unusable.
void try_to_measure(Fixture& fixture, const Variant& variant) {
  try {
    measure(fixture, variant);
  } catch (const std::exception& error) {
    std::cerr << fixture.workload().name << '/' << variant.name << ": " << error.what() << '\n';
    std::cout << R"({"row": ")" << fixture.workload().name << R"(", "variant": ")" << variant.name << "\"}\n"
              << std::flush;
    check(cudaDeviceSynchronize());
  }
}

void measure_all(const std::regex& filter) {
  std::cout.precision(10);
  for (const Workload& workload : gpu_workloads()) {
    if (!std::regex_search(workload.name, filter)) continue;
    std::cout << R"({"row": ")" << workload.name << "\"}\n" << std::flush;
    const auto reference = std::ranges::find_if(variants(), [&](const Variant& each) {
      return each.name == "cpu" && each.formula == workload.formula;
    });
    Fixture fixture(workload, *reference);
    for (const Variant& variant : variants()) {
      if (variant.formula == workload.formula && variant.name != "cpu") try_to_measure(fixture, variant);
    }
  }
}

}  // namespace
}  // namespace bench

int main(int count, char** words) try {
  const std::string argument = count > 1 ? words[1] : "";
  argument == "--describe" ? bench::describe_workloads(std::cout, bench::gpu_workloads())
                           : bench::measure_all(std::regex(argument));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
