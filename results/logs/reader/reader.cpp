#include "results/logs/reader/reader.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace trainbench::logs {

FormatReader::FormatReader(const Format& description)
    : format(description),
      in_header_(std::ranges::count(description.rules, Role::kOpens, &Rule::role) == 0) {}

void FormatReader::read(const Rule& rule, const Captures& captures, const Line& line) {
  rule_ = &rule;
  if (line.is_cut_short() && (format.whole_ending.empty() ||
                              !RE2::PartialMatch(std::string(line.lowered), format.whole_ending))) {
    cut_line = line.number;
  }
  evidence = std::max(evidence, rule.evidence);
  if (first_line == 0 && rule.evidence > Evidence::kHint) first_line = line.number;
  const bool is_aside = rule.role == Role::kHeader || rule.role == Role::kFigures;
  if (rule.evidence != Evidence::kNone || !is_aside) last_line = line.number;
  take(rule.role, captures, line);
}

void FormatReader::take(Role role, const Captures& captures, const Line& line) {
  // The position comes first, since it decides which totals belong together.
  for (const Capture& capture : captures) {
    if (capture.slot != Slot::kEpoch) continue;
    counts_from_zero_ = counts_from_zero_ || capture.number == 0;
    epoch_ = capture.number + (counts_from_zero_ ? 1 : 0);
  }
  follow(role, captures, line);
  for (const Capture& capture : captures) store(capture, line);
  store_elapsed(captures);
}

void FormatReader::follow(Role role, const Captures& captures, const Line& line) {
  RunPosition position;
  for (const Capture& capture : captures) {
    if (capture.slot == Slot::kEpoch) position.epoch = *epoch_;
    if (capture.slot == Slot::kInEpoch || capture.name == "epochs") position.epoch = capture.number;
    if (capture.slot == Slot::kStep || capture.name == "steps") position.step = capture.number;
  }
  switch (role) {
    case Role::kOpens:
      advance({}, line);
      in_header_ = true;
      break;
    case Role::kResumes:
      runs.resume();
      break;
    case Role::kRedraw:
      if (position != position_) advance(position, line);
      break;
    case Role::kProgress:
      if (position != RunPosition()) advance(position, line);
      in_header_ = finished_ = closed = false;
      break;
    case Role::kEvaluates:
      finished_ = finished_ || !training_;
      closed = !training_;
      break;
    case Role::kEndsEpoch:
    case Role::kCloses:
      finished_ = true;
      closed = role == Role::kCloses;
      in_header_ = training_ = false;
      if (epoch_) record.metrics["epochs"] = *epoch_;
      runs.end(line, epoch_.value_or(position_.epoch),
               static_cast<int>(rule_ - format.rules.data()));
      break;
    case Role::kFails:
      invalidate("run_aborted", line, "the program says " + quote(trim(line.raw)));
      break;
    default:
      break;
  }
}

void FormatReader::advance(RunPosition position, const Line& line) {
  // A run that has ended may be resumed, and then has new totals.
  if (position > furthest_ && !training_) {
    first_totals_ = {};
    totals_ = {};
  }
  runs.advance(line, position);
  position_ = position;
  if (position > furthest_) furthest_ = position;
  training_ = true;
  in_header_ = finished_ = closed = false;
}

void FormatReader::store(const Capture& capture, const Line& line) {
  if (capture.slot == Slot::kOwn) return;
  if (capture.slot == Slot::kHardware) {
    record.hardware["name"] = capture.text;
  } else if (capture.slot == Slot::kDate) {
    if (!record.started_at)
      record.started_at = timestamp_of({.raw = capture.text, .prefixed = capture.text});
  } else if (capture.slot == Slot::kWorkloadText) {
    if (!capture.text.empty()) record.workload[capture.name] = lower(capture.text);
  } else if (std::isfinite(capture.number)) {
    store_number(capture);
  } else if (capture.slot != Slot::kMeanEpochSeconds ||
             (record.metrics.contains("epoch_seconds") && position_ == furthest_)) {
    invalidate(capture.name.ends_with("loss") ? "non_finite_loss" : "non_finite_metric", line,
               fmt::format("{}{} is {}", capture.slot == Slot::kMetric ? "" : "the ", capture.name,
                           capture.number));
  }
}

void FormatReader::store_number(const Capture& capture) {
  const double value = capture.number;
  switch (capture.slot) {
    case Slot::kMetric:
      if (capture.name == "images_per_sec" || capture.name == "train_seconds" ||
          capture.name == "busbw_gb_per_sec") {
        require_agreement(std::string(capture.name), value);
      }
      record.metrics[capture.name] = value;
      break;
    case Slot::kWorkloadCount:
      if (value > 0) record.workload[capture.name] = static_cast<int64_t>(value);
      break;
    case Slot::kPlannedEpochs:
      planned_epochs_ = value;
      break;
    case Slot::kRate:
      if (first_rate_) later_rates_.add(value);
      first_rate_ = first_rate_.value_or(value);
      break;
    case Slot::kTotal:
      require_agreement("a total", value);
      totals_.add(value);
      break;
    case Slot::kEpochSeconds:
      epoch_seconds_.add(value);
      break;
    case Slot::kMeanEpochSeconds:
      record.metrics["epoch_seconds"] = value;
      break;
    default:
      break;
  }
}

// Every rank of a job may print the job's totals; totals that disagree are from several runs.
void FormatReader::require_agreement(const std::string& what, double value) {
  constexpr double kAgreement = 0.05;
  constexpr double kRounding = 0.01;
  if (!first_totals_.contains(what)) first_totals_[what] = value;
  const double first = first_totals_[what];
  if (std::abs(value - first) > std::max(kAgreement * std::abs(first), kRounding)) {
    throw InputError("{} of {} follows one of {}; import each run's log by itself", what, value,
                     first);
  }
}

void FormatReader::store_elapsed(const Captures& captures) {
  const double steps = captures.number("steps_in_epoch").value_or(0);
  double seconds = captures.number("elapsed").value_or(0);
  if (seconds == 0) seconds = scaled(captures.number("step_seconds").value_or(0), steps);
  if (seconds <= 0 || !std::isfinite(seconds)) return;
  if (!elapsed_) first_epoch_steps_ = steps;
  // A limit on the run's steps shortens its last epoch.
  if (steps < 0.9 * first_epoch_steps_) return;
  if (elapsed_ && elapsed_epoch_ != position_.epoch) epoch_seconds_.add(*elapsed_);
  elapsed_ = seconds;
  elapsed_epoch_ = position_.epoch;
}

void FormatReader::invalidate(const char* code, const Line& line, const std::string& message) {
  if (record.status != Status::kOk) return;
  record.invalidate(code, fmt::format("line {}: {}", line.number, message));
}

void FormatReader::summarise(const Fields& /*stated*/) {
  // The first rate includes start-up, so it is the last resort.
  for (const auto& rate : {first_rate_, later_rates_.value(), totals_.value()}) {
    if (rate) record.metrics["images_per_sec"] = *rate;
  }
  if (elapsed_) epoch_seconds_.add(*elapsed_);
  if (const auto seconds = epoch_seconds_.value()) record.metrics["epoch_seconds"] = *seconds;
}

std::string FormatReader::why_incomplete() const {
  if (!finished_) {
    return fmt::format("the log stops at line {}, before the {} format's '{}' line", last_line,
                       format.name, format.closing);
  }
  const double* epochs = record.metrics.find("epochs");
  if (epochs == nullptr || *epochs >= planned_epochs_) return "";
  return fmt::format("the log stops at line {}, after {} of its {} epochs", last_line, *epochs,
                     planned_epochs_);
}

}  // namespace trainbench::logs
