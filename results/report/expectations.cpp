#include "results/report/expectations.h"

#include <algorithm>

namespace trainbench {

std::string Expectations::misdating(const Record& record) const {
  constexpr double kClockSkewSeconds = 3600;
  if (!record.started_at || *record.started_at <= now + kClockSkewSeconds) return "";
  return fmt::format("the run is dated {}, in the future", format_time(*record.started_at));
}

std::string Expectations::staleness(const Record& record) const {
  if (!max_age_seconds) return "";
  if (!record.started_at) return "the run has no date, so it cannot meet --max-age";
  const double age = now - *record.started_at;
  if (age < 0) return misdating(record);
  if (age <= *max_age_seconds) return "";
  return fmt::format("the run is stale: it started {} ago, at {}, and --max-age is {}",
                     format_duration(age), format_time(*record.started_at),
                     format_duration(*max_age_seconds));
}

void Expectations::report_unmet(const std::vector<const Record*>& records, Report& report) const {
  for (const Selector& selector : required) {
    const bool met = std::ranges::any_of(records, [&](const Record* record) {
      return selector.matches(*record) && staleness(*record).empty();
    });
    if (met) continue;
    std::string reason =
        fmt::format("no {}result has {}", max_age_seconds ? "fresh " : "", selector.text());
    for (const Condition& condition : selector.conditions) {
      if (!includes(known_keys(), condition.key)) reason += suggestion(condition.key, known_keys());
    }
    report.add_problem(Verdict::kInvalid, "--require " + selector.text(), reason);
  }
}

void Expectations::report_absent(const Strings& messages, Report& report) const {
  const bool expected = max_age_seconds || !required.empty();
  for (const std::string& message : messages) {
    report.add_problem(expected ? Verdict::kInvalid : Verdict::kError, "input", message);
  }
}

}  // namespace trainbench
