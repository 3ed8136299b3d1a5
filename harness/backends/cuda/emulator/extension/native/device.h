// What kernels take from torch's headers, for NVRTC and the emulator alike.
// device_code.py defines EXTENSION_ macros for the parts that a kernel names or includes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifdef EXTENSION_STD
#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>
#include <utility>
#endif

#ifdef __GNUC__
#define EXTENSION_VARIABLE(name) \
  EMULATOR_EXPORT void* extension_address_##name() { return (void*)&name; }
#else
#define EXTENSION_VARIABLE(name)
// NVRTC's int64_t is not Linux's.
#define int64_t linux_int64_t
#define uint64_t linux_uint64_t
typedef long int64_t;
typedef unsigned long uint64_t;
#endif

namespace c10 {

#ifdef UNROUNDED_INLINE
using Half = __half;
using BFloat16 = __nv_bfloat16;
#else
// With an integer or its own kind it stays narrow, and with a float or a double it widens.
#define EXTENSION_MIXED(T, op, Other, Result, Via)                                    \
  inline Result operator op(T a, Other b) { return Via(float(a)) op Via(Result(b)); } \
  inline Result operator op(Other a, T b) { return Via(Result(a)) op Via(float(b)); }
#define EXTENSION_ARITHMETIC(T, op)                                                \
  inline T operator op(const T& a, const T& b) { return float(a) op float(b); }    \
  inline T& operator op##=(T& a, const T& b) { return a = a op b; }                \
  inline float& operator op##=(float& a, const T& b) { return a op##= float(b); } \
  EXTENSION_MIXED(T, op, int, T, float)                                            \
  EXTENSION_MIXED(T, op, int64_t, T, float)                                        \
  EXTENSION_MIXED(T, op, float, float, float)                                      \
  EXTENSION_MIXED(T, op, double, double, double)
// Spelled out, as the emulator cannot switch off the operators of __half, which would make these ambiguous.
#define EXTENSION_COMPARISON(T, op)                                                                  \
  inline bool operator op(T a, T b) { return float(a) op float(b); }                                 \
  template <class U, class = decltype(U() % 1)> bool operator op(T a, U b) { return float(a) op b; } \
  template <class U, class = decltype(U() % 1)> bool operator op(U a, T b) { return a op float(b); } \
  inline bool operator op(T a, float b) { return float(a) op b; }                                    \
  inline bool operator op(float a, T b) { return a op float(b); }                                    \
  inline bool operator op(T a, double b) { return float(a) op b; }                                   \
  inline bool operator op(double a, T b) { return a op float(b); }

#define EXTENSION_NARROW(T, Native, name, as_bits, from_bits)         \
  struct T {                                                          \
    unsigned short x;                                                 \
    T() = default;                                                    \
    T(float value) : x(as_bits(__float2##name(value))) {}             \
    T(const Native& value) : x(as_bits(value)) {}                     \
    operator float() const { return __##name##2float(from_bits(x)); } \
    operator Native() const { return from_bits(x); }                  \
  };                                                                  \
  inline T operator-(const T& a) { return -float(a); }                \
  inline T __ldg(const T* address) { return *address; }               \
  EXTENSION_ARITHMETIC(T, +)                                          \
  EXTENSION_ARITHMETIC(T, -)                                          \
  EXTENSION_ARITHMETIC(T, *)                                          \
  EXTENSION_ARITHMETIC(T, /)                                          \
  EXTENSION_COMPARISON(T, ==)                                         \
  EXTENSION_COMPARISON(T, !=)                                         \
  EXTENSION_COMPARISON(T, <)                                          \
  EXTENSION_COMPARISON(T, <=)                                         \
  EXTENSION_COMPARISON(T, >)                                          \
  EXTENSION_COMPARISON(T, >=)

EXTENSION_NARROW(Half, __half, half, __half_as_ushort, __ushort_as_half)
EXTENSION_NARROW(BFloat16, __nv_bfloat16, bfloat16, __bfloat16_as_ushort, __ushort_as_bfloat16)
#endif

template <class T> struct OpMathType { using type = T; };
template <> struct OpMathType<Half> { using type = float; };
template <> struct OpMathType<BFloat16> { using type = float; };
template <class T> using opmath_type = typename OpMathType<T>::type;

template <class T, bool> struct AccumulateType { using type = int64_t; };
template <bool OnGpu> struct AccumulateType<bool, OnGpu> { using type = bool; };
template <bool OnGpu> struct AccumulateType<Half, OnGpu> { using type = float; };
template <bool OnGpu> struct AccumulateType<BFloat16, OnGpu> { using type = float; };
template <bool OnGpu> struct AccumulateType<double, OnGpu> { using type = double; };
template <> struct AccumulateType<float, true> { using type = float; };
template <> struct AccumulateType<float, false> { using type = double; };
template <class T, bool OnGpu> using acc_type = typename AccumulateType<T, OnGpu>::type;

template <class T> T ceil_div(T a, T b) { return (a + b - 1) / b; }

template <class> struct DefaultPtrTraits;
template <class> struct RestrictPtrTraits;

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
  T* data_;
  const Index *sizes_, *strides_;

  T* data() const { return data_; }
  Index size(Index axis) const { return sizes_[axis]; }
  Index stride(Index axis) const { return strides_[axis]; }
  decltype(auto) operator[](Index i) const {
    if constexpr (N == 1) return data_[strides_[0] * i];
    else return TensorAccessor<T, N - 1, Traits, Index>{data_ + strides_[0] * i, sizes_ + 1, strides_ + 1};
  }
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
#ifdef UNROUNDED_INLINE
  // There it is filled as signature.h's view of a tensor is.
  using Stored = int64_t;
  using Viewed = T;
  static constexpr int RANK = N;
#else
  using Stored = Index;
#endif
  T* data_;
  Stored sizes_[N], strides_[N];

  T* data() const { return data_; }
  Index size(Index axis) const { return sizes_[axis]; }
  Index stride(Index axis) const { return strides_[axis]; }
  decltype(auto) operator[](Index i) const {
    return TensorAccessor<T, N, Traits, Stored>{data_, sizes_, strides_}[i];
  }
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;

}  // namespace c10

namespace at { using namespace c10; }
namespace torch { using namespace at; }

#ifdef UNROUNDED_INLINE
#define EXTENSION_EXTREME(name, T)                              \
  inline float name(T a, float b) { return name(float(a), b); } \
  inline float name(float a, T b) { return name(a, float(b)); }
EXTENSION_EXTREME(min, c10::Half)
EXTENSION_EXTREME(max, c10::Half)
EXTENSION_EXTREME(min, c10::BFloat16)
EXTENSION_EXTREME(max, c10::BFloat16)
#else
template <> struct signature::Element<c10::Half> : signature::Element<__half> {};
template <> struct signature::Element<c10::BFloat16> : signature::Element<__nv_bfloat16> {};

#ifdef __GNUC__
// On a GPU these take a narrow float by converting it, and an atomic takes none.
#define EXTENSION_EXTREME(name, T)                                                                     \
  inline float name(T a, T b) { return name(float(a), float(b)); }                                     \
  template <class U> auto name(T a, U b) -> emulator::Promoted<float, U> { return name(float(a), b); } \
  template <class U> auto name(U a, T b) -> emulator::Promoted<U, float> { return name(a, float(b)); }
EXTENSION_EXTREME(min, c10::Half)
EXTENSION_EXTREME(max, c10::Half)
EXTENSION_EXTREME(min, c10::BFloat16)
EXTENSION_EXTREME(max, c10::BFloat16)
#ifndef EXTENSION_ATOMICS
void atomicAdd(c10::Half*, c10::Half) = delete;
void atomicAdd(c10::BFloat16*, c10::BFloat16) = delete;
#endif
#elif defined(EXTENSION_ATOMICS)
inline c10::Half atomicAdd(c10::Half* address, c10::Half value) { return atomicAdd((__half*)address, value); }
inline c10::BFloat16 atomicAdd(c10::BFloat16* address, c10::BFloat16 value) {
  return atomicAdd((__nv_bfloat16*)address, value);
}
inline void atomicAdd(int64_t* address, int64_t value) { atomicAdd((unsigned long long*)address, value); }
#endif

#ifdef EXTENSION_STD
#define EXTENSION_LIMITS(T, least, largest, step)               \
  template <> struct EXTENSION_LIMITS_HOME::numeric_limits<T> { \
    static T min() { return least; }                            \
    static T max() { return largest; }                          \
    static T lowest() { return -largest; }                      \
    static T epsilon() { return step; }                         \
    static T infinity() { return INFINITY; }                    \
    static T quiet_NaN() { return NAN; }                        \
  };
#ifdef __GNUC__
#define EXTENSION_LIMITS_HOME std
#else
#define EXTENSION_LIMITS_HOME cuda::std
#endif
EXTENSION_LIMITS(c10::Half, 0x1p-14f, 65504.0f, 0x1p-10f)
EXTENSION_LIMITS(c10::BFloat16, 0x1p-126f, 0x1.fep127f, 0x1p-7f)
#endif
#endif

#ifdef EXTENSION_ATOMICS
template <class T, class U> auto gpuAtomicAdd(T* address, U value) { return atomicAdd(address, T(value)); }
template <class T, class U> void gpuAtomicAddNoReturn(T* address, U value) { atomicAdd(address, T(value)); }
#endif

#ifdef EXTENSION_KERNEL_LOOP
#define CUDA_KERNEL_LOOP(i, n) \
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#endif

#ifndef __GNUC__
// NVRTC's std::min and std::max are no templates.
namespace linux_std {
using namespace std;
using ::int64_t, ::uint64_t;
template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
}  // namespace linux_std
#define std linux_std
#endif
