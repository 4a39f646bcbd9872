// Judges records against threshold tables.
#pragma once

#include <cstdio>

#include "results/record/configuration.h"
#include "results/record/store.h"
#include "results/report/expectations.h"
#include "results/report/report.h"
#include "thresholds/table.h"

namespace trainbench {

// A report with the columns of `check`, and no findings yet.
Report empty_check_report();

// Whether the record has a limit to meet: a table's, or its own target.
bool is_gated(const Record& record, const Thresholds& thresholds);

// Adds a finding for each table that applies to a sound record, and reports the limits that have
// lapsed. An unsound one gets a single `invalid` finding.
void check_record(const Record& record, const Thresholds& thresholds, Report& report);
// The same for each run. Throws InputError if that makes too many findings to hold.
void check_runs(const Runs& runs, const Thresholds& thresholds, Report& report);

Report check_records(const RecordSet& set, const Thresholds& thresholds,
                     const Expectations& expectations);

// For `run --thresholds`: prints the checks of one record, and returns its exit_status().
int print_checks(const Record& record, const Thresholds& thresholds, std::FILE* stream);

}  // namespace trainbench
