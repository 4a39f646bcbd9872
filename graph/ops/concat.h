// The copy that joins tensors by channel, and parts their gradient again.
#pragma once

#include "graph/ops/op.h"

namespace trainbench {

// In each pixel, `count` channels of x + addend go from `from` on to y's from `to` on. Zeros follow
// them to the end of y's channel group, and y's other channels are left as they are.
struct CopyChannels {
  static constexpr std::string_view kName = "copy_channels";
  TensorId x, addend, y;
  int64_t from, to, count;

  [[nodiscard]] Accesses accesses() const { return {{x, addend}, {y}}; }
  [[nodiscard]] int64_t padded_count() const { return round_up(to + count, kChannelGroup) - to; }
  [[nodiscard]] int64_t channels_touched() const { return count; }
};

}  // namespace trainbench
