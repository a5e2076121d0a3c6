// Which instruction set runs. With FUSEFLOW_DISPATCH, kernels are built for several and the CPU chooses.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "fuseflow/core/error.hpp"
#include "fuseflow/simd/isa.hpp"

#if FUSEFLOW_WIDER_SETS

// Evaluates an expression that starts with a kernel's name, for the widest set that may run.
#define FUSEFLOW_WIDEST(...)                                   \
  (SetChoice::get() == SetChoice::Avx512 ? avx512::__VA_ARGS__ \
   : SetChoice::get() == SetChoice::Avx2 ? avx2::__VA_ARGS__   \
                                         : __VA_ARGS__)

// The same for a function, as something that converts to a pointer to it.
#define FUSEFLOW_WIDEST_FUNCTION(...) \
  [](auto... arguments) { return FUSEFLOW_WIDEST(__VA_ARGS__(arguments...)); }

#else
#define FUSEFLOW_WIDEST(...) __VA_ARGS__
#define FUSEFLOW_WIDEST_FUNCTION(...) __VA_ARGS__
#endif

namespace fuseflow {

#if defined(FUSEFLOW_DISPATCH)
namespace detail {

/// One choice serves the whole program.
class SetChoice {
 public:
  enum Set : std::int8_t { Unknown = -1, Baseline, Avx2, Avx512 };

  FUSEFLOW_INLINE static Set get() {
    const Set set = chosen().load(std::memory_order_relaxed);
    return set != Unknown ? set : choose();
  }

  FUSEFLOW_COLD static Result limit_to(std::string_view name) {
    Set limit = Unknown;
    Result known = parse(name, limit);
    if (known) chosen().store(lesser(limit, supported()), std::memory_order_relaxed);
    return known;
  }

 private:
  FUSEFLOW_SHARED static std::atomic<Set>& chosen() noexcept {
    static constinit std::atomic<Set> set = Unknown;
    return set;
  }

  static Set supported() {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
      return Baseline;
    const bool is_wider = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return is_wider ? Avx512 : Avx2;
#else
    return Baseline;
#endif
  }

  static Result parse(std::string_view name, Set& set) {
    std::string plain;
    for (const char letter : name) {
      if (letter != '-')
        plain += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    set = plain == "avx512"                        ? Avx512
          : plain == "avx2"                        ? Avx2
          : plain == "baseline" || plain == "sse2" ? Baseline
                                                   : Unknown;
    if (set != Unknown) return {};
    return Result(Code::InvalidArgument, "the instruction sets are baseline, AVX2 and AVX-512, not \"", name,
                  "\"");
  }

  /// A misspelt limit is an error, as ignoring it would change results unseen.
  FUSEFLOW_COLD static Set choose() {
    Set limit = Avx512;
    if (const char* name = std::getenv("FUSEFLOW_INSTRUCTION_SET"); name != nullptr && *name != 0) {
      if (const Result known = parse(name, limit); !known)
        fail(known.code(), "FUSEFLOW_INSTRUCTION_SET: ", known.message());
    }
    Set unknown = Unknown;
    chosen().compare_exchange_strong(unknown, lesser(limit, supported()));
    return chosen().load();
  }
};

}  // namespace detail

/// From now on, kernels use no wider instructions than these: "baseline", "AVX2" or "AVX-512". It replaces
/// any earlier limit, and that of the environment variable FUSEFLOW_INSTRUCTION_SET. No kernel may be
/// running.
inline Result limit_instruction_set(std::string_view name) { return detail::SetChoice::limit_to(name); }
#endif

inline namespace FUSEFLOW_ISA {

/// The SIMD instructions that the calling file's kernels use, such as "AVX2".
#if FUSEFLOW_WIDER_SETS
inline std::string_view instruction_set() {
  constexpr std::string_view names[] = {FUSEFLOW_ISA_NAME, "AVX2", "AVX-512"};
  return names[detail::SetChoice::get()];
}
#else
constexpr std::string_view instruction_set() { return FUSEFLOW_ISA_NAME; }
#endif

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
