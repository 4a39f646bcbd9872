// `trainbench ab`: run two builds in alternation, then compare them.
#include "launch/ab.h"

#include "cli/commands.h"
#include "cli/judge/import_options.h"
#include "cli/judge/judging.h"
#include "results/record/container_image.h"

namespace trainbench {

Command ab_command() {
  Command command("ab", "Run two builds in alternation, then compare them",
                  "trainbench ab --baseline 'trainbench run resnet50 --no-fuse --output -' \\\n"
                  "    --candidate 'trainbench run resnet50 --output -' --min-speedup 1.05");
  auto& options = command.state<AbOptions>();
  auto& judging = command.state<JudgingOptions>();
  command
      .text("--baseline", "CMD", options.baseline, "A shell command that prints a record or a log")
      .required = true;
  command.text("--candidate", "CMD", options.candidate, "The same").required = true;
  command.value("--baseline-image", "REF", options.baseline_build, parse_image_reference,
                "Names that side's build, and stands for {image} in its command");
  command.value("--candidate-image", "REF", options.candidate_build, parse_image_reference,
                "The same");
  command.integer("--pairs", options.pairs, {.min = 1, .max = 10000},
                  "Launches of each side; default 6");
  command.text("--output", "DIR", options.folder,
               "For the records and logs; default: a new folder");
  command.duration("--timeout", options.timeout_seconds, "For each launch, such as 45m");
  const auto choose_metric = [&options](const std::string& text) {
    options.comparing.metrics.push_back(read_metric(text, options.reading));
  };
  command.each("--metric", "NAME[=REGEX]", "What to judge, and how to read it from a log",
               choose_metric);
  declare_comparison(command, options.comparing);
  judging.declare(command, empty_ab_report);
  declare_import_options(command, options.reading);
  command.action = [&options, &judging] {
    return judging.deliver([&] { return run_ab(options, judging.expectations()); });
  };
  return command;
}

}  // namespace trainbench
