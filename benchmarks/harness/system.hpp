// What the harness asks of Linux and glibc.
#pragma once

#include <cstdint>

namespace bench {

struct HeapUse {
  std::int64_t allocations = 0;
  std::int64_t bytes = 0;
};

// All that the calling thread has asked of malloc and its relatives, and so of operator new, until now.
HeapUse heap_use();

// The most memory that the process has had in use.
std::int64_t peak_resident_bytes();

// Freed blocks stay in the process, so that a library that allocates temporaries pays for no page faults.
void keep_freed_memory();

// Confines the calling thread, and those it goes on to start, to the last `count` of the process's CPUs.
void pin_to_cpus(int count);

}  // namespace bench
