// CUDA's conversions between numbers, in each direction of rounding, and its casts of bits.
#pragma once

#include <fenv.h>

namespace emulator {

// Out of the optimiser's sight, so that the arithmetic stays between the two changes of direction.
template <class R, class... A>
__attribute__((noipa)) R rounding(int direction, R (*operation)(A...), A... args) {
  fesetround(direction);
  R result = operation(args...);
  fesetround(FE_TONEAREST);
  return result;
}

// NaN gives zero, but the top bit alone if either type has 64 bits.
template <class Integer, class From = float> Integer saturate(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (isnan(whole)) return sizeof(Integer) == 8 || sizeof(From) == 8 ? 1ull << (8 * sizeof(Integer) - 1) : 0;
  return whole <= Limits::min()           ? Limits::min()
         : whole >= double(Limits::max()) ? Limits::max()
                                          : Integer(whole);
}

}  // namespace emulator

#define EMULATOR_UNWRAP(...) __VA_ARGS__
#define EMULATOR_DIRECTED(To, name, mode, direction, parameters, arguments)     \
  inline To name##mode parameters {                                             \
    return emulator::rounding(direction, name##_rn, EMULATOR_UNWRAP arguments); \
  }
#define EMULATOR_EACH_ROUNDING(To, name, parameters, arguments, value)   \
  inline To name##_rn parameters { return value; }                       \
  EMULATOR_DIRECTED(To, name, _rz, FE_TOWARDZERO, parameters, arguments) \
  EMULATOR_DIRECTED(To, name, _rd, FE_DOWNWARD, parameters, arguments)   \
  EMULATOR_DIRECTED(To, name, _ru, FE_UPWARD, parameters, arguments)

#define EMULATOR_FLOAT_AND_INTEGER(Float, word, Integer)                                                   \
  inline Integer __##Float##2##word##_rn(Float x) { return emulator::saturate<Integer, Float>(rint(x)); }  \
  inline Integer __##Float##2##word##_rz(Float x) { return emulator::saturate<Integer, Float>(trunc(x)); } \
  inline Integer __##Float##2##word##_rd(Float x) { return emulator::saturate<Integer, Float>(floor(x)); } \
  inline Integer __##Float##2##word##_ru(Float x) { return emulator::saturate<Integer, Float>(ceil(x)); }  \
  EMULATOR_EACH_ROUNDING(Float, __##word##2##Float, (Integer x), (x), x)
#define EMULATOR_INTEGER(word, Integer)            \
  EMULATOR_FLOAT_AND_INTEGER(float, word, Integer) \
  EMULATOR_FLOAT_AND_INTEGER(double, word, Integer)
EMULATOR_INTEGER(int, int)
EMULATOR_INTEGER(uint, unsigned)
EMULATOR_INTEGER(ll, long long)
EMULATOR_INTEGER(ull, unsigned long long)
EMULATOR_EACH_ROUNDING(float, __double2float, (double x), (x), x)

#define EMULATOR_BIT_CAST(name, From, To) \
  inline To name(From x) { return __builtin_bit_cast(To, x); }
EMULATOR_BIT_CAST(__float_as_int, float, int)
EMULATOR_BIT_CAST(__float_as_uint, float, unsigned)
EMULATOR_BIT_CAST(__int_as_float, int, float)
EMULATOR_BIT_CAST(__uint_as_float, unsigned, float)
EMULATOR_BIT_CAST(__double_as_longlong, double, long long)
EMULATOR_BIT_CAST(__longlong_as_double, long long, double)

inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}
