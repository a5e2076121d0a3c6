// Lets threads add many terms into one small array, with the same bits for any number of them.

#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/simd/math.hpp"

namespace FUSEFLOW_KERNELS {

template <class T>
FUSEFLOW_INLINE void add_to(T* to, const T* from, std::int64_t count) {
  using P = Register<T>;
  for (; count >= P::lanes; count -= P::lanes, to += P::lanes, from += P::lanes)
    (P::load(to) + P::load(from)).store(to);
  for (; count > 0; --count, ++to, ++from) (Pack<T, 1>::load(to) + Pack<T, 1>::load(from)).store(to);
}

template <class T>
struct PartialSums {
  /// Calls `add(sums, range, workers)` on ranges of `terms`, each with `size` sums of its own, and adds those
  /// to `totals`. The sizes alone decide the ranges. If there is only one, it gets all the threads.
  static void add_up(T* totals, std::int64_t size, std::int64_t terms, double cycles, Workers workers,
                     const auto& add) {
    constexpr double cycles_per_part = 500'000;
    constexpr std::int64_t most_sums = 1 << 20;
    std::int64_t parts = 16;
    while (parts > 1 && (parts > terms || parts * size > most_sums ||
                         static_cast<double>(parts) * cycles_per_part > cycles))
      parts /= 2;
    ScratchVector<T> others(static_cast<std::size_t>((parts - 1) * size));
    workers.parallel_for(parts, [&](std::int64_t part) {
      add(part == 0 ? totals : others.data() + (part - 1) * size,
          RowRange{terms * part / parts, terms * (part + 1) / parts}, parts == 1 ? workers : workers.alone());
    });
    for (std::int64_t part = 1; part < parts; ++part) add_to(totals, others.data() + (part - 1) * size, size);
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/partial_sums.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
