// The two functions that library.py calls in a kernel's library.
#pragma once

#include "signature.h"

namespace emulator {

constexpr size_t SLOT_BYTES = 1024;  // as in signature.py

template <auto Kernel, class... P, size_t... I>
inline void call(void (*)(P...), const char* arguments, std::index_sequence<I...>) {
  Kernel(*reinterpret_cast<const P*>(arguments + I * SLOT_BYTES)...);
}

template <class... P> constexpr auto positions(void (*)(P...)) { return std::index_sequence_for<P...>(); }

template <int... Each>
__attribute__((no_sanitize("thread"))) int copy_codes(signature::Codes<Each...>, int* to) {
  ((*to++ = Each), ...);
  return sizeof...(Each);
}

}  // namespace emulator

#define EMULATOR_EXPORT extern "C" __attribute__((externally_visible))

// The body is flattened because g++ does not instrument a struct that a call takes or returns.
#define EMULATOR_ENTRY(...)                                                                     \
  EMULATOR_EXPORT thread_local char emulator_dynamic_shared[emulator::MAX_SHARED];              \
  alignas(16) thread_local char emulator_dynamic_shared[emulator::MAX_SHARED];                  \
  __attribute__((flatten)) static void emulator_thread(const char* arguments) {                 \
    emulator::call<&__VA_ARGS__>(&__VA_ARGS__, arguments, emulator::positions(&__VA_ARGS__));   \
  }                                                                                             \
  EMULATOR_EXPORT int emulator_describe(int* codes) {                                           \
    return emulator::copy_codes(decltype(signature::describe(&__VA_ARGS__))(), codes);          \
  }                                                                                             \
  EMULATOR_EXPORT int emulator_launch(emulator::Launch* launch) {                               \
    return emulator::run(*launch, emulator_thread, emulator_dynamic_shared);                    \
  }
