// Moves batch norm's scale into the convolution before it, for inference.
#pragma once

#include "graph/parameters.h"

namespace trainbench {

// The weights of `network.with_norms_folded()`, whose layout is `to`.
Weights fold_weights(const Network& network, const ParameterLayout& from, const Weights& weights,
                     const ParameterLayout& to);

}  // namespace trainbench
