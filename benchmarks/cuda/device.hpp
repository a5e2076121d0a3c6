#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace bench {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// The stream of every variant but "session", which has its own.
inline const cudaStream_t& stream() {
  static const cudaStream_t only = [] {
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return made;
  }();
  return only;
}

}  // namespace bench
