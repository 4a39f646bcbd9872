// Judges a night by its thresholds, its history and its scaling, in one report.
#pragma once

#include <optional>
#include <vector>

#include "launch/suite/plan/plan.h"

namespace trainbench {

struct SuiteResult {
  const PlannedRun* run;
  std::optional<Record> record;  // Empty if it was skipped, or the night was interrupted first.

  [[nodiscard]] bool is_sound() const { return record && soundness(*record) == Verdict::kPass; }
};

using SuiteResults = std::vector<SuiteResult>;

Report empty_suite_report();

// `archive` holds the earlier nights, and may hold this one, whose group `history` names.
Report judge_night(const Suite& suite, const SuiteResults& results, const HistoryOptions& history,
                   RecordSet archive, const Expectations& expectations);

// Adds a finding for each configuration that ran on several nodes and on one.
void judge_scaling(const SuiteResults& results, Report& report);

}  // namespace trainbench
