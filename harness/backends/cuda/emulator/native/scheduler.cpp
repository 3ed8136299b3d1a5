// Runs the blocks one after another, each thread as a fiber that gives way when it has to wait.
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>

#include "internal.h"

Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

Launch* launch;
int running;
char* stacks;

namespace {

constexpr int PASSES_PER_TURN = 256;     // then a warp that spins lets the others run
constexpr long MAX_YIELDS = 30'000'000;  // a block that spins this long waits for one that has not started
constexpr long MAX_YIELDS_BACKWARDS = 2'000'000;  // there it costs only an extra run to give up too soon

enum State { READY, AT_BARRIER, AT_MEETING, CONVERGING, EXITED };

using Context = void* [5];

struct Thread {
  Context context;
  bool has_fiber;
  Index index;
  State state;
  uintptr_t site;
  unsigned mask;  // the lanes it waits for; once released, those that came
  uint64_t value, shared_value;
  int barrier_call;
  bool orders_memory;  // its meeting is a __syncwarp
};

Thread threads[MAX_THREADS];
int thread_count;
ThreadBody thread_body;
Context scheduler, launcher;
Outcome outcome;
Tally tally;
long yields;

// ucontext makes a system call at every switch, so it only gives each fiber its stack.
[[noreturn]] __attribute__((noipa)) void jump(Context to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void switch_context(Context from, Context to) {
  if (!__builtin_setjmp(from)) jump(to);
}

Thread& wait(State state, uintptr_t site) {
  Thread& self = threads[running];
  self.state = state;
  self.site = site;
  switch_context(self.context, scheduler);
  return self;
}

void fiber_main() {
  for (;;) {
    thread_body(launch->arguments);
    wait(EXITED, 0);
  }
}

__attribute__((noipa)) void start_fiber() {
  static ucontext_t fresh;
  getcontext(&fresh);
  fresh.uc_stack.ss_sp = stacks + running * STACK_BYTES;
  fresh.uc_stack.ss_size = STACK_BYTES - running % 64 * 320;  // staggered, to spread them over the cache
  makecontext(&fresh, fiber_main, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&fresh);
}

void select(int thread) {
  running = thread;
  threadIdx = threads[thread].index;
}

void resume(int thread) {
  select(thread);
  if (threads[thread].has_fiber) return switch_context(scheduler, threads[thread].context);
  threads[thread].has_fiber = true;
  start_fiber();
}

// Releases the lanes that wait together with `leader`, if none is still to come.
void release_group(int warp, int lane_count, const Thread leader) {
  Thread* lanes = threads + warp * WARP_SIZE;
  unsigned present = 0;
  for (int i = 0; i < lane_count; ++i) {
    bool same_call = leader.state == CONVERGING ? lanes[i].site == leader.site : lanes[i].mask == leader.mask;
    if (lanes[i].state == leader.state && same_call) present |= 1u << i;
    else if (leader.state == AT_MEETING && leader.mask >> i & 1 && lanes[i].state != EXITED) return;
  }
  for (int i = 0; i < lane_count; ++i) {
    if (!(present >> i & 1)) continue;
    lanes[i].state = READY;
    lanes[i].mask = present;
    lanes[i].shared_value = lanes[i].value;
  }
  note_warp_meeting(warp);
  if (leader.state == AT_MEETING && leader.orders_memory) note_warp_sync(warp, leader.mask);
}

// A GPU brings the sides of a branch together again, so the lanes that are least far on go first.
void release_hindmost(int warp, int lane_count) {
  const Thread *lanes = threads + warp * WARP_SIZE, *hindmost = nullptr;
  for (const Thread* each = lanes; each < lanes + lane_count; ++each)
    if (each->state == CONVERGING && (!hindmost || each->site < hindmost->site)) hindmost = each;
  if (hindmost) release_group(warp, lane_count, *hindmost);
}

// Each pass takes every lane to its next wait, which keeps volatile accesses in lockstep.
// Returns whether any lane can still run.
bool run_warp(int warp) {
  int first = warp * WARP_SIZE;
  int end = first + WARP_SIZE < thread_count ? first + WARP_SIZE : thread_count;
  auto any_ready = [=] {
    return std::any_of(threads + first, threads + end, [](const Thread& each) { return each.state == READY; });
  };
  for (int pass = 1; pass <= PASSES_PER_TURN; ++pass) {
    for (int i = first; i < end; ++i)
      if (threads[i].state == READY) resume(i);
    for (int i = first; i < end; ++i)
      if (threads[i].state == AT_MEETING) release_group(warp, end - first, threads[i]);
    if (!any_ready() || pass == PASSES_PER_TURN) release_hindmost(warp, end - first);
    if (!any_ready()) return false;
  }
  return true;
}

// Called once nothing can run. Returns whether any thread is left.
bool release_barrier() {
  tally = {};
  const Thread* first = nullptr;
  for (int i = 0; i < thread_count; ++i) {
    Thread& thread = threads[i];
    if (thread.state == AT_MEETING) {
      select(i);
      fail(FAULT, thread.site, "deadlock: some lanes of mask 0x%08x never reach this call", thread.mask);
    }
    if (thread.state != AT_BARRIER) continue;
    if (!first) first = &thread;
    if (thread.barrier_call != first->barrier_call)
      note_hazard(DIVERGENT_BARRIER, thread.site - library_base, first->site - library_base);
    thread.state = READY;
    tally.threads += 1;
    tally.agreed += thread.value;
  }
  note_barrier();
  return tally.threads > 0;
}

void run_block() {
  poison_shared_memory();
  note_block_start();
  yields = 0;
  for (int i = 0; i < thread_count; ++i) threads[i].state = READY;
  bool any_ready;
  do {
    any_ready = false;
    for (int warp = 0; warp * WARP_SIZE < thread_count; ++warp) any_ready |= run_warp(warp);
  } while (any_ready || release_barrier());
  note_block_end();
}

__attribute__((noipa)) void run_grid(char* dynamic_shared) {
  if (!stacks) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    void* mapped = mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (mapped == MAP_FAILED) fail(UNSUPPORTED, 0, "no memory for the CUDA emulator's stacks");
    madvise(mapped, MAX_THREADS * STACK_BYTES, MADV_NOHUGEPAGE);
    stacks = static_cast<char*>(mapped);
  }
  open_memory(thread_body, dynamic_shared);
  note_new_grid();
  uint64_t plane = uint64_t(gridDim.x) * gridDim.y, count = plane * gridDim.z;
  for (uint64_t turn = 0; turn < count; ++turn) {
    uint64_t block = launch->runs_backwards ? count - 1 - turn : turn;
    blockIdx = {unsigned(block % gridDim.x), unsigned(block % plane / gridDim.x), unsigned(block / plane)};
    run_block();
  }
}

}  // namespace

Outcome run(Launch& requested, ThreadBody body, char* dynamic_shared) {
  launch = &requested;
  thread_body = body;
  gridDim = {launch->grid[0], launch->grid[1], launch->grid[2]};
  blockDim = {launch->block[0], launch->block[1], launch->block[2]};
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned i = 0; i < unsigned(thread_count); ++i)
    threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / (blockDim.x * blockDim.y)};
  outcome = FINISHED;
  if (!__builtin_setjmp(launcher)) run_grid(dynamic_shared);
  close_memory();
  return outcome;
}

void fail(Outcome reason, uintptr_t site, const char* format, ...) {
  char what[400];
  va_list values;
  va_start(values, format);
  vsnprintf(what, sizeof what, format, values);
  va_end(values);
  const char* layout = site && reason != UNSUPPORTED ? "%s (block %u,%u,%u, thread %u,%u,%u)" : "%s";
  snprintf(launch->message, sizeof launch->message, layout, what, blockIdx.x, blockIdx.y, blockIdx.z,
           threadIdx.x, threadIdx.y, threadIdx.z);
  launch->fault_site = site ? site - library_base : 0;
  outcome = reason;
  for (Thread& thread : threads) thread.has_fiber = false;  // they are stranded inside the kernel
  jump(launcher);
}

void stop(Outcome reason, const char* message) { fail(reason, CALL_SITE, "%s", message); }

void yield(uintptr_t site) {
  if (++yields > (launch->runs_backwards ? MAX_YIELDS_BACKWARDS : MAX_YIELDS))
    fail(UNSUPPORTED, site, "a block seems to wait for another, and the CUDA emulator runs one at a time");
  wait(READY, site);
}

int lane() { return running % WARP_SIZE; }

Tally barrier(bool predicate, int call) {
  threads[running].barrier_call = call;
  threads[running].value = predicate;
  wait(AT_BARRIER, CALL_SITE);
  return tally;
}

Meeting meet(unsigned mask, uint64_t value, bool orders_memory) {
  if (!(mask >> lane() & 1)) fail(FAULT, CALL_SITE, "lane %d is not in its own mask 0x%08x", lane(), mask);
  threads[running].mask = mask;
  threads[running].value = value;
  threads[running].orders_memory = orders_memory;
  Meeting meeting;
  meeting.lanes = wait(AT_MEETING, CALL_SITE).mask;
  const Thread* lanes = threads + running - lane();
  for (int i = 0; i < WARP_SIZE; ++i)
    meeting.values[i] = meeting.lanes >> i & 1 ? lanes[i].shared_value : ~0ull;
  return meeting;
}

unsigned converged_lanes() { return wait(CONVERGING, CALL_SITE).mask; }

}  // namespace emulator

extern "C" [[noreturn]] void emulator_assert_fail(const char* condition, const char*, unsigned, const char*) {
  emulator::fail(emulator::FAULT, CALL_SITE, "device-side assert failed: %s", condition);
}
