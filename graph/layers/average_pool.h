// Average pooling.
#pragma once

#include "graph/network.h"

namespace trainbench {

Value global_average_pool(Network& net, Value x);

}  // namespace trainbench
