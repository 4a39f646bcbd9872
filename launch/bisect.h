// `bisect`: runs a command on builds from a list, to find the first slow one.
#pragma once

#include "results/logs/import.h"
#include "results/record/metrics.h"
#include "results/report/expectations.h"

namespace trainbench {

struct BisectOptions {
  std::string builds;  // The file that lists them.
  std::string command;
  std::string folder = "bisections";
  bool is_fresh = false;
  double tolerance = 0.02;
  int most_pairs = 30;
  std::optional<double> timeout_seconds;  // For each launch.
  std::optional<MetricChoice> metric;
  ImportOptions reading;
};

Report empty_bisect_report();

// Shows progress on standard error. The same call goes on from where an interruption left off.
Report run_bisect(const BisectOptions& options, Expectations expectations);

}  // namespace trainbench
