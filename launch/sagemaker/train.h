// The entry point of a SageMaker training container.
#pragma once

#include <functional>

#include "launch/job/run_line.h"
#include "results/record/record.h"

namespace trainbench {

// Throws InputError unless `run` would take these options; gives the record that it would start.
using RunPlanner = std::function<Record(const RunLine&)>;

// `empty` lists the options that `run` has. Returns the exit status.
int train(const RunLine& empty, const RunPlanner& plan);

}  // namespace trainbench
