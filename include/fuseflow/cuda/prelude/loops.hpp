// Vector loads and stores, and the totals of reductions, for the kernels of loop_source.hpp.
#pragma once

#include <string_view>

namespace fuseflow::detail::gpu {

inline constexpr std::string_view loop_prelude = R"cuda(
template <class T, int N>
struct alignas(N * sizeof(T)) Lanes {
  T at[N];
};

// Of the first `count` lanes, with one instruction if that is all of them.
template <class T, int N>
inline void load(Lanes<T, N>& lanes, const T* from, int count) {
  if (count == N) {
    lanes = *reinterpret_cast<const Lanes<T, N>*>(from);
  } else {
    for (int lane = 0; lane < N; ++lane) lanes.at[lane] = from[lane < count ? lane : 0];
  }
}

template <class T, int N>
inline void store(const Lanes<T, N>& lanes, T* to, int count) {
  if (count == N) {
    *reinterpret_cast<Lanes<T, N>*>(to) = lanes;
  } else {
    for (int lane = 0; lane < N; ++lane) {
      if (lane < count) to[lane] = lanes.at[lane];
    }
  }
}

// The totals of means, norms and products, which are right wherever the result fits T. Each is made `of` an
// element.
template <class T> inline T power_of_two(int exponent) { return from_bits<double>(u64(1023 + exponent) << 52); }
template <class T> constexpr int range_shift = sizeof(T) == 4 ? 86 : 563;

// A sum, and one of smaller terms for when that overflows.
template <class T, bool = is_real<T>>
struct Mean {
  static Mean of(T x) { return {x, x * T(0x1p-64)}; }
  Mean operator+(Mean other) const { return {sum + other.sum, scaled + other.scaled}; }
  T result(u64 count) const { return fabs(sum) < top<T>() ? sum / count : scaled / count * T(0x1p64); }
  T sum, scaled;
};

// A wrapping sum and the sum of the high halves tell the whole.
template <class T>
struct Mean<T, false> {
  static Mean of(T x) { return {u64(x), sizeof(T) == 8 ? i64(x >> (4 * sizeof(T))) : 0}; }
  Mean operator+(Mean other) const { return {wrapped + other.wrapped, high + other.high}; }
  T result(u64 length) const {
    const i64 count = maximum<i64>(length, 1);
    if (sizeof(T) < 8) return i64(wrapped) / count;
    const i64 upper = high / count - (high % count < 0);
    const u64 rest = wrapped - (u64(upper * count) << 32);
    const T below = (u64(upper) << 32) + rest / count;
    return below < 0 && rest % count != 0 ? below + 1 : below;
  }
  u64 wrapped;
  i64 high;
};

// The sums of the squares of the elements as they are, scaled down and scaled up.
template <class T>
struct Norm {
  static Norm of(T x) {
    const T down = x * power_of_two<T>(-range_shift<T>), up = x * power_of_two<T>(range_shift<T>);
    return {x * x, down * down, up * up};
  }
  Norm operator+(Norm other) const { return {plain + other.plain, down + other.down, up + other.up}; }
  T result(u64) const {
    if (!(plain < top<T>())) return sqrt(down) * power_of_two<T>(range_shift<T>);
    return plain < least_normal(plain) * T(sizeof(T) == 4 ? 0x1p46 : 0x1p75) ? sqrt(up) * power_of_two<T>(-range_shift<T>) : sqrt(plain);
  }
  T plain, down, up;
};

// A fraction times 2^32 to some power.
template <class T>
struct Prod {
  static Prod of(T x, i64 power = 0) {
    if constexpr (is_real<T>) {
      for (; fabs(x) > T(0x1p32) && fabs(x) < top<T>(); ++power) x *= T(0x1p-32);
      for (; fabs(x) < T(0x1p-32) && x != 0; --power) x *= T(0x1p32);
    }
    return {x, power};
  }
  Prod operator*(Prod other) const { return of(wrap(fraction) * wrap(other.fraction), power + other.power); }
  T result(u64) const {
    T x = fraction;
    if constexpr (is_real<T>) {
      for (i64 left = minimum<i64>(magnitude(power), 40); left > 0; --left) x *= T(power > 0 ? 0x1p32 : 0x1p-32);
    }
    return x;
  }
  T fraction;
  i64 power;
};

template <class T>
struct Best {
  T value;
  i64 position;
};

template <class T, class Beats>
inline Best<T> better(Best<T> a, Best<T> b, Beats beats) {
  return beats(b.value, a.value) || (b.value == a.value && b.position < a.position) ? b : a;
}

template <class T>
inline T from_other_lane(T value, int distance) {
  uint32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  for (uint32& word : words) word = __shfl_xor_sync(~0u, word, distance);
  memcpy(&value, words, sizeof value);
  return value;
}

// All the reductions of a kernel take turns with this, which has room for each thread's total.
template <int Threads>
inline void* shared_memory() {
  __shared__ u64 words[Threads * 3];
  return words;
}

// Joins the values of `Members` threads that are `Stride` apart, and gives each the result. Every thread of the
// block must call it.
template <int Members, int Stride, int Threads, class T, class Join>
inline T join_threads(T value, Join join) {
#pragma unroll
  for (int distance = Stride; distance < Stride * Members && distance < 32; distance *= 2)
    value = join(value, from_other_lane(value, distance));
  if constexpr (Members > 1 && Stride * Members > 32) {
    constexpr int step = Stride > 32 ? Stride : 32;
    constexpr int count = Stride * Members / step;
    static_assert(sizeof(T) <= 3 * sizeof(u64));
    T* const slots = static_cast<T*>(shared_memory<Threads>());
    slots[threadIdx.x] = value;
    __syncthreads();
    const int first = threadIdx.x - threadIdx.x / step % count * step;
    value = slots[first];
    for (int other = 1; other < count; ++other) value = join(value, slots[first + other * step]);
    __syncthreads();
  }
  return value;
}
)cuda";

}  // namespace fuseflow::detail::gpu
