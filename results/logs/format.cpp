#include "results/logs/format.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/statistics.h"
#include "base/text/text.h"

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

void LogFormat::summarise() {
  // The first rate includes start-up, so it is the last resort.
  for (const auto& rate : {first_rate_, later_rates_.value(), totals_.value()}) {
    if (rate) record.metrics["images_per_sec"] = *rate;
  }
  if (const auto seconds = epoch_seconds_.value()) record.metrics["epoch_seconds"] = *seconds;
}

void LogFormat::saw(const Line& line, Evidence strength) {
  evidence = std::max(evidence, strength);
  last_line = line.number;
}

void LogFormat::saw_progress(const Line& line, Evidence strength) {
  saw(line, strength);
  finished = false;
}

void LogFormat::saw_closing(const Line& line, Evidence strength) {
  saw(line, strength);
  finished = true;
}

bool LogFormat::is_usable(const char* what, std::optional<double> value, const Line& line) {
  if (value && !std::isfinite(*value)) {
    invalidate(std::string_view(what).ends_with("loss") ? "non_finite_loss" : "non_finite_metric",
               line, fmt::format("{} is {}", what, *value));
  }
  return value && std::isfinite(*value);
}

void LogFormat::set(const char* metric, std::optional<double> value, const Line& line) {
  if (is_usable(metric, value, line)) record.metrics[metric] = *value;
}

// Read as a fraction, "50" or "50%" would pass any accuracy limit.
void LogFormat::set_accuracy(const char* metric, Scan scan, const Line& line) {
  auto value = scan.number();
  if (value && (*value > 1 || scan.expect("%"))) *value /= 100;
  set(metric, value, line);
}

void LogFormat::add_rate(std::optional<double> value, const Line& line) {
  if (!is_usable("the rate", value, line)) return;
  if (first_rate_) {
    later_rates_.add(*value);
  } else {
    first_rate_ = value;
  }
}

// Every rank of a job may print the job's total; totals that disagree are from several runs.
void LogFormat::add_total(std::optional<double> value, const Line& line) {
  constexpr double kAgreement = 0.05;
  if (!is_usable("the total rate", value, line)) return;
  if (!first_total_) first_total_ = value;
  if (std::abs(*value - *first_total_) > kAgreement * std::abs(*first_total_)) {
    throw InputError("a total of {} follows one of {}; import each run's log by itself", *value,
                     *first_total_);
  }
  totals_.add(*value);
}

void LogFormat::add_epoch_seconds(std::optional<double> value, const Line& line) {
  if (is_usable("the epoch time", value, line)) epoch_seconds_.add(*value);
}

void LogFormat::set_workload(const char* field, const std::string& text) {
  if (!text.empty()) record.workload[field] = lower(text);
}

void LogFormat::set_workload(const char* field, std::optional<int64_t> count) {
  if (count.value_or(0) > 0) record.workload[field] = *count;
}

void LogFormat::invalidate(const char* code, const Line& line, const std::string& message) {
  if (record.status != Status::kOk) return;
  record.invalidate(code, fmt::format("line {}: {}", line.number, message));
}

}  // namespace trainbench
