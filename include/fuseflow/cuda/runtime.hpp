// The Driver of real GPUs.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "fuseflow/cuda/heaps.hpp"
#include "fuseflow/cuda/libraries.hpp"

namespace fuseflow::detail::gpu {

struct Cubin {
  std::string code;
  std::string log;  ///< It gives each kernel's registers, spills and shared memory.
};

/// Compiles to machine code for an architecture, such as 90. It needs no driver.
inline Cubin compile_to_cubin(const std::string& source, int architecture) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr), "start NVRTC");
  const std::unique_ptr<nvrtcProgram, Destroyer<nvrtcDestroyProgram>> owner(&program);
  const std::string target = text("--gpu-architecture=sm_", architecture);
  // A fused multiply-add would let `x * s - reduce_max(x * s)` be positive, and its exp overflow.
  const char* const options[] = {target.c_str(), "--std=c++17",        "--device-as-default-execution-space",
                                 "--fmad=false", "--disable-warnings", "--ptxas-options=-v"};
  const nvrtcResult compiled = nvrtcCompileProgram(program, std::size(options), options);
  const auto output = [&](auto ask_size, auto ask) {
    std::size_t size = 0;
    check(ask_size(program, &size), "read NVRTC's output");
    std::string bytes(size, '\0');
    check(ask(program, bytes.data()), "read NVRTC's output");
    return bytes;
  };
  const std::string log = output(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  if (compiled != NVRTC_SUCCESS) fail(Code::Internal, "could not compile a GPU kernel: ", log.c_str());
  return {output(nvrtcGetCUBINSize, nvrtcGetCUBIN), log};
}

class CudaDriver final : public Driver {
 public:
  int count(std::string& problem) override {
    int found = 0;
    const cudaError_t status = cudaGetDeviceCount(&found);
    ignore(status);
    if (status == cudaErrorInsufficientDriver) {
      problem = "there is no CUDA driver, or it is older than this program's CUDA runtime";
    } else if (status != cudaSuccess) {
      problem = text("there is no GPU that CUDA can use: ", cudaGetErrorString(status));
    }
    return found;
  }

  int multiprocessors(int gpu) override { return attribute(gpu, cudaDevAttrMultiProcessorCount); }

  /// The runtime's query would initialise GPU 0 on a thread that has none.
  int locate(const void* address) override {
    unsigned type = 0;
    unsigned is_managed = 0;
    int gpu = on_host;
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void* answers[] = {&type, &is_managed, &gpu};
    const DriverApi& api = DriverApi::get();
    api.check(api.inspect(std::size(wanted), wanted, answers, word_of(address)),
              "find where a tensor is stored");
    return type == CU_MEMORYTYPE_DEVICE || is_managed != 0 ? gpu : on_host;
  }

  Heap& heap(int device) override {
    return device == on_host ? static_cast<Heap&>(state_of(any_started()).pinned) : state_of(device).heap;
  }

  std::unique_ptr<Queue> open(int gpu, CUstream_st* const* stream) override {
    return std::make_unique<CudaQueue>(state_of(gpu).context, stream);
  }

  std::vector<Function> compile(int gpu, const std::string& source, int count) override {
    const Cubin cubin = compile_to_cubin(source, 10 * attribute(gpu, cudaDevAttrComputeCapabilityMajor) +
                                                     attribute(gpu, cudaDevAttrComputeCapabilityMinor));
    const OnGpuBesideCaptures current(state_of(gpu).context);
    cudaLibrary_t library = nullptr;
    check(cudaLibraryLoadData(&library, cubin.code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          "load kernels");
    std::vector<Function> kernels;
    for (int number = 0; number < count; ++number) {
      cudaKernel_t kernel = nullptr;
      check(cudaLibraryGetKernel(&kernel, library, kernel_name(number).c_str()), "load a kernel");
      kernels.push_back(kernel);
    }
    return kernels;
  }

  std::unique_ptr<LibraryCall> plan(int gpu, const Product& product) override {
    return std::make_unique<BlasProduct>(state_of(gpu).libraries, product);
  }

  std::unique_ptr<LibraryCall> plan(int gpu, const Convolution& convolution) override {
    return DnnConvolution::plan(state_of(gpu).libraries, convolution);
  }

 private:
  struct State {
    explicit State(int gpu)
        : context(gpu),
          heap(context, attribute(gpu, cudaDevAttrMemoryPoolsSupported) != 0),
          pinned(context),
          libraries{context} {}

    Context context;
    GpuHeap heap;
    PinnedHeap pinned;
    Libraries libraries;
  };

  static int attribute(int gpu, cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, gpu), "ask about a GPU");
    return value;
  }

  State& state_of(int gpu) {
    const std::lock_guard lock(mutex_);
    return states_.try_emplace(gpu, gpu).first->second;
  }

  /// A GPU that is in use already, if one is.
  int any_started() {
    const std::lock_guard lock(mutex_);
    return states_.empty() ? 0 : states_.begin()->first;
  }

  std::mutex mutex_;
  std::map<int, State> states_;
};

}  // namespace fuseflow::detail::gpu
