// Proposes threshold tables from good runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/record/metrics.h"
#include "results/record/record.h"

namespace trainbench {

struct DeriveOptions {
  std::vector<MetricChoice> metrics;  // Empty for each configuration's main metric.
  std::optional<double> margin;       // A fixed fraction, in place of one from the spread.
  double min_margin = 0.02;
};

struct Proposal {
  std::string text;  // A table file; empty if no limit could be set.
  Strings limits;    // Each limit in words, with the smallest drop that it catches.
  Strings notes;
  bool too_few_runs = false;  // Some configuration or version had too few runs for a limit.
};

// The table passes lint, and a note names the runs that do not pass `check` with it. Throws
// InputError if it would be too large for a table file.
Proposal derive_thresholds(const std::vector<Record>& records, const DeriveOptions& options);

}  // namespace trainbench
