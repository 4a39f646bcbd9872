// Judges a series' newest night against prediction limits from its earlier ones.
#pragma once

#include <optional>
#include <vector>

#include "results/judge/statistics/shifts.h"
#include "results/record/verdict.h"

namespace trainbench {

inline constexpr size_t kFewestNights = 5;

// A score is the logarithm of a result, negated where less is better, so higher is always better.
using Scores = std::vector<double>;

struct NightTest {
  double tolerance = 0.02;   // As a difference of scores.
  size_t family = 1;         // How many series share the verdict.
  size_t accepted_from = 0;  // Earlier nights are no baseline any more.
  Scores pinned;             // Empty without a pin.
};

struct Baseline {
  double centre = 0;
  double limit = 0;  // A lower score fails.
  size_t first_night = 0;
  size_t nights = 0;
};

struct NightResult {
  Verdict verdict = Verdict::kInconclusive;
  double worst = 0;  // The newest night's lowest score, which is the one that is judged.
  Segmentation segmentation;
  std::optional<Baseline> rolling;
  std::optional<Baseline> pinned;
  std::optional<Baseline> capped;  // Set by cap_slowdown(), where it overrides those two.
  size_t level_from = 0;           // The first night of the level that the newest is on.

  // `capped`, or else the stricter of the other two baselines; null if there is none.
  [[nodiscard]] const Baseline* binding() const;
};

// `nights` holds each night's runs, oldest first; none is empty. docs/history.md has the method.
NightResult judge_newest_night(const std::vector<Scores>& nights, const NightTest& test);

}  // namespace trainbench
