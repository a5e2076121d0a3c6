// The source that comes before every generated kernel, and that the ops' `device_code` may use. NVRTC has no
// standard headers, and takes every function here as device code.
#pragma once

#include <string_view>

#include "fuseflow/core/dtype.hpp"

namespace fuseflow::detail::gpu {

/// Its name in the prelude. Empty if GPUs do not handle it.
constexpr std::string_view type_name(DType dtype) {
  if (dtype == DType::Boolean) return "bool";
  const bool is_real = dtype == DType::Float32 || dtype == DType::Float64 || dtype == DType::Float16 ||
                       dtype == DType::BFloat16;
  return is_real || is_integer(dtype) ? info(dtype).name : "";
}

inline constexpr std::string_view scalar_prelude = R"cuda(
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
using i64 = int64;
using u64 = uint64;

template <class T, class Bits>
inline T from_bits(Bits bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

#ifdef __CUDA_ARCH__
inline uint16 half_bits(float value) {
  uint16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
inline float half_value(uint16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
#endif

struct float16 {
  float16() = default;
  explicit float16(float value) : bits(half_bits(value)) {}
  operator float() const { return half_value(bits); }
  uint16 bits;
};

struct bfloat16 {
  bfloat16() = default;
  explicit bfloat16(float value) {
    const uint32 all = from_bits<uint32>(value);
    bits = (value != value ? all | 0x400000 : all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  operator float() const { return from_bits<float>(uint32(bits) << 16); }
  uint16 bits;
};

template <class T> constexpr bool is_real = false;
template <> constexpr bool is_real<float> = true;
template <> constexpr bool is_real<double> = true;
template <> constexpr bool is_real<float16> = true;
template <> constexpr bool is_real<bfloat16> = true;
template <class T> constexpr bool is_bool = false;
template <> constexpr bool is_bool<bool> = true;

// As a type whose arithmetic wraps.
template <class T>
inline auto wrap(T x) {
  if constexpr (is_real<T>) return +x;
  else if constexpr (sizeof(T) == 8) return uint64(x);
  else return uint32(x);
}

template <class T>
inline T top() {
  if constexpr (is_real<T>) return from_bits<float>(0x7f800000u);
  else return T(-1) < 0 ? T(~0ull >> (65 - 8 * sizeof(T))) : T(-1);
}

template <class T>
inline T bottom() {
  if constexpr (is_real<T>) return -top<T>();
  else return T(~top<T>());
}

inline float least_normal(float) { return from_bits<float>(1u << 23); }
inline double least_normal(double) { return from_bits<double>(1ull << 52); }
inline float real_value(i64 parameter) { return from_bits<float>(parameter); }

// Reals saturate on the way to integers, with 0 for NaN.
template <class T, class From>
inline T convert(From x) {
  if constexpr (is_real<From> && !is_real<T> && !is_bool<T>) {
    const auto real = +x;
    const decltype(real) past_top = 2 * decltype(real)(top<T>() / 2 + 1);
    return real != real ? 0 : real >= past_top ? top<T>() : real < bottom<T>() ? bottom<T>() : T(real);
  } else {
    return T(+x);
  }
}

// NaN if either is.
template <class T> inline T maximum(T x, T y) { return x > y || x != x ? x : y; }
template <class T> inline T minimum(T x, T y) { return x < y || x != x ? x : y; }

#if __CUDA_ARCH__ >= 800
template <>
inline float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
#endif

// For two types, as in `maximum(x, 0)`. The first parameter keeps these out of calls that name a type.
template <int = 0, class X, class Y> inline auto maximum(X x, Y y) { return maximum<decltype(x + y)>(x, y); }
template <int = 0, class X, class Y> inline auto minimum(X x, Y y) { return minimum<decltype(x + y)>(x, y); }

template <class T>
inline T magnitude(T x) {
  if constexpr (is_real<T>) return fabs(x);
  else return x < 0 ? T(-wrap(x)) : x;
}

template <class T>
inline T nearest(T x) {
  if constexpr (is_real<T>) return rint(x);
  else return x;
}

template <class T> inline T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <class T> inline int shift_distance(T bits) { return bits < 0 ? 0 : minimum<T>(bits, 8 * sizeof(T) - 1); }

// Tells the host that an op has failed. The kernel goes on, and its results are thrown away.
struct Alarm {
  bool operator()() const {
    if (flag != nullptr) *flag = 1;
    return false;
  }
  volatile int* flag;
};

template <class T>
inline T quotient(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) return trunc(x / y);
  else return y == 0 ? T(fail()) : T(-1) < 0 && y == T(-1) ? T(-wrap(x)) : T(x / y);
}

template <class T>
inline T modulo(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) return fmod(x, y);
  else return wrap(x) - wrap(quotient(x, y, fail)) * wrap(y);
}

template <class T> inline bool rounded_up(T remainder, T y) { return remainder != 0 && (remainder < 0) != (y < 0); }

template <class T>
inline T floor_quotient(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) return floor(x / y);
  else return quotient(x, y, fail) - rounded_up(modulo(x, y, fail), y);
}

template <class T>
inline T floor_modulo(T x, T y, Alarm fail) {
  const T remainder = modulo(x, y, fail);
  return rounded_up(remainder, y) ? remainder + y : remainder;
}

template <class T>
inline T power(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) {
    return y == 2 ? x * x : y == 3 ? x * x * x : pow(x, y);
  } else {
    if (y < 0) return fail();
    auto product = wrap(T(1));
    for (auto square = wrap(x); y != 0; y >>= 1, square *= square) product *= y & 1 ? square : 1;
    return product;
  }
}
)cuda";

/// For the kernels of loop_source.hpp.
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

// A kernel's reductions take turns with these, one for each size of value. All the sizes together fit in a block.
template <int Bytes>
inline void* shared_memory() {
  __shared__ Lanes<u64, 2> words[Bytes / 16];
  return words;
}

// Joins the values of `Members` threads that lie `Stride` apart, and gives each the result. Every thread of the
// block must call it.
template <int Members, int Stride, int Threads, class T, class Join>
inline T join_threads(T value, Join join) {
#pragma unroll
  for (int distance = Stride; distance < Stride * Members && distance < 32; distance *= 2)
    value = join(value, from_other_lane(value, distance));
  if constexpr (Members > 1 && Stride * Members > 32) {
    constexpr int step = Stride > 32 ? Stride : 32;
    constexpr int count = Stride * Members / step;
    T* const slots = static_cast<T*>(shared_memory<Threads * sizeof(T)>());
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

/// For the kernels of call_source.hpp.
inline constexpr std::string_view call_prelude = R"cuda(
template <class I, int N>
struct Index {
  static constexpr int rank = N;
  I& operator[](int axis) { return values[axis]; }
  I operator[](int axis) const { return values[axis]; }

  template <class Other>
  Index operator-(const Other& other) const {
    Index difference = *this;
    for (int axis = 0; axis < N; ++axis) difference[axis] -= other[axis];
    return difference;
  }

  I values[N > 0 ? N : 1];
};

template <class T, class I, int N>
struct Tensor {
  static constexpr int rank = N;
  static int axis(i64 number) { return number < 0 ? number + N : number; }

  T& operator[](I offset) const { return data[offset]; }
  T& operator()(Index<I, N> at) const { return data[offset(at)]; }

  I offset(Index<I, N> at) const {
    I sum = 0;
    for (int k = 0; k < N; ++k) sum = sum * shape[k] + at[k];
    return sum;
  }

  Index<I, N> coordinates(I offset) const {
    Index<I, N> at{};
    auto rest = wrap(offset);
    for (int k = N - 1; k > 0; rest /= wrap(shape[k--])) at[k] = rest % wrap(shape[k]);
    at[0] = rest;
    return at;
  }

  bool has(Index<I, N> at) const {
    bool inside = true;
    for (int k = 0; k < N; ++k) inside &= wrap(at[k]) < wrap(shape[k]);
    return inside;
  }

  // The product of the extents of these axes.
  I count(int first, int end = N) const {
    I product = 1;
    for (int k = 0; k < N; ++k) product *= k >= first && k < end ? shape[k] : 1;
    return product;
  }

  T* data;
  Index<I, N> shape;
};

template <class I, int N>
struct Window {
  // Visits the image's coordinates that an output sees, in row-major order, and counts them.
  template <int Axis = 0, class Visit>
  I each_source(Index<I, N> at, Visit visit) const {
    if constexpr (Axis == N) {
      visit(at);
      return 1;
    } else {
      if (image[Axis] < 0) return each_source<Axis + 1>(at, visit);
      const I start = at[Axis] * stride[Axis] - before[Axis];
      const bool unrolls = size[Axis] <= 4;
      const I end = unrolls ? size[Axis] : minimum(size[Axis], image[Axis] - start);
      I count = 0;
      for (I tap = unrolls ? 0 : maximum(-start, I(0)); tap < end; ++tap) {
        at[Axis] = start + tap;
        if (wrap(at[Axis]) < wrap(image[Axis])) count += each_source<Axis + 1>(at, visit);
      }
      return count;
    }
  }

  // Visits the coordinates of the outputs that see a place of the image.
  template <int Axis = 0, class Visit>
  void each_user(Index<I, N> at, Visit visit) const {
    if constexpr (Axis == N) {
      visit(at);
    } else {
      if (image[Axis] < 0) return each_user<Axis + 1>(at, visit);
      const I padded = at[Axis] + before[Axis];
      const I last = minimum(padded / stride[Axis], output[Axis] - 1);
      at[Axis] = padded < size[Axis] ? 0 : (padded - size[Axis]) / stride[Axis] + 1;
      for (; at[Axis] <= last; ++at[Axis]) each_user<Axis + 1>(at, visit);
    }
  }

  // Its offset in `x`, or -1 if the output sees only padding. A NaN is the greatest only if it comes first.
  template <class T>
  I first_greatest(const Tensor<const T, I, N>& x, Index<I, N> at) const {
    I found = -1;
    T best = 0;
    each_source(at, [&](Index<I, N> from) {
      if (found < 0 || x(from) > best) best = x[found = x.offset(from)];
    });
    return found;
  }

  Index<I, N> image, output, size, stride, before;  // The extents are -1 where it does not slide.
};

template <class T>
inline void add_atomically(T* to, T term) {
  atomicAdd(reinterpret_cast<decltype(wrap(term))*>(to), wrap(term));
}

// The rest gives the numbers of kernel/random.hpp.
struct Bits {
  Bits(const uint32* key, u64 position, uint32 attempt) : word{uint32(position), uint32(position >> 32), attempt, key[2]} {
    for (uint32 round = 0; round < 10; ++round) {
      const u64 first = 0xD2511F53ull * word[0], second = 0xCD9E8D57ull * word[2];
      word[0] = uint32(second >> 32) ^ word[1] ^ (key[0] + round * 0x9E3779B9);
      word[2] = uint32(first >> 32) ^ word[3] ^ (key[1] + round * 0xBB67AE85);
      word[1] = second;
      word[3] = first;
    }
  }

  u64 pair(int k) const { return k == 0 ? u64(word[1]) << 32 | word[0] : u64(word[3]) << 32 | word[2]; }

  template <class T>
  T fraction(int k) const {
    if constexpr (sizeof(T) == 4) return T(uint32(pair(k / 2) >> k % 2 * 32) >> 8) * 0x1p-24f;
    else return T(pair(k) >> 11) * 0x1p-53;
  }

  uint32 word[4];
};

template <class T>
inline T uniform(const uint32* key, u64 i) {
  return Bits(key, i / (16 / sizeof(T)), 0).fraction<T>(i % (16 / sizeof(T)));
}

template <class T>
inline T normal(const uint32* key, u64 i, T bound) {
  constexpr int group = 16 / sizeof(T);
  for (int attempt = 0, earlier = i % group;; ++attempt) {
    const Bits bits(key, i / group, attempt);
    for (int k = 0; k < group; ++k) {
      const T angle = T(6.283185307179586476925) * bits.fraction<T>(k | 1);
      const T value = sqrt(-2 * log(1 - bits.fraction<T>(k & ~1))) * (k % 2 == 0 ? sin(angle) : cos(angle));
      if (fabs(value) < bound && earlier-- == 0) return value;
    }
  }
}

template <class T>
inline T uniform_integer(const uint32* key, u64 i, T low, T high) {
  const u64 range = u64(high) - u64(low);
  for (int attempt = 0, earlier = i % 2;; ++attempt) {
    const Bits bits(key, i / 2, attempt);
    for (int k = 0; k < 2; ++k) {
      if (bits.pair(k) >= -range % range && earlier-- == 0) return u64(low) + bits.pair(k) % range;
    }
  }
}
)cuda";

}  // namespace fuseflow::detail::gpu
