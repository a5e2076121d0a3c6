// Chooses the GPU that a thread's CUDA calls go to.
//
// It uses the driver's API, because the runtime's cannot leave a thread without a GPU again: to restore the
// default, cudaSetDevice(0), takes hundreds of megabytes on GPU 0.
#pragma once

#include <cuda.h>

#include "fuseflow/cuda/status.hpp"

namespace fuseflow::detail::gpu {

/// The runtime finds these functions, so that a program starts on a machine that has no driver.
class DriverApi {
 public:
  static const DriverApi& get() {
    static const DriverApi only;
    return only;
  }

  void check(CUresult status, const char* action) const {
    if (status == CUDA_SUCCESS) return;
    const char* reason = "unknown error";
    describe(status, &reason);
    refuse(status == CUDA_ERROR_OUT_OF_MEMORY, action, reason);
  }

  decltype(&cuGetErrorString) describe = find<decltype(describe)>("cuGetErrorString");
  decltype(&cuDeviceGet) get_device = find<decltype(get_device)>("cuDeviceGet");
  decltype(&cuDevicePrimaryCtxRetain) retain = find<decltype(retain)>("cuDevicePrimaryCtxRetain");
  decltype(&cuCtxGetCurrent) get_current = find<decltype(get_current)>("cuCtxGetCurrent");
  decltype(&cuCtxPushCurrent) push = find<decltype(push)>("cuCtxPushCurrent");
  decltype(&cuCtxPopCurrent) pop = find<decltype(pop)>("cuCtxPopCurrent");
  decltype(&cuPointerGetAttributes) inspect = find<decltype(inspect)>("cuPointerGetAttributes");

 private:
  template <class Pointer>
  static Pointer find(const char* name) {
    void* function = nullptr;
    gpu::check(cudaGetDriverEntryPointByVersion(name, &function, 12'000, cudaEnableDefault), "start CUDA");
    if (function == nullptr) fail(Code::Unavailable, "the CUDA driver lacks ", name);
    return reinterpret_cast<Pointer>(function);
  }
};

/// A GPU's primary context, which is the one that the runtime uses. It lasts as long as the program.
struct Context {
  /// Throws if the GPU cannot be used, as when another process has it exclusively.
  explicit Context(int index) : gpu(index) {
    const DriverApi& api = DriverApi::get();
    CUdevice device = 0;
    api.check(api.get_device(&device, gpu), "start a GPU");
    api.check(api.retain(&handle, device), "start a GPU");
  }

  int gpu;
  CUcontext handle = nullptr;
};

/// Makes a GPU current on the calling thread for as long as this lives. That fails only once CUDA has shut
/// down.
class OnGpu {
 public:
  explicit OnGpu(const Context& context) noexcept {
    const DriverApi& api = DriverApi::get();
    CUcontext current = nullptr;
    api.get_current(&current);
    is_pushed_ = current != context.handle && api.push(context.handle) == CUDA_SUCCESS;
  }

  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

  ~OnGpu() {
    CUcontext popped = nullptr;
    if (is_pushed_) DriverApi::get().pop(&popped);
  }

 private:
  bool is_pushed_;
};

/// As OnGpu, for calls that allocate or wait. By default CUDA refuses those while the program captures any
/// stream at all, and invalidates that capture.
class OnGpuBesideCaptures {
 public:
  explicit OnGpuBesideCaptures(const Context& context) noexcept : current_(context) { exchange_mode(); }
  OnGpuBesideCaptures(const OnGpuBesideCaptures&) = delete;
  OnGpuBesideCaptures& operator=(const OnGpuBesideCaptures&) = delete;
  ~OnGpuBesideCaptures() { exchange_mode(); }

 private:
  void exchange_mode() noexcept { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }

  OnGpu current_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace fuseflow::detail::gpu
