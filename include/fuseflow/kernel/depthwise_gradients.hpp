// The gradients of depthwise convolutions of dense images. Lanes run along the channels.

#include <cstdint>

#include "fuseflow/kernel/matmul_tile.hpp"
#include "fuseflow/kernel/partial_sums.hpp"
#include "fuseflow/kernel/window.hpp"

namespace FUSEFLOW_KERNELS {

/// Each channel has `multiplier` outputs.
template <class T>
class DepthwiseGradients {
 public:
  DepthwiseGradients(const Window& window, std::int64_t multiplier)
      : window_(window), multiplier_(multiplier), outputs_(window.channels * multiplier) {}

  /// Adds to `input`. Threads take whole images.
  void input_gradient(T* input, const T* filter, const T* gradient, Workers workers) const {
    const std::int64_t tasks = lesser(workers.tasks_for(cycles()), window_.batch);
    workers.parallel_for(tasks, [&](std::int64_t task) {
      const auto pixel_at = [&](std::int64_t part) {
        return window_.batch * part / tasks * window_.pixels_out();
      };
      for_each_tap({pixel_at(task), pixel_at(task + 1)}, [&](std::int64_t x, std::int64_t w, std::int64_t y) {
        if (multiplier_ == 1) return add_products(input + x, gradient + y, filter + w);
        for (std::int64_t i = 0; i < outputs_; ++i)
          input[x + i / multiplier_] += gradient[y + i] * filter[w + i];
      });
    });
  }

  /// Adds to `filter`.
  void filter_gradient(const T* input, T* filter, const T* gradient, Workers workers) const {
    const std::int64_t pixels = window_.batch * window_.pixels_out();
    PartialSums<T>::add_up(filter, window_.taps() * outputs_, pixels, cycles(), workers,
                           [&](T* sums, RowRange part, Workers /*own*/) {
                             for_each_tap(part, [&](std::int64_t x, std::int64_t w, std::int64_t y) {
                               if (multiplier_ == 1) return add_products(sums + w, input + x, gradient + y);
                               for (std::int64_t i = 0; i < outputs_; ++i)
                                 sums[w + i] += input[x + i / multiplier_] * gradient[y + i];
                             });
                           });
  }

 private:
  using P = Register<T>;

  double cycles() const {
    return static_cast<double>(window_.batch * window_.pixels_out()) *
           static_cast<double>(window_.taps() * outputs_) / 4;
  }

  /// Calls `visit(input, weight, output)` with the offsets of the first channel, for each tap of these
  /// pixels.
  FUSEFLOW_KERNEL void for_each_tap(RowRange pixels, const auto& visit) const {
    window_.for_each_pixel(pixels.first, pixels.last, [&](std::int64_t pixel, Span<const Window::Run> runs) {
      window_.for_each_tap(runs, [&](std::int64_t source, std::int64_t tap) {
        visit(source * window_.channels, tap * outputs_, pixel * outputs_);
      });
    });
  }

  FUSEFLOW_INLINE void add_products(T* sums, const T* a, const T* b) const {
    std::int64_t count = outputs_;
    for (; count >= P::lanes; count -= P::lanes, sums += P::lanes, a += P::lanes, b += P::lanes)
      multiply_add(P::load(a), P::load(b), P::load(sums)).store(sums);
    for (std::int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
  }

  const Window& window_;
  std::int64_t multiplier_;
  std::int64_t outputs_;
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/depthwise_gradients.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
