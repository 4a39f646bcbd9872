// `trainbench doctor`: is this machine or image fit to measure?
#include "harness/doctor.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/console.h"
#include "cli/commands.h"
#include "cli/measure/measuring.h"
#include "harness/measure/cpu_monitor.h"
#include "results/record/record_json.h"

namespace trainbench {
namespace {

struct DoctorOptions {
  DeviceOptions device;
  SessionOptions session;
  IdentityOptions identity;
  bool json = false;
};

const char* fitness_of(const Record& record) {
  if (soundness(record) != Verdict::kPass) return "not fit to measure";
  const bool is_busy = std::ranges::any_of(record.problems, means_busy, &Problem::code);
  return is_busy ? "computes correctly, but is too busy to measure now" : "fit to measure";
}

std::string to_text(const Record& record) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<13}{}\n", label, printable(value));
  };
  const auto metric = [&](const char* name) { return record.metrics.find(name); };
  if (record.hardware.contains("name")) {
    line("device",
         fmt::format("{}, {}, {} rank(s) on {} node(s)", text_of(record.hardware, "name"),
                     text_of(record.workload, "precision"), text_of(record.workload, "ranks"),
                     text_of(record.workload, "nodes")));
  }
  for (const Host& host : record.hosts) {
    if (!host.devices.empty()) line("gpus", host.name + ": " + join(host.devices));
  }
  for (const auto& [name, version] : record.libraries) {
    line(name, std::string(trim(
                   fmt::format("{:<12}{}", version.text(), text_of(record.library_paths, name)))));
  }
  if (const double* checked = metric("ops_checked")) {
    const double missing = *metric("ops_not_offered");
    line("ops", fmt::format(
                    "{} checked against float64, {} wrong{}", *checked, *metric("ops_wrong"),
                    missing > 0 ? fmt::format("; cuDNN does not offer {} fused forms here", missing)
                                : ""));
  }
  if (const double* rate = metric("copy_gb_per_sec"))
    line("copy", fmt::format("{:.1f} GB/s a rank", *rate));
  if (const double* rate = metric("matrix_gflop_per_sec"))
    line("matrix", fmt::format("{:.0f} GFLOP/s a rank", *rate));
  if (const double* denied = metric("cpu_denied_fraction"))
    line("cpu", fmt::format("denied {:.0f}% of the time that it wanted", 100 * *denied));
  if (const double* wrong = metric("allreduce_wrong")) {
    line("allreduce",
         fmt::format("{} wrong, bus bandwidth {:.2f} GB/s", *wrong, *metric("busbw_gb_per_sec")));
  }
  for (const Problem& problem : record.problems)
    line(name_of(problem.severity), fmt::format("{} [{}]", problem.message, problem.code));
  line("verdict", fitness_of(record));
  return text;
}

std::string to_json(const Record& record) {
  JsonOut json{{"verdict", name_of(soundness(record))}};
  json.update(record);
  return json_text(json) + "\n";
}

int doctor(DoctorOptions options) {
  options.device.expects_gpu = options.identity.names_gpu_image();
  options.session.keeps_run_errors = true;
  Record initial{.workload = {{"engine", "trainbench"}, {"model", "doctor"}}};
  options.identity.apply_to_local_run(initial);
  if (options.json) reserve_standard_output();
  const std::optional<Record> record = supervise(
      options.session, initial, [&](Session& session) { examine(session, options.device); });
  if (!record) return 0;
  print_output(options.json ? to_json(*record) : to_text(*record));
  return exit_status(soundness(*record));
}

}  // namespace

Command doctor_command() {
  Command command("doctor", "Check that this machine or image is fit to measure",
                  "mpirun -np 8 --bind-to none trainbench doctor --json");
  command.runs_under_launcher = true;
  auto& options = command.state<DoctorOptions>();
  declare_device_options(command, options.device);
  declare_time_limits(command, options.session);
  command.flag("--json", options.json, "Print the findings as JSON");
  command.flag("--strict", options.session.strict, "A warning, such as a busy machine, fails it");
  options.identity.declare(command);
  command.action = [&options] { return doctor(options); };
  return command;
}

}  // namespace trainbench
