// Every op in plain float64 loops: the definition that back ends are checked against.
#pragma once

#include <map>
#include <vector>

#include "graph/program.h"

namespace trainbench::reference {

using Numbers = std::vector<double>;

// The contents of an op's operands. The controls and the state are kept as structs.
struct Memory {
  std::map<TensorId, Numbers> tensors;
  StepControls controls;
  StepState state;
};

// Every tensor that the op writes must already have its size.
void run(const Program& program, const Op& op, Memory& memory);

}  // namespace trainbench::reference
