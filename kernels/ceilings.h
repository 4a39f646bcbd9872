// The memory and arithmetic rates that a device is measured to reach.
#pragma once

#include <algorithm>

#include "graph/compiler/cost.h"
#include "kernels/backend.h"

namespace trainbench {

struct Ceilings {
  double bytes_per_second = 0;
  double flops_per_second = 0;

  // The roofline: no op that misses the cache can take less.
  [[nodiscard]] double least_seconds(const Cost& work) const {
    return std::max(work.bytes / bytes_per_second, work.flops / flops_per_second);
  }
};

// Memory is timed on a pass that reads and writes a buffer too large for the caches.
// Arithmetic is the back end's own peak if it has one, else a large matrix product's rate.
Ceilings measure_ceilings(Backend& backend, DataType type);

}  // namespace trainbench
