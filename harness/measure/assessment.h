// Turns a measurement into a record's metrics and problems.
#pragma once

#include "harness/device/gpu_monitor.h"
#include "harness/measure/cpu_monitor.h"
#include "harness/measure/loop.h"

namespace trainbench {

// All ranks call it together, with their own measurement.
void report_measurement(Session& session, const RunPlan& plan, Device& device, Engine& engine,
                        const Measurement& measured, const CpuMonitor& cpu, const GpuReadings& gpu);

}  // namespace trainbench
