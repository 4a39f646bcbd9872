// The ratio of two builds' results with its interval, taking one launch as one sample.
#pragma once

#include <optional>
#include <vector>

#include "results/record/metrics.h"
#include "results/record/verdict.h"

namespace trainbench {

struct Samples {
  std::vector<double> baseline;  // Positive values; neither side is empty.
  std::vector<double> candidate;
  bool paired = false;  // The two sides match element by element.
};

struct RatioTest {
  Better better = Better::kHigher;
  double limit = 0.98;          // The ratio between pass and fail.
  std::optional<double> noise;  // A run's relative standard deviation, if it is known.
  size_t family = 1;            // How many comparisons share the verdict.
};

struct RatioResult {
  Verdict verdict = Verdict::kInconclusive;
  double baseline = 0;  // Each side's geometric mean.
  double candidate = 0;
  double ratio = 1;  // Candidate over baseline.
  std::optional<double> low;
  std::optional<double> high;
  const char* method = "none";       // "paired", "welch", "one-sample" or "stated-noise".
  std::optional<double> detectable;  // The ratio that such runs detect with a power of 80%.
  std::optional<int> more_runs;      // Needed on each side to decide; absent if over 1,000.
};

// A t interval on the log ratio. One false `fail` fails a whole family, so the bound that decides
// `fail` takes Bonferroni's correction. A family passes only if every member does, so the other
// bound needs none.
RatioResult judge_ratio(const Samples& samples, const RatioTest& test);

}  // namespace trainbench
