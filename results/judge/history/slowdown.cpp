// --max-slowdown: a fixed limit on a drop.
#include <algorithm>
#include <cmath>
#include <deque>
#include <set>
#include <span>

#include "base/statistics.h"
#include "results/judge/history/series.h"

namespace trainbench {
namespace {

constexpr size_t kMostRemembered = 10;

// A night's runs of one `group`. These give a baseline to a suite that runs twice in a day.
struct Attempt {
  size_t night = 0;
  Runs runs;
  Scores scores;

  [[nodiscard]] double worst() const { return std::ranges::min(scores); }
};

// In the order of their last runs.
std::vector<Attempt> attempts_of(const Track& track) {
  std::vector<Attempt> all;
  for (size_t night = 0; night < track.nights.size(); ++night) {
    const size_t first = all.size();
    for (const Record* run : track.nights[night]) {
      const auto own = std::find_if(all.begin() + first, all.end(), [&](const Attempt& attempt) {
        return attempt.runs.front()->group == run->group;
      });
      if (own == all.end()) {
        all.push_back({.night = night});
      } else {
        std::rotate(own, own + 1, all.end());
      }
      all.back().runs.push_back(run);
      all.back().scores.push_back(track.score(*run));
    }
  }
  return all;
}

Baseline baseline_of(const std::deque<const Attempt*>& good, double margin) {
  Scores centres;
  std::set<size_t> nights;
  for (const Attempt* attempt : good) {
    centres.push_back(median(attempt->scores));
    nights.insert(attempt->night);
  }
  const double centre = median(centres);
  return {centre, centre - margin, good.front()->night, nights.size()};
}

}  // namespace

void cap_slowdown(const Series& series, double most, Track& track) {
  const double margin = log_margin(track.metric.better, most);
  const std::vector<Attempt> attempts = attempts_of(track);
  const Attempt& newest = attempts.back();
  const Decision* accept = series.latest("accept");
  std::deque<const Attempt*> good;
  if (series.accepts(*newest.runs.back())) return;
  const Attempt* judged = &newest;
  for (const Attempt& attempt : std::span(attempts).first(attempts.size() - 1)) {
    if (accept != nullptr && accept->covers(*attempt.runs.back())) good.clear();
    const double limit = good.empty() ? -INFINITY : baseline_of(good, margin).limit - kRounding;
    if (attempt.night == newest.night && attempt.worst() < limit) {
      track.retried = attempt.runs;
      // Another build is a fix. The same one again is a retry, which must not hide the drop.
      const bool is_retry = attempt.runs.back()->build == newest.runs.back()->build;
      if (is_retry && attempt.worst() < judged->worst()) judged = &attempt;
    }
    // A drop does not join the baseline, so it goes on failing until it is fixed or accepted.
    if (median(attempt.scores) < limit) continue;
    good.push_back(&attempt);
    if (good.size() > kMostRemembered) good.pop_front();
  }
  NightResult& result = track.result;
  if (good.empty() || result.verdict == Verdict::kFail) return;
  const Baseline cap = baseline_of(good, margin);
  const Baseline* other = result.binding();
  const bool fails = judged->worst() < cap.limit - kRounding;
  if (!fails && other != nullptr && other->limit >= cap.limit) return;
  result.verdict = fails ? Verdict::kFail : Verdict::kPass;
  result.worst = judged->worst();
  result.capped = cap;
  track.capped_runs = judged->runs;
  track.capped_after = good.back()->runs;
}

}  // namespace trainbench
