// The loss, which also counts right answers and starts the backward pass.
#pragma once

#include "graph/ops/op.h"

namespace trainbench {

// Softmax cross-entropy. Adds to the state's totals; d_logits is weighted and loss-scaled. An
// image with a negative label counts for nothing. Among equal logits the lower class ranks first.
struct Loss {
  static constexpr std::string_view kName = "loss";
  TensorId logits, labels, controls, state;
  int classes;
  TensorId d_logits = kNone;
  float smoothing = 0;  // The share of the target that is spread evenly over all classes.

  [[nodiscard]] Accesses accesses() const {
    return {{logits, labels, controls, state}, {d_logits, state}};
  }
};

// Written so that a NaN on either side counts against the label.
TRAINBENCH_SHARED bool outranks(float logit, int c, float labels_logit, int label) {
  const bool yields = logit < labels_logit || (logit == labels_logit && c > label);
  return c != label && !yields;
}

// Class c's share of the target distribution.
TRAINBENCH_SHARED float target_share(const Loss& op, int c, int label) {
  return (c == label ? 1 - op.smoothing : 0) + (op.smoothing / static_cast<float>(op.classes));
}

}  // namespace trainbench
