// Where a slowdown lies: in which phase and ops of a step, and in which layer of the image.
#pragma once

#include "results/record/configuration.h"
#include "results/report/report.h"

namespace trainbench {

// Names the phase whose time grew most, if the step as a whole grew, and the ops that grew in it.
void explain_step(const Runs& baseline, const Runs& candidate, Finding& finding);

// Holds each framework's comparison against a native one of the same builds, which shares the
// machine and the system's libraries with it. Each finding's subject is its group's name.
void blame_layers(const std::vector<RunGroup>& groups, std::vector<Finding>& findings);

}  // namespace trainbench
