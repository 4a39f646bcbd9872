// Finds out whether this machine or image is fit to measure.
#pragma once

#include "harness/device/device.h"

namespace trainbench {

// `trainbench doctor` on one rank. What it measures and what it finds go into the record.
void examine(Session& session, const DeviceOptions& options);

}  // namespace trainbench
