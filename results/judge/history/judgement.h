// Judges one metric of a series by its own nights and by its suite entry's.
#pragma once

#include <optional>

#include "results/judge/history/history.h"
#include "results/judge/history/lineage.h"

namespace trainbench {

struct Judgement {
  std::optional<Track> track;  // The stricter of the two; empty if no sound run has the metric.
  // The entry's run before the change that began this series, while that change is news.
  const Record* before = nullptr;
  // False if earlier nights would have set a limit, but cannot be compared with the newest.
  bool is_comparable = true;
};

// `family` is how many judgements share the verdict.
Judgement judge_lineage(const Lineage& lineage, const MetricChoice& metric,
                        const HistoryOptions& options, size_t family);

}  // namespace trainbench
