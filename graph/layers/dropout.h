// Dropout, which evaluation leaves out.
#pragma once

#include "graph/network.h"

namespace trainbench {

Value dropout(Network& net, Value x, float rate);

}  // namespace trainbench
