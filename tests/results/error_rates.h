// Seeded simulations of compare's and history's verdicts under normal noise.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <random>
#include <vector>

#include "results/judge/statistics/nights.h"
#include "results/judge/statistics/ratio.h"

namespace trainbench {

// Box-Muller, because std::normal_distribution differs between standard libraries.
class Noise {
 public:
  explicit Noise(uint64_t seed) : engine_(seed) {}
  double around(double value, double noise) {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return value * (1 + noise * radius * std::cos(2 * std::numbers::pi * uniform()));
  }

 private:
  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  std::mt19937_64 engine_;
};

// The share of seeds from 0 to `count` for which `event` is true.
inline double share_of_seeds(int count, const std::function<bool(Noise&)>& event) {
  int hits = 0;
  for (int seed = 0; seed < count; ++seed) {
    Noise noise(seed);
    hits += event(noise) ? 1 : 0;
  }
  return static_cast<double>(hits) / count;
}

// Five unpaired runs on each side for each of `configurations`.
inline Verdict simulate_compare(Noise& random, double ratio, double noise,
                                size_t configurations = 1) {
  Verdict verdict = Verdict::kPass;
  for (size_t i = 0; i < configurations; ++i) {
    Samples samples;
    for (int run = 0; run < 5; ++run) {
      samples.baseline.push_back(random.around(1000, noise));
      samples.candidate.push_back(random.around(1000 * ratio, noise));
    }
    verdict = worst(verdict, judge_ratio(samples, {.family = configurations}).verdict);
  }
  return verdict;
}

// One run a night, judged as it arrives.
class SimulatedSeries {
 public:
  SimulatedSeries(Noise& random, double noise, size_t family = 1)
      : random_(&random), noise_(noise), test_{.tolerance = -std::log(0.98), .family = family} {}

  void add(double level, int nights = 1) {
    for (int i = 0; i < nights; ++i) nights_.push_back({std::log(random_->around(level, noise_))});
  }
  Verdict judge(double level) {
    add(level);
    return judge_newest_night(nights_, test_).verdict;
  }
  void pin() {
    for (const Scores& night : nights_) test_.pinned.push_back(night.front());
  }

 private:
  Noise* random_;
  double noise_;
  NightTest test_;
  std::vector<Scores> nights_;
};

}  // namespace trainbench
