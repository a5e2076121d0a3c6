// The GPUs, each thread's stack of contexts, and errors.
#include <cuda.h>

#include <cstdlib>
#include <iostream>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "cuda/simulator/internals.hpp"

struct CUctx_st {
  int gpu;
};

namespace simulator {
namespace {

CUctx_st contexts[gpu_count] = {{0}, {1}};

// Neither has a destructor, so objects with static lifetime may still use them.
thread_local cudaError_t last_error = cudaSuccess;
thread_local struct {
  CUcontext entries[16];
  int size;
} stack;

bool exists(int gpu) { return gpu >= 0 && gpu < gpu_count; }

CUresult describe(CUresult /*status*/, const char** text) {
  *text = "the simulated driver refused";
  return CUDA_SUCCESS;
}

CUresult get_device(CUdevice* device, int gpu) {
  *device = gpu;
  return exists(gpu) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult retain(CUcontext* context, CUdevice gpu) {
  const auto held = lock();
  machine().is_started[gpu] = true;
  *context = &contexts[gpu];
  return CUDA_SUCCESS;
}

CUresult get_current(CUcontext* context) {
  *context = stack.size > 0 ? stack.entries[stack.size - 1] : nullptr;
  return CUDA_SUCCESS;
}

CUresult push(CUcontext context) {
  require(stack.size < std::ssize(stack.entries), "contexts are pushed and not popped");
  stack.entries[stack.size++] = context;
  return CUDA_SUCCESS;
}

CUresult pop(CUcontext* context) {
  if (stack.size == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *context = stack.entries[--stack.size];
  return CUDA_SUCCESS;
}

CUresult inspect(unsigned count, const CUpointer_attribute* wanted, void** answers, CUdeviceptr address) {
  const int gpu = owner_of(reinterpret_cast<void*>(address));  // NOLINT(performance-no-int-to-ptr)
  for (unsigned i = 0; i < count; ++i) {
    const bool is_type = wanted[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && gpu != on_host;
    *static_cast<int*>(answers[i]) = is_type                                            ? CU_MEMORYTYPE_DEVICE
                                     : wanted[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? gpu
                                                                                        : 0;
  }
  return CUDA_SUCCESS;
}

}  // namespace

Counts& counts() {
  static Counts all;
  return all;
}

Machine& machine() {
  static Machine only;
  return only;
}

std::unique_lock<std::recursive_mutex> lock() {
  static auto& only = *new std::recursive_mutex;
  return std::unique_lock(only);
}

void require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "simulator: " << what << '\n';
  std::abort();
}

cudaError_t report(cudaError_t status) { return status != cudaSuccess ? last_error = status : status; }

int current_gpu() {
  if (stack.size == 0) cudaSetDevice(0);
  return stack.entries[stack.size - 1]->gpu;
}

}  // namespace simulator

using namespace simulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorNotSupported:
      return "not supported";
    case cudaErrorLaunchOutOfResources:
      return "a kernel uses too much shared memory";
    case cudaErrorInvalidResourceHandle:
      return "a stream is destroyed, or is another GPU's";
    default:
      return status >= cudaErrorStreamCaptureUnsupported ? "a capture forbids it" : "an argument is invalid";
  }
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = gpu_count;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = stack.size > 0 ? current_gpu() : 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  if (!exists(gpu)) return report(cudaErrorInvalidDevice);
  stack.size += stack.size == 0 ? 1 : 0;
  retain(&stack.entries[stack.size - 1], gpu);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int gpu) {
  const std::map<cudaDeviceAttr, int> known{{cudaDevAttrMultiProcessorCount, gpu == 0 ? 4 : 132},
                                            {cudaDevAttrComputeCapabilityMajor, 9},
                                            {cudaDevAttrComputeCapabilityMinor, 0},
                                            {cudaDevAttrMemoryPoolsSupported, machine().has_pools}};
  *value = known.at(which);
  return report(exists(gpu) ? cudaSuccess : cudaErrorInvalidDevice);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*found*/) {
  const auto any = [](auto* pointer) { return reinterpret_cast<void*>(pointer); };
  std::map<std::string_view, void*> known{
      {"cuGetErrorString", any(describe)},       {"cuDeviceGet", any(get_device)},
      {"cuDevicePrimaryCtxRetain", any(retain)}, {"cuCtxGetCurrent", any(get_current)},
      {"cuCtxPushCurrent", any(push)},           {"cuCtxPopCurrent", any(pop)},
      {"cuPointerGetAttributes", any(inspect)}};
  *function = known[name];
  return cudaSuccess;
}
