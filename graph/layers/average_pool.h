// Average pooling.
#pragma once

#include "graph/network.h"

namespace trainbench {

// Over squares of this size that lie side by side.
Value average_pool(Network& net, Value x, int size);
Value global_average_pool(Network& net, Value x);

}  // namespace trainbench
