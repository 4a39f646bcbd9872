// `trainbench check`: judge records against threshold tables.
#include "thresholds/check.h"

#include "cli/commands.h"
#include "cli/judging.h"

namespace trainbench {
namespace {

struct CheckOptions {
  Strings records;
  Strings tables;
  JudgingOptions judging;
};

Report check(const CheckOptions& options) {
  Thresholds thresholds;
  for (const std::string& name : options.tables) {
    for (Table& table : load_thresholds(name)) thresholds.push_back(std::move(table));
  }
  return check_records(load_records(options.records), thresholds, options.judging.expectations());
}

}  // namespace

Command check_command() {
  Command command("check", "Judge records against threshold tables",
                  "trainbench check results/ --thresholds limits.json --max-age 20h");
  auto& options = command.state<CheckOptions>();
  command.texts("RECORD", "RECORD", options.records, "Files or folders; - is standard input");
  command.texts("--thresholds", "FILE", options.tables, "A table file, or a shipped table's name")
      .required = true;
  options.judging.declare(command);
  command.action = [&options] {
    return options.judging.deliver(empty_check_report(), [&] { return check(options); });
  };
  return command;
}

}  // namespace trainbench
