// The monotonic clock behind every measurement.
#pragma once

#include <chrono>

namespace trainbench {

inline double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace trainbench
