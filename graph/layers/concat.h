// Concatenation by channel.
#pragma once

#include "graph/network.h"

namespace trainbench {

Value concat(Network& net, const std::vector<Value>& parts);

}  // namespace trainbench
