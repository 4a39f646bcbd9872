#include "results/logs/reader/running_median.h"

#include "base/statistics.h"

namespace trainbench {

void RunningMedian::add(double value) {
  ++seen_;
  if (kept_.size() < kKept) {
    kept_.push_back(value);
    return;
  }
  // Reservoir sampling with Knuth's generator, so that one log always gives one answer.
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  if (const uint64_t slot = (random_ >> 16) % seen_; slot < kKept) kept_[slot] = value;
}

std::optional<double> RunningMedian::value() const {
  return kept_.empty() ? std::nullopt : std::optional(median(kept_));
}

}  // namespace trainbench
