// Loads kernels and runs them. Blocks run from the last to the first, and the threads of each take turns from
// barrier to barrier.
#undef _FORTIFY_SOURCE  // It forbids a jump to another stack.

#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "cuda/simulator/internals.hpp"
#include "cuda/simulator/shim.hpp"

namespace simulator {
namespace {

constexpr unsigned most_threads = 1024;
constexpr std::size_t most_shared_bytes = 48 << 10;
constexpr std::size_t most_argument_bytes = 4 << 10;

class Blocks {
 public:
  static cudaError_t run(const ShimKernel& kernel, unsigned blocks, unsigned threads,
                         const std::vector<ShimWord>& arguments) {
    entry = kernel.entry;
    words = arguments.data();
    state.barrier = yield;
    constexpr ShimWord poison = ~ShimWord{0x10};
    const std::span shared(kernel.shared, kernel.shared_end);
    std::ranges::fill(shared, poison);
    bool has_barriers = true;
    for (state.block.x = blocks; state.block.x-- > 0;) {
      if (has_barriers) {
        has_barriers = run_as_fibers(threads);
      } else {
        for (state.thread.x = 0; state.thread.x < threads; ++state.thread.x) entry(&state, words);
      }
    }
    // That is only what it wrote. NVRTC's check sees all that it declares.
    const std::size_t used = shared.size() - static_cast<std::size_t>(std::ranges::count(shared, poison));
    return used * sizeof(ShimWord) > most_shared_bytes ? cudaErrorLaunchOutOfResources : cudaSuccess;
  }

 private:
  /// Each starts once. After that they switch by jumps, which make no system call.
  struct Fiber {
    bool has_started;
    std::jmp_buf place;
    char stack[1 << 16];
  };

  // NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
  static void yield() {
    if (_setjmp(fibers[state.thread.x].place) == 0) _longjmp(scheduler, 1);
  }

  static void resume(Fiber& fiber) {
    if (_setjmp(scheduler) != 0) return;
    if (fiber.has_started) _longjmp(fiber.place, 1);
    fiber.has_started = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
    makecontext(&start, serve, 0);
    setcontext(&start);
  }
  // NOLINTEND(modernize-avoid-setjmp-longjmp)

  [[noreturn]] static void serve() {
    for (;; yield()) entry(&state, words), ++ended;
  }

  static bool run_as_fibers(unsigned threads) {
    int rounds = 0;
    for (ended = 0; ended == 0; ++rounds) {
      for (state.thread.x = 0; state.thread.x < threads; ++state.thread.x) resume(fibers[state.thread.x]);
    }
    require(ended == threads, "some threads of a block missed a barrier");
    return rounds > 1;
  }

  static inline ShimState state;
  static inline ShimEntry entry;
  static inline const ShimWord* words;
  static inline unsigned ended;
  static inline std::jmp_buf scheduler;
  static inline Fiber fibers[most_threads];
};

}  // namespace

Work kernel_work(const cudaKernelNodeParams& launch) {
  const auto& kernel = *static_cast<const ShimKernel*>(launch.func);
  const unsigned blocks = launch.gridDim.x, threads = launch.blockDim.x;
  if (blocks == 0 || threads == 0 || threads > std::min(kernel.most_threads, most_threads) ||
      kernel.parameters * sizeof(ShimWord) > most_argument_bytes)
    return nullptr;
  require(threads % 32 == 0, "a block has part of a warp");
  std::vector<ShimWord> arguments(kernel.parameters);
  for (std::size_t i = 0; i < arguments.size(); ++i)
    std::memcpy(&arguments[i], launch.kernelParams[i], sizeof(ShimWord));
  return [=, &kernel] { return Blocks::run(kernel, blocks, threads, arguments); };
}

}  // namespace simulator

using namespace simulator;

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* cubin, cudaJitOption* /*options*/,
                                void** /*values*/, unsigned /*count*/, cudaLibraryOption* /*more*/,
                                void** /*more_values*/, unsigned /*more_count*/) {
  const auto held = lock();
  if (const cudaError_t status = check_captures()) return status;
  *library = static_cast<cudaLibrary_t>(dlopen(static_cast<const char*>(cubin), RTLD_NOW));
  if (*library == nullptr) require(false, dlerror());
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  const auto held = lock();
  ++counts().compiled;
  *kernel = static_cast<cudaKernel_t>(dlsym(library, (std::string("shim_") + name).c_str()));
  return report(*kernel != nullptr ? cudaSuccess : cudaErrorSymbolNotFound);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             std::size_t /*shared*/, cudaStream_t stream) {
  const auto held = lock();
  ++counts().launches;
  return enqueue(stream, kernel_work({const_cast<void*>(kernel), grid, block, 0, arguments, nullptr}));
}
