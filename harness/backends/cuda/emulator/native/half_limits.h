// numeric_limits of __half and __nv_bfloat16. NVRTC's <limits> has them; nvcc's is the host's, and has not.
#pragma once

namespace emulator {

template <class T, int FractionBits> struct HalfLimits {
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;
  static constexpr int digits = FractionBits + 1;

  static constexpr T min() { return of(LEAST_NORMAL); }
  static constexpr T max() { return of(INFINITE - 1); }
  static constexpr T lowest() { return of(0x8000 | (INFINITE - 1)); }
  static constexpr T epsilon() { return of((0x3fff / LEAST_NORMAL - FractionBits) * LEAST_NORMAL); }
  static constexpr T denorm_min() { return of(1); }
  static constexpr T infinity() { return of(INFINITE); }
  static constexpr T quiet_NaN() { return of(0x7fff); }

 private:
  static constexpr int LEAST_NORMAL = 1 << FractionBits, INFINITE = 0x8000 - LEAST_NORMAL;
  static constexpr T of(unsigned short bits) { return __builtin_bit_cast(T, bits); }
};

// What <cuda/std/limits> gives.
template <class T> struct Limits : std::numeric_limits<T> {};
template <> struct Limits<__half> : HalfLimits<__half, 10> {};
template <> struct Limits<__nv_bfloat16> : HalfLimits<__nv_bfloat16, 7> {};

}  // namespace emulator

#ifndef EMULATOR_AS_NVCC
template <> struct std::numeric_limits<__half> : emulator::Limits<__half> {};
template <> struct std::numeric_limits<__nv_bfloat16> : emulator::Limits<__nv_bfloat16> {};
#endif
