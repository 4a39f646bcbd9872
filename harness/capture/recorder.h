// Saves the tensors that a capture asks for, as the timed steps run.
#pragma once

#include "harness/measure/loop.h"

namespace trainbench {

// Throws InputError if the capture selects nothing, or if its folder holds another run's tensors.
std::unique_ptr<LoopListener> tensor_recorder(const RunPlan& plan, bool resumes);

}  // namespace trainbench
