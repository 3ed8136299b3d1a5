// Keeps who last wrote and read each element, and notes the accesses that nothing puts in order.
// A value read in a race is poisoned, so it spoils the result exactly when it is used. Between blocks, a store
// that races is only noted: running the grid backwards shows whether it matters.
#include <string.h>
#include <sys/mman.h>

#include <algorithm>

#include "internal.h"

namespace emulator {

struct Access {
  uint32_t time;  // 0: never
  uint32_t site;
  uint16_t thread;
};

struct History {
  uint32_t lap;  // tells apart the elements that share this History
  Access write, read;
  uint32_t overtaken;  // shared memory: the site of a read that the write may have come before
  char initial[8];     // global memory: what the element held at the launch
};

namespace {

constexpr size_t MAX_HISTORIES = 1 << 22;  // for each region; in a larger one, far elements evict each other
constexpr int MAX_CONTESTS = 1 << 16;      // for each block

// A logical clock that ticks at every synchronisation.
uint32_t now, block_started, block_synced, block_fenced, grid_fenced;
uint32_t warp_met[MAX_THREADS / WARP_SIZE], warp_synced[MAX_THREADS / WARP_SIZE];
uint32_t lane_synced[MAX_THREADS][WARP_SIZE];  // by masks of less than a warp
bool has_listened;  // a fence orders nothing for a block that has made no atomic or volatile access

// A store over what another block wrote or read. Its value is not known until it has happened.
struct Contest {
  const char* element;
  size_t bytes;
  char old[8];
  HazardKind kind;
  uint32_t site, other_site;
};
Contest contests[MAX_CONTESTS];
int contest_count;

// Shared memory that was poisoned for a load in a race. After a barrier, loads get what was stored.
struct Spoilt {
  char* element;
  size_t bytes;
  char stored[8];
  const History* history;
  Access write;
};
Spoilt spoilt[MAX_CONTESTS];
int spoilt_count;

enum Order { ORDERED, IN_LOCKSTEP, UNORDERED };

inline Order order_after(const Access& earlier, Space space) {
  if (earlier.time < block_started) {
    bool is_published = has_listened && earlier.time < grid_fenced;
    return earlier.time && space == GLOBAL && !is_published ? UNORDERED : ORDERED;
  }
  if (earlier.thread == running || earlier.time < block_synced) return ORDERED;
  if (has_listened && earlier.time < block_fenced) return ORDERED;
  int warp = running / WARP_SIZE;
  if (earlier.thread / WARP_SIZE != warp || earlier.time >= warp_met[warp]) return UNORDERED;
  uint32_t synced = std::max(warp_synced[warp], lane_synced[running][earlier.thread % WARP_SIZE]);
  return earlier.time < synced ? ORDERED : IN_LOCKSTEP;
}

bool is_another_blocks(const Access& earlier) {
  return earlier.time < block_started && order_after(earlier, GLOBAL) == UNORDERED;
}

size_t history_bytes(const Region& region) {
  return std::min(region.element_at(region.end) + 1, MAX_HISTORIES) * sizeof(History);
}

void map_history(Region& region) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* mapped = mmap(nullptr, history_bytes(region), PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapped == MAP_FAILED) fail(UNSUPPORTED, 0, "no memory for the CUDA emulator to track races");
  madvise(mapped, history_bytes(region), MADV_NOHUGEPAGE);
  region.history = static_cast<History*>(mapped);
}

// Calls `visit` with the history and the address of each element that an access covers.
template <class Visit> void each_element(Region& region, uintptr_t address, size_t bytes, Visit visit) {
  for (size_t i = 0; i < bytes >> region.shift; ++i) {
    size_t element = region.element_at(address) + i;
    History& history = region.history[element % MAX_HISTORIES];
    if (history.lap != element / MAX_HISTORIES) history = {uint32_t(element / MAX_HISTORIES)};
    visit(history, reinterpret_cast<char*>(address) + (i << region.shift));
  }
}

size_t compared_bytes(const Region& region) { return std::min(1 << region.shift, 8); }

Access access_at(uintptr_t site) { return {now, uint32_t(site - library_base), uint16_t(running)}; }

void contest(const char* element, size_t bytes, HazardKind kind, uint32_t site, uint32_t other_site) {
  if (launch->hazards[kind].site || contest_count == MAX_CONTESTS) return;
  Contest& added = contests[contest_count++] = {element, bytes, {}, kind, site, other_site};
  memcpy(added.old, element, bytes);
}

void keep_stored(char* element, size_t bytes, const History& history) {
  bool is_poisoned = std::all_of(element, element + bytes, [](char byte) { return byte == char(POISON); });
  if (is_poisoned || bytes > sizeof Spoilt::stored || spoilt_count == MAX_CONTESTS) return;
  Spoilt& added = spoilt[spoilt_count++] = {element, bytes, {}, &history, history.write};
  memcpy(added.stored, element, bytes);
}

}  // namespace

void note_hazard(HazardKind kind, size_t site, size_t other_site) {
  if (!launch->hazards[kind].site) launch->hazards[kind] = {site, other_site};
}

void note_write(Region& region, uintptr_t address, size_t bytes, uintptr_t site) {
  if (!region.history) map_history(region);
  Access write = access_at(site);
  each_element(region, address, bytes, [&](History& history, char* element) {
    size_t size = compared_bytes(region);
    // The earlier read cannot be spoilt any more, so the value that overtook it is.
    if (region.space == SHARED)
      history.overtaken = order_after(history.read, SHARED) == UNORDERED ? history.read.site : 0;
    else if (is_another_blocks(history.write))
      contest(element, size, STORE_OVER_STORE, write.site, history.write.site);
    else if (is_another_blocks(history.read))
      contest(element, size, STORE_OVER_LOAD, write.site, history.read.site);
    if (region.space == GLOBAL) {
      if (!history.write.time) memcpy(history.initial, element, size);
      history.read = {};
    }
    history.write = write;
  });
}

// Reads count from a region's first write on, so those of an input cost nothing.
void note_read(Region& region, uintptr_t address, size_t bytes, uintptr_t site) {
  if (!region.history) return;
  Access read = access_at(site);
  each_element(region, address, bytes, [&](History& history, char* element) {
    Order order = order_after(history.write, region.space);
    if (order != ORDERED && region.space == GLOBAL && !memcmp(history.initial, element, compared_bytes(region)))
      order = ORDERED;  // the write changed nothing
    bool was_overtaken = history.overtaken && history.write.time >= block_started;
    if (was_overtaken) note_hazard(STORE_OVER_SHARED_LOAD, history.write.site, history.overtaken);
    else if (order == IN_LOCKSTEP) note_hazard(LOAD_IN_LOCKSTEP, read.site, history.write.site);
    else if (order == UNORDERED)
      note_hazard(history.write.time < block_started ? LOAD_ACROSS_BLOCKS : LOAD_ACROSS_THREADS, read.site,
                  history.write.site);
    if (order == UNORDERED && region.space == SHARED) keep_stored(element, size_t(1) << region.shift, history);
    if (was_overtaken || order == UNORDERED) memset(element, POISON, size_t(1) << region.shift);
    if (order_after(history.read, region.space) != UNORDERED) history.read = read;
  });
}

void note_signal(Region& region, uintptr_t address, size_t bytes, bool is_atomic, uintptr_t site) {
  if (is_atomic && region.history && region.space == GLOBAL)
    each_element(region, address, bytes, [&](History& history, char* element) {
      if (is_another_blocks(history.write))
        contest(element, compared_bytes(region), ATOMIC_OVER_STORE, site - library_base, history.write.site);
    });
  has_listened = true;
}

void forget_history(Region& region) {
  if (region.history) munmap(region.history, history_bytes(region));
}

void note_new_grid() {
  now = block_fenced = grid_fenced = contest_count = 0;
  memset(warp_met, 0, sizeof warp_met);
  memset(warp_synced, 0, sizeof warp_synced);
  memset(lane_synced, 0, sizeof lane_synced);
}

void note_block_start() {
  block_started = block_synced = ++now;
  has_listened = false;
  spoilt_count = 0;
}

void note_block_end() {
  for (const Contest* each = contests; each < contests + contest_count; ++each)
    if (memcmp(each->old, each->element, each->bytes)) note_hazard(each->kind, each->site, each->other_site);
  contest_count = 0;
}

void note_barrier() {
  block_synced = ++now;
  for (const Spoilt* each = spoilt; each < spoilt + spoilt_count; ++each) {
    const Access& write = each->history->write;
    if (write.time == each->write.time && write.thread == each->write.thread)
      memcpy(each->element, each->stored, each->bytes);
  }
  spoilt_count = 0;
}

void note_warp_meeting(int warp) { warp_met[warp] = ++now; }

void note_warp_sync(int warp, unsigned mask) {
  if (mask == ~0u) {
    warp_synced[warp] = now;
    return;
  }
  // Each lane comes to know all that any of the others knew.
  auto* lanes = lane_synced + warp * WARP_SIZE;
  uint32_t known[WARP_SIZE] = {};
  for (int i = 0; i < WARP_SIZE; ++i)
    for (int j = 0; mask >> i & 1 && j < WARP_SIZE; ++j)
      known[j] = mask >> j & 1 ? now : std::max(known[j], lanes[i][j]);
  for (int i = 0; i < WARP_SIZE; ++i)
    if (mask >> i & 1) memcpy(lanes[i], known, sizeof known);
}

void fence(bool reaches_other_blocks) {
  block_fenced = ++now;
  if (reaches_other_blocks) grid_fenced = now;
}

}  // namespace emulator
