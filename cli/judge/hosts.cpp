// `trainbench hosts`: which host or GPU is slow in run after run?
#include "cli/commands.h"
#include "cli/judge/judging.h"
#include "launch/s3.h"
#include "results/explain/slow_hosts.h"

namespace trainbench {
namespace {

struct HostsOptions {
  Strings folders;
  double tolerance = kHostTolerance;
  JudgingOptions judging;
};

Report survey_hosts(const HostsOptions& options) {
  const Expectations& expectations = options.judging.expectations();
  HostSurvey survey;
  const Archive archive(options.folders);
  const RecordSet set = archive.load([&](const Record& record) {
    if (expectations.staleness(record).empty()) survey.add(record);
  });
  Report report = set.records.empty() ? empty_hosts_report() : survey.judge(options.tolerance);
  for (const DamagedFile& file : set.damaged) report.notes.push_back(file.message);
  Runs runs;
  for (const Record& record : set.records) runs.push_back(&record);
  expectations.report_absent(set.absent, report);
  expectations.report_unmet(runs, report);
  if (report.findings.empty())
    report.add_problem(Verdict::kError, "input", "no record could be read");
  return report;
}

}  // namespace

Command hosts_command() {
  Command command("hosts", "Find a host or GPU that is slow across runs",
                  "trainbench hosts results/ --max-age 30d");
  auto& options = command.state<HostsOptions>();
  command.paths("DIR", "DIR...", options.folders, "A folder of records, or s3://BUCKET/PREFIX");
  command.percentage("--tolerance", options.tolerance, "A smaller slowdown passes; default 3%");
  options.judging.declare(command, empty_hosts_report);
  command.action = [&options] {
    return options.judging.deliver([&] { return survey_hosts(options); });
  };
  return command;
}

}  // namespace trainbench
