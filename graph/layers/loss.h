// The layer that ends a network.
#pragma once

#include "graph/network.h"

namespace trainbench {

// Softmax cross-entropy against the staged "labels". It gives out its input as "logits". Smoothing
// applies in training only, so that evaluation losses stay comparable.
void cross_entropy(Network& net, Value logits, float label_smoothing = 0);

}  // namespace trainbench
