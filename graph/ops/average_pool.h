// The mean of each channel over windows that lie side by side, and its gradient. Rows and columns
// that fill no window count for nothing.
#pragma once

#include "graph/ops/op.h"

namespace trainbench {

struct AveragePool {
  static constexpr std::string_view kName = "average_pool";
  TensorId x, y;
  int64_t rows, columns;  // Of a window.

  [[nodiscard]] Accesses accesses() const { return {{x}, {y}}; }
};

struct AveragePoolGradient {
  static constexpr std::string_view kName = "average_pool_gradient";
  TensorId dy, dx;
  int64_t rows, columns;

  [[nodiscard]] Accesses accesses() const { return {{dy}, {dx}}; }
};

}  // namespace trainbench
