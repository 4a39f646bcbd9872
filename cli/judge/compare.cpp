// `trainbench compare`: is the candidate build slower?
#include "cli/commands.h"
#include "cli/judge/judging.h"

namespace trainbench {
namespace {

struct Options {
  std::string baseline;
  std::string candidate;
  CompareOptions comparing;
  JudgingOptions judging;
};

}  // namespace

Command compare_command() {
  Command command("compare", "Is the candidate build slower than the baseline?",
                  "trainbench compare released/ nightly/ --report report.html");
  auto& options = command.state<Options>();
  command.path("BASELINE", "BASELINE", options.baseline, "A record, or a folder of them");
  command.path("CANDIDATE", "CANDIDATE", options.candidate, "The same");
  declare_metric_choice(command, options.comparing.metrics);
  declare_comparison(command, options.comparing);
  options.judging.declare(command, empty_compare_report);
  command.action = [&options] {
    return options.judging.deliver([&] {
      return compare(load_records({options.baseline}), load_records({options.candidate}),
                     options.comparing, options.judging.expectations());
    });
  };
  return command;
}

}  // namespace trainbench
