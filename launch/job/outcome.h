// Records and reports how a run in another process ended.
#pragma once

#include "launch/job/run_line.h"
#include "results/record/metrics.h"
#include "results/record/record.h"
#include "thresholds/table.h"

namespace trainbench {

// For a progress line: why the run is unsound, or else the value of its first judged metric.
std::string outcome_of(const Record& record, const std::vector<MetricChoice>& chosen = {});

// Invalidates a sound record of another size than was asked for.
void require_size(Record& record, int nodes, std::optional<int> ranks_per_node);

// Loads the tables of --thresholds and takes that option out, so that the verdict comes from the
// record and not from a launcher's exit status.
Thresholds take_thresholds(RunLine& run);

}  // namespace trainbench
