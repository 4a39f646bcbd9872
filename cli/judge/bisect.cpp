// `trainbench bisect`: find the first slow build in a list.
#include "launch/bisect.h"

#include "cli/commands.h"
#include "cli/judge/import_options.h"
#include "cli/judge/judging.h"

namespace trainbench {

Command bisect_command() {
  Command command(
      "bisect", "Find the first slow build in a list",
      "trainbench bisect --builds images.txt \\\n"
      "    --command 'docker run --gpus all {build} trainbench run resnet50 --output -'");
  auto& options = command.state<BisectOptions>();
  auto& judging = command.state<JudgingOptions>();
  command.path("--builds", "FILE", options.builds, "One build on each line, oldest first")
      .required = true;
  command
      .text("--command", "CMD", options.command,
            "A shell command that prints a record or a log; {build} stands for a line")
      .required = true;
  command.text("--output", "DIR", options.folder, "For the records and logs; default bisections");
  command.flag("--fresh", options.is_fresh, "Begin again, even if a search could be resumed");
  command.duration("--timeout", options.timeout_seconds, "For each launch, such as 45m");
  command.add(
      "--metric", "NAME[=REGEX]", "What to judge, and how to read it from a log",
      [&options](const std::string& text) { options.metric = read_metric(text, options.reading); });
  command.percentage("--tolerance", options.tolerance, "The slowdown to allow; default 2%");
  command.integer("--max-pairs", options.most_pairs, {.min = 4, .max = 1000},
                  "For each decision; default 30");
  judging.declare(command, empty_bisect_report);
  declare_import_options(command, options.reading);
  command.action = [&options, &judging] {
    return judging.deliver([&] { return run_bisect(options, judging.expectations()); });
  };
  return command;
}

}  // namespace trainbench
