// Eigen::Tensor at its best: aligned maps, and axes and broadcast factors that are known at compile time.
// With EIGEN_USE_GPU, the same expressions run on an Eigen::GpuDevice.
#pragma once

// g++ reports uninitialised values inside its own AVX-512 intrinsics, wherever they are inlined.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <unsupported/Eigen/CXX11/Tensor>

#include "harness/trial.hpp"

#if defined(EIGEN_USE_GPU)
#include <map>

#include "cuda/device.hpp"
#endif

namespace bench::eigen {

using Eigen::Index;
using One = Eigen::type2index<1>;

template <int Rank, class T = float>
using Tensor = Eigen::Tensor<T, Rank, Eigen::RowMajor>;

template <int Rank, class T = float>
using Map = Eigen::TensorMap<Tensor<Rank, T>, Eigen::Aligned>;

#if defined(EIGEN_USE_GPU)
// Some of Eigen's reductions allocate on each step. TensorFlow gives them a pool, and so does this, so that
// the times leave out cudaMalloc and a replayed step has its memory still.
class PooledStream : public Eigen::GpuStreamDevice {
 public:
  using GpuStreamDevice::GpuStreamDevice;

  void* allocate(std::size_t bytes) const override {
    if (const auto spare = spares_.extract(bytes)) return spare.mapped();
    void* const memory = GpuStreamDevice::allocate(bytes);
    sizes_[memory] = bytes;
    return memory;
  }

  void deallocate(void* memory) const override { spares_.emplace(sizes_.at(memory), memory); }

 private:
  mutable std::map<void*, std::size_t> sizes_;
  mutable std::multimap<std::size_t, void*> spares_;
};

inline const Eigen::GpuDevice& device() {
  static const PooledStream queue(&bench::stream());
  static const Eigen::GpuDevice only(&queue);
  return only;
}

auto into(auto& result) { return result.device(device()); }

// It lasts as long as the program.
template <int Rank, class T = float>
Map<Rank, T> temporary(auto... extents) {
  return {static_cast<T*>(device().allocate((sizeof(T) * ... * extents))), extents...};
}
#else
auto& into(auto& result) { return result; }

template <int Rank, class T = float>
Tensor<Rank, T> temporary(auto... extents) {
  return Tensor<Rank, T>(extents...);
}
#endif

template <Index Axis>
inline const Eigen::IndexList<Eigen::type2index<Axis>> axis;

// A buffer of lower rank gains leading extents of 1, as it would in a broadcast.
template <int Rank, class T = float>
auto map(Buffer& buffer) {
  Eigen::DSizes<Index, Rank> extents;
  const int missing = Rank - static_cast<int>(buffer.extents().size());
  for (int i = 0; i < Rank; ++i) extents[i] = i < missing ? 1 : buffer.extents()[i - missing];
  return Map<Rank, T>(buffer.data<T>(), extents);
}

// {count, 1}: repeats a row, or reshapes a vector into a column.
inline auto by_one(Index count) {
  Eigen::IndexList<Index, One> list;
  list.set(0, count);
  return list;
}

// {1, count}: repeats a column, or reshapes a vector into a row.
inline auto one_by(Index count) {
  Eigen::IndexList<One, Index> list;
  list.set(1, count);
  return list;
}

// One value for each row of `matrix`, repeated along that row.
auto along_rows(const auto& values, const auto& matrix) {
  return values.reshape(by_one(matrix.dimension(0))).broadcast(one_by(matrix.dimension(1)));
}

// One value for each column of `matrix`, repeated down that column.
auto down_columns(const auto& values, const auto& matrix) {
  return values.reshape(one_by(matrix.dimension(1))).broadcast(by_one(matrix.dimension(0)));
}

}  // namespace bench::eigen
