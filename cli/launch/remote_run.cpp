#include "cli/launch/remote_run.h"

#include "base/error.h"
#include "base/text/time.h"
#include "cli/commands.h"
#include "cli/identity.h"
#include "cli/measure/measuring.h"

namespace trainbench {

RunLine empty_run_line() {
  RunLine run;
  for (const Option& option : run_command().options) {
    if (!option.name.starts_with("--")) continue;
    const auto is_named = [&](const char* word) {
      return option.value_name.find(word) != std::string::npos;
    };
    run.options.push_back({.name = option.name,
                           .is_flag = option.value_name.empty(),
                           .is_repeatable = option.repeatable,
                           .is_path = is_named("FILE") || is_named("DIR") || is_named("PATH")});
  }
  return run;
}

RunLine read_run_line(Strings words) {
  for (const char* optional : {"trainbench", "run"}) {
    if (!words.empty() && std::filesystem::path(words.front()).filename() == optional) {
      words.erase(words.begin());
    }
  }
  RunLine run = empty_run_line();
  Command command = run_command();
  command.runs_under_launcher = false;
  for (Option& option : command.options) {
    option.read = [&run, &option, check = option.read](const std::string& value) {
      check(value);
      if (option.name.starts_with("--")) {
        run.values(option.name).push_back(value);
      } else {
        run.model = read_model(value);
      }
    };
  }
  command.action = [] { return 0; };
  run_command_line(command, std::move(words));
  const std::string precision = lower(run.value("--precision"));
  if (lower(run.value("--device")) == "cpu" && !precision.empty() && precision != "fp32")
    throw InputError("--precision {} needs a GPU; the CPU computes in fp32", precision);
  return run;
}

Record plan_run(const RunLine& run) {
  const std::string model = read_model(run.model);
  read_run_line(run.words());
  Record record{.started_at = current_time(),
                .workload = {{"engine", "trainbench"}, {"model", model}}};
  Command command("", "", "");
  IdentityOptions identity;
  identity.declare(command);
  for (const Option& option : command.options) {
    for (const std::string& value : run.find(option.name)->values) option.read(value);
  }
  identity.apply(record);
  return record;
}

}  // namespace trainbench
