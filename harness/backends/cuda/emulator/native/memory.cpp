// Sees every load and store of a kernel, through the hooks that the sanitizer flags insert.
// An access outside known memory stops the launch. A value that depends on the order of two threads is
// poisoned, so a race spoils the result exactly when the value is used, whichever thread ran first here.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

namespace emulator {

namespace {

constexpr int POISON = 0xff;  // NaN in every float format
constexpr int MAX_REGIONS = 1024;
constexpr size_t HISTORIES = 1 << 22;  // for each region; in a larger one, far elements evict each other

struct Access {
  uint32_t time;  // 0: never
  uint16_t thread;
  bool raced;
};

struct History {
  size_t element;
  Access write, read;
};

enum Space { UNWATCHED, GLOBAL, SHARED };
enum Verb { LOAD, STORE, ATOMIC };

struct Region {
  uintptr_t first, end;
  Space space;
  int shift;         // log2 of the bytes that one History covers
  History* history;  // mapped at the first write

  size_t element_at(uintptr_t address) const { return (address - first) >> shift; }
};

Region regions[MAX_REGIONS];
int region_count;
bool in_atomic;
FILE* access_log;

// A logical clock that ticks at every synchronisation.
uint32_t now, block_started, block_synced, fenced, warp_synced[MAX_THREADS / WARP_SIZE];

void add_region(uintptr_t first, uintptr_t end, Space space, size_t itemsize = 1) {
  if (first < end) regions[region_count++] = {first, end, space, __builtin_ctzl(itemsize), nullptr};
}

bool is_unordered(Access earlier, Space space) {
  if (earlier.time < fenced) return false;
  if (earlier.time < block_started) return space == GLOBAL;
  if (earlier.thread == running || earlier.time < block_synced) return false;
  int warp = running / WARP_SIZE;
  return earlier.thread / WARP_SIZE != warp || earlier.time >= warp_synced[warp];
}

void note_write(Region& region, uintptr_t address, size_t bytes) {
  if (!region.history) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void* mapped = mmap(nullptr, HISTORIES * sizeof(History), PROT_READ | PROT_WRITE, flags, -1, 0);
    if (mapped == MAP_FAILED) fail(UNSUPPORTED, 0, "no memory for the CUDA emulator to track races");
    madvise(mapped, HISTORIES * sizeof(History), MADV_NOHUGEPAGE);
    region.history = static_cast<History*>(mapped);
  }
  for (size_t i = 0; i < bytes >> region.shift; ++i) {
    size_t element = region.element_at(address) + i;
    History& history = region.history[element % HISTORIES];
    // The earlier read cannot be spoilt any more, so the value that overtook it is.
    bool overtakes_a_read = region.space == SHARED && is_unordered(history.read, SHARED);
    history.element = element;
    history.write = {now, uint16_t(running), overtakes_a_read};
  }
}

void note_read(Region& region, uintptr_t address, size_t bytes, uintptr_t site) {
  if (!region.history) return;
  for (size_t i = 0; i < bytes >> region.shift; ++i) {
    size_t element = region.element_at(address) + i;
    History& history = region.history[element % HISTORIES];
    Access write = history.element == element ? history.write : Access{};
    if ((write.raced && write.time >= block_started) || is_unordered(write, region.space)) {
      memset(reinterpret_cast<char*>(address) + (i << region.shift), POISON, size_t(1) << region.shift);
      if (!launch->race_site) launch->race_site = site - library_base;
    }
    if (region.space == SHARED && !is_unordered(history.read, SHARED))
      history.read = {now, uint16_t(running), false};
  }
}

// Null for the thread's own stack.
inline Region* locate(uintptr_t address, size_t bytes, Verb kind, uintptr_t site) {
  if (address - reinterpret_cast<uintptr_t>(stacks) < MAX_THREADS * STACK_BYTES) return nullptr;
  for (Region* region = regions; region < regions + region_count; ++region) {
    if (address < region->first || address >= region->end || bytes > region->end - address) continue;
    if (access_log && region->space == GLOBAL && !in_atomic) {
      uint64_t row[] = {blockIdx.x, blockIdx.y, blockIdx.z, site - library_base, kind, bytes, address};
      fwrite(row, sizeof row, 1, access_log);
    }
    return region;
  }
  const char* verb = kind == LOAD ? "load" : kind == STORE ? "store" : "atomic update";
  if (address - (shared_first - 1024) < shared_end - shared_first + 2048)
    fail(OUT_OF_BOUNDS, site, "%s of %zu bytes outside the block's shared memory", verb, bytes);
  if (address < 65536) fail(OUT_OF_BOUNDS, site, "%s of %zu bytes through a null pointer", verb, bytes);
  launch->fault_address = address;
  fail(OUT_OF_BOUNDS, site, "%s of %zu bytes outside every tensor", verb, bytes);
}

inline void on_access(uintptr_t address, size_t bytes, bool is_write, uintptr_t site) {
  Region* region = locate(address, bytes, is_write ? STORE : LOAD, site);
  if (!region || region->space == UNWATCHED || in_atomic) return;
  if (is_write) note_write(*region, address, bytes);
  else note_read(*region, address, bytes, site);
}

// Volatile and atomic accesses are how threads talk without a barrier: others run first, and nothing races.
void on_signal(uintptr_t address, size_t bytes, Verb kind, uintptr_t site) {
  if (locate(address, bytes, kind, site)) yield(site);
}

}  // namespace

void open_memory(ThreadBody body, char* dynamic_shared) {
  now = fenced = 1;
  if (launch->access_log) access_log = fopen(launch->access_log, "w");
  for (uint32_t& time : warp_synced) time = 0;
  for (const Extent* extent = launch->extents; extent < launch->extents + launch->extent_count; ++extent)
    add_region(extent->first, extent->end, GLOBAL, extent->itemsize);
  auto arguments = reinterpret_cast<uintptr_t>(launch->arguments);
  add_region(arguments, arguments + launch->argument_bytes, UNWATCHED);
  find_library(body);
  add_region(library_base, library_end, UNWATCHED);

  auto dynamic = reinterpret_cast<uintptr_t>(dynamic_shared);
  size_t static_bytes = shared_end - shared_first - MAX_SHARED;
  if (static_bytes > MAX_STATIC_SHARED || static_bytes + launch->shared_bytes > MAX_SHARED)
    fail(FAULT, 0, "%zu static and %zu dynamic bytes of shared memory; a GPU has %zu static and %zu in all",
         static_bytes, launch->shared_bytes, MAX_STATIC_SHARED, MAX_SHARED);
  add_region(shared_first, dynamic, SHARED);
  add_region(dynamic, dynamic + launch->shared_bytes, SHARED);
  add_region(dynamic + MAX_SHARED, shared_end, SHARED);
}

void close_memory() {
  for (Region* region = regions; region < regions + region_count; ++region)
    if (region->history) munmap(region->history, HISTORIES * sizeof(History));
  if (access_log) fclose(access_log);
  access_log = nullptr;
  region_count = 0;
  in_atomic = false;
}

void note_new_block() {
  block_started = block_synced = ++now;
  for (Region* region = regions; region < regions + region_count; ++region)
    if (region->space == SHARED)
      memset(reinterpret_cast<void*>(region->first), POISON, region->end - region->first);
}

void note_barrier() { block_synced = ++now; }
void note_warp_meeting(int warp) { warp_synced[warp] = ++now; }
void fence() { fenced = ++now; }

void begin_atomic(const void* address, size_t bytes) {
  on_signal(reinterpret_cast<uintptr_t>(address), bytes, ATOMIC, CALL_SITE);
  in_atomic = true;
}

void end_atomic() { in_atomic = false; }

ACCESS_HOOKS(on_access, on_signal, LOAD, STORE)

}  // namespace emulator
