// Each problem by `fuse` and by a Session on the GPU, and by a Session on the CPU for the expected results.
#include <fuseflow/catalog/pool.hpp>
#include <fuseflow/cuda.hpp>

#include "cuda/device.hpp"
#include "problems/contractions.hpp"
#include "problems/elementwise.hpp"
#include "variants/session.hpp"

namespace bench {
namespace {

struct MaxPool : Problem<float, List<Images>, List<Images>> {
  static constexpr auto name = "max_pool";
  static constexpr auto formula = [](auto x) { return ff::max_pool(x, {2}); };
};

void max_pool_by_cudnn(const Trial& trial) {
  namespace gpu = ff::detail::gpu;
  const char* const action = "pool";
  static gpu::Libraries libraries{gpu::Context(0)};
  gpu::check(cudnnSetStream(libraries.dnn(), stream()), action);
  const auto describe = [&](const Extents& extents) {
    cudnnTensorDescriptor_t made = nullptr;
    gpu::check(cudnnCreateTensorDescriptor(&made), action);
    const std::vector<int> sizes(extents.begin(), extents.end());
    gpu::check(cudnnSetTensor4dDescriptor(made, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, sizes[0], sizes[3],
                                          sizes[1], sizes[2]),
               action);
    return gpu::Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>(made);
  };
  const auto x = describe(trial.inputs[0].extents()), y = describe(trial.outputs[0].extents());
  cudnnPoolingDescriptor_t window = nullptr;
  gpu::check(cudnnCreatePoolingDescriptor(&window), action);
  const gpu::Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor> owner(window);
  gpu::check(cudnnSetPooling2dDescriptor(window, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 2, 2, 0, 0, 2, 2),
             action);
  const float one = 1, zero = 0;
  trial.run([&] {
    gpu::check(cudnnPoolingForward(libraries.dnn(), window, &one, x.get(), trial.inputs[0].data<float>(),
                                   &zero, y.get(), trial.outputs[0].data<float>()),
               action);
  });
}

template <class P>
void fused(const Trial& trial) {
  run_into<P>(trial, ff::fuse(P::formula).on(ff::cuda::Stream(stream())));
}

template <class P>
void on_gpu(const Trial& trial) {
  erased_on<P>(trial, "/gpu:0");
}

template <class... Ps>
Registration gpu_variants(List<Ps...>) {
  return {Variant{"cpu", Ps::name, erased<Ps>}..., Variant{"fuse", Ps::name, fused<Ps>}...,
          Variant{"session", Ps::name, on_gpu<Ps>}...};
}

const Registration registrations[] = {gpu_variants(Elementwise{}),
                                      gpu_variants(Reductions{}),
                                      gpu_variants(Contractions{}),
                                      gpu_variants(List<MaxPool>{}),
                                      {{"cudnn", MaxPool::name, max_pool_by_cudnn}}};

}  // namespace
}  // namespace bench
