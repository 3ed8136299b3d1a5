// The float functions and vector types, in double.
#pragma once

namespace unrounded {

inline double saturated(double x) { return fmin(fmax(x, 0.0), 1.0); }

}  // namespace unrounded

// `make` is `result`, or `exact` for a function that never has to round.
#define UNROUNDED_FLOAT_1(name, make, of_x)                    \
  inline unrounded_float unrounded_##name(unrounded_float a) { \
    double x = a;                                              \
    return unrounded::make<unrounded_float>(of_x);             \
  }
#define UNROUNDED_FLOAT_2(name, make, of_x_y)                                     \
  inline unrounded_float unrounded_##name(unrounded_float a, unrounded_float b) { \
    double x = a, y = b;                                                          \
    return unrounded::make<unrounded_float>(of_x_y);                              \
  }

// Both spellings, `expf` and the overload of `exp`, inside and outside std.
#define UNROUNDED_MATH_1(name, make)                                                \
  UNROUNDED_FLOAT_1(name##f, make, name(x))                                         \
  inline unrounded_float name(unrounded_float x) { return unrounded_##name##f(x); } \
  namespace std { using ::name, ::unrounded_##name##f; }
#define UNROUNDED_MATH_2(name, make)                                               \
  UNROUNDED_FLOAT_2(name##f, make, name(x, y))                                     \
  template <class A, class B> unrounded::Promoted<A, B> name(A x, B y) {           \
    return unrounded::make<unrounded::Promoted<A, B>>(name(double(x), double(y))); \
  }                                                                                \
  namespace std { using ::name, ::unrounded_##name##f; }

#define UNROUNDED_INEXACT(name) UNROUNDED_MATH_1(name, result)
UNROUNDED_INEXACT(exp) UNROUNDED_INEXACT(exp2) UNROUNDED_INEXACT(exp10) UNROUNDED_INEXACT(expm1)
UNROUNDED_INEXACT(log) UNROUNDED_INEXACT(log2) UNROUNDED_INEXACT(log10) UNROUNDED_INEXACT(log1p)
UNROUNDED_INEXACT(sin) UNROUNDED_INEXACT(cos) UNROUNDED_INEXACT(tan)
UNROUNDED_INEXACT(asin) UNROUNDED_INEXACT(acos) UNROUNDED_INEXACT(atan)
UNROUNDED_INEXACT(sinh) UNROUNDED_INEXACT(cosh) UNROUNDED_INEXACT(tanh)
UNROUNDED_INEXACT(asinh) UNROUNDED_INEXACT(acosh) UNROUNDED_INEXACT(atanh)
UNROUNDED_INEXACT(sqrt) UNROUNDED_INEXACT(cbrt) UNROUNDED_INEXACT(erf) UNROUNDED_INEXACT(erfc)
UNROUNDED_INEXACT(lgamma) UNROUNDED_INEXACT(tgamma)
UNROUNDED_INEXACT(rsqrt) UNROUNDED_INEXACT(rcbrt) UNROUNDED_INEXACT(normcdf) UNROUNDED_INEXACT(erfinv)
UNROUNDED_INEXACT(sinpi) UNROUNDED_INEXACT(cospi)

#define UNROUNDED_EXACT(name) UNROUNDED_MATH_1(name, exact)
UNROUNDED_EXACT(fabs) UNROUNDED_EXACT(floor) UNROUNDED_EXACT(ceil) UNROUNDED_EXACT(trunc)
UNROUNDED_EXACT(rint) UNROUNDED_EXACT(nearbyint) UNROUNDED_EXACT(round) UNROUNDED_EXACT(logb)
inline unrounded_float abs(unrounded_float x) { return fabs(x); }
namespace std { using ::abs; }

UNROUNDED_MATH_2(pow, result) UNROUNDED_MATH_2(atan2, result) UNROUNDED_MATH_2(hypot, result)
UNROUNDED_MATH_2(fdim, result) UNROUNDED_MATH_2(fmod, exact) UNROUNDED_MATH_2(remainder, exact)
UNROUNDED_MATH_2(fmin, exact) UNROUNDED_MATH_2(fmax, exact) UNROUNDED_MATH_2(copysign, exact)

UNROUNDED_FLOAT_2(fdividef, result, x / y)
UNROUNDED_FLOAT_2(__fdividef, result, x / y)
UNROUNDED_FLOAT_2(__fadd_rn, result, x + y)
UNROUNDED_FLOAT_2(__fsub_rn, result, x - y)
UNROUNDED_FLOAT_2(__fmul_rn, result, x * y)
UNROUNDED_FLOAT_2(__fdiv_rn, result, x / y)
UNROUNDED_FLOAT_1(__frcp_rn, result, 1 / x)
UNROUNDED_FLOAT_1(__fsqrt_rn, result, sqrt(x))
UNROUNDED_FLOAT_1(__frsqrt_rn, result, 1 / sqrt(x))
UNROUNDED_FLOAT_1(__saturatef, exact, unrounded::saturated(x))

inline unrounded_float unrounded_fmaf(unrounded_float x, unrounded_float y, unrounded_float z) {
  return unrounded::result<unrounded_float>(fma(x.value, y.value, z.value));
}
inline unrounded_float unrounded___fmaf_rn(unrounded_float x, unrounded_float y, unrounded_float z) {
  return unrounded_fmaf(x, y, z);
}
inline unrounded_float fma(unrounded_float x, unrounded_float y, unrounded_float z) {
  return unrounded_fmaf(x, y, z);
}
inline void unrounded_sincosf(unrounded_float x, unrounded_float* sine, unrounded_float* cosine) {
  *sine = sin(x), *cosine = cos(x);
}
inline unrounded_float unrounded_ldexpf(unrounded_float x, int by) { return ldexp(x.value, by); }
inline unrounded_float unrounded_scalbnf(unrounded_float x, int by) { return ldexp(x.value, by); }
inline unrounded_float unrounded_frexpf(unrounded_float x, int* exponent) { return frexp(x.value, exponent); }
namespace std { using ::fma, ::unrounded_fmaf, ::unrounded_ldexpf, ::unrounded_frexpf; }

// The emulator's own min and max serve two floats.
#define UNROUNDED_MIXED_EXTREME(name)                                                                  \
  template <class T, unrounded::If<unrounded::IS_BUILT_IN<T>> = 0> auto name(unrounded_float a, T b) { \
    return f##name(a, b);                                                                              \
  }                                                                                                    \
  template <class T, unrounded::If<unrounded::IS_BUILT_IN<T>> = 0> auto name(T a, unrounded_float b) { \
    return f##name(a, b);                                                                              \
  }
UNROUNDED_MIXED_EXTREME(min)
UNROUNDED_MIXED_EXTREME(max)

// Rounding to an integer or to fp8 is the op, and starts from the unrounded value.
#define UNROUNDED_TO_INTEGER(name, To)                                                   \
  inline To unrounded_##name##_rn(double x) { return emulator::saturate<To>(rint(x)); }  \
  inline To unrounded_##name##_rz(double x) { return emulator::saturate<To>(trunc(x)); } \
  inline To unrounded_##name##_rd(double x) { return emulator::saturate<To>(floor(x)); } \
  inline To unrounded_##name##_ru(double x) { return emulator::saturate<To>(ceil(x)); }
UNROUNDED_TO_INTEGER(__float2int, int)
UNROUNDED_TO_INTEGER(__float2uint, unsigned)
UNROUNDED_TO_INTEGER(__float2ll, long long)
UNROUNDED_TO_INTEGER(__float2ull, unsigned long long)
inline long unrounded_lrintf(double x) { return lrint(x); }
inline long unrounded_lroundf(double x) { return lround(x); }
inline long long unrounded_llrintf(double x) { return llrint(x); }
inline long long unrounded_llroundf(double x) { return llround(x); }
inline int unrounded_ilogbf(double x) { return ilogb(x); }
constexpr auto unrounded___nv_cvt_float_to_fp8 = __nv_cvt_double_to_fp8;
constexpr auto unrounded___nv_cvt_float2_to_fp8x2 = __nv_cvt_double2_to_fp8x2;

inline unrounded_float unrounded___int2float_rn(int x) { return x; }
inline unrounded_float unrounded___uint2float_rn(unsigned x) { return x; }
inline unrounded_float unrounded___ll2float_rn(long long x) { return x; }
inline unrounded_float unrounded___double2float_rn(double x) { return x; }

// What INFINITY, HUGE_VALF and NAN expand to.
constexpr unrounded_float unrounded___builtin_inff() { return {unrounded::Exactly(), __builtin_inf()}; }
constexpr unrounded_float unrounded___builtin_huge_valf() { return unrounded___builtin_inff(); }
constexpr unrounded_float unrounded___builtin_nanf(const char*) {
  return {unrounded::Exactly(), __builtin_nan("")};
}

// Bits name one float exactly, but an unrounded value has no bits.
inline unrounded_float unrounded___uint_as_float(unsigned bits) {
  return {unrounded::Exactly(), __uint_as_float(bits)};
}
inline unrounded_float unrounded___int_as_float(int bits) { return unrounded___uint_as_float(bits); }
#define UNROUNDED_READS_BITS(name, To)                                     \
  template <class... Any> To unrounded_##name(Any...) {                    \
    return unrounded::refuse<To>(#name " depends on the bits of a float"); \
  }
UNROUNDED_READS_BITS(__float_as_int, int)
UNROUNDED_READS_BITS(__float_as_uint, unsigned)
UNROUNDED_READS_BITS(nextafterf, unrounded_float)
UNROUNDED_READS_BITS(nextafter, double)
namespace std { using ::unrounded_nextafter, ::unrounded_nextafterf; }

// The conversions let fp8's vector types take these.
struct unrounded_float1 {
  unrounded_float x;
};
struct unrounded_float2 {
  unrounded_float x, y;
  operator double2() const { return {x, y}; }
};
struct unrounded_float3 {
  unrounded_float x, y, z;
};
struct unrounded_float4 {
  unrounded_float x, y, z, w;
  operator double4() const { return {x, y, z, w}; }
};
constexpr unrounded_float1 unrounded_make_float1(unrounded_float x) { return {x}; }
constexpr unrounded_float2 unrounded_make_float2(unrounded_float x, unrounded_float y) { return {x, y}; }
constexpr unrounded_float3 unrounded_make_float3(unrounded_float x, unrounded_float y, unrounded_float z) {
  return {x, y, z};
}
constexpr unrounded_float4 unrounded_make_float4(unrounded_float x, unrounded_float y, unrounded_float z,
                                                 unrounded_float w) {
  return {x, y, z, w};
}
