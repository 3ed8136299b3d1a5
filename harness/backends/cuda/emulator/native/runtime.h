// What a kernel's library asks of the runtime (scheduler.cpp, memory.cpp and races.cpp).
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

// What a GPU leaves undefined, and a launch survives. hazards.py has the words for each.
enum HazardKind {
  LOAD_ACROSS_THREADS,
  STORE_OVER_SHARED_LOAD,
  LOAD_ACROSS_BLOCKS,
  STORE_OVER_STORE,
  STORE_OVER_LOAD,
  ATOMIC_OVER_STORE,
  LOAD_IN_LOCKSTEP,
  DIVERGENT_BARRIER,
  HAZARD_KINDS
};

// Sites are return addresses, relative to the kernel's library.
struct Hazard {
  uintptr_t site, other_site;
};

// Filled by library.py, which mirrors it. The fields from hazards on are the answer.
struct Launch {
  unsigned grid[3], block[3];
  size_t shared_bytes;
  const char* arguments;
  size_t argument_bytes;
  const Extent* extents;
  size_t extent_count;
  const char* access_log;  // a file's path, or null when nobody watches
  bool runs_backwards;     // the last block first
  Hazard hazards[HAZARD_KINDS];  // the first of each kind
  uintptr_t fault_site;
  uintptr_t fault_address;
  char message[512];
};

using ThreadBody = void (*)(const char* arguments);
Outcome run(Launch& launch, ThreadBody body, char* dynamic_shared);

struct Tally {
  int threads, agreed;
};
// `call` tells apart the calls in the source, which sites cannot, as the compiler may copy one.
Tally barrier(bool predicate, int call);

// What the lanes brought to a warp-level call. A lane that took no part has all bits set.
struct Meeting {
  unsigned lanes;
  uint64_t values[WARP_SIZE];
};
Meeting meet(unsigned mask, uint64_t value, bool orders_memory = false);
unsigned converged_lanes();
int lane();
bool is_shared(const void* address);

void fence(bool reaches_other_blocks);
// Checks the address and lets other threads run, then the caller updates it unwatched.
void begin_atomic(const void* address, size_t bytes);
void end_atomic();
[[noreturn]] void stop(Outcome outcome, const char* message);

}  // namespace emulator
