// The ops that cast or clear a whole buffer.
#pragma once

#include "graph/ops/op.h"

namespace trainbench {

// y = x * factor, between fp32 and a 16-bit type either way, or within that type. y may be x.
struct Convert {
  static constexpr std::string_view kName = "convert";
  TensorId x, y;
  float factor = 1;  // Other than 1 only in fp16.

  [[nodiscard]] Accesses accesses() const { return {{x}, {y}}; }
};

struct Zero {
  static constexpr std::string_view kName = "zero";
  TensorId y;

  [[nodiscard]] Accesses accesses() const { return {{}, {y}}; }
};

}  // namespace trainbench
