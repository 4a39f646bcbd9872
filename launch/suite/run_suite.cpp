#include "launch/suite/run_suite.h"

#include <algorithm>

#include "base/clock.h"
#include "base/text/console.h"
#include "launch/job/outcome.h"
#include "launch/s3.h"
#include "launch/suite/execute.h"
#include "launch/suite/judge.h"
#include "launch/upload.h"
#include "results/explain/slow_hosts.h"

namespace trainbench {
namespace {

std::string progress_line(const PlannedRun& run, const Plan& plan, const std::string& text) {
  return fmt::format("{}/{} {}: {}", run.number, plan.size(), run.label(), text);
}

SuiteResults run_all(const Suite& suite, const Plan& plan, const Night& night,
                     const Expectations& expectations) {
  Supervisor supervisor;
  SuiteResults results;
  for (const PlannedRun& run : plan) {
    std::optional<Record>& record = results.emplace_back(SuiteResult{.run = &run}).record;
    if (!run.skipped.empty()) continue;
    const auto tell = [&](const std::string& text) {
      print_diagnostic("suite", progress_line(run, plan, text));
    };
    // A run that failed stays failed: otherwise a night could be resumed until it passed.
    record = stored_record(night, run);
    if (record) {
      tell(outcome_of(*record) + " (before the interruption)");
    } else if (!supervisor.interrupted()) {
      tell("running");
      const double start = now_seconds();
      record = execute(suite, night, run, supervisor, expectations.max_age_seconds);
      tell(fmt::format("{} ({})", record ? outcome_of(*record) : "interrupted",
                       format_duration(now_seconds() - start)));
    }
  }
  return results;
}

// If S3 cannot be read, the local folders still are, but the night cannot pass.
Report judge(const Suite& suite, const SuiteResults& results, const HistoryOptions& history,
             Strings places, const Expectations& expectations) {
  std::optional<Archive> archive;
  std::string trouble;
  try {
    archive.emplace(places);
  } catch (const InputError& error) {
    trouble = error.what();
    std::erase_if(places, is_s3_url);
    archive.emplace(places);
  }
  HostSurvey hosts;
  RecordSet earlier = archive->load([&](const Record& record) { hosts.add(record); });
  Report report = judge_night(suite, results, history, std::move(earlier), expectations);
  hosts.warn_in(report);
  if (!trouble.empty()) report.add_problem(Verdict::kInvalid, "history", trouble);
  return report;
}

void save_report(const Report& report, const Night& night) {
  for (const char* name : {"report.html", "report.json"})
    write_report(report, night.folder() / name);
}

// A night that is missing from S3 is missing from tomorrow's history, so it does not pass.
void upload(const Night& night, const std::string& url, Report& report) {
  try {
    Upload({night.folder()}).send(url);
    print_diagnostic("suite", "uploaded to " + url);
  } catch (const InputError& error) {
    const std::string again = shell_line({"trainbench", "upload", night.folder(), "--to", url});
    report.add_problem(
        Verdict::kInvalid, "upload",
        fmt::format("{}; nothing is lost, and this sends it again: {}", error.what(), again));
    save_report(report, night);
  }
}

}  // namespace

std::string dry_run(const Suite& suite, const Plan& plan, const NightOptions& options) {
  const Night night(options.results, suite.name);
  std::string script;
  for (const PlannedRun& run : plan) {
    const std::string remark = run.skipped.empty()
                                   ? "within " + format_duration(run.entry->timeout_seconds)
                                   : "skipped, as " + run.skipped;
    script += fmt::format("# {}\n", printable(progress_line(run, plan, remark)));
    if (run.skipped.empty()) script += script_for(suite, run, night.files_of(run));
  }
  return script;
}

Report run_suite(const Suite& suite, const Plan& plan, const NightOptions& options,
                 Expectations expectations) {
  Night night(options.results, suite.name);
  night.begin(suite, plan, options.resume);
  print_diagnostic("suite", "records, logs and the report go to " + night.folder().string());
  const SuiteResults results = run_all(suite, plan, night, expectations);
  const bool is_complete = std::ranges::all_of(results, [](const SuiteResult& result) {
    return result.record || !result.run->skipped.empty();
  });
  Strings places{options.results};
  append(places, options.history);
  if (!options.upload.empty() && !includes(places, options.upload))
    places.push_back(options.upload);
  // After an interruption, the user should not have to wait for S3.
  if (!is_complete) std::erase_if(places, is_s3_url);
  expectations.now = current_time();
  HistoryOptions history = suite.history;
  history.group = night.group();
  history.place = shell_line({options.upload.empty() ? options.results : options.upload});
  Report report = judge(suite, results, history, places, expectations);
  report.notes.insert(report.notes.begin(), night.notes().begin(), night.notes().end());
  if (!is_complete) report.notes.emplace_back("interrupted; the same command resumes the night");
  save_report(report, night);
  if (!is_complete) return report;
  if (!options.upload.empty()) upload(night, options.upload, report);
  night.finish();
  return report;
}

}  // namespace trainbench
