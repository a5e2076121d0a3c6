// The instruction set and the floating-point rules that this file is compiled for. Whatever computes with
// reals, or chooses the code that will, lives in an inline namespace named after both, so that the linker
// never gives one file the copy of a file with other flags.
#pragma once

#include <string_view>

#include "fuseflow/core/config.hpp"

#if defined(__SSE2__)
// g++ 12 warns about the deliberately undefined registers inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#pragma GCC diagnostic ignored "-Wuninitialized"
#if defined(__AVX__)
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif
#pragma GCC diagnostic pop
#endif

#if defined(__CUDACC__)
#define FUSEFLOW_ISA_WORD cuda_host
#define FUSEFLOW_ISA_NAME "generic"
#define FUSEFLOW_REGISTER_BYTES 16
#elif defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define FUSEFLOW_ISA_WORD avx512
#define FUSEFLOW_ISA_NAME "AVX-512"
#define FUSEFLOW_REGISTER_BYTES 64
#elif defined(__AVX2__)
#define FUSEFLOW_ISA_WORD avx2
#define FUSEFLOW_ISA_NAME "AVX2"
#define FUSEFLOW_REGISTER_BYTES 32
#elif defined(__AVX__)
#define FUSEFLOW_ISA_WORD avx
#define FUSEFLOW_ISA_NAME "AVX (128-bit)"
#define FUSEFLOW_REGISTER_BYTES 16
#elif defined(__SSE2__)
#define FUSEFLOW_ISA_WORD sse2
#define FUSEFLOW_ISA_NAME "SSE2"
#define FUSEFLOW_REGISTER_BYTES 16
#elif defined(__ARM_NEON)
#define FUSEFLOW_ISA_WORD neon
#define FUSEFLOW_ISA_NAME "NEON"
#define FUSEFLOW_REGISTER_BYTES 16
#else
#define FUSEFLOW_ISA_WORD generic
#define FUSEFLOW_ISA_NAME "generic"
#define FUSEFLOW_REGISTER_BYTES 16
#endif

// Whether x86 intrinsics may be used.
#if defined(__SSE2__) && !defined(__CUDACC__)
#define FUSEFLOW_X86 1
#else
#define FUSEFLOW_X86 0
#endif

#if defined(__aarch64__) && !defined(__CUDACC__)
#define FUSEFLOW_ARM64 1
#else
#define FUSEFLOW_ARM64 0
#endif

// The x86 intrinsic of this name that works on a whole register.
#if FUSEFLOW_REGISTER_BYTES == 64
#define FUSEFLOW_INTRINSIC(name) _mm512_##name
#elif FUSEFLOW_REGISTER_BYTES == 32
#define FUSEFLOW_INTRINSIC(name) _mm256_##name
#else
#define FUSEFLOW_INTRINSIC(name) _mm_##name
#endif

#if defined(__FP_FAST_FMA) || defined(__FMA__) || defined(__FMA4__) || defined(__ARM_FEATURE_FMA)
#define FUSEFLOW_FMA_WORD _fma
#else
#define FUSEFLOW_FMA_WORD
#endif

// Whether the compiler may rearrange arithmetic, or assume that it has no NaNs and infinities.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#define FUSEFLOW_FAST_MATH 1
#define FUSEFLOW_MATH_WORD _fast_math
#else
#define FUSEFLOW_FAST_MATH 0
#define FUSEFLOW_MATH_WORD
#endif

#define FUSEFLOW_JOINED_AS_IS(a, b, c) a##b##c
#define FUSEFLOW_JOINED(a, b, c) FUSEFLOW_JOINED_AS_IS(a, b, c)
#define FUSEFLOW_ISA FUSEFLOW_JOINED(FUSEFLOW_ISA_WORD, FUSEFLOW_FMA_WORD, FUSEFLOW_MATH_WORD)

// The namespace of the loop nests. Prebuilt, they serve kernels of any instruction set.
#if defined(FUSEFLOW_SEPARATE_COMPILATION)
#define FUSEFLOW_ENGINE prebuilt
#else
#define FUSEFLOW_ENGINE FUSEFLOW_ISA
#endif

namespace fuseflow {
inline namespace FUSEFLOW_ISA {

/// The SIMD instructions that the calling file's kernels use, such as "AVX2".
constexpr std::string_view instruction_set() { return FUSEFLOW_ISA_NAME; }

}  // namespace FUSEFLOW_ISA

namespace detail {
inline namespace FUSEFLOW_ISA {

inline constexpr int register_bytes = FUSEFLOW_REGISTER_BYTES;

}  // namespace FUSEFLOW_ISA
}  // namespace detail
}  // namespace fuseflow
