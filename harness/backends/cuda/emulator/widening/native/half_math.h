// float16 and bfloat16, their pairs and their functions, in double.
#pragma once

namespace unrounded {

template <Content F> struct Pair {
  Real<F> x, y;

  Pair() = default;
  constexpr Pair(Real<F> low, Real<F> high) : x(low), y(high) {}
};

#define UNROUNDED_PAIR_ARITHMETIC(op)                                                                 \
  template <Content F> Pair<F> operator op(Pair<F> a, Pair<F> b) { return {a.x op b.x, a.y op b.y}; } \
  template <Content F> Pair<F>& operator op##=(Pair<F>& a, Pair<F> b) { return a = a op b; }
UNROUNDED_PAIR_ARITHMETIC(+)
UNROUNDED_PAIR_ARITHMETIC(-)
UNROUNDED_PAIR_ARITHMETIC(*)
UNROUNDED_PAIR_ARITHMETIC(/)
template <Content F> Pair<F> operator-(Pair<F> a) { return {-a.x, -a.y}; }
template <Content F> bool operator==(Pair<F> a, Pair<F> b) { return a.x == b.x && a.y == b.y; }
template <Content F> bool operator!=(Pair<F> a, Pair<F> b) { return a.x != b.x && a.y != b.y; }

}  // namespace unrounded

template <unrounded::Content F> struct signature::Pointee<unrounded::Pair<F>> : signature::Element<double> {};

using unrounded___half = unrounded::Real<unrounded::HALF>;
using unrounded___half2 = unrounded::Pair<unrounded::HALF>;
using unrounded___nv_bfloat16 = unrounded::Real<unrounded::BFLOAT>;
using unrounded___nv_bfloat162 = unrounded::Pair<unrounded::BFLOAT>;
using unrounded_half = unrounded___half;
using unrounded_half2 = unrounded___half2;
using unrounded_nv_half = unrounded___half;
using unrounded_nv_half2 = unrounded___half2;
using unrounded___nv_half = unrounded___half;
using unrounded___nv_half2 = unrounded___half2;
using unrounded_nv_bfloat16 = unrounded___nv_bfloat16;
using unrounded_nv_bfloat162 = unrounded___nv_bfloat162;

// Each defines a function of T and its twin for pairs.
#define UNROUNDED_HALF_1(T, T2, one, two, make, of_x) \
  inline T unrounded_##one(T a) {                     \
    double x = a;                                     \
    return unrounded::make<T>(of_x);                  \
  }                                                   \
  inline T2 unrounded_##two(T2 a) { return {unrounded_##one(a.x), unrounded_##one(a.y)}; }
#define UNROUNDED_HALF_2(T, T2, one, two, make, of_x_y) \
  inline T unrounded_##one(T a, T b) {                  \
    double x = a, y = b;                                \
    return unrounded::make<T>(of_x_y);                  \
  }                                                     \
  inline T2 unrounded_##two(T2 a, T2 b) { return {unrounded_##one(a.x, b.x), unrounded_##one(a.y, b.y)}; }
#define UNROUNDED_HALF_FMA(T, T2, suffix, of_x)                                                \
  inline T unrounded___hfma##suffix(T a, T b, T c) {                                           \
    double x = fma(a.value, b.value, c.value);                                                 \
    return unrounded::result<T>(of_x);                                                         \
  }                                                                                            \
  inline T2 unrounded___hfma2##suffix(T2 a, T2 b, T2 c) {                                      \
    return {unrounded___hfma##suffix(a.x, b.x, c.x), unrounded___hfma##suffix(a.y, b.y, c.y)}; \
  }
#define UNROUNDED_HALF_TEST(T, T2, name, of_x_y)                           \
  inline bool unrounded___h##name(T x, T y) { return of_x_y; }             \
  inline T2 unrounded___h##name##2(T2 a, T2 b) {                           \
    return {unrounded___h##name(a.x, b.x), unrounded___h##name(a.y, b.y)}; \
  }                                                                        \
  inline bool unrounded___hb##name##2(T2 a, T2 b) {                        \
    return unrounded___h##name(a.x, b.x) && unrounded___h##name(a.y, b.y); \
  }

#define UNROUNDED_HALF_FUNCTION(T, T2, name, make) UNROUNDED_HALF_1(T, T2, h##name, h2##name, make, name(x))
#define UNROUNDED_HALF_OPERATION(T, T2, name, op)                          \
  UNROUNDED_HALF_2(T, T2, __h##name, __h##name##2, result, x op y)         \
  UNROUNDED_HALF_2(T, T2, __h##name##_rn, __h##name##2_rn, result, x op y) \
  UNROUNDED_HALF_2(T, T2, __h##name##_sat, __h##name##2_sat, result, unrounded::saturated(x op y))
#define UNROUNDED_HALF_ORDER(T, T2, name, of_x_y) \
  UNROUNDED_HALF_TEST(T, T2, name, of_x_y)        \
  UNROUNDED_HALF_TEST(T, T2, name##u, (of_x_y) || x != x || y != y)
#define UNROUNDED_HALF_INTEGER(T, name, word, Integer) \
  UNROUNDED_TO_INTEGER(__##name##2##word, Integer)     \
  inline T unrounded___##word##2##name##_rn(Integer x) { return x; }

#define UNROUNDED_HALF_MATH(T, T2, name, Nominal)                                                    \
  UNROUNDED_HALF_FUNCTION(T, T2, exp, result)                                                        \
  UNROUNDED_HALF_FUNCTION(T, T2, exp2, result)                                                       \
  UNROUNDED_HALF_FUNCTION(T, T2, exp10, result)                                                      \
  UNROUNDED_HALF_FUNCTION(T, T2, log, result)                                                        \
  UNROUNDED_HALF_FUNCTION(T, T2, log2, result)                                                       \
  UNROUNDED_HALF_FUNCTION(T, T2, log10, result)                                                      \
  UNROUNDED_HALF_FUNCTION(T, T2, sin, result)                                                        \
  UNROUNDED_HALF_FUNCTION(T, T2, cos, result)                                                        \
  UNROUNDED_HALF_FUNCTION(T, T2, tanh, result)                                                       \
  UNROUNDED_HALF_FUNCTION(T, T2, sqrt, result)                                                       \
  UNROUNDED_HALF_FUNCTION(T, T2, rsqrt, result)                                                      \
  UNROUNDED_HALF_FUNCTION(T, T2, floor, exact)                                                       \
  UNROUNDED_HALF_FUNCTION(T, T2, ceil, exact)                                                        \
  UNROUNDED_HALF_FUNCTION(T, T2, trunc, exact)                                                       \
  UNROUNDED_HALF_FUNCTION(T, T2, rint, exact)                                                        \
  UNROUNDED_HALF_1(T, T2, hrcp, h2rcp, result, 1 / x)                                                \
  UNROUNDED_HALF_1(T, T2, __habs, __habs2, exact, fabs(x))                                           \
  UNROUNDED_HALF_1(T, T2, __hneg, __hneg2, exact, -x)                                                \
  UNROUNDED_HALF_OPERATION(T, T2, add, +)                                                            \
  UNROUNDED_HALF_OPERATION(T, T2, sub, -)                                                            \
  UNROUNDED_HALF_OPERATION(T, T2, mul, *)                                                            \
  UNROUNDED_HALF_2(T, T2, __hdiv, __h2div, result, x / y)                                            \
  UNROUNDED_HALF_2(T, T2, __hmax, __hmax2, exact, fmax(x, y))                                        \
  UNROUNDED_HALF_2(T, T2, __hmin, __hmin2, exact, fmin(x, y))                                        \
  UNROUNDED_HALF_2(T, T2, __hmax_nan, __hmax2_nan, exact, x > y || x != x ? x : y)                   \
  UNROUNDED_HALF_2(T, T2, __hmin_nan, __hmin2_nan, exact, x < y || x != x ? x : y)                   \
  UNROUNDED_HALF_FMA(T, T2, , x)                                                                     \
  UNROUNDED_HALF_FMA(T, T2, _sat, unrounded::saturated(x))                                           \
  UNROUNDED_HALF_FMA(T, T2, _relu, x < 0 ? 0.0 : x)                                                  \
  UNROUNDED_HALF_ORDER(T, T2, eq, x == y)                                                            \
  UNROUNDED_HALF_ORDER(T, T2, ne, x < y || x > y)                                                    \
  UNROUNDED_HALF_ORDER(T, T2, lt, x < y)                                                             \
  UNROUNDED_HALF_ORDER(T, T2, le, x <= y)                                                            \
  UNROUNDED_HALF_ORDER(T, T2, gt, x > y)                                                             \
  UNROUNDED_HALF_ORDER(T, T2, ge, x >= y)                                                            \
  UNROUNDED_HALF_INTEGER(T, name, short, short)                                                      \
  UNROUNDED_HALF_INTEGER(T, name, ushort, unsigned short)                                            \
  UNROUNDED_HALF_INTEGER(T, name, int, int)                                                          \
  UNROUNDED_HALF_INTEGER(T, name, uint, unsigned)                                                    \
  UNROUNDED_HALF_INTEGER(T, name, ll, long long)                                                     \
  UNROUNDED_READS_BITS(__##name##_as_short, short)                                                   \
  UNROUNDED_READS_BITS(__##name##_as_ushort, unsigned short)                                         \
  inline T unrounded___ushort_as_##name(unsigned short bits) {                                       \
    return {unrounded::Exactly(), float(__builtin_bit_cast(Nominal, bits))};                         \
  }                                                                                                  \
  inline T unrounded___short_as_##name(short bits) { return unrounded___ushort_as_##name(bits); }    \
  inline bool unrounded___hisnan(T x) { return x != x; }                                             \
  inline int unrounded___hisinf(T x) { return isinf(x.value) ? (x > 0 ? 1 : -1) : 0; }               \
  inline T unrounded___float2##name(unrounded_float x) { return x; }                                 \
  inline T unrounded___float2##name##_rn(unrounded_float x) { return x; }                            \
  inline T unrounded___double2##name(double x) { return x; }                                         \
  inline unrounded_float unrounded___##name##2float(T x) { return x; }                               \
  inline T2 unrounded___float2##name##2_rn(unrounded_float x) { return {x, x}; }                     \
  inline T2 unrounded___floats2##name##2_rn(unrounded_float x, unrounded_float y) { return {x, y}; } \
  inline T2 unrounded___float22##name##2_rn(unrounded_float2 a) { return {a.x, a.y}; }               \
  inline unrounded_float2 unrounded___##name##22float2(T2 a) { return {a.x, a.y}; }                  \
  inline unrounded_float unrounded___low2float(T2 a) { return a.x; }                                 \
  inline unrounded_float unrounded___high2float(T2 a) { return a.y; }                                \
  inline T unrounded___low2##name(T2 a) { return a.x; }                                              \
  inline T unrounded___high2##name(T2 a) { return a.y; }                                             \
  inline T2 unrounded_make_##name##2(T x, T y) { return {x, y}; }                                    \
  inline T2 unrounded___halves2##name##2(T x, T y) { return {x, y}; }                                \
  inline T2 unrounded___##name##2##name##2(T x) { return {x, x}; }                                   \
  inline T2 unrounded___low2##name##2(T2 a) { return {a.x, a.x}; }                                   \
  inline T2 unrounded___high2##name##2(T2 a) { return {a.y, a.y}; }                                  \
  inline T2 unrounded___lows2##name##2(T2 a, T2 b) { return {a.x, b.x}; }                            \
  inline T2 unrounded___highs2##name##2(T2 a, T2 b) { return {a.y, b.y}; }                           \
  inline T2 unrounded___lowhigh2highlow(T2 a) { return {a.y, a.x}; }

UNROUNDED_HALF_MATH(unrounded___half, unrounded___half2, half, __half)
UNROUNDED_HALF_MATH(unrounded___nv_bfloat16, unrounded___nv_bfloat162, bfloat16, __nv_bfloat16)
