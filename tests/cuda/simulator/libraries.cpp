// cuBLAS and cuDNN as plain loops, which add in the tensors' own precision and round to TF32 wherever they
// may.
#include <cublas_v2.h>
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "cuda/simulator/internals.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct cublasContext {
  cudaStream_t stream = nullptr;
};

struct cudnnContext : cublasContext {};

/// The axes are the batch, the channels and three of space, of which the last may be filler.
struct cudnnTensorStruct {
  cudnnDataType_t type = {};
  int rank = 0;
  std::array<std::int64_t, 5> shape = {1, 1, 1, 1, 1};
  std::array<std::int64_t, 5> strides = {};
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::array<int, 3> padding = {}, strides = {1, 1, 1}, dilations = {1, 1, 1};
  int groups = 1;
  bool allows_tf32 = true;
};
// NOLINTEND(readability-identifier-naming)

using namespace simulator;

namespace {

using Index = std::int64_t;

float rounded(float x, bool is_tf32) {
  return is_tf32 && x == x ? std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + 0x1000) & ~0x1fffU) : x;
}

double rounded(double x, bool /*is_tf32*/) { return x; }

/// A stack of column-major matrices, which may be transposed.
struct Matrices {
  template <class T>
  T& at(Index batch, Index row, Index column) const {
    const Index place = operation == CUBLAS_OP_N ? column * leading + row : row * leading + column;
    return static_cast<T*>(const_cast<void*>(data))[batch * stride + place];
  }

  bool fits(Index rows, Index columns) const {
    return leading >= (operation == CUBLAS_OP_N ? rows : columns);
  }

  const void* data;
  cublasOperation_t operation;
  Index leading;
  Index stride;
};

struct Product {
  template <class T>
  cudaError_t run() const {
    for (Index i = 0; i < batch * rows * columns; ++i) {
      const Index matrix = i / rows / columns, row = i % rows, column = i / rows % columns;
      T sum = 0;
      for (Index k = 0; k < depth; ++k)
        sum += rounded(a.at<T>(matrix, row, k), is_tf32) * rounded(b.at<T>(matrix, k, column), is_tf32);
      c.at<T>(matrix, row, column) = sum;
    }
    return cudaSuccess;
  }

  Index batch, rows, depth, columns;
  Matrices a, b, c;
  bool is_tf32;
};

struct Convolution {
  enum Role : std::uint8_t { Image, Filter, Output };

  Convolution(const cudnnTensorStruct* x, const cudnnTensorStruct* w, const cudnnTensorStruct* y,
              const cudnnConvolutionStruct* slide)
      : tensors{*x, *w, *y}, window(*slide) {}

  cudnnStatus_t check(cudnnHandle_t handle) const {
    const auto held = lock();
    const auto& [x, w, y] = tensors;
    bool fits = x.shape[0] == y.shape[0] && w.shape[0] == y.shape[1] &&
                w.shape[1] * window.groups == x.shape[1] && y.shape[1] % window.groups == 0 && x.rank >= 4;
    for (int i = 0; i < 3; ++i) {
      const Index spare =
          x.shape[i + 2] + 2 * Index{window.padding[i]} - (w.shape[i + 2] - 1) * window.dilations[i] - 1;
      fits &= spare >= 0 && y.shape[i + 2] == spare / window.strides[i] + 1;
    }
    return fits && !is_destroyed(handle->stream) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
  }

  cudnnStatus_t ask(cudnnHandle_t handle, std::size_t* workspace) const {
    *workspace = 0;
    return check(handle);
  }

  cudnnStatus_t start(cudnnHandle_t handle, Role written, const std::array<const void*, 3>& data) const {
    const auto work = [=, self = *this] {
      return self.tensors[0].type == CUDNN_DATA_FLOAT ? self.run<float>(written, data)
                                                      : self.run<double>(written, data);
    };
    const bool has_started =
        check(handle) == CUDNN_STATUS_SUCCESS && enqueue(handle->stream, work) == cudaSuccess;
    return has_started ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
  }

  /// Visits the offsets in the three tensors of each tap's first channels, for each place of the output.
  void each_tap(const auto& visit) const {
    const auto& [x, w, y] = tensors;
    const Index taps = w.shape[2] * w.shape[3] * w.shape[4];
    for (Index i = 0, end = taps * y.shape[0] * y.shape[2] * y.shape[3] * y.shape[4]; i < end; ++i) {
      std::array<Index, 3> at = {};
      Index tap = i % taps, place = i / taps;
      bool is_inside = true;
      for (int axis = 4; axis >= 2; tap /= w.shape[axis], place /= y.shape[axis--]) {
        const Index step = tap % w.shape[axis], output = place % y.shape[axis];
        const Index source =
            output * window.strides[axis - 2] - window.padding[axis - 2] + step * window.dilations[axis - 2];
        is_inside &= source >= 0 && source < x.shape[axis];
        at = {at[0] + source * x.strides[axis], at[1] + step * w.strides[axis],
              at[2] + output * y.strides[axis]};
      }
      if (is_inside) visit(at[0] + place * x.strides[0], at[1], at[2] + place * y.strides[0]);
    }
  }

  template <class T>
  cudaError_t run(Role written, const std::array<const void*, 3>& data) const {
    const cudnnTensorStruct &x = tensors[Image], &w = tensors[Filter], &y = tensors[Output];
    T* const sums = static_cast<T*>(const_cast<void*>(data[written]));
    std::fill_n(sums, tensors[written].shape[0] * tensors[written].strides[0], 0);
    const int first = (written + 1) % 3, second = (written + 2) % 3;
    each_tap([&](Index in_image, Index in_filter, Index in_output) {
      for (Index out = 0; out < y.shape[1]; ++out) {
        const Index group = out / (y.shape[1] / window.groups);
        for (Index in = 0; in < w.shape[1]; ++in) {
          const Index at[] = {in_image + (group * w.shape[1] + in) * x.strides[1],
                              in_filter + out * w.strides[0] + in * w.strides[1],
                              in_output + out * y.strides[1]};
          sums[at[written]] += rounded(static_cast<const T*>(data[first])[at[first]], window.allows_tf32) *
                               rounded(static_cast<const T*>(data[second])[at[second]], window.allows_tf32);
        }
      }
    });
    return cudaSuccess;
  }

  std::array<cudnnTensorStruct, 3> tensors;
  cudnnConvolutionStruct window;
};

template <class T>
cudnnStatus_t create(T** made) {
  *made = new T;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t destroy(auto* made) {
  delete made;
  return CUDNN_STATUS_SUCCESS;
}

/// Making a handle allocates.
bool may_start() {
  const auto held = lock();
  current_gpu();
  return check_captures() == cudaSuccess;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "the simulated cuBLAS refused"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return may_start() ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t /*handle*/, void* workspace, std::size_t /*bytes*/) {
  return reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0 ? CUBLAS_STATUS_SUCCESS
                                                                : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t of_a,
                                             cublasOperation_t of_b, Index rows, Index columns, Index depth,
                                             const void* /*one*/, const void* a, cudaDataType type,
                                             Index a_leading, long long a_stride, const void* b,
                                             cudaDataType /*b_type*/, Index b_leading, long long b_stride,
                                             const void* /*zero*/, void* c, cudaDataType /*c_type*/,
                                             Index c_leading, long long c_stride, Index batch,
                                             cublasComputeType_t precision, cublasGemmAlgo_t /*algorithm*/) {
  const Product product{batch,
                        rows,
                        depth,
                        columns,
                        {a, of_a, a_leading, a_stride},
                        {b, of_b, b_leading, b_stride},
                        {c, CUBLAS_OP_N, c_leading, c_stride},
                        precision == CUBLAS_COMPUTE_32F_FAST_TF32};
  if (!product.a.fits(rows, depth) || !product.b.fits(depth, columns) || !product.c.fits(rows, columns))
    return CUBLAS_STATUS_INVALID_VALUE;
  const auto work = [=] { return type == CUDA_R_32F ? product.run<float>() : product.run<double>(); };
  return enqueue(handle->stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                      : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t of_a, cublasOperation_t of_b,
                               Index rows, Index columns, Index depth, const void* one, const void* a,
                               cudaDataType a_type, Index a_leading, const void* b, cudaDataType b_type,
                               Index b_leading, const void* zero, void* c, cudaDataType c_type,
                               Index c_leading, cublasComputeType_t precision, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, of_a, of_b, rows, columns, depth, one, a, a_type, a_leading, 0,
                                       b, b_type, b_leading, 0, zero, c, c_type, c_leading, 0, 1, precision,
                                       algorithm);
}

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the simulated cuDNN refused"; }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return may_start() ? create(handle) : CUDNN_STATUS_NOT_INITIALIZED;
}
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* made) { return create(made); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* made) { return create(made); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) { return create(made); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t made) { return destroy(made); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t made) { return destroy(made); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t made) { return destroy(made); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank,
                                         const int* shape, const int* strides) {
  if (rank > 5 || *std::min_element(shape, shape + rank) < 1) return CUDNN_STATUS_BAD_PARAM;
  *tensor = {type, rank};
  std::copy_n(shape, rank, tensor->shape.begin());
  std::copy_n(strides, rank, tensor->strides.begin());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int* shape) {
  std::vector<int> strides(static_cast<std::size_t>(rank), 1);
  const bool channels_last = format == CUDNN_TENSOR_NHWC;
  int step = channels_last ? shape[1] : 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis != 1 || !channels_last) strides[axis] = std::exchange(step, step * shape[axis]);
  }
  return cudnnSetTensorNdDescriptor(filter, type, rank, shape, strides.data());
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t window, int rank,
                                              const int* padding, const int* strides, const int* dilations,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t /*type*/) {
  if (rank > 3 || mode != CUDNN_CROSS_CORRELATION) return CUDNN_STATUS_NOT_SUPPORTED;
  std::copy_n(padding, rank, window->padding.begin());
  std::copy_n(strides, rank, window->strides.begin());
  std::copy_n(dilations, rank, window->dilations.begin());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int groups) {
  window->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window, cudnnMathType_t type) {
  window->allows_tf32 = type != CUDNN_FMA_MATH;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w,
                                                      cudnnConvolutionDescriptor_t window,
                                                      cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t /*algorithm*/,
                                                      std::size_t* bytes) {
  return Convolution(x, w, y, window).ask(handle, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t y,
                                                           cudnnConvolutionDescriptor_t window,
                                                           cudnnTensorDescriptor_t x,
                                                           cudnnConvolutionBwdDataAlgo_t /*algorithm*/,
                                                           std::size_t* bytes) {
  return Convolution(x, w, y, window).ask(handle, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                             cudnnTensorDescriptor_t y,
                                                             cudnnConvolutionDescriptor_t window,
                                                             cudnnFilterDescriptor_t w,
                                                             cudnnConvolutionBwdFilterAlgo_t /*algorithm*/,
                                                             std::size_t* bytes) {
  return Convolution(x, w, y, window).ask(handle, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* /*one*/, cudnnTensorDescriptor_t x,
                                      const void* image, cudnnFilterDescriptor_t w, const void* filter,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t /*algorithm*/, void* /*workspace*/,
                                      std::size_t /*bytes*/, const void* /*zero*/, cudnnTensorDescriptor_t y,
                                      void* output) {
  return Convolution(x, w, y, window).start(handle, Convolution::Output, {image, filter, output});
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* /*one*/,
                                           cudnnFilterDescriptor_t w, const void* filter,
                                           cudnnTensorDescriptor_t y, const void* output,
                                           cudnnConvolutionDescriptor_t window,
                                           cudnnConvolutionBwdDataAlgo_t /*algorithm*/, void* /*workspace*/,
                                           std::size_t /*bytes*/, const void* /*zero*/,
                                           cudnnTensorDescriptor_t x, void* image) {
  return Convolution(x, w, y, window).start(handle, Convolution::Image, {image, filter, output});
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* /*one*/,
                                             cudnnTensorDescriptor_t x, const void* image,
                                             cudnnTensorDescriptor_t y, const void* output,
                                             cudnnConvolutionDescriptor_t window,
                                             cudnnConvolutionBwdFilterAlgo_t /*algorithm*/,
                                             void* /*workspace*/, std::size_t /*bytes*/, const void* /*zero*/,
                                             cudnnFilterDescriptor_t w, void* filter) {
  return Convolution(x, w, y, window).start(handle, Convolution::Filter, {image, filter, output});
}
