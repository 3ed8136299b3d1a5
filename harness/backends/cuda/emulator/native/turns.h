// What coverage.h asks of the runtime.
#pragma once

namespace emulator {

enum Turn { ASKED, HELD, ENTERED, REPEATED, KINDS_OF_TURN };  // of a condition, and of a loop's body

void count_turn(Turn kind, int site, const char* file, int line);

}  // namespace emulator
