// NVRTC has no C library. This stands in for the parts of it that device code uses.
#pragma once

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef long long intptr_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef unsigned long long uintptr_t;
typedef unsigned short ushort;
typedef unsigned int uint;

#define CHAR_BIT 8
#define INT8_MAX 127
#define INT8_MIN (-128)
#define UINT8_MAX 255
#define INT16_MAX 32767
#define INT16_MIN (-32768)
#define UINT16_MAX 65535
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 4294967295U
#define INT64_MAX 9223372036854775807LL
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 18446744073709551615ULL
#define INT_MAX INT32_MAX
#define INT_MIN INT32_MIN
#define UINT_MAX UINT32_MAX
#define LLONG_MAX INT64_MAX
#define LLONG_MIN INT64_MIN
#define SIZE_MAX UINT64_MAX

#define FLT_EPSILON 0x1p-23f
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define DBL_EPSILON 0x1p-52
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define HUGE_VALF INFINITY
#define NAN __builtin_bit_cast(float, 0x7fffffff)

#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t, ::size_t, ::ptrdiff_t;
using ::abs, ::fabs, ::floor, ::ceil, ::round, ::rint, ::trunc, ::fmod, ::copysign, ::fmin, ::fmax, ::fma;
using ::exp, ::exp2, ::expm1, ::log, ::log2, ::log1p, ::pow, ::sqrt, ::sin, ::cos, ::tan, ::tanh, ::erf;
using ::isnan, ::isinf, ::isfinite, ::min, ::max;
}  // namespace std
