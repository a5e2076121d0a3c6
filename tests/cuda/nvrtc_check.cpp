// Compiles each distinct kernel that the simulator left in a folder with NVRTC: most for Hopper, and a
// quarter for Turing, the oldest architecture of CUDA 13.
#include <fuseflow/cuda/kernels.hpp>
#include <fuseflow/cuda/runtime.hpp>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <set>
#include <sstream>
#include <thread>

namespace gpu = fuseflow::detail::gpu;

int main(int count, char** words) try {
  if (count != 2) throw std::invalid_argument("usage: nvrtc_check FOLDER");
  std::set<std::string> kernels;
  for (const auto& file : std::filesystem::directory_iterator(words[1])) {
    if (file.path().extension() != ".cu") continue;
    const std::string module = (std::ostringstream() << std::ifstream(file.path()).rdbuf()).str();
    for (std::size_t at = 0; (at = module.find("extern \"C\" __global__", at)) != std::string::npos; ++at)
      kernels.insert(module.substr(at, module.find("#undef KERNEL", at) - at));
  }
  if (kernels.empty()) throw std::invalid_argument("there are no kernels in the folder");

  constexpr std::size_t batch = 50;
  const std::vector<std::string_view> all(kernels.begin(), kernels.end());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t first = 0; (first = next.fetch_add(batch)) < all.size();) {
      const std::string module = gpu::module_of({&all[first], std::min(batch, all.size() - first)});
      gpu::compile_to_cubin(module, first / batch % 4 == 3 ? 75 : 90);
    }
  };
  std::vector<std::future<void>> workers(std::max(std::thread::hardware_concurrency(), 1U));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  std::cout << "NVRTC compiled " << all.size() << " kernels\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
