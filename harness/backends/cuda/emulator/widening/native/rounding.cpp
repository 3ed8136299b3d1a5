// Decides, for each result, whether it stays exact, moves a little or is rounded to its nominal format.
#include <math.h>

#include "../../native/internal.h"
#include "runtime.h"

namespace unrounded {
namespace {

uint64_t bits_of(double value) { return __builtin_bit_cast(uint64_t, value); }

double rounded(double value, Format format) {
  double size = fabs(value);
  if (!(size < 2 * format.largest)) return value * INFINITY;
  int exponent = int(bits_of(size) >> 52) - 1023;
  if (exponent < format.least_exponent) exponent = format.least_exponent;
  // Adding this pushes out the bits that the format lacks, to nearest even.
  double shifter = __builtin_bit_cast(double, uint64_t(exponent + 52 - format.fraction_bits + 1023) << 52);
  size = size + shifter - shifter;
  return copysign(size > format.largest ? INFINITY : size, value);
}

uint64_t scrambled(uint64_t bits) {  // SplitMix64
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// The sign is left out of the hash, so that x and -x still cancel.
double moved(double value, double share, uint64_t key) {
  if (!isfinite(value) || value == trunc(value)) return value;
  double offset = (scrambled(bits_of(fabs(value)) ^ scrambled(key)) >> 11) * 0x1p-53 - 0.5;
  return value + value * (share * offset);
}

}  // namespace

double emulator_step(double value, Content format, bool moves) {
  auto* launch = static_cast<Launch*>(emulator::launch);
  if (!launch) return value;  // a global is being initialised, as the library loads
  if (moves && launch->steps) value = moved(value, launch->steps, launch->key);
  size_t site = CALL_SITE - emulator::library_base;
  if (format == PLAIN || site >= launch->site_count) return value;
  uint8_t& flags = launch->sites[site];
  if (flags == WOULD_ROUND) return value;
  double nominal = rounded(value, FORMATS[format]);
  if (nominal != value && !isnan(value)) flags |= WOULD_ROUND;
  return flags & ROUNDS ? nominal : value;
}

}  // namespace unrounded
