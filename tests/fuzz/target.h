// The entry point of a fuzz target. Any input may be refused with InputError, and nothing else.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/error.h"

namespace trainbench {

// Each target defines this.
void fuzz(std::string_view input);

inline void require(bool property) {
  if (!property) std::abort();
}

}  // namespace trainbench

// NOLINTNEXTLINE(misc-definitions-in-headers): each target is one file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    trainbench::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const trainbench::InputError& error) {
    trainbench::require(*error.what() != '\0');
  }
  return 0;
}
