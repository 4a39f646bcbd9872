// Reports the limits that a change has dropped, which would leave the verdict to looser ones.
#pragma once

#include "results/report/report.h"
#include "thresholds/coverage.h"

namespace trainbench {

// What findings call a record.
std::string subject_of(const Record& record);

// Adds an `error` if no table applies, or one is for an earlier revision. A limit that was passed
// over and would have been missed is a note, or `inconclusive` if only a sanity floor is left.
void report_lapses(const Record& record, const Coverage& coverage, Report& report);

}  // namespace trainbench
