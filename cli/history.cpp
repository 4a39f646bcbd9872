// `trainbench history`, and its decisions: accept, pin and retire.
#include "results/history/history.h"

#include "cli/commands.h"
#include "cli/judging.h"
#include "results/console.h"

namespace trainbench {
namespace {

struct Options {
  std::string folder;
  HistoryOptions history;
  DecisionRequest request;
  JudgingOptions judging;
};

void declare_judgement(Command& command, HistoryOptions& options) {
  declare_metric_choice(command, options.metrics);
  command.percentage("--tolerance", options.tolerance, "A smaller slowdown passes; default 2%");
}

int record_decision(const Options& options) {
  const Decision decision =
      decide(load_records({options.folder}), options.request, options.history);
  const std::filesystem::path path = write_decision(decision, options.folder);
  print_output(printable(fmt::format("{} {}, runs from {} through {}: recorded in {}",
                                     decision.kind, decision.series, format_time(decision.from),
                                     format_time(decision.through), path.string())) +
               "\n");
  return 0;
}

Command decision_command(const std::string& kind, const char* summary, const char* reason) {
  Command command(
      kind, summary,
      fmt::format("trainbench history {} results/ --series resnet50-1a2b3c4d --reason '{}'", kind,
                  reason));
  auto& options = command.state<Options>();
  DecisionRequest& request = options.request;
  request.kind = kind;
  command.text("DIR", "DIR", options.folder, "The folder of records");
  command.text("--series", "ID", request.series, "As `history DIR` lists it").required = true;
  command.text("--reason", "TEXT", request.reason, "Kept with the decision").required = true;
  if (kind != "retire") {
    command.add("--through", "TIME", "Take the level as of then; default: the newest run",
                [&request](const std::string& text) { request.through = read_time(text); });
    declare_judgement(command, options.history);
  }
  command.action = [&options] { return record_decision(options); };
  return command;
}

}  // namespace

Command history_command() {
  Command command("history", "Judge the newest results against earlier nights",
                  "trainbench history results/ --max-age 20h --report report.html");
  auto& options = command.state<Options>();
  command.text("DIR", "DIR", options.folder, "The folder of records");
  declare_judgement(command, options.history);
  options.judging.declare(command);
  command.action = [&options] {
    return options.judging.deliver(empty_history_report(), [&] {
      return judge_history(load_records({options.folder}), options.history,
                           options.judging.expectations());
    });
  };
  command.subcommands = {
      decision_command("accept", "Accept a series' new level", "a slower, correct kernel"),
      decision_command("pin", "Fix a series' present level as a baseline", "release 2.6"),
      decision_command("retire", "End a series", "p3 is gone")};
  return command;
}

}  // namespace trainbench
