// The options and the output that every judging command shares.
#pragma once

#include <functional>

#include "cli/command.h"
#include "results/judge/compare.h"
#include "results/record/metrics.h"
#include "results/report/expectations.h"
#include "results/report/report.h"

namespace trainbench {

// --metric NAME, repeatable.
void declare_metric_choice(Command& command, std::vector<MetricChoice>& metrics);

// --tolerance, --min-speedup and --noise.
void declare_comparison(Command& command, CompareOptions& options);

class JudgingOptions {
 public:
  // --json, --report, --max-age and --require.
  void declare(Command& command);

  [[nodiscard]] const Expectations& expectations() const { return expectations_; }
  [[nodiscard]] const Strings& reports() const { return reports_; }

  // Calls `judge`, prints and writes its report, and returns the exit status. If it throws
  // InputError, `blank` is delivered with that error, so that no earlier report is left standing.
  int deliver(Report blank, const std::function<Report()>& judge) const;
  // The same for a `judge` that takes hours, and may be killed: the reports fail until it ends.
  int deliver_after_running(const Report& blank, const std::function<Report()>& judge) const;

 private:
  bool json_ = false;
  Strings reports_;
  Expectations expectations_;
};

}  // namespace trainbench
