#include "cli/launch/remote_run.h"

#include "base/error.h"
#include "base/text/time.h"
#include "cli/commands.h"
#include "cli/measure/measuring.h"

namespace trainbench {
namespace {

// Gives `part`, which has some of `run`'s options, the values that they have in `run`.
void read_into(const Command& part, const RunLine& run) {
  for (const Option& option : part.options) {
    for (const std::string& value : run.find(option.name)->values) option.read(value);
  }
}

}  // namespace

RunLine empty_run_line() {
  RunLine run;
  for (const Option& option : run_command().options) {
    if (!option.name.starts_with("--")) continue;
    run.options.push_back({.name = option.name,
                           .is_flag = option.value_name.empty(),
                           .is_repeatable = option.repeatable,
                           .is_path = option.is_path});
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
  Command command = checking_run_command();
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
  run_command_line(command, std::move(words));
  Command part("", "", "");
  DeviceOptions device;
  declare_device_options(part, device);
  read_into(part, run);
  if (device.device == DeviceChoice::kCpu) refuse_gpu_options(device);
  return run;
}

Record plan_run(const RunLine& run) {
  const std::string model = read_model(run.model);
  read_run_line(run.words());
  Command part("", "", "");
  IdentityOptions identity;
  identity.declare(part);
  EngineOptions engine;
  part.choice("--engine", engine.kind, kEngineNames, "");
  read_into(part, run);
  Record record{.started_at = current_time(),
                .workload = {{"engine", engine.record_name()}, {"model", model}}};
  identity.apply(record);
  return record;
}

}  // namespace trainbench
