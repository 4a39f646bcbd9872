#include "results/judge/statistics/shifts.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"

namespace trainbench {
namespace {

constexpr double kLeastNoise = 0.0005;  // Rounded results can repeat exactly.
constexpr double kOutlierSigmas = 4.5;
constexpr double kFalseShiftRate = 0.001;
constexpr size_t kShortestLevel = 2;

// From the steps between neighbours, so that a shift spoils one step and not the whole estimate.
// Only a few large steps are excluded: a series that jumps all the time is noisy.
double noise_of(const std::vector<double>& values) {
  std::vector<double> steps;
  for (size_t i = 1; i < values.size(); ++i) steps.push_back(std::abs(values[i] - values[i - 1]));
  if (steps.empty()) return kLeastNoise;
  std::ranges::sort(steps);
  const double large = 7 * std::max(steps[(steps.size() - 1) / 2], kLeastNoise);
  size_t allowance = 2 + steps.size() / 8;
  for (; allowance > 0 && steps.back() > large; --allowance) steps.pop_back();
  for (double& step : steps) step *= step;
  return std::max(std::sqrt(mean(steps) / 2), kLeastNoise);
}

std::vector<size_t> without_outliers(const std::vector<double>& values,
                                     const std::vector<size_t>& indices, double noise) {
  if (indices.size() < 3) return indices;
  std::vector<size_t> kept;
  for (size_t i = 0; i < indices.size(); ++i) {
    const double value = values[indices[i]];
    // An end has one neighbour, which may itself be the outlier, so it is compared with two.
    const double a = value - values[indices[i > 0 ? i - 1 : 2]];
    const double b = value - values[indices[i + 1 < indices.size() ? i + 1 : i - 2]];
    const bool far = std::min(std::abs(a), std::abs(b)) > kOutlierSigmas * noise;
    if (!far || a * b < 0) kept.push_back(indices[i]);
  }
  return kept.empty() ? indices : kept;
}

// Optimal partitioning: the least squared error plus `penalty` per level. Returns their starts.
std::vector<size_t> partition(const std::vector<double>& values, double penalty) {
  constexpr size_t kMostCandidates = 128;
  constexpr size_t kRecentCandidates = 32;
  const size_t count = values.size();
  std::vector<double> sums(count + 1);
  for (size_t i = 0; i < count; ++i) sums[i + 1] = sums[i] + values[i] - values[0];
  // The sum of squares is the same for every partition, so the costs leave it out.
  std::vector<double> best(count + 1, INFINITY);
  std::vector<size_t> start(count + 1);
  best[0] = 0;
  std::vector<size_t> candidates;
  for (size_t end = kShortestLevel; end <= count; ++end) {
    candidates.push_back(end - kShortestLevel);
    const auto cost = [&](size_t begin) {
      const double sum = sums[end] - sums[begin];
      return best[begin] + penalty - sum * sum / static_cast<double>(end - begin);
    };
    start[end] = *std::ranges::min_element(candidates, {}, cost);
    best[end] = cost(start[end]);
    // Forgetting the least promising old start keeps the search linear.
    if (candidates.size() > kMostCandidates) {
      candidates.erase(std::ranges::max_element(candidates.begin(),
                                                candidates.end() - kRecentCandidates, {}, cost));
    }
  }
  std::vector<size_t> starts;
  for (size_t end = count; end > 0; end = start[end]) starts.push_back(start[end]);
  std::ranges::reverse(starts);
  return starts;
}

}  // namespace

Segmentation find_levels(const std::vector<double>& values) {
  Segmentation result{.outliers = std::vector<bool>(values.size(), true),
                      .noise = noise_of(values)};
  std::vector<size_t> kept(values.size());
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = i;
  // Twice, because one outlier can mask a smaller one beside it.
  kept = without_outliers(values, without_outliers(values, kept, result.noise), result.noise);
  std::vector<double> clean;
  for (const size_t index : kept) {
    result.outliers[index] = false;
    clean.push_back(values[index]);
  }
  // A shift must be significant wherever it falls. Neighbouring steps share a value, which leaves
  // the noise about two thirds of its degrees of freedom.
  const auto count = static_cast<double>(values.size());
  const double t = t_critical(kFalseShiftRate / count, std::max(2 * (count - 1) / 3, 3.0));
  std::vector<size_t> starts = partition(clean, std::pow(t * result.noise, 2));
  starts.push_back(clean.size());
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    const auto members = std::span(clean).subspan(starts[i], starts[i + 1] - starts[i]);
    result.levels.push_back({.begin = i > 0 ? kept[starts[i]] : 0,
                             .end = i + 2 < starts.size() ? kept[starts[i + 1]] : values.size(),
                             .count = members.size(),
                             .mean = mean(members)});
  }
  return result;
}

}  // namespace trainbench
