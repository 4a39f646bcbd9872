// The mean of each channel over a whole image, and its gradient.
#pragma once

#include "graph/ops/op.h"

namespace trainbench {

struct AveragePool {
  static constexpr std::string_view kName = "average_pool";
  TensorId x, y;

  [[nodiscard]] Accesses accesses() const { return {{x}, {y}}; }
};

struct AveragePoolGradient {
  static constexpr std::string_view kName = "average_pool_gradient";
  TensorId dy, dx;

  [[nodiscard]] Accesses accesses() const { return {{dy}, {dx}}; }
};

}  // namespace trainbench
