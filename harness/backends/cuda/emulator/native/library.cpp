// Finds where the running kernel's library lies in memory.
#include <link.h>

#include "internal.h"

namespace emulator {

uintptr_t library_base, library_end, shared_first, shared_end;

static int note_if_it_holds(dl_phdr_info* library, size_t, void* body) {
  uintptr_t end = 0, shared_bytes = 0, inside = reinterpret_cast<uintptr_t>(body);
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const auto& segment = library->dlpi_phdr[i];
    if (segment.p_type == PT_LOAD) end = library->dlpi_addr + segment.p_vaddr + segment.p_memsz;
    if (segment.p_type == PT_TLS) shared_bytes = segment.p_memsz;
  }
  if (!library->dlpi_addr || inside < library->dlpi_addr || inside >= end) return 0;
  library_base = library->dlpi_addr;
  library_end = end;
  shared_first = reinterpret_cast<uintptr_t>(library->dlpi_tls_data);
  shared_end = shared_first + shared_bytes;
  return 1;
}

bool is_shared(const void* address) { return uintptr_t(address) - shared_first < shared_end - shared_first; }

void find_library(ThreadBody body) { dl_iterate_phdr(note_if_it_holds, reinterpret_cast<void*>(body)); }

}  // namespace emulator
