#include "harness/system.hpp"

#include <malloc.h>
#include <sched.h>

#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <string>

namespace bench {
namespace {

constinit thread_local HeapUse used;

std::size_t counted(std::size_t bytes) {
  ++used.allocations;
  used.bytes += static_cast<std::int64_t>(bytes);
  return bytes;
}

}  // namespace

HeapUse heap_use() { return used; }

// getrusage would also count the process that started this one.
std::int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status && word != "VmHWM:") status >> word;
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
}

void pin_to_cpus(int count) {
  static const cpu_set_t allowed = [] {
    cpu_set_t cpus{};
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
  }();
  cpu_set_t chosen{};
  for (int cpu = CPU_SETSIZE - 1; cpu >= 0 && CPU_COUNT(&chosen) < count; --cpu) {
    if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &chosen);
  }
  sched_setaffinity(0, sizeof chosen, &chosen);
}

}  // namespace bench

// glibc lets a program replace these, and keeps its own versions under other names.
extern "C" {

// NOLINTBEGIN(readability-identifier-naming)
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);
// NOLINTEND(readability-identifier-naming)

void* malloc(std::size_t size) noexcept { return __libc_malloc(bench::counted(size)); }

void* calloc(std::size_t count, std::size_t size) noexcept {
  bench::counted(count * size);
  return __libc_calloc(count, size);
}

void* realloc(void* memory, std::size_t size) noexcept {
  return __libc_realloc(memory, bench::counted(size));
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return __libc_memalign(alignment, bench::counted(size));
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = __libc_memalign(alignment, bench::counted(size));
  return *memory != nullptr ? 0 : ENOMEM;
}
}
