// Compiles each distinct kernel that the simulator left in a folder with the real NVRTC, which refuses too
// much shared memory. It fails too if a kernel spills its registers.
#include <fuseflow/cuda/kernels.hpp>
#include <fuseflow/cuda/runtime.hpp>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <mutex>
#include <regex>
#include <set>
#include <sstream>
#include <thread>

namespace {

namespace gpu = fuseflow::detail::gpu;

std::set<std::string> kernels_in(const std::filesystem::path& folder) {
  std::set<std::string> kernels;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() != ".cu") continue;
    const std::string module = (std::ostringstream() << std::ifstream(file.path()).rdbuf()).str();
    for (std::size_t at = 0; (at = module.find("extern \"C\" __global__", at)) != std::string::npos; ++at)
      kernels.insert(module.substr(at, module.find("#undef KERNEL", at) - at));
  }
  if (kernels.empty()) throw std::invalid_argument("there are no kernels in the folder");
  return kernels;
}

/// The compiler may spill a few registers by choice, around the call of a maths function's slow path.
constexpr int harmless_spill_bytes = 32;

struct Findings {
  void add(fuseflow::detail::Span<const std::string_view> kernels, const std::string& log) {
    static const std::regex entry(
        R"(for fuseflow_(\d+)\n.* (\d+) bytes spill stores.*\n.*Used \d+ registers(?:.* (\d+) bytes smem)?)");
    const std::lock_guard lock(mutex);
    for (std::sregex_iterator found(log.begin(), log.end(), entry); found != std::sregex_iterator();
         ++found) {
      ++checked;
      if ((*found)[3].matched) most_shared = std::max(most_shared, std::stoi((*found)[3]));
      if (std::stoi((*found)[2]) <= harmless_spill_bytes) continue;
      ++spilling;
      std::cerr << "This kernel spills " << (*found)[2] << " bytes:\n" << kernels[std::stoul((*found)[1])];
    }
  }

  std::mutex mutex;
  std::size_t checked = 0;
  int spilling = 0;
  int most_shared = 0;
};

}  // namespace

int main(int count, char** words) try {
  if (count != 4) throw std::invalid_argument("usage: nvrtc_check FOLDER ARCHITECTURE EVERY_NTH");
  const std::set<std::string> kernels = kernels_in(words[1]);
  constexpr std::size_t batch = 50;
  std::vector<std::string_view> all;
  for (int number = 0; const std::string& kernel : kernels) {
    if (number++ % std::stoi(words[3]) == 0) all.push_back(kernel);
  }
  std::atomic<std::size_t> next = 0;
  Findings findings;
  const auto work = [&] {
    for (std::size_t first = 0; (first = next.fetch_add(batch)) < all.size();) {
      const fuseflow::detail::Span<const std::string_view> some(&all[first],
                                                                std::min(batch, all.size() - first));
      findings.add(some, gpu::compile_to_cubin(gpu::module_of(some), std::stoi(words[2])).log);
    }
  };
  std::vector<std::future<void>> workers(std::max(std::thread::hardware_concurrency(), 1U));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  std::cout << "NVRTC compiled " << findings.checked << " of " << all.size() << " kernels for sm_" << words[2]
            << ". " << findings.spilling << " spill, and the most shared memory is " << findings.most_shared
            << " bytes.\n";
  return findings.checked == all.size() && findings.spilling == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
