// Compiles generated kernels, each once for the life of the program.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "fuseflow/cuda/driver.hpp"
#include "fuseflow/cuda/prelude.hpp"

namespace fuseflow::detail::gpu {

/// How a kernel's source begins, up to its parameters.
inline std::string kernel_heading(int threads) {
  return text("extern \"C\" __global__ void __launch_bounds__(", threads, ") KERNEL(");
}

/// One source file, in which each kernel has the `kernel_name` of its place.
inline std::string module_of(Span<const std::string_view> kernels) {
  std::string source = prelude();
  for (int number = 0; const std::string_view kernel : kernels)
    source += text("\n#define KERNEL ", kernel_name(number++), "\n", kernel, "#undef KERNEL\n");
  return source;
}

class KernelCache {
 public:
  explicit KernelCache(Driver& driver) : driver_(driver) {}

  /// Those that are new are compiled together, which saves most of the compiler's start-up time. That can
  /// take seconds, so other threads go on meanwhile.
  std::vector<Function> find(int gpu, const std::vector<std::string>& sources) {
    std::unique_lock lock(mutex_);
    std::unordered_map<std::string, Function>& known = by_gpu_[gpu];
    std::vector<std::string_view> added;
    for (const std::string& source : sources) {
      if (!known.contains(source)) added.emplace_back(source);
    }
    std::ranges::sort(added);
    added.erase(std::unique(added.begin(), added.end()), added.end());
    if (!added.empty()) {
      lock.unlock();
      const std::vector<Function> compiled =
          driver_.compile(gpu, module_of(added), static_cast<int>(added.size()));
      lock.lock();
      for (std::size_t i = 0; i < added.size(); ++i) known.emplace(added[i], compiled[i]);
    }
    std::vector<Function> found(sources.size());
    for (std::size_t i = 0; i < found.size(); ++i) found[i] = known.at(sources[i]);
    return found;
  }

 private:
  Driver& driver_;
  std::mutex mutex_;
  std::map<int, std::unordered_map<std::string, Function>> by_gpu_;
};

}  // namespace fuseflow::detail::gpu
