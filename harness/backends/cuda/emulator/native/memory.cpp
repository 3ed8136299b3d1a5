// Sees every load and store of a kernel, through the hooks that the sanitizer flags insert.
// An access outside known memory stops the launch, and races.cpp hears of the others.
#include <stdio.h>
#include <string.h>

#include "internal.h"

namespace emulator {

namespace {

constexpr int MAX_REGIONS = 1024;

enum Verb { LOAD, STORE, ATOMIC };

Region regions[MAX_REGIONS];
int region_count;
bool in_atomic;
FILE* access_log;

void add_region(uintptr_t first, uintptr_t end, Space space, size_t itemsize = 1) {
  if (first < end) regions[region_count++] = {first, end, space, __builtin_ctzl(itemsize), nullptr};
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
  if (is_write) note_write(*region, address, bytes, site);
  else note_read(*region, address, bytes, site);
}

// Volatile and atomic accesses are how threads talk without a barrier: others run first.
void on_signal(uintptr_t address, size_t bytes, Verb kind, uintptr_t site) {
  Region* region = locate(address, bytes, kind, site);
  if (!region) return;
  yield(site);
  note_signal(*region, address, bytes, kind == ATOMIC, site);
}

}  // namespace

void open_memory(ThreadBody body, char* dynamic_shared) {
  if (launch->access_log) access_log = fopen(launch->access_log, "w");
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
  for (Region* region = regions; region < regions + region_count; ++region) forget_history(*region);
  if (access_log) fclose(access_log);
  access_log = nullptr;
  region_count = 0;
  in_atomic = false;
}

void poison_shared_memory() {
  for (Region* region = regions; region < regions + region_count; ++region)
    if (region->space == SHARED)
      memset(reinterpret_cast<void*>(region->first), POISON, region->end - region->first);
}

void begin_atomic(const void* address, size_t bytes) {
  on_signal(reinterpret_cast<uintptr_t>(address), bytes, ATOMIC, CALL_SITE);
  in_atomic = true;
}

void end_atomic() { in_atomic = false; }

ACCESS_HOOKS(on_access, on_signal, LOAD, STORE)

}  // namespace emulator
