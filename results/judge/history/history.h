// `history`: judges each series' newest night, dates its shifts, and records decisions about it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/judge/history/series.h"
#include "results/report/expectations.h"
#include "results/report/report.h"

namespace trainbench {

struct HistoryOptions {
  std::vector<MetricChoice> metrics;  // Empty for each series' main metric.
  double tolerance = 0.02;
  std::optional<double> max_slowdown;  // Fails however young or noisy a series is.
  // For a suite's night: judges only the series in which this group has a sound run, and leaves the
  // group's unsound runs to the caller.
  std::string group;
  std::string place = "DIR";  // What a failure's message says to give `history accept`.
};

Report empty_history_report();
Report judge_history(const RecordSet& set, const HistoryOptions& options,
                     const Expectations& expectations);

struct DecisionRequest {
  std::string kind;
  std::string series;  // An id, the start of one, or a series name; it must pick out one series.
  std::string reason;
  std::optional<double> through;  // Decide as of this time, not of the newest run.
};

// Throws InputError.
Decision decide(const RecordSet& set, const DecisionRequest& request,
                const HistoryOptions& options);

}  // namespace trainbench
