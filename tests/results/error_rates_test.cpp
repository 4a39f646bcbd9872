// Holds the verdicts to their error rates, and prints the figures that docs/ publishes.
#include "tests/results/error_rates.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

namespace trainbench {
namespace {

constexpr int kCompareSeeds = 20000;
constexpr int kHistorySeeds = 1000;

double shown(const char* what, double share) {
  std::printf("%6.2f%%  %s\n", 100 * share, what);
  return share;
}

double compare_rate(Verdict verdict, double ratio, double noise, size_t configurations = 1) {
  return share_of_seeds(kCompareSeeds / configurations, [&](Noise& random) {
    return simulate_compare(random, ratio, noise, configurations) == verdict;
  });
}

TEST(ErrorRates, Compare) {
  EXPECT_LE(shown("unchanged, 0.3% noise: fail", compare_rate(Verdict::kFail, 1, 0.003)), 0.01);
  EXPECT_LE(shown("unchanged, 1% noise: fail", compare_rate(Verdict::kFail, 1, 0.01)), 0.01);
  EXPECT_LE(shown("unchanged, 5% noise: fail", compare_rate(Verdict::kFail, 1, 0.05)), 0.01);
  EXPECT_GE(shown("unchanged, 0.5% noise: pass", compare_rate(Verdict::kPass, 1, 0.005)), 0.95);
  EXPECT_GE(shown("5% slower, 1% noise: fail", compare_rate(Verdict::kFail, 0.95, 0.01)), 0.95);
  EXPECT_LE(shown("5% slower, 5% noise: pass", compare_rate(Verdict::kPass, 0.95, 0.05)), 0.025);
  EXPECT_LE(shown("20 unchanged, 5% noise: fail", compare_rate(Verdict::kFail, 1, 0.05, 20)),
            0.025);
}

TEST(ErrorRates, FiftyUnchangedSeries) {
  constexpr int kSeeds = 20;
  std::vector<int> alarms(kSeeds);
  for (int seed = 0; seed < kSeeds; ++seed) {
    Noise random(seed);
    std::vector<SimulatedSeries> folder(50, SimulatedSeries(random, 0.01, 50));
    for (SimulatedSeries& series : folder) series.add(1000, 10);
    for (int night = 11; night <= 100; ++night) {
      Verdict verdict = Verdict::kPass;
      for (SimulatedSeries& series : folder) verdict = worst(verdict, series.judge(1000));
      alarms[seed] += verdict == Verdict::kPass ? 0 : 1;
    }
  }
  const double total = std::accumulate(alarms.begin(), alarms.end(), 0.0);
  EXPECT_LE(shown("50 unchanged series: nights not passing", total / (90 * kSeeds)), 0.05);
  EXPECT_LE(shown("the same in the worst seed", std::ranges::max(alarms) / 90.0), 0.05);
}

TEST(ErrorRates, DropAfterABigJump) {
  const double caught = share_of_seeds(kHistorySeeds, [](Noise& random) {
    SimulatedSeries series(random, 0.005);
    series.add(1000, 30);
    series.add(1300, 10);
    return series.judge(1230) == Verdict::kFail;
  });
  EXPECT_GE(shown("30 at 1000, 10 at 1300, then 1230: fail", caught), 0.95);
}

double creep_caught(int steady_nights, bool pinned) {
  return share_of_seeds(kHistorySeeds, [&](Noise& random) {
    SimulatedSeries series(random, 0.005);
    series.add(1000, steady_nights);
    if (pinned) series.pin();
    for (int night = 1; night <= 25; ++night) {
      if (series.judge(1000 * std::pow(0.998, night)) == Verdict::kFail) return true;
    }
    return false;
  });
}

TEST(ErrorRates, Creep) {
  EXPECT_GE(shown("creep from the first night: fail within 25", creep_caught(0, false)), 0.95);
  EXPECT_GE(shown("creep after 30 steady nights: fail within 25", creep_caught(30, false)), 0.95);
  EXPECT_GE(shown("creep after 10 pinned nights: fail within 25", creep_caught(10, true)), 0.95);
}

TEST(ErrorRates, LastingRegression) {
  for (const int steady_nights : {8, 30}) {
    const double held = share_of_seeds(kHistorySeeds / 2, [&](Noise& random) {
      SimulatedSeries series(random, 0.005);
      series.add(1000, steady_nights);
      for (int night = 0; night < 40; ++night) {
        if (series.judge(950) != Verdict::kFail) return false;
      }
      return series.judge(1000) == Verdict::kPass;
    });
    EXPECT_GE(shown("5% lasting drop: fails all 40 nights, passes once fixed", held), 0.95);
  }
}

}  // namespace
}  // namespace trainbench
