// What the parts of the simulator share. It has none of fuseflow's code, so it can run any version of that.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <mutex>

#include "cuda/simulator.hpp"

namespace simulator {

inline constexpr int on_host = -1;

/// Every call holds this throughout.
std::unique_lock<std::recursive_mutex> lock();

/// For a fault that a GPU would not report. It ends the program.
void require(bool condition, const char* what);

/// Returns the status, which `cudaGetLastError` then gives too.
cudaError_t report(cudaError_t status);

/// As in the runtime, a thread that has none gets GPU 0, and starts it.
int current_gpu();

/// The GPU whose memory this is, or `on_host`.
int owner_of(const void* address);

/// Runs `work` with a GPU's memory in bounds, as it is at no other time.
void with_memory_of(int gpu, const std::function<void()>& work);

using Work = std::function<cudaError_t()>;

/// Adds work to a stream of the current GPU, or to the graph that captures it. It runs only when something
/// waits for it, so streams that no event orders run in the order of their waits.
cudaError_t enqueue(cudaStream_t stream, Work work);

bool is_destroyed(cudaStream_t stream);
bool is_captured(cudaStream_t stream);

/// Runs all its work, as no rule of captures would let a program.
void finish(cudaStream_t stream);

/// For a call that may allocate or wait. Unless the thread's mode is relaxed, that spoils captures.
cudaError_t check_captures();

// These check their arguments and copy them. The work is null if CUDA would refuse it.
Work copy_work(void* to, const void* from, std::size_t bytes);
Work kernel_work(const cudaKernelNodeParams& launch);

}  // namespace simulator
