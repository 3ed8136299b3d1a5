// Fibers switch only where the runtime is called, so a plain update is atomic.
#pragma once

namespace emulator {

template <class T>
using Operand = std::enable_if_t<true, T>;  // converts to T, as only the address deduces it

template <class T, class Update> T atomically(T* address, Update update) {
  begin_atomic(address, sizeof(T));
  T old = *address;
  *address = update(old);
  end_atomic();
  return old;
}

template <class T> T add(T*, T a, T b) { return a + b; }
// In global memory, a float32 atomic flushes subnormals.
inline float add(float* address, float a, float b) {
  auto flushed = [=](float x) { return fabsf(x) < FLT_MIN && !is_shared(address) ? copysignf(0, x) : x; };
  return flushed(flushed(a) + flushed(b));
}

}  // namespace emulator

#define EMULATOR_ATOMIC(name, updated)                                                                       \
  template <class T> T name(T* address, emulator::Operand<T> value) {                                        \
    return emulator::atomically(address, [=](T old) -> T { return updated; });                               \
  }                                                                                                          \
  template <class T> T name##_block(T* address, emulator::Operand<T> value) { return name(address, value); } \
  template <class T> T name##_system(T* address, emulator::Operand<T> value) { return name(address, value); }

EMULATOR_ATOMIC(atomicAdd, emulator::add(address, old, value))
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicAnd, old& value)
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
EMULATOR_ATOMIC(atomicMax, value > old ? value : old)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T> T atomicCAS(T* address, emulator::Operand<T> expected, emulator::Operand<T> value) {
  return emulator::atomically(address, [=](T old) { return old == expected ? value : old; });
}
