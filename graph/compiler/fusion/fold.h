// Moves batch norm's scale into the convolution before it, for inference.
#pragma once

#include "graph/network.h"

namespace trainbench {

// Each batch norm that alone reads a convolution becomes a bias of its name.
Network fold_norms(const Network& network);
// The weights of `fold_norms(network)`, whose layout is `to`.
Weights fold_weights(const Network& network, const ParameterLayout& from, const Weights& weights,
                     const ParameterLayout& to);

}  // namespace trainbench
