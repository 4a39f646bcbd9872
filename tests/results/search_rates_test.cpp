// The error rates of a suite's baseline, of bisect and of hosts, which docs/ publishes.
#include <gtest/gtest.h>

#include <cstdio>

#include "results/explain/slow_hosts.h"
#include "results/judge/statistics/bisection.h"
#include "tests/results/error_rates.h"

namespace trainbench {
namespace {

constexpr size_t kBuilds = 64;

double published(const char* what, double share) {
  std::printf("%6.2f%%  %s\n", 100 * share, what);
  return share;
}

// Six alternated pairs, on a machine that slows by 0.3% with each run.
double baseline_rate(Verdict verdict, double ratio, double noise) {
  return share_of_seeds(10000, [&](Noise& random) {
    Samples samples{.paired = true};
    double machine = 1000;
    for (int run = 0; run < 12; ++run) {
      const bool is_candidate = run % 4 == 1 || run % 4 == 2;
      (is_candidate ? samples.candidate : samples.baseline)
          .push_back(random.around((machine *= 0.997) * (is_candidate ? ratio : 1), noise));
    }
    return judge_ratio(samples, {}).verdict == verdict;
  });
}

TEST(ErrorRates, SuiteBaseline) {
  EXPECT_GE(published("7% slower, 1% noise: fail", baseline_rate(Verdict::kFail, 0.93, 0.01)),
            0.99);
  EXPECT_GE(published("7% slower, 2% noise: fail", baseline_rate(Verdict::kFail, 0.93, 0.02)), 0.9);
  EXPECT_LE(published("7% slower, 5% noise: pass", baseline_rate(Verdict::kPass, 0.93, 0.05)),
            0.001);
  EXPECT_GE(published("alike, 0.5% noise: pass", baseline_rate(Verdict::kPass, 1, 0.005)), 0.99);
  EXPECT_GE(published("alike, 1% noise: pass", baseline_rate(Verdict::kPass, 1, 0.01)), 0.75);
  EXPECT_LE(published("alike, 1% noise: fail", baseline_rate(Verdict::kFail, 1, 0.01)), 0.001);
  EXPECT_LE(published("alike, 5% noise: fail", baseline_rate(Verdict::kFail, 1, 0.05)), 0.025);
}

struct SearchRates {
  double right = 0;
  double wrong = 0;  // It named another build.
  double passed = 0;
  double launches = 0;
};

SearchRates search_rates(double drop, double noise, size_t broken_every = kBuilds) {
  constexpr int kSeeds = 1000;
  SearchRates rates;
  for (int seed = 0; seed < kSeeds; ++seed) {
    Noise random(seed);
    const size_t first = 1 + (seed % (kBuilds - 1));
    const auto measure = [&](size_t build, int) -> std::optional<double> {
      rates.launches += 1.0 / kSeeds;
      if (build != first && build % (kBuilds - 1) != 0 && build % broken_every == 0)
        return std::nullopt;
      return std::log(random.around(build < first ? 1 : 1 - drop, noise));
    };
    const Bisection found = bisect_builds(kBuilds, measure, {.margin = -std::log(0.98)});
    if (found.ending == Bisection::kFound)
      (found.slow == first && drop > 0 ? rates.right : rates.wrong) += 1.0 / kSeeds;
    if (found.ending == Bisection::kEndsAlike) rates.passed += 1.0 / kSeeds;
  }
  std::printf(
      "%4.1f%% drop, %.0f%% noise: %5.1f%% right, %.1f%% wrong, %5.1f%% pass, %.0f launches\n",
      100 * drop, 100 * noise, 100 * rates.right, 100 * rates.wrong, 100 * rates.passed,
      rates.launches);
  return rates;
}

TEST(ErrorRates, Bisect) {
  for (const SearchRates& rates :
       {search_rates(0.05, 0.01), search_rates(0.05, 0.01, 5), search_rates(0.2, 0.05)}) {
    EXPECT_GE(rates.right, 0.95);
    EXPECT_LE(rates.wrong, 0.01);
    EXPECT_LE(rates.passed, 0.001);
  }
  const SearchRates noisy = search_rates(0.05, 0.05);
  EXPECT_LE(noisy.wrong, 0.05);
  EXPECT_LE(noisy.passed, 0.005);
  const SearchRates alike = search_rates(0, 0.01);
  EXPECT_GE(alike.passed, 0.99);
  EXPECT_EQ(alike.wrong, 0);
}

// Five runs on each of six hosts in turn, of which the fourth has this speed.
double hosts_rate(double speed, double noise) {
  return share_of_seeds(500, [&](Noise& random) {
    HostSurvey survey;
    for (int run = 0; run < 30; ++run) {
      survey.add({.status = Status::kOk,
                  .started_at = run,
                  .hosts = {{std::to_string(run % 6)}},
                  .metrics = {{"images_per_sec", random.around(run % 6 == 3 ? speed : 1, noise)}}});
    }
    Strings named;
    for (const Finding& finding : survey.judge().findings) {
      if (finding.verdict == Verdict::kFail) named.push_back(finding.subject);
    }
    return speed < 1 ? named == Strings{"3"} : !named.empty();
  });
}

TEST(ErrorRates, Hosts) {
  EXPECT_GE(published("one 5% slower, 1% noise: it alone is named", hosts_rate(0.95, 0.01)), 0.95);
  EXPECT_GE(published("one 20% slower, 5% noise: it alone is named", hosts_rate(0.8, 0.05)), 0.9);
  EXPECT_LE(published("alike, 1% noise: any is named", hosts_rate(1, 0.01)), 0.002);
  EXPECT_LE(published("alike, 5% noise: any is named", hosts_rate(1, 0.05)), 0.02);
}

}  // namespace
}  // namespace trainbench
