// Makes the generated CUDA source plain C++. It is compiled with each module, so it includes nothing.
#pragma once

/// What the simulator tells a module's threads, which take turns.
struct ShimState {
  struct Place {
    unsigned x;
  };

  Place thread;
  Place block;
  void (*barrier)();
  unsigned lanes[1024];
};

using ShimWord = unsigned long long;

/// Runs the current thread of a kernel.
using ShimEntry = void (*)(ShimState* state, const ShimWord* arguments);

struct ShimKernel {
  ShimEntry entry;
  unsigned parameters;
  unsigned most_threads;

  // The shared memory of all the module's kernels.
  ShimWord* shared;
  ShimWord* shared_end;
};

#if defined(FUSEFLOW_SHIM_MODULE)

// With this among the data, only shared memory is left for the section of zeros.
static ShimState* shim = reinterpret_cast<ShimState*>(1);
extern "C" __attribute__((visibility("hidden"))) ShimWord __bss_start[], _end[];

#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads shim->barrier
#define threadIdx shim->thread
#define blockIdx shim->block
#define memcpy __builtin_memcpy

inline unsigned __shfl_xor_sync(unsigned, unsigned word, int distance) {
  if (distance >= 32) __builtin_trap();
  shim->lanes[threadIdx.x] = word;
  __syncthreads();
  word = shim->lanes[threadIdx.x ^ distance];
  __syncthreads();
  return word;
}

template <class T, class Term>
void atomicAdd(T* to, Term term) {
  *to += static_cast<T>(term);
}

inline unsigned short half_bits(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }
inline float half_value(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

// clang-format off
#define UNARY(name) \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name) \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(sqrt) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(tanh) UNARY(sinh)
UNARY(cosh) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc)
UNARY(lgamma) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(fabs) UNARY(round)
BINARY(pow) BINARY(atan2) BINARY(fmod) BINARY(copysign) BINARY(hypot)
    // clang-format on

    template <class T>
    T rsqrt(T x) {
  return 1 / sqrt(x);
}

template <class... Parameters>
void call_with(void (*kernel)(Parameters...), ShimState* state, const ShimWord* arguments) {
  struct InOrder {
    InOrder(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  shim = state;
  InOrder{kernel, Parameters(*arguments++)...};
}

template <class... Parameters>
constexpr unsigned count_of(void (* /*kernel*/)(Parameters...)) {
  return sizeof...(Parameters);
}

template <auto Kernel>
constexpr ShimKernel describe(unsigned most_threads) {
  return {[](ShimState* state, const ShimWord* arguments) { call_with(Kernel, state, arguments); },
          count_of(Kernel), most_threads, __bss_start, _end};
}

#endif
