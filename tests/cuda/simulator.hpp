// Two GPUs made of the host. Linking simulator.cpp installs them.
//
// Kernels are the generated source itself, compiled by the host's compiler. Work runs only when something
// waits for it, a GPU's memory is out of bounds at all other times, and new memory is filled with NaNs.
#pragma once

#include <cstdint>

namespace simulator {

struct Counts {
  std::int64_t compiled = 0;  ///< Kernels.
  std::int64_t launches = 0;  ///< Of kernels, other than by a replay.
  std::int64_t replays = 0;
  std::int64_t waits = 0;
  std::int64_t bytes_up = 0;
  std::int64_t bytes_down = 0;
  std::int64_t allocations = 0;
};

Counts& counts();

/// Of both GPUs' memory.
std::int64_t bytes_in_use();
std::int64_t& capacity();

/// Whether the streams that the program lends are being captured. To wait for one then ends the program.
bool& is_capturing();

}  // namespace simulator
