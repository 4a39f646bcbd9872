#include "graph/compiler/memory_plan.h"

#include <algorithm>
#include <numeric>

#include "graph/shape.h"

namespace trainbench {

std::vector<int64_t> plan_memory(const std::vector<LiveRange>& ranges, int64_t alignment) {
  // Largest first, each into the lowest gap that fits.
  std::vector<size_t> order(ranges.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t id) { return ranges[id].bytes; });

  std::vector<int64_t> offsets(ranges.size());
  std::vector<size_t> placed;  // By offset.
  for (const size_t id : order) {
    const LiveRange& range = ranges[id];
    if (range.bytes == 0) break;
    int64_t offset = 0;
    for (const size_t other : placed) {
      if (ranges[other].last < range.first || range.last < ranges[other].first) continue;
      if (offset + range.bytes <= offsets[other]) break;
      offset = std::max(offset, round_up(offsets[other] + ranges[other].bytes, alignment));
    }
    offsets[id] = offset;
    placed.insert(
        std::ranges::upper_bound(placed, offset, {}, [&](size_t other) { return offsets[other]; }),
        id);
  }
  return offsets;
}

}  // namespace trainbench
