// Makes each `if` and `for` of a kernel count its turns. Every wrapper has its own `else`, so that the
// user's `else`, `break` and declarations mean what they did. `if constexpr` is no call of the macro.
#pragma once

#include "turns.h"

namespace emulator {

__attribute__((always_inline)) constexpr void turn(Turn kind, int site, const char* file, int line) {
  if (!__builtin_is_constant_evaluated()) count_turn(kind, site, file, line);
}

}  // namespace emulator

#define EMULATOR_AFTER(...) if constexpr (__VA_ARGS__; false) {} else
#define EMULATOR_TURN(kind, site) EMULATOR_AFTER(emulator::turn(kind, site, __FILE__, __LINE__))
#define EMULATOR_IF(site, ...) \
  EMULATOR_TURN(emulator::ASKED, site) if (__VA_ARGS__) EMULATOR_TURN(emulator::HELD, site)
#define EMULATOR_FOR(site, ...)                          \
  EMULATOR_AFTER(bool emulator_again = false)            \
  for (__VA_ARGS__)                                      \
  EMULATOR_TURN(emulator_again ? emulator::REPEATED : emulator::ENTERED, site) EMULATOR_AFTER(emulator_again = true)

#define if(...) EMULATOR_IF(__COUNTER__, __VA_ARGS__)
#define for(...) EMULATOR_FOR(__COUNTER__, __VA_ARGS__)
