#include "results/judge/history/explain.h"

#include <nlohmann/json.hpp>

#include "base/text/time.h"
#include "results/judge/history/changes.h"

namespace trainbench {

std::string failure_text(const Series& series, const Track& track, const std::string& place) {
  const NightResult& result = track.result;
  const Baseline& baseline = *result.binding();
  std::string against = "the pinned level";
  if (baseline.nights > 0) {
    against = fmt::format("{} from {}", count_of(baseline.nights, "night"),
                          date_of(*track.nights[baseline.first_night].front()));
  }
  return fmt::format(
      "{} is {}, {} against {}, past the limit of {}{}; if that is meant: history accept {} "
      "--series {} --reason TEXT",
      track.metric.name, show_number(track.value_of(result.worst)),
      show_change(track.value_of(result.worst - baseline.centre) - 1), against,
      show_number(track.value_of(baseline.limit)), result.capped ? " (the maximum slowdown)" : "",
      place, series.id);
}

std::string retry_text(const Track& track) {
  const Record& run = *track.retried.back();
  return fmt::format("an earlier run of this night was past the maximum slowdown: {} at {}",
                     show_number(*run.metrics.find(track.metric.name)),
                     format_time(*run.started_at));
}

void add_figures(const Track* tonight, Finding& finding) {
  const Baseline* baseline = tonight != nullptr ? tonight->result.binding() : nullptr;
  std::optional<double> value;
  std::optional<double> centre;
  std::optional<double> limit;
  std::optional<double> ratio;
  if (tonight != nullptr) value = tonight->value_of(tonight->result.worst);
  if (baseline != nullptr) {
    centre = tonight->value_of(baseline->centre);
    limit = tonight->value_of(baseline->limit);
    ratio = *value / *centre;
  }
  for (const auto& number : {value, centre, limit})
    finding.cells.push_back(number ? show_number(*number) : "");
  finding.cells.push_back(ratio ? show_change(*ratio - 1) : "");
  finding.add({{"value", or_null(value)},
               {"baseline", or_null(centre)},
               {"limit", or_null(limit)},
               {"ratio", or_null(ratio)}});
}

}  // namespace trainbench
