// The kernels of pools, which treat each channel alone.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fuseflow/kernel/scaled_sum.hpp"
#include "fuseflow/kernel/totals.hpp"
#include "fuseflow/kernel/window.hpp"

namespace FUSEFLOW_KERNELS {

/// Each function takes the pixels of the output from `first` to `last`. Lanes run along the channels.
template <class T>
class Channelwise {
  using P = Register<T>;
  using Runs = Span<const Window::Run>;

 public:
  explicit Channelwise(const Window& window) : window_(window) {}

  /// `lowest` is the maximum of a window that sees only padding.
  FUSEFLOW_KERNEL void maxima(std::int64_t first, std::int64_t last, const T* input, T* output,
                              T lowest) const {
    window_.for_each_pixel(first, last, [&](std::int64_t pixel, Runs runs) {
      fold(
          runs, input, output + pixel * window_.channels, lowest,
          [](P best, P value) { return pack_max(best, value); }, [](P best) { return best; });
    });
  }

  FUSEFLOW_KERNEL void means(std::int64_t first, std::int64_t last, const T* input, T* output) const {
    window_.for_each_pixel(first, last, [&](std::int64_t pixel, Runs runs) {
      Register<SignedOfSize<sizeof(T)>> room = 0;
      T* const out = output + pixel * window_.channels;
      fold(
          runs, input, out, T(0), [](P total, P value) { return total + value; },
          [&](P total) {
            room = room | headroom<T>(total);
            return total / Window::taps_in(runs);
          });
      if ((room < 0).any()) [[unlikely]]
        rescue_means(runs, input, out);
    });
  }

  /// Adds each pixel's gradient to `sums` where its maximum is. If `Twice`, takes it from there instead.
  template <bool Twice>
  FUSEFLOW_KERNEL void route(std::int64_t first, std::int64_t last, const T* input, const T* gradient,
                             T* sums) const {
    window_.for_each_pixel(first, last, [&](std::int64_t pixel, Runs runs) {
      for (std::int64_t channel = 0; channel < window_.channels && !runs.empty(); channel += P::lanes)
        route_register<Twice>(pixel, runs, lanes_from(channel), input + channel, gradient + channel,
                              sums + channel);
    });
  }

 private:
  FUSEFLOW_INLINE int lanes_from(std::int64_t channel) const {
    return static_cast<int>(lesser<std::int64_t>(window_.channels - channel, P::lanes));
  }

  /// Sets each channel of `out` to `finish` of a fold over the window, with `step(total, value)`.
  FUSEFLOW_INLINE void fold(Runs runs, const T* input, T* out, T start, const auto& step,
                            const auto& finish) const {
    const std::int64_t channels = window_.channels;
    const auto fold_from = [&](std::int64_t first, auto part, auto packs) __attribute__((always_inline)) {
      const auto load = [&](const T* from) {
        return part.template load<T, P::lanes>(reinterpret_cast<const std::byte*>(from));
      };
      P totals[packs()];
      unrolled<packs()>([&](int i) { totals[i] = start; });
      window_.for_each_tap(runs, [&](std::int64_t pixel, std::int64_t /*tap*/) {
        unrolled<packs()>([&](int i) {
          totals[i] = step(totals[i], load(input + pixel * channels + first + i * P::lanes));
        });
      });
      if constexpr (packs() == 1) {
        store_first(finish(totals[0]), out + first, part.count);
      } else {
        unrolled<packs()>([&](int i) { finish(totals[i]).store(out + first + i * P::lanes); });
      }
    };
    std::int64_t first = 0;
    for (; first + 4 * P::lanes <= channels; first += 4 * P::lanes)
      fold_from(first, WholePack{}, std::integral_constant<int, 4>{});
    for (; first < channels; first += P::lanes)
      fold_from(first, PartOfPack{0, lanes_from(first)}, std::integral_constant<int, 1>{});
  }

  /// Does the channels whose sums overflowed again.
  FUSEFLOW_COLD void rescue_means(Runs runs, const T* input, T* out) const {
    for (std::int64_t channel = 0; channel < window_.channels; ++channel) {
      if (headroom<T>(out[channel]) >= 0) continue;
      ScaledSum sum;
      window_.for_each_tap(runs, [&](std::int64_t pixel, std::int64_t /*tap*/) {
        sum.add(static_cast<double>(input[pixel * window_.channels + channel]));
      });
      out[channel] = static_cast<T>(sum.over(static_cast<double>(Window::taps_in(runs))));
    }
  }

  /// One window, in `count` channels that fit in a register. A NaN is the greatest only if it comes first.
  template <bool Twice>
  FUSEFLOW_INLINE void route_register(std::int64_t own, Runs runs, int count, const T* input,
                                      const T* gradient, T* sums) const {
    const std::int64_t channels = window_.channels;
    const auto at = [&](const T* image, std::int64_t pixel) {
      return load_first<T, P::lanes>(reinterpret_cast<const std::byte*>(image + pixel * channels), count);
    };
    P best = at(input, runs[0].pixel);
    P carried = at(gradient, Twice ? runs[0].pixel : own);
    window_.for_each_tap(runs, [&](std::int64_t source, std::int64_t /*tap*/) {
      const P value = at(input, source);
      if constexpr (Twice) carried = choose(value > best, at(gradient, source), carried);
      best = choose(value > best, value, best);
    });
    if constexpr (Twice) return store_first(carried, sums + own * channels, count);
    window_.for_each_tap(runs, [&](std::int64_t source, std::int64_t /*tap*/) {
      const auto takes = (at(input, source) == best) | (best != best);
      store_first(at(sums, source) + choose(takes, carried, P(0)), sums + source * channels, count);
      carried = choose(takes, P(0), carried);
    });
  }

  const Window& window_;
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/channelwise.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
