// Barriers, fences, shuffles, votes and warp reductions.
#pragma once

namespace emulator {
inline void sync_threads(int call) { barrier(false, call); }
inline int count_threads(int call, int predicate) { return barrier(predicate, call).agreed; }
inline int any_thread(int call, int predicate) { return count_threads(call, predicate) > 0; }
inline int all_threads(int call, int predicate) { return !any_thread(call, !predicate); }
}  // namespace emulator

#define __syncthreads() emulator::sync_threads(__COUNTER__)
#define __syncthreads_count(...) emulator::count_threads(__COUNTER__, __VA_ARGS__)
#define __syncthreads_or(...) emulator::any_thread(__COUNTER__, __VA_ARGS__)
#define __syncthreads_and(...) emulator::all_threads(__COUNTER__, __VA_ARGS__)

inline void __syncwarp(unsigned mask = ~0u) { emulator::meet(mask, 0, true); }
inline unsigned __activemask() { return emulator::converged_lanes(); }

inline void __threadfence() { emulator::fence(true); }
inline void __threadfence_block() { emulator::fence(false); }
inline void __threadfence_system() { emulator::fence(true); }
inline void __nanosleep(unsigned) {}
[[noreturn]] inline void __trap() { emulator::stop(emulator::FAULT, "__trap() was called"); }

namespace emulator {

template <class T> uint64_t to_bits(T value) {
  static_assert(sizeof(T) <= 8, "a lane exchanges at most 8 bytes");
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T> T from_bits(uint64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T> using Shuffled = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, int, T>;

// A type that only widening made larger than 8 bytes travels in parts.
template <class T, class = void> constexpr int PARTS = 1;

template <class T> T shuffle(unsigned mask, T value, int source) {
  if constexpr (PARTS<T> == 1) {
    return from_bits<T>(meet(mask, to_bits(value)).values[source]);
  } else {
    uint64_t parts[PARTS<T>];
    memcpy(parts, &value, sizeof(T));
    for (uint64_t& part : parts) part = meet(mask, part).values[source];
    memcpy(&value, parts, sizeof(T));
    return value;
  }
}

template <class T, class Combine> T reduce(unsigned mask, T value, Combine combine) {
  Meeting meeting = meet(mask, to_bits(value));
  for (int i = 0; i < WARP_SIZE; ++i)
    if (meeting.lanes >> i & 1 && i != lane()) value = combine(value, from_bits<T>(meeting.values[i]));
  return value;
}

}  // namespace emulator

// A source lane outside the caller's group of `width` gives the caller its own value back.
template <class T>
emulator::Shuffled<T> __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::shuffle(mask, value, (emulator::lane() & -width) + (source & (width - 1)));
}

template <class T>
emulator::Shuffled<T> __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  unsigned lane = emulator::lane(), step = delta % warpSize;
  return emulator::shuffle(mask, value, lane % width >= step ? lane - step : lane);
}

template <class T>
emulator::Shuffled<T> __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  unsigned lane = emulator::lane(), step = delta % warpSize;
  return emulator::shuffle(mask, value, lane % width + step < unsigned(width) ? lane + step : lane);
}

template <class T>
emulator::Shuffled<T> __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  int lane = emulator::lane(), source = lane ^ (flip & (warpSize - 1));
  return emulator::shuffle(mask, value, source < (lane & -width) + width ? source : lane);
}

#define EMULATOR_REDUCTION(name, combined)                                   \
  template <class T> T name(unsigned mask, T value) {                        \
    return emulator::reduce(mask, value, [](T a, T b) { return combined; }); \
  }
EMULATOR_REDUCTION(__reduce_add_sync, a + b)
EMULATOR_REDUCTION(__reduce_min_sync, min(a, b))
EMULATOR_REDUCTION(__reduce_max_sync, max(a, b))
EMULATOR_REDUCTION(__reduce_and_sync, a& b)
EMULATOR_REDUCTION(__reduce_or_sync, a | b)
EMULATOR_REDUCTION(__reduce_xor_sync, a ^ b)

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return __reduce_or_sync(mask, predicate ? 1u << emulator::lane() : 0u);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return !__any_sync(mask, !predicate); }

template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  emulator::Meeting meeting = emulator::meet(mask, emulator::to_bits(value));
  unsigned matching = 0;
  for (int i = 0; i < warpSize; ++i) matching |= unsigned(meeting.values[i] == emulator::to_bits(value)) << i;
  return matching & meeting.lanes;
}
