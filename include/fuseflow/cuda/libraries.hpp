// Products by cuBLAS, and convolutions by cuDNN.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "fuseflow/cuda/queue.hpp"

namespace fuseflow::detail::gpu {

/// One GPU's handles, which are slow to make and so are made on first use. Each call names its own stream and
/// workspace, under the mutex.
struct Libraries {
  cublasHandle_t blas() {
    if (blas_handle == nullptr) {
      const OnGpuBesideCaptures current(context);
      check(cublasCreate(&blas_handle), "start cuBLAS");
    }
    return blas_handle;
  }

  cudnnHandle_t dnn() {
    if (dnn_handle == nullptr) check(cudnnCreate(&dnn_handle), "start cuDNN");
    return dnn_handle;
  }

  Context context;
  std::mutex mutex = {};
  cublasHandle_t blas_handle = nullptr;
  cudnnHandle_t dnn_handle = nullptr;
};

/// The factor 0 or 1, in the type that the libraries want for a dtype.
inline const void* scale(DType dtype, int value) {
  static constexpr float floats[] = {0, 1};
  static constexpr double doubles[] = {0, 1};
  return dtype == DType::Float32 ? static_cast<const void*>(floats + value) : doubles + value;
}

class BlasProduct final : public LibraryCall {
 public:
  BlasProduct(Libraries& libraries, const Product& product) : libraries_(libraries), product_(product) {
    // Room for cuBLAS to split a small result's long sums, up to the size that it recommends.
    const std::int64_t result = product.batch * product.rows * product.columns * dtype_size(product.dtype);
    workspace_bytes = std::clamp<std::int64_t>(32 * result, 1 << 20, 32 << 20);
  }

  /// cuBLAS is column-major, so it computes the transpose of the result from those of the factors, swapped.
  void run(Queue& queue, Span<const Word> arguments) override {
    const std::lock_guard lock(libraries_.mutex);
    const OnGpu current(libraries_.context);
    cublasHandle_t handle = libraries_.blas();
    check(cublasSetStream(handle, static_cast<CudaQueue&>(queue).stream()), "give cuBLAS a stream");
    // Setting the stream has reset the workspace.
    check(cublasSetWorkspace(handle, address_in(arguments[3]), static_cast<std::size_t>(workspace_bytes)),
          "give cuBLAS a workspace");
    const auto& [dtype, batch, rows, depth, columns, a, b, allow_tf32] = product_;
    const cudaDataType type = dtype == DType::Float32 ? CUDA_R_32F : CUDA_R_64F;
    const cublasComputeType_t precision = dtype == DType::Float64 ? CUBLAS_COMPUTE_64F
                                          : allow_tf32            ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                  : CUBLAS_COMPUTE_32F;
    const auto operation = [](const Product::Factor& factor) {
      return factor.is_column_major ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const auto [first, second, result] =
        std::tuple(address_in(arguments[1]), address_in(arguments[0]), address_in(arguments[2]));
    check(batch == 1
              ? cublasGemmEx_64(handle, operation(b), operation(a), columns, rows, depth, scale(dtype, 1),
                                first, type, b.leading, second, type, a.leading, scale(dtype, 0), result,
                                type, columns, precision, CUBLAS_GEMM_DEFAULT)
              : cublasGemmStridedBatchedEx_64(handle, operation(b), operation(a), columns, rows, depth,
                                              scale(dtype, 1), first, type, b.leading, b.batch_stride, second,
                                              type, a.leading, a.batch_stride, scale(dtype, 0), result, type,
                                              columns, rows * columns, batch, precision, CUBLAS_GEMM_DEFAULT),
          "multiply matrices");
  }

 private:
  Libraries& libraries_;
  Product product_;
};

class DnnConvolution final : public LibraryCall {
 public:
  static std::unique_ptr<LibraryCall> plan(Libraries& libraries, const Convolution& wanted) {
    if (wanted.channels_last && (wanted.image.rank() > 4 || wanted.dtype != DType::Float32)) return nullptr;
    for (const Dims& shape : {wanted.image, wanted.filter, wanted.output}) {
      if (shape.num_elements() > (std::numeric_limits<int>::max)()) return nullptr;
    }
    const std::lock_guard lock(libraries.mutex);
    const OnGpuBesideCaptures current(libraries.context);
    auto call = std::make_unique<DnnConvolution>(libraries, wanted);
    return call->choose_algorithm() ? std::move(call) : nullptr;
  }

  DnnConvolution(Libraries& libraries, const Convolution& wanted)
      : libraries_(libraries), kind_(wanted.kind), dtype_(wanted.dtype) {
    const cudnnDataType_t type = dtype_ == DType::Float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
    const cudnnTensorFormat_t format = wanted.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    const int rank = wanted.image.rank();
    const char* const action = "describe a convolution";
    const auto describe = [&](cudnnTensorDescriptor_t tensor, const Dims& shape) {
      check(cudnnSetTensorNdDescriptor(tensor, type, rank, ints(shape).data(),
                                       strides_of(shape, wanted.channels_last).data()),
            action);
    };
    describe(image_.get(), wanted.image);
    describe(output_.get(), wanted.output);
    check(cudnnSetFilterNdDescriptor(filter_.get(), type, format, rank, ints(wanted.filter).data()), action);
    check(cudnnSetConvolutionNdDescriptor(window_.get(), rank - 2, ints(wanted.padding).data(),
                                          ints(wanted.strides).data(), ints(wanted.dilations).data(),
                                          CUDNN_CROSS_CORRELATION, type),
          action);
    check(cudnnSetConvolutionGroupCount(window_.get(), static_cast<int>(wanted.image[1] / wanted.filter[1])),
          action);
    // The default allows TF32.
    const bool is_exact = dtype_ == DType::Float32 && !wanted.allow_tf32;
    check(cudnnSetConvolutionMathType(window_.get(), is_exact ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH), action);
  }

  void run(Queue& queue, Span<const Word> arguments) override {
    const std::lock_guard lock(libraries_.mutex);
    const OnGpu current(libraries_.context);
    cudnnHandle_t handle = libraries_.dnn();
    check(cudnnSetStream(handle, static_cast<CudaQueue&>(queue).stream()), "give cuDNN a stream");
    const auto [x, w, y, space] = std::tuple(address_in(arguments[0]), address_in(arguments[1]),
                                             address_in(arguments[2]), address_in(arguments[3]));
    const auto bytes = static_cast<std::size_t>(workspace_bytes);
    const void* const one = scale(dtype_, 1);
    const void* const zero = scale(dtype_, 0);
    if (kind_ == DeviceKind::Convolution) {
      check(cudnnConvolutionForward(handle, one, image_.get(), x, filter_.get(), w, window_.get(), forward_,
                                    space, bytes, zero, output_.get(), y),
            "convolve");
    } else if (kind_ == DeviceKind::ConvolutionInputGrad) {
      check(cudnnConvolutionBackwardData(handle, one, filter_.get(), w, output_.get(), y, window_.get(),
                                         by_image_, space, bytes, zero, image_.get(), x),
            "convolve");
    } else {
      check(cudnnConvolutionBackwardFilter(handle, one, image_.get(), x, output_.get(), y, window_.get(),
                                           by_filter_, space, bytes, zero, filter_.get(), w),
            "convolve");
    }
  }

 private:
  using Tensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
  using Filter = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
  using Window = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;

  template <class Descriptor>
  static Descriptor created(cudnnStatus_t (*create)(Descriptor*)) {
    Descriptor descriptor = nullptr;
    check(create(&descriptor), "describe a convolution");
    return descriptor;
  }

  static std::vector<int> ints(const Dims& values) { return {values.begin(), values.end()}; }

  /// For a shape in cuDNN's order: batch, channels, then space.
  static std::vector<int> strides_of(const Dims& shape, bool channels_last) {
    std::vector<int> strides(static_cast<std::size_t>(shape.rank()), 1);
    std::int64_t step = channels_last ? shape[1] : 1;
    for (int axis = shape.rank() - 1; axis >= (channels_last ? 2 : 1); step *= shape[axis--])
      strides[static_cast<std::size_t>(axis)] = static_cast<int>(step);
    strides[0] = static_cast<int>(step);
    return strides;
  }

  /// Takes the first of `allowed` that cuDNN supports within a modest workspace, or failing that within any.
  template <class Algorithm>
  bool choose(Algorithm& chosen, std::initializer_list<Algorithm> allowed, const auto& ask_workspace) {
    for (const std::size_t limit : {std::size_t{1} << 30, ~std::size_t{0}}) {
      for (const Algorithm algorithm : allowed) {
        std::size_t bytes = 0;
        if (ask_workspace(algorithm, &bytes) != CUDNN_STATUS_SUCCESS || bytes > limit) continue;
        chosen = algorithm;
        workspace_bytes = static_cast<std::int64_t>(bytes);
        return true;
      }
    }
    return false;
  }

  /// FFT and Winograd are left out, as they are less accurate and spread a NaN beyond its windows. The
  /// gradients' algorithm 0 comes last, as it adds in no fixed order.
  bool choose_algorithm() {
    cudnnHandle_t handle = libraries_.dnn();
    // The stream of its last call may have been destroyed.
    check(cudnnSetStream(handle, cudaStreamPerThread), "give cuDNN a stream");
    if (kind_ == DeviceKind::Convolution) {
      return choose(
          forward_,
          {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM},
          [&](auto algorithm, std::size_t* bytes) {
            return cudnnGetConvolutionForwardWorkspaceSize(handle, image_.get(), filter_.get(), window_.get(),
                                                           output_.get(), algorithm, bytes);
          });
    }
    if (kind_ == DeviceKind::ConvolutionInputGrad) {
      return choose(by_image_, {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0},
                    [&](auto algorithm, std::size_t* bytes) {
                      return cudnnGetConvolutionBackwardDataWorkspaceSize(handle, filter_.get(),
                                                                          output_.get(), window_.get(),
                                                                          image_.get(), algorithm, bytes);
                    });
    }
    return choose(by_filter_, {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0},
                  [&](auto algorithm, std::size_t* bytes) {
                    return cudnnGetConvolutionBackwardFilterWorkspaceSize(
                        handle, image_.get(), output_.get(), window_.get(), filter_.get(), algorithm, bytes);
                  });
  }

  Libraries& libraries_;
  DeviceKind kind_;
  DType dtype_;
  Tensor image_{created(cudnnCreateTensorDescriptor)};
  Tensor output_{created(cudnnCreateTensorDescriptor)};
  Filter filter_{created(cudnnCreateFilterDescriptor)};
  Window window_{created(cudnnCreateConvolutionDescriptor)};
  cudnnConvolutionFwdAlgo_t forward_ = {};
  cudnnConvolutionBwdDataAlgo_t by_image_ = {};
  cudnnConvolutionBwdFilterAlgo_t by_filter_ = {};
};

}  // namespace fuseflow::detail::gpu
