// Judges a night by its thresholds, its history, its baseline image and its scaling, in one report.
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

// Adds a finding for each image that has a baseline, and returns its verdict with the image's first
// run. Where no baseline is named, the ratio is only shown, and is added to the list `shown`.
std::vector<std::pair<const PlannedRun*, Verdict>> judge_images(const SuiteResults& results,
                                                                const HistoryOptions& history,
                                                                Report& report, JsonOut& shown);

// Adds a finding for each configuration that ran on several nodes and on one.
void judge_scaling(const SuiteResults& results, Report& report);

}  // namespace trainbench
