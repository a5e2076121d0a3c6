// The instruction set and the floating-point rules that this file is compiled for. Whatever computes with
// reals, or chooses the code that will, lives in an inline namespace named after both, so that the linker
// never gives one file the copy of a file with other flags.
#pragma once

#include "fuseflow/core/config.hpp"

#if defined(__SSE2__)
// g++ 12 warns about the deliberately undefined registers inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#pragma GCC diagnostic ignored "-Wuninitialized"
#if defined(__AVX__) || defined(FUSEFLOW_DISPATCH)
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif
#pragma GCC diagnostic pop
#endif

#if defined(__CUDACC__)
#define FUSEFLOW_ISA_WORD cuda_host
#define FUSEFLOW_ISA_NAME "generic"
#define FUSEFLOW_OWN_BYTES 16
#elif defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define FUSEFLOW_ISA_WORD avx512
#define FUSEFLOW_ISA_NAME "AVX-512"
#define FUSEFLOW_OWN_BYTES 64
#elif defined(__AVX2__)
#define FUSEFLOW_ISA_WORD avx2
#define FUSEFLOW_ISA_NAME "AVX2"
#define FUSEFLOW_OWN_BYTES 32
#elif defined(__AVX__)
#define FUSEFLOW_ISA_WORD avx
#define FUSEFLOW_ISA_NAME "AVX (128-bit)"
#define FUSEFLOW_OWN_BYTES 16
#elif defined(__SSE2__)
#define FUSEFLOW_ISA_WORD sse2
#define FUSEFLOW_ISA_NAME "SSE2"
#define FUSEFLOW_OWN_BYTES 16
#elif defined(__ARM_NEON)
#define FUSEFLOW_ISA_WORD neon
#define FUSEFLOW_ISA_NAME "NEON"
#define FUSEFLOW_OWN_BYTES 16
#else
#define FUSEFLOW_ISA_WORD generic
#define FUSEFLOW_ISA_NAME "generic"
#define FUSEFLOW_OWN_BYTES 16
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

#if FUSEFLOW_X86 && defined(__AVX__)
#define FUSEFLOW_OWN_AVX 1
#else
#define FUSEFLOW_OWN_AVX 0
#endif

#if FUSEFLOW_ARM64 || (FUSEFLOW_X86 && (defined(__FMA__) || FUSEFLOW_OWN_BYTES == 64))
#define FUSEFLOW_OWN_FMA 1
#else
#define FUSEFLOW_OWN_FMA 0
#endif

// Every processor with AVX2 has these instructions, so the flag needs no namespace of its own.
#if FUSEFLOW_OWN_BYTES == 64 || (FUSEFLOW_OWN_BYTES == 32 && defined(__F16C__))
#define FUSEFLOW_OWN_F16C 1
#else
#define FUSEFLOW_OWN_F16C 0
#endif

// Whether kernels are also built for AVX2 and AVX-512: see simd/repeat.inc.
#if defined(FUSEFLOW_DISPATCH) && FUSEFLOW_X86 && defined(__x86_64__) && FUSEFLOW_OWN_BYTES < 64
#define FUSEFLOW_WIDER_SETS 1
#define FUSEFLOW_DISPATCH_WORD _dispatch
#else
#define FUSEFLOW_WIDER_SETS 0
#define FUSEFLOW_DISPATCH_WORD
#endif

// The facts of the instruction set that a kernel is being compiled for, which is usually the file's own.
#define FUSEFLOW_BY_SET(own, for_avx2, for_avx512) own
#define FUSEFLOW_REGISTER_BYTES FUSEFLOW_BY_SET(FUSEFLOW_OWN_BYTES, 32, 64)
#define FUSEFLOW_AVX FUSEFLOW_BY_SET(FUSEFLOW_OWN_AVX, 1, 1)
#define FUSEFLOW_FMA FUSEFLOW_BY_SET(FUSEFLOW_OWN_FMA, 1, 1)
#define FUSEFLOW_HALF_INSTRUCTIONS FUSEFLOW_BY_SET(FUSEFLOW_OWN_F16C, 1, 1)
#define FUSEFLOW_IS_WIDER FUSEFLOW_BY_SET(0, 1, 1)
#define FUSEFLOW_KERNELS fuseflow::detail::inline FUSEFLOW_ISA FUSEFLOW_BY_SET(, ::avx2, ::avx512)
#define FUSEFLOW_TARGET \
  target(FUSEFLOW_BY_SET(, "avx2,fma,f16c,bmi2", "avx2,fma,f16c,bmi2,avx512f,avx512dq,avx512bw,avx512vl"))

// The x86 intrinsic of this name that works on a whole register.
#define FUSEFLOW_INTRINSIC_16(name) _mm_##name
#define FUSEFLOW_INTRINSIC_32(name) _mm256_##name
#define FUSEFLOW_INTRINSIC_64(name) _mm512_##name
#define FUSEFLOW_INTRINSIC(name) FUSEFLOW_JOINED(FUSEFLOW_INTRINSIC_, FUSEFLOW_REGISTER_BYTES, , )(name)

// g++'s pragma misses some functions, such as friends, so those that are FUSEFLOW_INLINE name the target too.
#define FUSEFLOW_EXPANDED_PRAGMA(...) FUSEFLOW_PRAGMA(__VA_ARGS__)
#if !defined(__clang__)
#define FUSEFLOW_WIDER_ATTRIBUTES gnu::FUSEFLOW_TARGET, gnu::flatten
#define FUSEFLOW_BEGIN_TARGET FUSEFLOW_PRAGMA(GCC push_options) FUSEFLOW_EXPANDED_PRAGMA(GCC FUSEFLOW_TARGET)
#define FUSEFLOW_END_TARGET FUSEFLOW_PRAGMA(GCC pop_options)
#else
#define FUSEFLOW_WIDER_ATTRIBUTES
#if defined(__OPTIMIZE__)
#define FUSEFLOW_FLATTEN_ALL , flatten
#else
#define FUSEFLOW_FLATTEN_ALL
#endif
#define FUSEFLOW_BEGIN_TARGET \
  FUSEFLOW_EXPANDED_PRAGMA(   \
      clang attribute push(__attribute__((FUSEFLOW_TARGET FUSEFLOW_FLATTEN_ALL)), apply_to = function))
#define FUSEFLOW_END_TARGET FUSEFLOW_PRAGMA(clang attribute pop)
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

#define FUSEFLOW_JOINED_AS_IS(a, b, c, d) a##b##c##d
#define FUSEFLOW_JOINED(a, b, c, d) FUSEFLOW_JOINED_AS_IS(a, b, c, d)
#define FUSEFLOW_ISA \
  FUSEFLOW_JOINED(FUSEFLOW_ISA_WORD, FUSEFLOW_FMA_WORD, FUSEFLOW_MATH_WORD, FUSEFLOW_DISPATCH_WORD)

// The namespace of the loop nests. Prebuilt, they serve kernels of any instruction set.
#if defined(FUSEFLOW_SEPARATE_COMPILATION)
#define FUSEFLOW_ENGINE prebuilt
#else
#define FUSEFLOW_ENGINE FUSEFLOW_ISA
#endif
