#include "launch/job/outcome.h"

#include <fmt/core.h>

namespace trainbench {

std::string outcome_of(const Record& record, const std::vector<MetricChoice>& chosen) {
  if (soundness(record) != Verdict::kPass) return why_unsound(record);
  for (const MetricChoice& metric : metrics_to_judge(chosen, record.metrics)) {
    const double* value = record.metrics.find(metric.name);
    if (value != nullptr) return fmt::format("{} {}", metric.name, show_number(*value));
  }
  return "done";
}

void require_size(Record& record, int nodes, std::optional<int> ranks_per_node) {
  if (soundness(record) != Verdict::kPass) return;
  const auto require = [&](const char* field, int wanted) {
    const std::string found = text_of(record.workload, field);
    if (parse_integer(found) == wanted) return;
    record.invalidate("wrong_size", fmt::format("the job was to have {} {}, but the run had {}",
                                                wanted, field, found.empty() ? "none" : found));
  };
  require("nodes", nodes);
  if (ranks_per_node) require("ranks", nodes * *ranks_per_node);
}

Thresholds take_thresholds(RunLine& run) {
  Thresholds thresholds;
  for (const std::string& name : run.take("--thresholds")) {
    for (Table& table : load_thresholds(name)) thresholds.push_back(std::move(table));
  }
  return thresholds;
}

}  // namespace trainbench
