// The float16 and bfloat16 functions that NVIDIA's headers define for the device only.
#pragma once

#define EMULATOR_HALF_FUNCTION(T, T2, name, of_x) \
  inline T h##name(T value) {                     \
    float x = value;                              \
    return of_x;                                  \
  }                                               \
  inline T2 h2##name(T2 pair) { return T2(h##name(pair.x), h##name(pair.y)); }

// The product is exact in double, so the result is rounded as a fused one.
#define EMULATOR_HALF_FMA(T, T2, suffix, of_x)                               \
  inline T __hfma##suffix(T a, T b, T c) {                                   \
    double x = double(float(a)) * float(b) + float(c);                       \
    return of_x;                                                             \
  }                                                                          \
  inline T2 __hfma2##suffix(T2 a, T2 b, T2 c) {                              \
    return T2(__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)); \
  }

#define EMULATOR_HALF_TO_INTEGER(T, name, To)                            \
  inline To name##_rn(T x) { return emulator::saturate<To>(rintf(x)); }  \
  inline To name##_rd(T x) { return emulator::saturate<To>(floorf(x)); } \
  inline To name##_ru(T x) { return emulator::saturate<To>(ceilf(x)); }

#define EMULATOR_HALF_MATH(T, T2, name)                      \
  EMULATOR_HALF_FUNCTION(T, T2, exp, expf(x))                \
  EMULATOR_HALF_FUNCTION(T, T2, exp2, exp2f(x))              \
  EMULATOR_HALF_FUNCTION(T, T2, exp10, exp10f(x))            \
  EMULATOR_HALF_FUNCTION(T, T2, log, logf(x))                \
  EMULATOR_HALF_FUNCTION(T, T2, log2, log2f(x))              \
  EMULATOR_HALF_FUNCTION(T, T2, log10, log10f(x))            \
  EMULATOR_HALF_FUNCTION(T, T2, sin, sinf(x))                \
  EMULATOR_HALF_FUNCTION(T, T2, cos, cosf(x))                \
  EMULATOR_HALF_FUNCTION(T, T2, tanh, tanhf(x))              \
  EMULATOR_HALF_FUNCTION(T, T2, sqrt, sqrtf(x))              \
  EMULATOR_HALF_FUNCTION(T, T2, rsqrt, rsqrtf(x))            \
  EMULATOR_HALF_FUNCTION(T, T2, rcp, 1 / x)                  \
  EMULATOR_HALF_FUNCTION(T, T2, floor, floorf(x))            \
  EMULATOR_HALF_FUNCTION(T, T2, ceil, ceilf(x))              \
  EMULATOR_HALF_FUNCTION(T, T2, trunc, truncf(x))            \
  EMULATOR_HALF_FUNCTION(T, T2, rint, rintf(x))              \
  EMULATOR_HALF_FMA(T, T2, , x)                              \
  EMULATOR_HALF_FMA(T, T2, _sat, fmin(fmax(x, 0.0), 1.0))    \
  EMULATOR_HALF_FMA(T, T2, _relu, x <= 0 ? 0.0 : x)          \
  EMULATOR_HALF_TO_INTEGER(T, name##2short, short)           \
  EMULATOR_HALF_TO_INTEGER(T, name##2ushort, unsigned short) \
  EMULATOR_HALF_TO_INTEGER(T, name##2int, int)               \
  EMULATOR_HALF_TO_INTEGER(T, name##2uint, unsigned)         \
  EMULATOR_HALF_TO_INTEGER(T, name##2ll, long long)          \
  EMULATOR_HALF_TO_INTEGER(T, name##2ull, unsigned long long)

EMULATOR_HALF_MATH(__half, __half2, __half)
EMULATOR_HALF_MATH(__nv_bfloat16, __nv_bfloat162, __bfloat16)

// Two roundings in one direction are one rounding.
#define EMULATOR_TO_BFLOAT16(word, From, via, mode)          \
  inline __nv_bfloat16 __##word##2bfloat16##mode(From x) {   \
    return __float2bfloat16##mode(__##via##2float##mode(x)); \
  }
#define EMULATOR_INTEGERS_TO_BFLOAT16(mode)               \
  EMULATOR_TO_BFLOAT16(short, short, int, mode)           \
  EMULATOR_TO_BFLOAT16(ushort, unsigned short, int, mode) \
  EMULATOR_TO_BFLOAT16(int, int, int, mode)               \
  EMULATOR_TO_BFLOAT16(uint, unsigned, uint, mode)        \
  EMULATOR_TO_BFLOAT16(ll, long long, ll, mode)           \
  EMULATOR_TO_BFLOAT16(ull, unsigned long long, ull, mode)
EMULATOR_INTEGERS_TO_BFLOAT16(_rz)
EMULATOR_INTEGERS_TO_BFLOAT16(_rd)
EMULATOR_INTEGERS_TO_BFLOAT16(_ru)
