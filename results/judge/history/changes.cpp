#include "results/judge/history/changes.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text/time.h"
#include "results/report/sections.h"

namespace trainbench {
namespace {

// Levels are found among nights, but a shift can fall inside one, or on a night set aside as an
// outlier. This takes the cut among the nearby runs that leaves each closest to its level.
Change date_change(const Track& track, const Level& old_level, const Level& new_level) {
  size_t first = new_level.begin - 1;
  while (first > old_level.begin && track.result.segmentation.outliers[first]) --first;
  Runs runs;
  if (first > old_level.begin) runs.push_back(track.nights[first - 1].back());
  for (size_t night = first; night <= new_level.begin + 1 && night < new_level.end; ++night) {
    runs.insert(runs.end(), track.nights[night].begin(), track.nights[night].end());
  }
  size_t best_cut = 1;
  double cost = 0;
  double best_cost = 0;
  for (size_t cut = 2; cut < runs.size(); ++cut) {
    const double score = track.score(*runs[cut - 1]);
    cost += std::abs(score - old_level.mean) - std::abs(score - new_level.mean);
    if (cost < best_cost) {
      best_cost = cost;
      best_cut = cut;
    }
  }
  return {.before = runs[best_cut - 1],
          .after = runs[best_cut],
          .ratio = track.value_of(new_level.mean - old_level.mean)};
}

}  // namespace

std::vector<Change> changes_of(const Track& track) {
  const std::vector<Level>& levels = track.result.segmentation.levels;
  std::vector<Change> changes;
  for (size_t i = 1; i < levels.size(); ++i)
    changes.push_back(date_change(track, levels[i - 1], levels[i]));
  return changes;
}

std::string date_of(const Record& run) { return format_time(*run.started_at).substr(0, 10); }

JsonOut change_json(const Change& change) {
  const auto side = [](const Record& run) {
    return JsonOut{{"record", run.source}, {"build", run.build}};
  };
  return {{"started_at", format_time(*change.after->started_at)},
          {"ratio", change.ratio},
          {"before", side(*change.before)},
          {"after", side(*change.after)},
          {"differences", environment_differences({change.before}, {change.after})}};
}

std::string change_text(const Change& change) {
  const std::string before = build_name(*change.before);
  const std::string after = build_name(*change.after);
  std::string text =
      fmt::format("shift of {} on {}, {}", show_change(change.ratio - 1), date_of(*change.after),
                  before == after ? "within " + before : "from " + before + " to " + after);
  for (const Difference& difference : environment_differences({change.before}, {change.after})) {
    if (!difference.field.starts_with("build.")) text += "; " + difference.text();
  }
  return text;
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
    // Levels from so few or such noisy nights would take in the very drop that failed.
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
