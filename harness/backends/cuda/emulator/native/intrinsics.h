// CUDA's scalar intrinsics. The fast approximations are computed accurately.
#pragma once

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
#define __powf(x, y) powf(x, y)
#define __sincosf(x, sine, cosine) sincosf(x, sine, cosine)

// Templates, so that they give way where a newer glibc has the function.
template <class = void> float rsqrtf(float x) { return 1 / sqrt(double(x)); }
template <class T> auto rsqrt(T x) { return decltype(sqrt(x))(1 / sqrt(double(x))); }
template <class = void> float sinpif(float x) { return sin(M_PI * remainder(x, 2.0)); }
template <class = void> float cospif(float x) { return cos(M_PI * remainder(x, 2.0)); }
inline double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
inline float normcdff(float x) { return normcdf(x); }
inline float fdividef(float x, float y) { return x / y; }
inline float __fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

#define EMULATOR_ROUNDED_ARITHMETIC(T, prefix)        \
  inline T prefix##add_rn(T x, T y) { return x + y; } \
  inline T prefix##sub_rn(T x, T y) { return x - y; } \
  inline T prefix##mul_rn(T x, T y) { return x * y; } \
  inline T prefix##div_rn(T x, T y) { return x / y; } \
  inline T prefix##rcp_rn(T x) { return 1 / x; }      \
  inline T prefix##sqrt_rn(T x) { return sqrt(x); }
EMULATOR_ROUNDED_ARITHMETIC(float, __f)
EMULATOR_ROUNDED_ARITHMETIC(double, __d)
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

namespace emulator {

template <class A, class B>
using Promoted = std::enable_if_t<std::is_convertible_v<A, int> && std::is_scalar_v<A> && std::is_scalar_v<B>,
                                  decltype(A() + B())>;

template <class Integer> Integer saturate(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (isnan(whole)) return 0;
  return whole <= Limits::min()           ? Limits::min()
         : whole >= double(Limits::max()) ? Limits::max()
                                          : Integer(whole);
}

}  // namespace emulator

// As on a GPU, these drop a NaN. Taking `...` lets a user's own templates of the same name win.
template <class A, class B, class... None> emulator::Promoted<A, B> min(A a, B b, None...) {
  return b < a || a != a ? b : a;
}
template <class A, class B, class... None> emulator::Promoted<A, B> max(A a, B b, None...) {
  return b > a || a != a ? b : a;
}

#define EMULATOR_TO_INTEGER(name, From, To)                                \
  inline To name##_rn(From x) { return emulator::saturate<To>(rint(x)); }  \
  inline To name##_rz(From x) { return emulator::saturate<To>(trunc(x)); } \
  inline To name##_rd(From x) { return emulator::saturate<To>(floor(x)); } \
  inline To name##_ru(From x) { return emulator::saturate<To>(ceil(x)); }
EMULATOR_TO_INTEGER(__float2int, float, int)
EMULATOR_TO_INTEGER(__float2uint, float, unsigned)
EMULATOR_TO_INTEGER(__float2ll, float, long long)
EMULATOR_TO_INTEGER(__double2int, double, int)
EMULATOR_TO_INTEGER(__double2ll, double, long long)
inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline float __ll2float_rn(long long x) { return x; }
inline float __double2float_rn(double x) { return x; }

#define EMULATOR_BIT_CAST(name, From, To) \
  inline To name(From x) { return __builtin_bit_cast(To, x); }
EMULATOR_BIT_CAST(__float_as_int, float, int)
EMULATOR_BIT_CAST(__float_as_uint, float, unsigned)
EMULATOR_BIT_CAST(__int_as_float, int, float)
EMULATOR_BIT_CAST(__uint_as_float, unsigned, float)
EMULATOR_BIT_CAST(__double_as_longlong, double, long long)
EMULATOR_BIT_CAST(__longlong_as_double, long long, double)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __mulhi(int x, int y) { return int64_t(x) * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return uint64_t(x) * y >> 32; }

inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  uint64_t bytes = uint64_t(y) << 32 | x;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return picked;
}

inline int __dp4a(int x, int y, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(x >> shift) * int8_t(y >> shift);
  return sum;
}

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
