// What the runtime's parts share.
#pragma once

#include "runtime.h"

#define CALL_SITE reinterpret_cast<uintptr_t>(__builtin_return_address(0))

extern struct Index {
  unsigned x, y, z;
} blockIdx;

namespace emulator {

constexpr int MAX_THREADS = 1024;
constexpr int POISON = 0xff;  // NaN in every float format
constexpr size_t STACK_BYTES = 576 * 1024;  // a GPU thread may have 512 KB of local memory

// scheduler.cpp
extern Launch* launch;
extern int running;  // the thread's index in its block
extern char* stacks;
void yield(uintptr_t site);
[[noreturn]] void fail(Outcome outcome, uintptr_t site, const char* format, ...);

// library.cpp. The library holds constants and __device__ variables; its thread-local block is shared memory.
extern uintptr_t library_base, library_end, shared_first, shared_end;
void find_library(ThreadBody body);

// memory.cpp
void open_memory(ThreadBody body, char* dynamic_shared);
void close_memory();
void poison_shared_memory();

enum Space { UNWATCHED, GLOBAL, SHARED };

struct Region {
  uintptr_t first, end;
  Space space;
  int shift;                // log2 of the bytes that one History covers
  struct History* history;  // mapped at the first write

  size_t element_at(uintptr_t address) const { return (address - first) >> shift; }
};

// races.cpp. A hazard's sites are relative to the kernel's library.
void note_hazard(HazardKind kind, size_t site, size_t other_site);
void note_write(Region& region, uintptr_t address, size_t bytes, uintptr_t site);
void note_read(Region& region, uintptr_t address, size_t bytes, uintptr_t site);
void note_signal(Region& region, uintptr_t address, size_t bytes, bool is_atomic, uintptr_t site);
void forget_history(Region& region);
void note_new_grid();
void note_block_start();
void note_block_end();
void note_barrier();
void note_warp_meeting(int warp);
void note_warp_sync(int warp, unsigned mask);  // follows its meeting

}  // namespace emulator

#define SIZED_HOOKS(N, plain, signal, load, store)                                           \
  void __tsan_read##N(uintptr_t address) { plain(address, N, false, CALL_SITE); }            \
  void __tsan_write##N(uintptr_t address) { plain(address, N, true, CALL_SITE); }            \
  void __tsan_volatile_read##N(uintptr_t address) { signal(address, N, load, CALL_SITE); }   \
  void __tsan_volatile_write##N(uintptr_t address) { signal(address, N, store, CALL_SITE); }

// Defines what the compiler calls at each access. A volatile one goes to `signal`, as `load` or `store`.
#define ACCESS_HOOKS(plain, signal, load, store)                                                       \
  extern "C" {                                                                                         \
  SIZED_HOOKS(1, plain, signal, load, store)                                                           \
  SIZED_HOOKS(2, plain, signal, load, store)                                                           \
  SIZED_HOOKS(4, plain, signal, load, store)                                                           \
  SIZED_HOOKS(8, plain, signal, load, store)                                                           \
  SIZED_HOOKS(16, plain, signal, load, store)                                                          \
  void __tsan_read_range(uintptr_t address, size_t bytes) { plain(address, bytes, false, CALL_SITE); } \
  void __tsan_write_range(uintptr_t address, size_t bytes) { plain(address, bytes, true, CALL_SITE); } \
  void __tsan_init() {}                                                                                \
  }
