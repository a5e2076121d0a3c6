// The instruction set that this file is compiled for. Kernels live in an inline namespace named after
// it, so that files built with different flags never share one by accident.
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
#define FUSEFLOW_ISA cuda_host
#define FUSEFLOW_ISA_NAME "generic"
#define FUSEFLOW_REGISTER_BYTES 16
#elif defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define FUSEFLOW_ISA avx512
#define FUSEFLOW_ISA_NAME "AVX-512"
#define FUSEFLOW_REGISTER_BYTES 64
#elif defined(__AVX2__)
#define FUSEFLOW_ISA avx2
#define FUSEFLOW_ISA_NAME "AVX2"
#define FUSEFLOW_REGISTER_BYTES 32
#elif defined(__AVX__)
#define FUSEFLOW_ISA avx
#define FUSEFLOW_ISA_NAME "AVX (128-bit)"
#define FUSEFLOW_REGISTER_BYTES 16
#elif defined(__SSE2__)
#define FUSEFLOW_ISA sse2
#define FUSEFLOW_ISA_NAME "SSE2"
#define FUSEFLOW_REGISTER_BYTES 16
#elif defined(__ARM_NEON)
#define FUSEFLOW_ISA neon
#define FUSEFLOW_ISA_NAME "NEON"
#define FUSEFLOW_REGISTER_BYTES 16
#else
#define FUSEFLOW_ISA generic
#define FUSEFLOW_ISA_NAME "generic"
#define FUSEFLOW_REGISTER_BYTES 16
#endif

// Whether x86 intrinsics may be used.
#if defined(__SSE2__) && !defined(__CUDACC__)
#define FUSEFLOW_X86 1
#else
#define FUSEFLOW_X86 0
#endif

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
