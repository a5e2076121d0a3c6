// With FUSEFLOW_LIBFUZZER, libFuzzer's entry points. Without, a short run on fixed mutations of the seeds.
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "fuzz/target.hpp"

#if defined(FUSEFLOW_LIBFUZZER)

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

/// Writes the seeds to $FUSEFLOW_SEEDS_DIR, if that is set.
int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  const char* const folder = std::getenv("FUSEFLOW_SEEDS_DIR");
  if (folder == nullptr) return 0;
  for (int number = 0; const std::string& seed : fuzz::seeds())
    std::ofstream(std::filesystem::path(folder) / std::to_string(number++), std::ios::binary) << seed;
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::succeeds([&] { fuzz::consume({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  std::mt19937 random(seed);
  std::string input(data, data + size);
  if (!fuzz::mutate(input, random) || input.size() > room) return LLVMFuzzerMutate(data, size, room);
  return input.copy(reinterpret_cast<char*>(data), room);
}
}
// NOLINTEND(readability-identifier-naming)

#else

int main() {
  constexpr std::size_t mutants = 3000;
  const std::vector<std::string> seeds = fuzz::seeds();
  std::mt19937 random;
  std::size_t accepted = 0;
  for (std::size_t i = 0; i < mutants; ++i) {
    std::string input = seeds[random() % seeds.size()];
    if (!fuzz::mutate(input, random)) input[random() % input.size()] = static_cast<char>(random());
    accepted += fuzz::succeeds([&] { fuzz::consume(input); }) ? 1 : 0;
  }
  fuzz::expect(accepted > 0 && accepted < mutants, "some mutants are accepted, and some refused");
}

#endif
