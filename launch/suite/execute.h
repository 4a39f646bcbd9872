// Carries out one planned run, and leaves a record of it however it went.
#pragma once

#include <optional>

#include "launch/suite/night.h"
#include "results/record/record.h"

namespace trainbench {

// The record that this night has of the run already, if any. A damaged one comes back unsound.
std::optional<Record> stored_record(const Night& night, const PlannedRun& run);

// Empty if it was interrupted; then only the log is kept.
std::optional<Record> execute(const Suite& suite, const Night& night, const PlannedRun& run,
                              Supervisor& supervisor, std::optional<double> max_age_seconds);

}  // namespace trainbench
