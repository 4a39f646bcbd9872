#include "launch/ab.h"

#include <array>

#include "base/system/process.h"
#include "base/text/console.h"
#include "launch/job/outcome.h"
#include "results/record/configuration.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

struct Side {
  std::string name;
  std::string command;
  RecordSet results;
};

class Experiment {
 public:
  explicit Experiment(const AbOptions& options)
      : options_(options),
        group_(unique_name(current_time(), "ab")),
        folder_(options.folder.empty() ? group_ : options.folder),
        sides_{Side{"baseline", options.baseline}, Side{"candidate", options.candidate}} {
    for (const Side& side : sides_) RecordOutput((folder_ / side.name / "").string());
  }

  Report run(Expectations expectations) {
    print_diagnostic("ab", "records and logs go to " + folder_.string());
    int done = 0;
    while (done < options_.pairs && run_pair(done)) {
      if (++done == 1 && !first_pair_is_comparable()) break;
    }
    Report report = empty_ab_report();
    expectations.now = current_time();
    // The first half of an interrupted pair has no partner, but must not hide that it broke.
    for (Side& side : sides_) {
      std::vector<Record>& records = side.results.records;
      if (std::ssize(records) > done && soundness(records.back()) == Verdict::kPass)
        records.pop_back();
    }
    if (done == 0) {
      report.add_problem(Verdict::kInconclusive, "ab", "interrupted before one pair was complete");
    } else {
      CompareOptions comparing = options_.comparing;
      comparing.are_fresh = true;
      report = compare(sides_[0].results, sides_[1].results, comparing, expectations);
      report.command = "ab";
    }
    for (Finding& finding : report.findings) {
      if (timed_out_ && finding.verdict == Verdict::kInvalid) finding.verdict = Verdict::kTimeout;
    }
    if (done < options_.pairs) {
      report.notes.push_back(fmt::format("{} after {} of {} pairs",
                                         supervisor_.interrupted() ? "interrupted" : "stopped",
                                         done, options_.pairs));
    }
    return report;
  }

 private:
  // The order swaps each time (AB, BA, AB...), so that a drift in the machine favours neither side.
  bool run_pair(int pair) {
    return launch(sides_.at(pair % 2), pair) && launch(sides_.at(1 - pair % 2), pair);
  }

  // A first pair that is broken or not comparable means a mistake in a command, not bad luck.
  [[nodiscard]] bool first_pair_is_comparable() const {
    const Record& baseline = sides_[0].results.records.front();
    const Record& candidate = sides_[1].results.records.front();
    return soundness(baseline) == Verdict::kPass && soundness(candidate) == Verdict::kPass &&
           !is_instrumented(baseline) &&
           configuration_key(baseline) == configuration_key(candidate);
  }

  // False if it was interrupted; then only the log is kept.
  bool launch(Side& side, int pair) {
    if (supervisor_.interrupted()) return false;
    const std::string stem = fmt::format("{}-{:02}", group_, pair + 1);
    const fs::path log = folder_ / side.name / (stem + ".log");
    const std::string progress = fmt::format("pair {}/{}, {}", pair + 1, options_.pairs, side.name);
    print_diagnostic("ab", progress + ": running");
    const double started_at = current_time();
    // Each launch tunes afresh, so that the luck of tuning counts as noise.
    const Exit exit = supervisor_.run({.words = in_shell(side.command),
                                       .log = log,
                                       .environment = {{"TRAINBENCH_TUNING_CACHE", "off"}},
                                       .timeout_seconds = options_.timeout_seconds});
    if (exit.interrupted) return false;
    Record record = read_outcome(log, exit);
    if (!record.started_at) record.started_at = started_at;
    record.group = group_;
    record.pair = stem;
    record.log = log.filename();
    record.source = fs::path(log).replace_extension(".json");
    RecordOutput(record.source).write(record);
    print_diagnostic(
        "ab", fmt::format("{}: {} ({})", progress, outcome_of(record, options_.comparing.metrics),
                          format_duration(exit.seconds)));
    side.results.records.push_back(std::move(record));
    return true;
  }

  Record read_outcome(const fs::path& log, const Exit& exit) {
    ImportOptions reading = options_.reading;
    reading.exit_status = exit.status;
    Record record{.workload = {{"model", kUnknownModel}}};
    try {
      record = import_log(log, reading);
    } catch (const InputError& error) {
      record.invalidate("unreadable_log", error.what());
    }
    if (!exit.timed_out) return record;
    timed_out_ = true;
    return failed(record, "timeout", "--timeout was reached");
  }

  const AbOptions& options_;
  std::string group_;
  fs::path folder_;
  std::array<Side, 2> sides_;
  Supervisor supervisor_;
  bool timed_out_ = false;
};

}  // namespace

Report empty_ab_report() {
  Report report = empty_compare_report();
  report.command = "ab";
  return report;
}

Report run_ab(const AbOptions& options, const Expectations& expectations) {
  return Experiment(options).run(expectations);
}

}  // namespace trainbench
