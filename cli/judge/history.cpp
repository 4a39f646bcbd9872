// `trainbench history`, and its decisions: accept, pin and retire.
#include "results/judge/history/history.h"

#include <map>

#include "base/text/console.h"
#include "cli/commands.h"
#include "cli/judge/judging.h"
#include "launch/s3.h"
#include "results/explain/slow_hosts.h"

namespace trainbench {
namespace {

constexpr const char* kFolderHelp = "The folder of records, or s3://BUCKET/PREFIX";

struct HistoryCommandOptions {
  std::string folder;
  HistoryOptions history;
  DecisionRequest request;
  Strings series;
  JudgingOptions judging;
};

void declare_judgement(Command& command, HistoryOptions& options) {
  declare_metric_choice(command, options.metrics);
  command.percentage("--tolerance", options.tolerance, "A smaller slowdown passes; default 2%");
}

std::string store(const Decision& decision, const std::string& place) {
  if (!is_s3_url(place)) return write_decision(decision, place);
  const ScratchFolder scratch;
  const std::filesystem::path file = write_decision(decision, scratch.path());
  copy_to_s3(scratch.path(), place);
  return s3_folder(place) + "decisions/" + file.filename().string();
}

int record_decision(const HistoryCommandOptions& options) {
  const Archive archive({options.folder});
  const RecordSet set = archive.load();
  std::map<std::string, Decision> decisions;  // None is stored if one is refused.
  for (const std::string& series : options.series) {
    DecisionRequest request = options.request;
    request.series = series;
    const Decision decision = decide(set, request, options.history);
    decisions[decision.series] = decision;
  }
  for (const auto& [id, decision] : decisions) {
    const std::string path = store(decision, options.folder);
    print_output(
        printable(fmt::format("{} {}, runs from {} through {}: recorded in {}", decision.kind, id,
                              format_time(decision.from), format_time(decision.through), path)) +
        "\n");
  }
  return 0;
}

Command decision_command(const std::string& kind, const char* summary, const char* reason) {
  Command command(
      kind, summary,
      fmt::format("trainbench history {} results/ --series resnet50-1a2b3c4d --reason '{}'", kind,
                  reason));
  auto& options = command.state<HistoryCommandOptions>();
  DecisionRequest& request = options.request;
  request.kind = kind;
  command.path("DIR", "DIR", options.folder, kFolderHelp);
  command.texts("--series", "ID", options.series, "As `history DIR` lists it").required = true;
  command.text("--reason", "TEXT", request.reason, "Kept with the decision").required = true;
  if (kind != "retire") {
    command.value("--through", "TIME", request.through, read_time,
                  "Take the level as of then; default: the newest run");
    declare_judgement(command, options.history);
  }
  command.action = [&options] { return record_decision(options); };
  return command;
}

}  // namespace

Command history_command() {
  Command command("history", "Judge the newest results against earlier nights",
                  "trainbench history results/ --max-age 20h --report report.html");
  auto& options = command.state<HistoryCommandOptions>();
  command.path("DIR", "DIR", options.folder, kFolderHelp);
  declare_judgement(command, options.history);
  command.percentage("--max-slowdown", options.history.max_slowdown,
                     "A larger drop fails, however young or noisy the series");
  options.judging.declare(command, empty_history_report);
  command.action = [&options] {
    return options.judging.deliver([&] {
      const Archive archive({options.folder});
      HostSurvey hosts;
      const RecordSet set = archive.load([&](const Record& record) { hosts.add(record); });
      Report report = judge_history(set, options.history, options.judging.expectations());
      hosts.warn_in(report);
      return report;
    });
  };
  command.subcommands = {
      decision_command("accept", "Accept a series' new level", "a slower, correct kernel"),
      decision_command("pin", "Fix a series' present level as a baseline", "release 2.6"),
      decision_command("retire", "End a series", "p3 is gone")};
  return command;
}

}  // namespace trainbench
