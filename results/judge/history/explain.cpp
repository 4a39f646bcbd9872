#include "results/judge/history/explain.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text/time.h"
#include "results/report/sections.h"

namespace trainbench {

std::string date_of(const Record& run) { return format_time(*run.started_at).substr(0, 10); }

std::string accept_command(const std::string& place, const Strings& ids) {
  return fmt::format("history accept {} --series {} --reason TEXT", place, join(ids, " --series "));
}

std::string failure_text(const Track& track) {
  const NightResult& result = track.result;
  const Baseline& baseline = *result.binding();
  std::string against = "the pinned level";
  if (baseline.nights > 0) {
    against = fmt::format("{} from {}", count_of(baseline.nights, "night"),
                          date_of(*track.nights[baseline.first_night].front()));
  }
  return fmt::format("{} is {}, {} against {}, past the limit of {}{}", track.metric.name,
                     show_number(track.value_of(result.worst)),
                     show_change(track.value_of(result.worst - baseline.centre) - 1), against,
                     show_number(track.value_of(baseline.limit)),
                     result.capped ? " (the maximum slowdown)" : "");
}

std::string incomparable_text(const Record& before, const Record& after,
                              const std::string& metric) {
  const std::string text = "it was not compared with its earlier nights, ";
  if (!has_positive(before, metric)) return text + "which have no " + metric;
  return text + fmt::format("which did other work ({}); {} was {} on {}",
                            summary_of(work_differences({&before}, {&after})), metric,
                            show_number(*before.metrics.find(metric)), date_of(before));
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
  std::optional<double> smallest_drop;
  if (tonight != nullptr) value = tonight->value_of(tonight->result.worst);
  if (baseline != nullptr) {
    centre = tonight->value_of(baseline->centre);
    limit = tonight->value_of(baseline->limit);
    ratio = *value / *centre;
    smallest_drop = std::abs(*limit / *centre - 1);
    finding.details.push_back(fmt::format(
        "it could not have seen a {} of less than {:.1f}%",
        tonight->metric.better == Better::kHigher ? "drop" : "rise", 100 * *smallest_drop));
  }
  for (const auto& number : {value, centre, limit})
    finding.cells.push_back(number ? show_number(*number) : "");
  finding.cells.push_back(ratio ? show_change(*ratio - 1) : "");
  finding.add({{"value", or_null(value)},
               {"baseline", or_null(centre)},
               {"limit", or_null(limit)},
               {"ratio", or_null(ratio)},
               {"smallest_drop", or_null(smallest_drop)}});
}

void to_json(JsonOut& json, const Change& change) {
  json = {{"started_at", format_time(*change.after->started_at)},
          {"ratio", change.ratio},
          {"before", {{"record", change.before->source}, {"build", change.before->build}}},
          {"after", {{"record", change.after->source}, {"build", change.after->build}}},
          {"differences", change.differences}};
}

std::string change_text(const Change& change) {
  const std::string before = build_name(*change.before);
  const std::string after = build_name(*change.after);
  std::string text =
      fmt::format("shift of {} on {}, {}", show_change(change.ratio - 1), date_of(*change.after),
                  before == after ? "within " + before : "from " + before + " to " + after);
  std::vector<Difference> others = change.differences;
  std::erase_if(others, [](const Difference& each) { return each.field.starts_with("build."); });
  return others.empty() ? text : text + "; " + summary_of(others);
}

LineChart chart_of(const Track& track, const std::vector<Change>& changes,
                   const std::string& title) {
  LineChart chart{.title = title, .y_label = track.metric.name};
  const auto start_of = [&](size_t night) { return *track.nights[night].front()->started_at; };
  const auto line = [&](const char* name, Stroke stroke, size_t first, size_t last, double score) {
    const double value = track.value_of(score);
    chart.traces.push_back(
        {name,
         stroke,
         {{start_of(first), value}, {*track.nights[last].back()->started_at, value}}});
  };
  const NightResult& result = track.result;
  const size_t newest = track.nights.size() - 1;
  Trace runs{.name = "run"};
  Trace failed{.name = "failing run", .stroke = Stroke::kCrosses};
  for (const Runs& night : track.nights) {
    for (const Record* run : night) {
      const bool fails = result.verdict == Verdict::kFail && &night == &track.nights.back() &&
                         track.score(*run) < result.binding()->limit;
      (fails ? failed : runs)
          .points.push_back({*run->started_at, *run->metrics.find(track.metric.name)});
    }
  }
  chart.traces.push_back(std::move(runs));
  if (result.capped) {
    // Levels from so few or such noisy nights would absorb the drop that failed.
    line("baseline", Stroke::kLevel, result.capped->first_night, newest, result.capped->centre);
  } else {
    for (const Level& level : result.segmentation.levels) {
      line("level", Stroke::kLevel, level.begin, level.end - 1, level.mean);
    }
  }
  if (result.pinned) line("pinned level", Stroke::kReference, 0, newest, result.pinned->centre);
  if (const Baseline* baseline = result.binding()) {
    line("limit", Stroke::kLimit, baseline->first_night, newest, baseline->limit);
  }
  if (!failed.points.empty()) chart.traces.push_back(std::move(failed));
  for (const Change& change : changes) {
    chart.markers.push_back({*change.after->started_at, show_change(change.ratio - 1)});
  }
  return chart;
}

}  // namespace trainbench
