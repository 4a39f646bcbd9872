// `trainbench check`: judge records against threshold tables.
#include "thresholds/check.h"

#include <algorithm>

#include "cli/commands.h"
#include "cli/judge/judging.h"

namespace trainbench {
namespace {

struct CheckCommandOptions {
  Strings records;
  Strings tables;
  JudgingOptions judging;
};

Report check(const CheckCommandOptions& options) {
  Thresholds thresholds;
  for (const std::string& name : options.tables) {
    for (Table& table : load_thresholds(name)) thresholds.push_back(std::move(table));
  }
  const RecordSet set = load_records(options.records);
  const auto has_limit = [&](const Record& record) { return is_gated(record, thresholds); };
  if (options.tables.empty() &&
      (set.records.empty() || !std::ranges::all_of(set.records, has_limit)))
    throw InputError("--thresholds is required, unless every record has a --target-accuracy");
  return check_records(set, thresholds, options.judging.expectations());
}

}  // namespace

Command check_command() {
  Command command("check", "Judge records against threshold tables",
                  "trainbench check results/ --thresholds limits.json --max-age 20h");
  auto& options = command.state<CheckCommandOptions>();
  command.paths("RECORD", "RECORD", options.records, "Files or folders; - is standard input");
  command.paths("--thresholds", "FILE", options.tables, "A table file, or a shipped table's name");
  options.judging.declare(command, empty_check_report);
  command.action = [&options] { return options.judging.deliver([&] { return check(options); }); };
  return command;
}

}  // namespace trainbench
