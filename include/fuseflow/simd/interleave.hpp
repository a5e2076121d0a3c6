// Moves between records in memory, such as pixels or points, and one Pack for each of their parts.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/simd/pack.hpp"
#include "fuseflow/simd/transfer.hpp"

namespace FUSEFLOW_KERNELS {

/// `count` elements that are `step` bytes apart, and copies of the last after them.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> load_spaced(const std::byte* first, std::int64_t step, int count) {
  T lanes[N];
  FUSEFLOW_UNROLL(1)
  for (int lane = 0; lane < N; ++lane)
    std::memcpy(lanes + lane, first + lesser(lane, count - 1) * step, sizeof(T));
  return Pack<T, N>::load(lanes);
}

/// SSE2 cannot shuffle single bytes, which reversing narrow elements or sorting them in threes takes.
template <class T>
inline constexpr bool shuffles_freely = sizeof(T) >= 4 || register_bytes > 16;

/// N elements with a `Step` of 2 or -1. It reads nothing beyond the last.
template <int Step, class T, int N>
FUSEFLOW_INLINE Pack<T, N> load_every(const std::byte* first) {
  constexpr int to_last = (N - 1) * static_cast<int>(sizeof(T));
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
    if constexpr (Step == 2 && register_bytes == 32 && Number<T> && N * sizeof(T) == 32) {
      // AVX2 shuffles cheaply within each half of a register, and moves whole quarters cheaply.
      const auto mixed =
          shuffled<(Lane / (N / 2) * (N / 2) + Lane % (N / 4) * 2 + Lane / (N / 4) % 2 * (N + 1))...>(
              Pack<T, N>::load(first), Pack<T, N>::load(first + to_last));
      const Pack<double, 4> quarters(__builtin_bit_cast(typename VectorOf<double, 4>::type, mixed.v));
      return Pack<T, N>(__builtin_bit_cast(decltype(mixed.v), shuffled<0, 2, 1, 3>(quarters, quarters).v));
    } else if constexpr (Step == 2) {
      return shuffled<(2 * Lane + (2 * Lane < N ? 0 : 1))...>(Pack<T, N>::load(first),
                                                              Pack<T, N>::load(first + to_last));
    } else {
      const auto loaded = Pack<T, N>::load(first - to_last);
      return shuffled<(N - 1 - Lane)...>(loaded, loaded);
    }
  }(std::make_integer_sequence<int, N>{});
}

/// The same for the first `count`, with copies of some of them after those.
template <int Step, class T, int N>
FUSEFLOW_INLINE Pack<T, N> load_every(const std::byte* first, int count) {
  constexpr std::int64_t size = sizeof(T);
  if constexpr (Step == 2) {
    const auto low = load_padded<T, N>(first, lesser(2 * count - 1, N));
    const auto high = 2 * count > N ? load_padded<T, N>(first + N * size, 2 * count - 1 - N) : low;
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      return shuffled<(2 * Lane)...>(low, high);
    }(std::make_integer_sequence<int, N>{});
  } else {
    const auto forward = load_padded<T, N>(first - (count - 1) * size, count);
    std::byte twice[2 * N * size];
    for (const std::int64_t at : {0, N}) forward.store(twice + at * size);
    return load_every<Step, T, N>(twice + (N + count - 1) * size);
  }
}

template <class T, int N>
FUSEFLOW_INLINE void store_spaced(Pack<T, N> pack, std::byte* first, std::int64_t step, int count) {
  T lanes[N];
  pack.store(lanes);
  FUSEFLOW_UNROLL(1)
  for (int lane = 0; lane < count; ++lane) std::memcpy(first + lane * step, lanes + lane, sizeof(T));
}

/// N records of `Count` T's. `Count` has no prime factor but 2 and 3.
template <class T, int N, int Count>
class Interleaved {
  using Part = Pack<T, N>;
  using Each = std::make_integer_sequence<int, Count>;

 public:
  FUSEFLOW_INLINE static void load(const std::byte* records, Part* parts) { load(records, parts, Each{}); }
  FUSEFLOW_INLINE static void store(const Part* parts, std::byte* records) { store(parts, records, Each{}); }

 private:
  /// AVX2 shuffles cheaply only within each half of a register. So the halves first take half of the records
  /// each, and are then sorted side by side.
  static constexpr int run = register_bytes == 32 && sizeof(Part) == 32 ? N / 2 : N;

  /// Lane `i` is lane `Source(i)` of `a` followed by `b`.
  template <auto Source>
  FUSEFLOW_INLINE static Part picked(Part a, Part b) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      return shuffled<Source(Lane)...>(a, b);
    }(std::make_integer_sequence<int, N>{});
  }

  /// Position `index` in the runs of two Packs that `lane` is in.
  static constexpr int in_runs(int lane, int index) {
    return index / run * N + lane / run * run + index % run;
  }

  template <int First, int Second>
  static constexpr int halves(int lane) {
    return lane < run ? First % 2 * run + lane : N + Second % 2 * run + lane - run;
  }

  template <int Parity>
  static constexpr int alternate(int lane) {
    return in_runs(lane, lane % run * 2 + Parity);
  }

  template <int Half>
  static constexpr int zipped(int lane) {
    return in_runs(lane, lane % 2 * run + (Half * run + lane % run) / 2);
  }

  // A run is no multiple of 3 long, so each part of three is in different lanes of three successive Packs.
  // Blends can then gather it into one, and a single shuffle puts that in order.

  template <int Number, int Remainder>
  static constexpr int blend(int lane) {
    return (Number * run + lane % run) % 3 == Remainder ? N + lane : lane;
  }

  template <int Remainder>
  static constexpr int sorted(int lane) {
    return in_runs(lane, (lane % run * 3 + Remainder) % run);
  }

  template <int Remainder>
  static constexpr int unsorted(int lane) {
    int source = 0;
    while (sorted<Remainder>(source) != lane) ++source;
    return source;
  }

  template <int Remainder>
  FUSEFLOW_INLINE static Part third(const Part* in) {
    const Part mixed = picked<blend<2, Remainder>>(picked<blend<1, Remainder>>(in[0], in[1]), in[2]);
    return picked<sorted<Remainder>>(mixed, mixed);
  }

  template <int Number>
  FUSEFLOW_INLINE static Part woven(Part a, Part b, Part c) {
    return picked<blend<Number, 2>>(picked<blend<Number, 1>>(a, b), c);
  }

  /// Sorts `Size` Packs of records of as many parts, which go to every `step`th of `out`.
  template <int Size>
  FUSEFLOW_INLINE static void split(const Part* in, Part* out, int step) {
    if constexpr (Size == 1) {
      *out = *in;
    } else {
      constexpr int factor = Size % 2 == 0 ? 2 : 3;
      Part streams[factor][Size / factor];
      FUSEFLOW_UNROLL(8)
      for (int i = 0; i < Size / factor; ++i, in += factor) {
        if constexpr (factor == 2) {
          streams[0][i] = picked<alternate<0>>(in[0], in[1]);
          streams[1][i] = picked<alternate<1>>(in[0], in[1]);
        } else {
          streams[0][i] = third<0>(in);
          streams[1][i] = third<1>(in);
          streams[2][i] = third<2>(in);
        }
      }
      FUSEFLOW_UNROLL(3)
      for (int i = 0; i < factor; ++i) split<Size / factor>(streams[i], out + i * step, step * factor);
    }
  }

  /// The inverse of `split`.
  template <int Size>
  FUSEFLOW_INLINE static void join(const Part* in, int step, Part* out) {
    if constexpr (Size == 1) {
      *out = *in;
    } else {
      constexpr int factor = Size % 2 == 0 ? 2 : 3;
      Part streams[factor][Size / factor];
      FUSEFLOW_UNROLL(3)
      for (int i = 0; i < factor; ++i) join<Size / factor>(in + i * step, step * factor, streams[i]);
      FUSEFLOW_UNROLL(8)
      for (int i = 0; i < Size / factor; ++i, out += factor) {
        if constexpr (factor == 2) {
          out[0] = picked<zipped<0>>(streams[0][i], streams[1][i]);
          out[1] = picked<zipped<1>>(streams[0][i], streams[1][i]);
        } else {
          const Part a = picked<unsorted<0>>(streams[0][i], streams[0][i]);
          const Part b = picked<unsorted<1>>(streams[1][i], streams[1][i]);
          const Part c = picked<unsorted<2>>(streams[2][i], streams[2][i]);
          out[0] = woven<0>(a, b, c);
          out[1] = woven<1>(a, b, c);
          out[2] = woven<2>(a, b, c);
        }
      }
    }
  }

  /// The second run is `Count` runs after the first. Loading it there takes no shuffle.
  FUSEFLOW_INLINE static Part load_runs(const std::byte* first) {
#if FUSEFLOW_X86 && FUSEFLOW_REGISTER_BYTES == 32
    if constexpr (run < N) {
      const auto* const runs = reinterpret_cast<const __m128i_u*>(first);
      return Part(__builtin_bit_cast(typename Part::Vector, _mm256_loadu2_m128i(runs + Count, runs)));
    }
#endif
    return Part::load(first);
  }

  template <int... Number>
  FUSEFLOW_INLINE static void load(const std::byte* records, Part* parts,
                                   std::integer_sequence<int, Number...> /*each*/) {
    const Part in[] = {load_runs(records + Number * run * sizeof(T))...};
    split<Count>(in, parts, 1);
  }

  template <int... Number>
  FUSEFLOW_INLINE static void store(const Part* parts, std::byte* records,
                                    std::integer_sequence<int, Number...> /*each*/) {
    Part joined[Count];
    join<Count>(parts, 1, joined);
    if constexpr (run == N) {
      (joined[Number].store(records + Number * sizeof(Part)), ...);
    } else {
      (picked<halves<2 * Number / Count, (2 * Number + 1) / Count>>(joined[2 * Number % Count],
                                                                    joined[(2 * Number + 1) % Count])
           .store(records + Number * sizeof(Part)),
       ...);
    }
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/interleave.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
