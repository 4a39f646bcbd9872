// Packs buffers into one arena, so that those alive at the same time never overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace trainbench {

// Alive from op `first` to op `last`, both included.
struct LiveRange {
  int64_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

// The offset of each range, a multiple of `alignment`.
std::vector<int64_t> plan_memory(const std::vector<LiveRange>& ranges, int64_t alignment);

}  // namespace trainbench
