// Answers the calls that the sanitizer flags insert for undefined behaviour.
#include "internal.h"

namespace emulator {
extern "C" {

struct Misalignment {
  const char* file;
  uint32_t line, column;
  const void* type;
  uint8_t log2_alignment;
};

void __ubsan_handle_type_mismatch_v1(const Misalignment* access, uintptr_t address) {
  size_t alignment = size_t(1) << access->log2_alignment;
  fail(FAULT, CALL_SITE, "misaligned address: %zu bytes past a multiple of %zu", address % alignment,
       alignment);
}

void __ubsan_handle_out_of_bounds(const void*, uintptr_t index) {
  fail(OUT_OF_BOUNDS, CALL_SITE, "index %d is outside its array", int(index));
}

// The host would trap, where a GPU goes on with an arbitrary value.
void __ubsan_handle_divrem_overflow() { fail(FAULT, CALL_SITE, "integer division by zero"); }

}  // extern "C"
}  // namespace emulator
