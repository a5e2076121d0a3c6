// CUDA's statuses as Errors.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <memory>
#include <type_traits>

#include "fuseflow/core/error.hpp"

#if CUDART_VERSION < 12080
#error "fuseflow needs CUDA 12.8 or later"
#endif

namespace fuseflow::detail::gpu {

[[noreturn]] FUSEFLOW_COLD inline void refuse(bool is_out_of_memory, const char* action, const char* reason) {
  fail(is_out_of_memory ? Code::ResourceExhausted : Code::Internal, "could not ", action, ": ",
       is_out_of_memory ? "out of memory on the GPU" : reason);
}

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the user's next check would report it again.
  refuse(status == cudaErrorMemoryAllocation, action, cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    refuse(status == CUBLAS_STATUS_ALLOC_FAILED, action, cublasGetStatusString(status));
}

inline void check(cudnnStatus_t status, const char* action) {
  if (status != CUDNN_STATUS_SUCCESS)
    refuse(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, action,
           cudnnGetErrorString(status));
}

inline void check(nvrtcResult status, const char* action) {
  if (status != NVRTC_SUCCESS) refuse(false, action, nvrtcGetErrorString(status));
}

/// Discards the status of releasing a resource, where a failure means that the context is already gone.
inline void ignore(cudaError_t status) noexcept {
  if (status != cudaSuccess) cudaGetLastError();
}

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const noexcept { (void)Destroy(handle); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

}  // namespace fuseflow::detail::gpu
