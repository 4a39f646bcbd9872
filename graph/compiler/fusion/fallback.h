// Takes out, layer by layer, the fused forms that a device cannot run.
#pragma once

#include <functional>

#include "graph/compiler/compile.h"

namespace trainbench {

// Why the device cannot run this fused op; empty if it can.
using Refusal = std::function<std::string(const Program& program, const Op& op)>;

// The schedule's fallbacks, and those that are needed for no op to be refused. A form that cannot
// do without one of them is listed too.
Fallbacks find_fallbacks(const Network& network, const ParameterLayout& layout,
                         CompileOptions options, const Refusal& refusal);

// Whether, after its fallbacks, the schedule fuses more into convolutions than the level below.
bool adds_fused_forms(const Network& network, const ParameterLayout& layout,
                      CompileOptions options);

}  // namespace trainbench
