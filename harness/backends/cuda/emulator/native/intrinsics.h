// CUDA's functions of floats, and its loads and stores. The fast approximations are computed accurately.
#pragma once

#include "conversions.h"
#include "integers.h"
#include "x86.h"

// glibc declares these names too, and defines none of them.
#define __expf(x) expf(x)
#define __exp10f(x) exp10f(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __log10f(x) log10f(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define __tanf(x) tanf(x)
#define __tanhf(x) tanhf(x)
#define __powf(x, y) exp2f(float(y) * log2f(x))  // NaN for a negative x
#define __sincosf(x, sine, cosine) sincosf(x, sine, cosine)

namespace emulator::precise {

using Wide = long double;

inline Wide rsqrt(Wide x) { return 1 / sqrtl(x); }
inline Wide rcbrt(Wide x) { return 1 / cbrtl(x); }
inline Wide normcdf(Wide x) { return erfcl(-x * M_SQRT1_2l) / 2; }

// Whole turns are taken off exactly, so that a whole number gives zero.
inline Wide sinpi(Wide x) { return sinl(M_PIl * (x - rintl(x))) * (fmodl(rintl(x), 2) ? -1 : 1); }
inline Wide cospi(Wide x) { return sinpi(0.5 - fabsl(fmodl(x, 2))); }

// Newton's method, from a start that is near in the tails.
inline Wide erfinv(Wide x) {
  Wide size = fabsl(x), root = sqrtl(-log1pl(-size * size));
  for (int step = 0; step < 12 && size < 1; ++step) {
    Wide excess = size < 0.5 ? erfl(root) - size : (1 - size) - erfcl(root);
    root -= excess * expl(root * root) / M_2_SQRTPIl;
  }
  return copysignl(root, x);
}

}  // namespace emulator::precise

// Templates, so that they give way where a newer glibc has the function.
#define EMULATOR_FUNCTION(name)                                                         \
  template <class = void> float name##f(float x) { return emulator::precise::name(x); } \
  template <class T> auto name(T x) { return decltype(sqrt(x))(emulator::precise::name(double(x))); }
EMULATOR_FUNCTION(rsqrt)
EMULATOR_FUNCTION(rcbrt)
EMULATOR_FUNCTION(normcdf)
EMULATOR_FUNCTION(sinpi)
EMULATOR_FUNCTION(cospi)
EMULATOR_FUNCTION(erfinv)

#define EMULATOR_NORMS(T, suffix)                                            \
  inline T rhypot##suffix(T x, T y) { return 1 / hypotl(x, y); }             \
  inline T norm3d##suffix(T x, T y, T z) { return hypotl(hypotl(x, y), z); } \
  inline T rnorm3d##suffix(T x, T y, T z) { return 1 / hypotl(hypotl(x, y), z); }
EMULATOR_NORMS(float, f)
EMULATOR_NORMS(double, )

inline float exp10(float x) { return exp10f(x); }
template <class T> auto exp10(T x) -> decltype(x % 1, 1.0) { return exp10(double(x)); }
inline float fdividef(float x, float y) { return x / y; }
// The reciprocal of a divisor above 2^126 is flushed to zero.
inline float __fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }
inline float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }

#define EMULATOR_ARITHMETIC(T, prefix, fused)                       \
  EMULATOR_EACH_ROUNDING(T, prefix##add, (T x, T y), (x, y), x + y) \
  EMULATOR_EACH_ROUNDING(T, prefix##sub, (T x, T y), (x, y), x - y) \
  EMULATOR_EACH_ROUNDING(T, prefix##mul, (T x, T y), (x, y), x * y) \
  EMULATOR_EACH_ROUNDING(T, prefix##div, (T x, T y), (x, y), x / y) \
  EMULATOR_EACH_ROUNDING(T, prefix##rcp, (T x), (x), 1 / x)         \
  EMULATOR_EACH_ROUNDING(T, prefix##sqrt, (T x), (x), sqrt(x))      \
  EMULATOR_EACH_ROUNDING(T, fused, (T x, T y, T z), (x, y, z), fma(x, y, z))
EMULATOR_ARITHMETIC(float, __f, __fmaf)
EMULATOR_ARITHMETIC(double, __d, __fma)

namespace emulator {

template <class A, class B>
using Promoted = std::enable_if_t<std::is_convertible_v<A, int> && std::is_scalar_v<A> && std::is_scalar_v<B>,
                                  decltype(A() + B())>;

}  // namespace emulator

// As on a GPU, these drop a NaN and take -0.0 for less than 0.0.
// Taking `...` lets a user's own templates of the same name win.
template <class A, class B, class... None> emulator::Promoted<A, B> min(A a, B b, None...) {
  return b < a || a != a || (a == b && signbit(double(b))) ? b : a;
}
template <class A, class B, class... None> emulator::Promoted<A, B> max(A a, B b, None...) {
  return b > a || a != a || (a == b && signbit(double(a))) ? b : a;
}
// Kept even if unused, for `std::fmax` reaches them through a built-in.
#define EMULATOR_IN_PLACE_OF_LIBM extern "C" __attribute__((used)) inline
EMULATOR_IN_PLACE_OF_LIBM float fminf(float x, float y) noexcept { return min(x, y); }
EMULATOR_IN_PLACE_OF_LIBM float fmaxf(float x, float y) noexcept { return max(x, y); }
EMULATOR_IN_PLACE_OF_LIBM double fmin(double x, double y) noexcept { return min(x, y); }
EMULATOR_IN_PLACE_OF_LIBM double fmax(double x, double y) noexcept { return max(x, y); }

#define EMULATOR_LOAD(name) \
  template <class T> T name(const T* address) { return *address; }
#define EMULATOR_STORE(name) \
  template <class T> void name(T* address, T value) { *address = value; }
EMULATOR_LOAD(__ldg)
EMULATOR_LOAD(__ldca)
EMULATOR_LOAD(__ldcg)
EMULATOR_LOAD(__ldcs)
EMULATOR_LOAD(__ldlu)
EMULATOR_STORE(__stwb)
EMULATOR_STORE(__stcg)
EMULATOR_STORE(__stcs)
EMULATOR_STORE(__stwt)
#define __builtin_assume(condition)
