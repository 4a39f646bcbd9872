// Works out which runs a decision covers.
#include <algorithm>

#include "results/judge/history/history.h"
#include "results/judge/history/lineage.h"

namespace trainbench {
namespace {

constexpr size_t kMostPinnedNights = 10;

const Series& find_series(const std::vector<Series>& all, const std::string& wanted) {
  std::vector<const Series*> found;
  Strings ids;
  for (const Series& series : all) {
    if (series.id == lower(wanted)) return series;
    ids.push_back(series.id);
    if (series.id.starts_with(lower(wanted)) || lower(series.newest().series) == lower(wanted)) {
      found.push_back(&series);
    }
  }
  // An entry's name stands for the newest of its series.
  const auto newest = std::ranges::max_element(found, ran_before,
                                               [](const Series* each) { return &each->newest(); });
  if (newest != found.end()) {
    const Lineage lineage = Lineages(all).of(**newest);
    const auto is_its_past = [&](const Series* series) {
      return series == *newest || std::ranges::count(lineage.others, series) > 0;
    };
    if (std::ranges::all_of(found, is_its_past)) return **newest;
  }
  if (found.empty()) {
    const std::string hint = suggestion(wanted, ids);
    throw InputError("--series: there is no series {}{}", quote(wanted),
                     hint.empty() ? "; `trainbench history DIR` lists their ids" : hint);
  }
  throw InputError("--series: {} could be {} series, such as {} and {}", quote(wanted),
                   found.size(), found[0]->id, found[1]->id);
}

// The sound runs of the level that the series is on.
Runs present_level(const Series& series, const DecisionRequest& request,
                   const HistoryOptions& options, double& from) {
  const auto metrics = metrics_to_judge(options.metrics, metrics_in(series.sound_runs()));
  const auto track = metrics.empty()
                         ? std::nullopt
                         : follow(series, metrics.front(), options.tolerance, 1, request.through);
  if (!track) throw InputError("{} has no sound run to {}", series.id, request.kind);
  const size_t count = track->nights.size();
  size_t first = track->result.level_from;
  // A young series has no limits yet, so the start of its level is unknown.
  if (request.kind == "accept" && !track->result.rolling) first = count - 1;
  from = *track->nights[first].front()->started_at;
  Runs runs;
  for (size_t i = std::max(first, count - std::min(count, kMostPinnedNights)); i < count; ++i) {
    const bool lone = track->result.segmentation.outliers[i] && i > first && i + 1 < count;
    if (!lone) runs.insert(runs.end(), track->nights[i].begin(), track->nights[i].end());
  }
  return runs;
}

}  // namespace

Decision decide(const RecordSet& set, const DecisionRequest& request,
                const HistoryOptions& options) {
  if (!set.absent.empty()) throw InputError("{}", set.absent.front());
  const std::vector<Series> all = gather_series(set);
  const Series& series = find_series(all, request.series);
  Decision decision{.kind = request.kind,
                    .series = series.id,
                    .reason = request.reason,
                    .decided_at = current_time(),
                    .sequence = 1,
                    .from = *series.nights.front().front()->started_at,
                    .through = *series.newest().started_at};
  if (!series.decisions.empty()) {
    decision.sequence = std::min<int64_t>(series.decisions.back().sequence, INT32_MAX) + 1;
  }
  if (request.kind == "retire") return decision;
  const Runs runs = present_level(series, request, options, decision.from);
  if (request.kind == "pin") decision.from = *runs.front()->started_at;
  decision.through = *runs.back()->started_at;
  for (const Record* run : runs) {
    for (const auto& [metric, value] : run->metrics) {
      if (value > 0) decision.values[metric].push_back(value);
    }
  }
  return decision;
}

}  // namespace trainbench
