// A compiled program as text, for seeing what a change to the compiler does.
#pragma once

#include <string>

#include "graph/program.h"

namespace trainbench {

// A line an op: its reads, its writes and its settings. A tensor is shown by its place and size.
std::string dump(const Program& program);

}  // namespace trainbench
