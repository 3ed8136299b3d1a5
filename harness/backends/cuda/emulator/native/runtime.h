// What a kernel's library asks of the runtime (scheduler.cpp and memory.cpp).
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace emulator {

constexpr int WARP_SIZE = 32;
constexpr size_t MAX_STATIC_SHARED = 48 * 1024;
constexpr size_t MAX_SHARED = 227 * 1024;  // an H100's

enum Outcome { FINISHED, FAULT, OUT_OF_BOUNDS, UNSUPPORTED };

struct Extent {
  uintptr_t first, end;
  size_t itemsize;
};

// Filled by library.py, which mirrors it. The fields from race_site on are the answer.
struct Launch {
  unsigned grid[3], block[3];
  size_t shared_bytes;
  const char* arguments;
  size_t argument_bytes;
  const Extent* extents;
  size_t extent_count;
  const char* access_log;  // a file's path, or null when nobody watches
  uintptr_t race_site, fault_site;  // return addresses, relative to the kernel's library
  uintptr_t fault_address;
  char message[512];
};

using ThreadBody = void (*)(const char* arguments);
Outcome run(Launch& launch, ThreadBody body, char* dynamic_shared);

struct Tally {
  int threads, agreed;
};
Tally barrier(bool predicate);

// What the lanes brought to a warp-level call. A lane that took no part has all bits set.
struct Meeting {
  unsigned lanes;
  uint64_t values[WARP_SIZE];
};
Meeting meet(unsigned mask, uint64_t value);
unsigned converged_lanes();
int lane();

void fence();
// Checks the address and lets other threads run, then the caller updates it with no race reported.
void begin_atomic(const void* address, size_t bytes);
void end_atomic();
[[noreturn]] void stop(Outcome outcome, const char* message);

}  // namespace emulator
