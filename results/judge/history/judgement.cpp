#include "results/judge/history/judgement.h"

#include <algorithm>
#include <cmath>

namespace trainbench {
namespace {

// A failure outranks a pass, and a tighter limit a looser one or none.
std::pair<bool, double> strictness(const Track& track) {
  const Baseline* baseline = track.result.binding();
  return {track.result.verdict == Verdict::kFail,
          baseline != nullptr ? baseline->limit : -INFINITY};
}

// The newest of the track's runs from another series, from its baseline if that has one.
const Record* run_before_change(const Series& series, const Track& track) {
  Runs runs;
  for (const Runs& night : track.nights) runs.insert(runs.end(), night.begin(), night.end());
  if (track.result.binding() != nullptr) {
    const Runs baseline = track.baseline_runs();
    runs.insert(runs.end(), baseline.begin(), baseline.end());
  }
  const std::string key = series_key(series.newest());
  return *std::ranges::find_if(runs.rbegin(), runs.rend(),
                               [&](const Record* run) { return series_key(*run) != key; });
}

}  // namespace

Judgement judge_lineage(const Lineage& lineage, const MetricChoice& metric,
                        const HistoryOptions& options, size_t family) {
  const auto track_of = [&](const Series& series) {
    std::optional<Track> track = follow(series, metric, options.tolerance, family);
    if (track && options.max_slowdown) cap_slowdown(series, *options.max_slowdown, *track);
    return track;
  };
  Judgement judgement{.track = track_of(*lineage.series)};
  if (!judgement.track) return judgement;
  const Past past = lineage.past(metric.name);
  if (std::optional<Track> joined = past.joined ? track_of(*past.joined) : std::nullopt) {
    const bool decides = strictness(*joined) > strictness(*judgement.track);
    if (judgement.track->nights.size() < kFewestNights ||
        (decides && joined->result.verdict == Verdict::kFail)) {
      judgement.before = run_before_change(*lineage.series, *joined);
    }
    if (decides) judgement.track = std::move(joined);
  }
  if (!past.incomparable.empty() && judgement.track->result.verdict != Verdict::kFail) {
    judgement.is_comparable =
        !options.max_slowdown && nights_of(past.incomparable).size() + 1 < kFewestNights;
    if (!judgement.is_comparable) judgement.before = &newest_of(past.incomparable);
  }
  return judgement;
}

}  // namespace trainbench
