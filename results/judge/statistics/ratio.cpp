#include "results/judge/statistics/ratio.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"

namespace trainbench {
namespace {

constexpr double kTail = 0.025;
constexpr int kUsualRuns = 5;
constexpr int kMostRuns = 1000;

struct Uncertainty {
  const char* method;
  double error;    // The standard error of the log ratio.
  double freedom;  // Infinite if the noise is known.
};

std::vector<double> logs_of(std::vector<double> values) {
  for (double& value : values) value = std::log(value);
  return values;
}

std::optional<Uncertainty> observed(const std::vector<double>& one, std::vector<double> other,
                                    bool paired) {
  const auto n = static_cast<double>(one.size());
  const auto m = static_cast<double>(other.size());
  if (n < 2 && m < 2) return std::nullopt;
  if (paired) {
    for (size_t i = 0; i < one.size(); ++i) other[i] -= one[i];
    return Uncertainty{"paired", std::sqrt(variance(other) / n), n - 1};
  }
  if (n < 2 || m < 2) {
    // The single run is assumed to be as noisy as the other side's.
    const double spread = variance(one) + variance(other);
    return Uncertainty{"one-sample", std::sqrt(spread * (1 / n + 1 / m)), n + m - 2};
  }
  const double a = variance(one) / n;
  const double b = variance(other) / m;
  const double share = a + b > 0 ? a / (a + b) : 0.5;
  const double freedom = 1 / (share * share / (n - 1) + (1 - share) * (1 - share) / (m - 1));
  return Uncertainty{"welch", std::sqrt(a + b), freedom};
}

// A stated noise is ignored if the runs clearly contradict it.
Uncertainty with_stated_noise(const std::optional<Uncertainty>& seen, double error) {
  if (seen && seen->error > 2 * error) return *seen;
  return {"stated-noise", seen ? std::max(error, seen->error) : error, INFINITY};
}

// How many more runs on each side would shrink the interval to clear a limit `distance` away.
std::optional<int> runs_to_settle(const Uncertainty& now, double runs, double distance,
                                  double tail) {
  for (int more = 1; more <= kMostRuns; more += 1 + more / 20) {
    const double growth = (runs + more) / runs;
    const double freedom = (now.freedom + 1) * growth - 1;
    if (t_critical(tail, freedom) * now.error / std::sqrt(growth) < distance) return more;
  }
  return std::nullopt;
}

}  // namespace

RatioResult judge_ratio(const Samples& samples, const RatioTest& test) {
  const std::vector<double> baseline = logs_of(samples.baseline);
  const std::vector<double> candidate = logs_of(samples.candidate);
  const double change = mean(candidate) - mean(baseline);
  RatioResult result{.baseline = std::exp(mean(baseline)),
                     .candidate = std::exp(mean(candidate)),
                     .ratio = std::exp(change)};
  const auto n = static_cast<double>(baseline.size());
  const auto m = static_cast<double>(candidate.size());
  auto uncertainty = observed(baseline, candidate, samples.paired);
  if (test.noise)
    uncertainty = with_stated_noise(uncertainty, *test.noise * std::sqrt(1 / n + 1 / m));
  if (!uncertainty) {
    result.more_runs = kUsualRuns - 1;
    return result;
  }
  const auto [method, error, freedom] = *uncertainty;
  result.method = method;
  // From here on, more is better.
  const double sign = sign_of(test.better);
  const double gain = sign * change;
  const double limit = sign * std::log(test.limit);
  const double fail_tail = kTail / static_cast<double>(test.family);
  const double least = gain - t_critical(kTail, freedom) * error;
  const double most = gain + t_critical(fail_tail, freedom) * error;
  result.low = std::exp(std::min(sign * least, sign * most));
  result.high = std::exp(std::max(sign * least, sign * most));
  const double reach = (t_critical(fail_tail, freedom) + t_critical(0.2, freedom)) * error;
  result.detectable = std::exp(sign * (limit - reach));
  if (least >= limit - kRounding) {
    result.verdict = Verdict::kPass;
  } else if (most < limit) {
    result.verdict = Verdict::kFail;
  } else {
    result.more_runs = runs_to_settle(*uncertainty, 2 * n * m / (n + m), std::abs(gain - limit),
                                      gain < limit ? fail_tail : kTail);
  }
  return result;
}

}  // namespace trainbench
