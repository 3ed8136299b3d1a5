// Counts the turns of a launch's conditions and loops, until coverage.py takes them.
#include "turns.h"

#include <stdint.h>

namespace emulator {

// coverage.py mirrors it.
struct Turns {
  const char* file;
  int line;
  uint64_t counts[KINDS_OF_TURN];
};

constexpr int MAX_SITES = 1 << 16;
static Turns sites[MAX_SITES];
static int touched[MAX_SITES], touched_count;

void count_turn(Turn kind, int site, const char* file, int line) {
  Turns& turns = sites[site % MAX_SITES];
  if (!turns.file) {
    turns.file = file;
    turns.line = line;
    touched[touched_count++] = site % MAX_SITES;
  }
  ++turns.counts[kind];
}

// Moves one site's counts to `taken`, and returns whether there was one.
extern "C" int emulator_take_turns(Turns* taken) {
  if (!touched_count) return 0;
  Turns& turns = sites[touched[--touched_count]];
  *taken = turns;
  turns = {};
  return 1;
}

}  // namespace emulator
