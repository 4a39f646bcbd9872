#include "results/judge/history/slowdown.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "base/statistics.h"

namespace trainbench {
namespace {

constexpr size_t kMostRemembered = 10;

// A night's runs of one `group`. Counting these, a suite that is run twice in a day has a baseline.
struct Sitting {
  size_t night = 0;
  Runs runs;
  Scores scores;
};

// In the order of their last runs.
std::vector<Sitting> sittings_of(const Track& track) {
  std::vector<Sitting> all;
  for (size_t night = 0; night < track.nights.size(); ++night) {
    const size_t first = all.size();
    for (const Record* run : track.nights[night]) {
      const auto own = std::find_if(all.begin() + first, all.end(), [&](const Sitting& sitting) {
        return sitting.runs.front()->group == run->group;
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

Baseline baseline_of(const std::deque<const Sitting*>& good, double margin) {
  Scores centres;
  std::set<size_t> nights;
  for (const Sitting* sitting : good) {
    centres.push_back(median(sitting->scores));
    nights.insert(sitting->night);
  }
  const double centre = median(centres);
  return {centre, centre - margin, good.front()->night, nights.size()};
}

}  // namespace

void cap_slowdown(const Series& series, double most, Track& track) {
  const double sign = sign_of(track.metric.better);
  const double margin = -sign * std::log1p(-sign * most);
  const std::vector<Sitting> sittings = sittings_of(track);
  const Sitting& newest = sittings.back();
  const Decision* accept = series.latest("accept");
  std::deque<const Sitting*> good;
  for (const Sitting& sitting : sittings) {
    if (accept != nullptr && std::floor(*sitting.runs.back()->started_at) <= accept->through) {
      good.clear();
    }
    if (&sitting == &newest) break;
    // A drop does not join the baseline, so it goes on failing until it is fixed or accepted.
    if (good.empty() || median(sitting.scores) >= baseline_of(good, margin).limit - kRounding) {
      good.push_back(&sitting);
      if (good.size() > kMostRemembered) good.pop_front();
    } else if (sitting.night == newest.night) {
      track.retried = sitting.runs;
    }
  }
  NightResult& result = track.result;
  if (good.empty() || result.verdict == Verdict::kFail) return;
  const Baseline cap = baseline_of(good, margin);
  const double worst = std::ranges::min(newest.scores);
  const Baseline* other = result.binding();
  const bool fails = worst < cap.limit - kRounding;
  if (!fails && other != nullptr && other->limit >= cap.limit) return;
  result.verdict = fails ? Verdict::kFail : Verdict::kPass;
  result.worst = worst;
  result.capped = cap;
  track.capped_runs = newest.runs;
  track.capped_after = good.back()->runs;
}

}  // namespace trainbench
