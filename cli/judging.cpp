#include "cli/judging.h"

#include "results/console.h"

namespace trainbench {

void declare_metric_choice(Command& command, std::vector<MetricChoice>& metrics) {
  Option& metric = command.add(
      "--metric", "NAME", "Default: images_per_sec, or the main one there is",
      [&metrics](const std::string& text) { metrics.push_back(MetricChoice::parse(text)); });
  metric.repeatable = true;
}

void JudgingOptions::declare(Command& command) {
  command.flag("--json", json_, "Print the verdict as JSON");
  command.texts("--report", "FILE", reports_, "Also write .json, .md, .xml (JUnit), .csv or .html");
  command.duration("--max-age", expectations_.max_age_seconds,
                   "An older or undated result is invalid, such as 20h");
  Option& require = command.add(
      "--require", "KEY=VALUE,...", "Invalid unless some result has these fields",
      [this](const std::string& text) { expectations_.required.push_back(Selector::parse(text)); });
  require.repeatable = true;
}

int JudgingOptions::deliver(Report blank, const std::function<Report()>& judge) const {
  for (const std::string& path : reports_) require_report_path(path);
  Report report = std::move(blank);
  try {
    report = judge();
  } catch (const InputError& error) {
    report.add_problem(Verdict::kError, "input", error.what());
  }
  for (const std::string& path : reports_) write_report(report, path);
  if (json_) {
    print_diagnostics(report);
    print_output(to_json_text(report));
  } else {
    print_report(report, stdout);
  }
  return exit_status(report.verdict());
}

}  // namespace trainbench
