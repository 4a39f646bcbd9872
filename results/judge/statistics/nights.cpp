#include "results/judge/statistics/nights.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"

namespace trainbench {
namespace {

constexpr double kFalseAlarmRate = 0.01;  // For all series and runs of a night together.
constexpr double kEnoughFreedom = 9;
constexpr size_t kLongestStreak = 10;

class Judge {
 public:
  Judge(const std::vector<Scores>& nights, const NightTest& test)
      : nights_(nights),
        test_(test),
        newest_(nights.size() - 1),
        tail_(kFalseAlarmRate / static_cast<double>(test.family * nights.back().size())) {
    for (const Scores& night : nights) medians_.push_back(median(night));
    result_.segmentation = find_levels(medians_);
    result_.worst = std::ranges::min(nights.back());
    result_.level_from = std::max(levels().back().begin, std::min(test.accepted_from, newest_));
  }

  NightResult run() && {
    if (nights_.size() >= kFewestNights && test_.accepted_from < newest_) choose_rolling_baseline();
    if (!test_.pinned.empty()) result_.pinned = pinned_baseline();
    if (const Baseline* baseline = result_.binding()) {
      result_.verdict =
          result_.worst < baseline->limit - kRounding ? Verdict::kFail : Verdict::kPass;
    }
    return std::move(result_);
  }

 private:
  struct Summary {
    double centre = 0;
    double variance = 0;  // Of single runs.
    double nights = 0;
  };

  [[nodiscard]] const std::vector<Level>& levels() const { return result_.segmentation.levels; }
  [[nodiscard]] double noise() const { return result_.segmentation.noise; }

  [[nodiscard]] Summary summarise(size_t begin, size_t end) const {
    const std::vector<bool>& outliers = result_.segmentation.outliers;
    const bool all_outliers = std::find(outliers.begin() + begin, outliers.begin() + end, false) ==
                              outliers.begin() + end;
    Scores centres;
    Scores runs;
    for (size_t i = begin; i < end; ++i) {
      if (outliers[i] && !all_outliers) continue;
      centres.push_back(medians_[i]);
      runs.insert(runs.end(), nights_[i].begin(), nights_[i].end());
    }
    const double centre = mean(centres);
    if (runs.size() > centres.size()) {
      // A bad run that was retried must not widen the limits for ever.
      Scores distances;
      for (const double run : runs) distances.push_back(std::abs(run - centre));
      const double far = 7 * std::max(median(distances), noise());
      std::erase_if(runs, [&](double run) { return std::abs(run - centre) > far; });
    }
    return {centre, variance(runs), static_cast<double>(centres.size())};
  }

  // Of the prediction interval.
  [[nodiscard]] double half_width(const Summary& summary, size_t begin) const {
    double freedom = summary.nights - 1;
    double squares = summary.variance * freedom;
    // A level with few nights pools its variance with those of earlier levels.
    for (size_t i = levels().size(); i-- > 0 && freedom < kEnoughFreedom;) {
      if (levels()[i].begin >= begin) continue;
      const Summary earlier = summarise(levels()[i].begin, std::min(levels()[i].end, begin));
      freedom += earlier.nights - 1;
      squares += earlier.variance * (earlier.nights - 1);
    }
    if (freedom < 1) return 0;
    return t_critical(tail_, freedom) * std::sqrt(squares / freedom * (1 + 1 / summary.nights));
  }

  [[nodiscard]] Baseline baseline(size_t begin, size_t end, double max_width = INFINITY) const {
    const Summary summary = summarise(begin, end);
    const double margin =
        std::max(test_.tolerance, std::min(half_width(summary, begin), max_width));
    return {.centre = summary.centre,
            .limit = summary.centre - margin,
            .first_night = begin,
            .nights = end - begin};
  }

  // The best earlier level that the present one is clearly, and more than tolerably, below.
  [[nodiscard]] const Level* lost_level() const {
    const Level& present = levels().back();
    const Level* best = nullptr;
    for (const Level& level : levels()) {
      // With more nights, a shift may be dated one night after its acceptance.
      if (level.end < test_.accepted_from + 2) continue;
      const double error = noise() * std::sqrt(1.0 / static_cast<double>(level.count) +
                                               1.0 / static_cast<double>(present.count));
      const bool lost =
          level.mean - present.mean > std::max(test_.tolerance + kRounding, 5 * error);
      if (lost && (best == nullptr || level.mean > best->mean)) best = &level;
    }
    return best;
  }

  void choose_rolling_baseline() {
    take_present_level();
    const Level* lost = lost_level();
    if (lost == nullptr) return;
    // Only a night that is nearer the old level than the new one counts as a recovery.
    const double halfway = (lost->mean - levels().back().mean) / 2;
    const Baseline old = baseline(std::max(lost->begin, test_.accepted_from), lost->end, halfway);
    if (result_.worst < old.limit || medians_.back() > lost->mean - halfway) result_.rolling = old;
  }

  void take_present_level() {
    // Bad nights that are too few to count as a shift must not join the baseline, or the next one
    // would pass.
    const size_t begin = result_.level_from;
    const size_t earliest =
        std::max({begin + 1, kFewestNights - 1, newest_ - std::min(newest_, kLongestStreak)});
    for (size_t end = earliest; end <= newest_; ++end) {
      result_.rolling = baseline(begin, end);
      const auto is_bad = [&](double score) { return score < result_.rolling->limit; };
      if (std::all_of(medians_.begin() + end, medians_.end(), is_bad)) {
        result_.level_from = end;
        return;
      }
    }
  }

  // If a pin has too few runs to estimate their variance, the series' noise is used.
  [[nodiscard]] Baseline pinned_baseline() const {
    const auto count = static_cast<double>(test_.pinned.size());
    double spread = std::sqrt(variance(test_.pinned));
    double freedom = count - 1;
    if (test_.pinned.size() < kFewestNights) {
      const bool settled = nights_.size() >= kFewestNights;
      if (settled) spread = std::max(spread, noise());
      freedom = std::max<double>(kFewestNights - 1, settled ? 2.0 * newest_ / 3 : 0);
    }
    const double centre = mean(test_.pinned);
    const double margin = t_critical(tail_, freedom) * spread * std::sqrt(1 + 1 / count);
    return {.centre = centre, .limit = centre - std::max(test_.tolerance, margin)};
  }

  const std::vector<Scores>& nights_;
  const NightTest& test_;
  size_t newest_;
  double tail_;
  Scores medians_;
  NightResult result_;
};

}  // namespace

const Baseline* NightResult::binding() const {
  if (capped) return &*capped;
  if (pinned && (!rolling || pinned->limit > rolling->limit)) return &*pinned;
  return rolling ? &*rolling : nullptr;
}

NightResult judge_newest_night(const std::vector<Scores>& nights, const NightTest& test) {
  return Judge(nights, test).run();
}

}  // namespace trainbench
