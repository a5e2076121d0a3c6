// Compiled by nvcc: fused functions on an Eigen::GpuDevice's stream and memory.
#define EIGEN_USE_GPU
#include <doctest/doctest.h>

#include <fuseflow/cuda.hpp>
#include <fuseflow/interop/eigen.hpp>

namespace ff = fuseflow;

TEST_CASE("fused functions run in order with Eigen's expressions, on its TensorMaps") {
  const Eigen::GpuStreamDevice queue;
  const Eigen::GpuDevice device(&queue);
  constexpr int rows = 300, columns = 200;
  auto* const memory = static_cast<float*>(device.allocate(2 * rows * columns * sizeof(float)));
  Eigen::TensorMap<Eigen::Tensor<float, 2>> x(memory, rows, columns),
      y(memory + rows * columns, rows, columns);
  Eigen::Tensor<float, 2> host(rows, columns);
  for (int i = 0; i < rows * columns; ++i)
    host(i % rows, i / rows) = static_cast<float>(i % rows + 2 * (i / rows));
  device.memcpyHostToDevice(x.data(), host.data(), rows * columns * sizeof(float));
  {
    const auto below_top = ff::fuse([](auto a) { return reduce_max(a, ff::axes<1>, ff::keepdims) - a; });
    const ff::cuda::Stream stream(device.stream());
    x.device(device) = x * 3.F;
    CHECK(below_top.on(stream).into(y, x));
    y.device(device) = y + 1.F;
    device.memcpyDeviceToHost(host.data(), y.data(), rows * columns * sizeof(float));
    device.synchronize();
  }
  int wrong = 0;
  for (int i = 0; i < rows * columns; ++i)
    wrong += host(i % rows, i / rows) != static_cast<float>(6 * (columns - 1 - i / rows) + 1);
  CHECK(wrong == 0);
  device.deallocate(memory);
}
