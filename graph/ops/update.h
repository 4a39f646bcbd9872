// The optimiser's step, and the loss scaling around it.
#pragma once

#include "graph/ops/op.h"
#include "graph/optimizer.h"

namespace trainbench {

// Sets the state's overflow flag if any gradient is not finite.
struct CheckOverflow {
  static constexpr std::string_view kName = "check_overflow";
  TensorId gradients, state;

  [[nodiscard]] Accesses accesses() const { return {{gradients, state}, {state}}; }
};

// One optimiser step over all weights, unless the state's overflow flag is set.
struct Update {
  static constexpr std::string_view kName = "update";
  Optimizer optimizer;
  TensorId weights, gradients, controls, state;
  std::array<TensorId, 2> slots = {kNone, kNone};  // In the order of the optimiser's kSlots.
  TensorId weights_16bit = kNone;                  // The copy that convolutions read.

  [[nodiscard]] Accesses accesses() const {
    return {{weights, gradients, controls, state, slots[0], slots[1]},
            {weights, slots[0], slots[1], weights_16bit}};
  }
};

// Halves the loss scale after an overflow, doubles it after a clean stretch, clears the flag.
struct AdjustLossScale {
  static constexpr std::string_view kName = "adjust_loss_scale";
  TensorId state;

  [[nodiscard]] Accesses accesses() const { return {{state}, {state}}; }
};

}  // namespace trainbench
