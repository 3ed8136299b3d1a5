// The memory of a widened kernel: addresses are checked, and races are not.
// Dynamic shared memory has one arena for each content, so that a kernel can carve it up by nominal bytes.
#include <string.h>

#include "../../native/internal.h"
#include "runtime.h"

using namespace emulator;

namespace unrounded {
namespace {

constexpr size_t MARGIN = 64 * 1024, ARENA_BYTES = 4 * MAX_SHARED + 2 * MARGIN;
constexpr char OTHER_TYPE[] = "floats are reached through a pointer to another type";

alignas(4096) char arenas[MIXED + 1][ARENA_BYTES];
uint8_t written_as[MAX_SHARED];  // the Content of each nominal byte, or POISON
uintptr_t unused_shared;         // where the ordinary emulator has its dynamic shared memory

const Launch& current() { return *static_cast<Launch*>(launch); }

bool holds(uintptr_t first, uintptr_t end, uintptr_t address, size_t bytes) {
  return address >= first && address <= end && bytes <= end - address;
}

struct Place {
  Content arena;  // UNTYPED outside them all
  ptrdiff_t offset;
};

Place place_of(uintptr_t address) {
  uintptr_t distance = address - reinterpret_cast<uintptr_t>(arenas);
  if (distance >= sizeof arenas) return {UNTYPED, 0};
  return {Content(distance / ARENA_BYTES), ptrdiff_t(distance % ARENA_BYTES - MARGIN)};
}

void check_dynamic_shared(Place place, size_t bytes, bool is_write, uintptr_t site) {
  size_t scale = growth(place.arena);
  if (!holds(0, launch->shared_bytes * scale, place.offset, bytes))
    fail(OUT_OF_BOUNDS, site, "%s outside the block's shared memory", is_write ? "store" : "load");
  if (place.arena == MIXED) return;
  for (size_t i = place.offset / scale; i < (place.offset + bytes) / scale; ++i) {
    if (is_write) written_as[i] = place.arena;
    else if (written_as[i] != place.arena && written_as[i] != POISON) fail(UNSUPPORTED, site, OTHER_TYPE);
  }
}

// Returns whether other threads can see the address.
inline bool check(uintptr_t address, size_t bytes, bool is_write, uintptr_t site) {
  auto arguments = reinterpret_cast<uintptr_t>(launch->arguments);
  if (address - reinterpret_cast<uintptr_t>(stacks) < MAX_THREADS * STACK_BYTES) return false;
  if (holds(arguments, arguments + launch->argument_bytes, address, bytes)) return false;
  if (holds(shared_first, shared_end, address, bytes) && address - unused_shared >= MAX_SHARED) return true;
  for (size_t i = 0; i < launch->extent_count; ++i) {
    if (!holds(launch->extents[i].first, launch->extents[i].end, address, bytes)) continue;
    if (bytes % 8 && current().contents[i] != PLAIN) fail(UNSUPPORTED, site, OTHER_TYPE);
    return true;
  }
  if (holds(library_base, library_end, address, bytes)) return true;
  Place place = place_of(address);
  if (place.arena == UNTYPED)
    fail(OUT_OF_BOUNDS, site, "%s outside every tensor and shared array", is_write ? "store" : "load");
  check_dynamic_shared(place, bytes, is_write, site);
  return true;
}

void on_signal(uintptr_t address, size_t bytes, bool is_write, uintptr_t site) {
  if (check(address, bytes, is_write, site)) yield(site);
}

void poison(uintptr_t first, uintptr_t end) { memset(reinterpret_cast<void*>(first), POISON, end - first); }

}  // namespace

void* dynamic_shared(Content content) { return arenas[content] + MARGIN; }

void* view(const volatile void* pointer, Content from, Content to) {
  auto address = reinterpret_cast<uintptr_t>(pointer);
  if (!address) return nullptr;
  Place place = place_of(address);
  bool has_nominal_offset = !place.offset || (place.arena != MIXED && to != MIXED);
  if (place.arena != UNTYPED && has_nominal_offset)
    return static_cast<char*>(dynamic_shared(to)) + place.offset / growth(place.arena) * growth(to);
  if (!launch) return nullptr;  // a global is being initialised, so its first use will stop the launch
  if (from != UNTYPED) fail(UNSUPPORTED, CALL_SITE, OTHER_TYPE);
  for (size_t i = 0; i < launch->extent_count; ++i)
    if (holds(launch->extents[i].first, launch->extents[i].end, address, 0) && current().contents[i] == to)
      return const_cast<void*>(pointer);
  fail(UNSUPPORTED, CALL_SITE, "a void* is cast to a type that it is not known to point to");
}

ACCESS_HOOKS(check, on_signal, false, true)

}  // namespace unrounded

namespace emulator {

void open_memory(ThreadBody body, char* dynamic_shared) {
  find_library(body);
  unrounded::unused_shared = reinterpret_cast<uintptr_t>(dynamic_shared);
  if (launch->shared_bytes > MAX_SHARED)
    fail(FAULT, 0, "%zu dynamic bytes of shared memory; a GPU has %zu", launch->shared_bytes, MAX_SHARED);
}

void close_memory() { launch = nullptr; }

void poison_shared_memory() {
  using namespace unrounded;
  poison(shared_first, unused_shared);
  poison(unused_shared + MAX_SHARED, shared_end);
  memset(written_as, POISON, launch->shared_bytes);
  for (Content content = PLAIN; content <= MIXED; content = Content(content + 1))
    memset(dynamic_shared(content), POISON, launch->shared_bytes * growth(content));
}

void begin_atomic(const void* address, size_t bytes) {
  unrounded::on_signal(reinterpret_cast<uintptr_t>(address), bytes, false, CALL_SITE);
}

void end_atomic() {}

}  // namespace emulator
