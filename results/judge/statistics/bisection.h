// The search for the first slow build, which measures until each decision is sound.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "results/record/verdict.h"

namespace trainbench {

// Launches a build as one half of the numbered pair. It gives the logarithm of its speed, or
// nothing if it is broken, and may throw to end the search.
using MeasureBuild = std::function<std::optional<double>(size_t build, int pair)>;

struct BisectionOptions {
  double margin;        // The loss that counts as slow, as a logarithm.
  int most_pairs = 30;  // For each decision.
};

// A loss is a difference of logarithms, and positive if the later build is slower.
struct MeasuredLoss {
  size_t earlier = 0;
  size_t later = 0;
  std::vector<double> pairs;
  double mean = 0;
  double reach = 0;                          // Half the width of its 99% interval.
  Verdict verdict = Verdict::kInconclusive;  // `fail` if the later one is slow.
};

struct Bisection {
  enum Ending : uint8_t {
    kFound,
    kEndsAlike,
    kEndsUnclear,
    kUndecided,    // The last of `losses` stayed too near the line.
    kUnconfirmed,  // `good` and `slow` are neighbours, and do not differ from each other.
    kTooFewRun,
    kReferenceBroke,
  };

  Ending ending = kTooFewRun;
  size_t good = 0;  // The newest build that is known to be fast, and the oldest known to be slow.
  size_t slow = 0;
  std::vector<MeasuredLoss> losses;  // In the order measured: the ends come first.
  std::vector<size_t> broken;
};

// Every build is measured in pairs with the oldest, so that a drift in the machine decides nothing.
Bisection bisect_builds(size_t builds, const MeasureBuild& measure,
                        const BisectionOptions& options);

}  // namespace trainbench
