// Compares a fused function on the GPUs with the same on the CPU.
#pragma once

#include <doctest/doctest.h>

#include <fuseflow/cuda/fused.hpp>

#include <cmath>
#include <complex>
#include <random>
#include <tuple>
#include <type_traits>
#include <utility>

#include "cuda/gpu.hpp"

namespace support {

inline fuseflow::Array<float> random_array(const fuseflow::Dims& shape, unsigned seed) {
  std::mt19937 random(seed);
  fuseflow::Array<float> array(shape);
  for (float& value : array) value = std::uniform_real_distribution<float>(-2, 2)(random);
  return array;
}

template <class T>
std::complex<double> as_complex(T value) {
  return std::conditional_t<fuseflow::detail::ComplexNumber<T>, T, double>(value);
}

template <class T, class S, class Other>
void check_close(const fuseflow::cuda::Array<T, S>& on_gpu, const fuseflow::Array<T, Other>& wanted,
                 double tolerance = 2e-5) {
  const auto got = on_gpu.to_host();
  REQUIRE(got.shape() == wanted.shape());
  std::int64_t wrong = 0;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    const std::complex<double> a = as_complex(got.data()[i]), b = as_complex(wanted.data()[i]);
    const bool same = a == b || (a != a && b != b) || std::abs(a - b) <= tolerance * (1 + std::abs(b));
    if (!same && wrong++ == 0) FAIL_CHECK("at ", i, " of ", got.shape(), ": expected ", b, ", but got ", a);
  }
  CHECK(wrong == 0);
}

template <class... Got, class... Wanted>
void check_close(const std::tuple<Got...>& on_gpu, const std::tuple<Wanted...>& wanted) {
  [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    (check_close(std::get<Number>(on_gpu), std::get<Number>(wanted)), ...);
  }(std::index_sequence_for<Got...>{});
}

/// On each GPU, as the simulated ones differ in size.
void compare(const auto& function, const auto&... arrays) {
  const auto wanted = function(arrays...);
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    const fuseflow::cuda::Stream stream({.gpu = gpu});
    check_close(function.on(stream)(fuseflow::cuda::Array(stream, arrays)...), wanted);
  }
}

}  // namespace support
