// CUDA's intrinsics of integers: bits, wide products, and words of packed bytes or halves.
#pragma once

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}
inline unsigned long long __brevll(unsigned long long x) {
  return uint64_t(__brev(x)) << 32 | __brev(x >> 32);
}

inline int __mulhi(int x, int y) { return int64_t(x) * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return uint64_t(x) * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return __int128(x) * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return __uint128_t(x) * y >> 64;
}
inline int __mul24(int x, int y) { return (x << 8 >> 8) * (y << 8 >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __rhadd(int x, int y) { return (int64_t(x) + y + 1) >> 1; }
inline unsigned __uhadd(unsigned x, unsigned y) { return (uint64_t(x) + y) >> 1; }
inline unsigned __urhadd(unsigned x, unsigned y) { return (uint64_t(x) + y + 1) >> 1; }
inline unsigned __sad(int x, int y, unsigned sum) { return sum + (x > y ? x - y : y - x); }
inline unsigned __usad(unsigned x, unsigned y, unsigned sum) { return sum + (x > y ? x - y : y - x); }

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned count) {
  return (uint64_t(high) << 32 | low) << (count < 32 ? count : 32) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned count) {
  return (uint64_t(high) << 32 | low) >> (count < 32 ? count : 32);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) {
  return __funnelshift_lc(low, high, n % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) {
  return __funnelshift_rc(low, high, n % 32);
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  uint64_t bytes = uint64_t(y) << 32 | x;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return picked;
}

#define EMULATOR_DOT_PRODUCTS(Word, Half, Byte, Bytes)                                      \
  inline Word __dp4a(Word x, Word y, Word sum) {                                            \
    for (int shift = 0; shift < 32; shift += 8) sum += Byte(x >> shift) * Byte(y >> shift); \
    return sum;                                                                             \
  }                                                                                         \
  inline Word __dp4a(Bytes x, Bytes y, Word sum) {                                          \
    return __dp4a(__builtin_bit_cast(Word, x), __builtin_bit_cast(Word, y), sum);           \
  }                                                                                         \
  inline Word __dp2a_lo(Word x, Word y, Word sum) {                                         \
    return sum + Half(x) * Byte(y) + Half(x >> 16) * Byte(y >> 8);                          \
  }                                                                                         \
  inline Word __dp2a_hi(Word x, Word y, Word sum) { return __dp2a_lo(x, y >> 16, sum); }
EMULATOR_DOT_PRODUCTS(int, int16_t, int8_t, char4)
EMULATOR_DOT_PRODUCTS(unsigned, uint16_t, uint8_t, uchar4)

namespace emulator {

template <class Part> int clamped(int x) {
  using Limits = std::numeric_limits<Part>;
  return x < Limits::min() ? Limits::min() : x > Limits::max() ? Limits::max() : x;
}

}  // namespace emulator

// `value` is of the parts `a` and `b` of two words.
#define EMULATOR_OF_PARTS(name, Type, value)                        \
  inline unsigned name(unsigned x, unsigned y) {                    \
    using Part = Type;                                              \
    unsigned word = 0;                                              \
    for (int shift = 0; shift < 32; shift += 8 * sizeof(Part)) {    \
      int a = Part(x >> shift), b = Part(y >> shift);               \
      word |= unsigned(std::make_unsigned_t<Part>(value)) << shift; \
    }                                                               \
    return word;                                                    \
  }
#define EMULATOR_PACKED(name, Integer, value)      \
  EMULATOR_OF_PARTS(name##2, Integer##16_t, value) \
  EMULATOR_OF_PARTS(name##4, Integer##8_t, value)
#define EMULATOR_PACKED_OF_EITHER_SIGN(name, suffix, value) \
  EMULATOR_PACKED(name##s##suffix, int, value)              \
  EMULATOR_PACKED(name##u##suffix, uint, value)
EMULATOR_PACKED(__vadd, int, a + b)
EMULATOR_PACKED(__vsub, int, a - b)
EMULATOR_PACKED(__vavgu, uint, (a + b + 1) / 2)
EMULATOR_PACKED(__vcmpeq, int, -(a == b))
EMULATOR_PACKED(__vcmpne, int, -(a != b))
EMULATOR_PACKED_OF_EITHER_SIGN(__vadd, s, emulator::clamped<Part>(a + b))
EMULATOR_PACKED_OF_EITHER_SIGN(__vsub, s, emulator::clamped<Part>(a - b))
EMULATOR_PACKED_OF_EITHER_SIGN(__vmax, , a > b ? a : b)
EMULATOR_PACKED_OF_EITHER_SIGN(__vmin, , a < b ? a : b)
EMULATOR_PACKED_OF_EITHER_SIGN(__vabsdiff, , abs(a - b))
EMULATOR_PACKED_OF_EITHER_SIGN(__vcmpgt, , -(a > b))
EMULATOR_PACKED_OF_EITHER_SIGN(__vcmplt, , -(a < b))
