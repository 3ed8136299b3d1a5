// What a widened kernel asks of its runtime (memory.cpp and rounding.cpp).
#pragma once

#include "../../native/runtime.h"

namespace unrounded {

// What some memory holds: floats of one nominal format, or nothing that was widened, or some of each.
// unrounded.py mirrors it.
enum Content { PLAIN, FLOAT, HALF, BFLOAT, MIXED, UNTYPED };

// Widened bytes for each nominal one. For MIXED it is an upper bound.
constexpr int growth(Content content) { return content == PLAIN ? 1 : content == FLOAT ? 2 : 4; }

struct Format {
  int fraction_bits, least_exponent;
  double largest;
};
constexpr Format FORMATS[] = {{}, {23, -126, 0x1.fffffep127}, {10, -14, 65504}, {7, -126, 0x1.fep127}};

enum SiteFlag : uint8_t { ROUNDS = 1, WOULD_ROUND = 2 };

// Filled by unrounded.py, which mirrors it.
struct Launch : emulator::Launch {
  const Content* contents;  // one for each extent
  uint8_t* sites;           // flags, by return address relative to the kernel's library
  size_t site_count;
  double steps;
  uint64_t key;
};

// Every result passes through here. A format of PLAIN is a real double.
extern "C" double emulator_step(double value, Content format, bool moves);

void* dynamic_shared(Content content);
// Returns where the same nominal address lies when it is seen as other content, or refuses.
void* view(const volatile void* address, Content from, Content to);

}  // namespace unrounded
