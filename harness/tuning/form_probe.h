// Finds the fused forms that a device lacks or gets wrong, by binding each fused op alone.
#pragma once

#include "graph/compiler/compile.h"
#include "kernels/backend.h"

namespace trainbench {

// Only tuning checks results. With `insists`, throws RunError if a form is wrong, or if the device
// has none of those that the schedule's level adds.
Fallbacks probe_fused_forms(Backend& backend, const Network& network, const ParameterLayout& layout,
                            CompileOptions options, Tuning tuning, bool insists);

}  // namespace trainbench
