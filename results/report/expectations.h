// What must be among the results, and how fresh they must be: --require and --max-age.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text/time.h"
#include "results/record/selector.h"
#include "results/report/report.h"

namespace trainbench {

struct Expectations {
  std::optional<double> max_age_seconds;
  std::vector<Selector> required;
  double now = current_time();

  // Why the record cannot be from the time that it states; empty if it can.
  [[nodiscard]] std::string misdating(const Record& record) const;
  // Why the record is not fresh enough; empty if it is.
  [[nodiscard]] std::string staleness(const Record& record) const;

  // Adds an `invalid` finding for each requirement that no fresh record meets.
  void report_unmet(const std::vector<const Record*>& records, Report& report) const;

  // A result that is not there is bad input, unless it was expected: then its job broke.
  void report_absent(const Strings& messages, Report& report) const;
};

}  // namespace trainbench
