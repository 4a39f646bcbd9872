// The options and the ending that the commands which measure under a launcher share.
#pragma once

#include <cstdio>

#include "cli/command.h"
#include "cli/identity.h"
#include "harness/plan/options.h"
#include "thresholds/table.h"

namespace trainbench {

Strings model_names();
// The catalogue's spelling of a model's name. Throws InputError, with the nearest that exists.
std::string read_model(const std::string& text);

// --device and --comm.
void declare_device_choice(Command& command, DeviceOptions& options);
// Those two, --precision, --threads and --cpu-conv.
void declare_device_options(Command& command, DeviceOptions& options);
// --timeout and --stall-timeout.
void declare_time_limits(Command& command, SessionOptions& options);

// Lists the record's problems, and judges it. Returns the exit status.
int judge_run(const Record& record, const Thresholds& thresholds, std::FILE* results);

class MeasuringOptions {
 public:
  // The time limits, --output, --thresholds, --strict, and what is being measured.
  void declare(Command& command);

  [[nodiscard]] bool names_gpu_image() const { return identity_.names_gpu_image(); }
  [[nodiscard]] bool states_version() const { return identity_.states_version(); }
  // Standard output, unless the record goes there.
  [[nodiscard]] std::FILE* results() const { return session_.output == "-" ? stderr : stdout; }

  // Runs `work` on every rank. Rank 0 then calls `show`, lists the problems and judges the
  // record, which must not replace any of `files`, and lists the packages of `python` or else of
  // the Python on the PATH. Returns the exit status.
  int measure(const Fields& workload, const std::vector<NamedFile>& files,
              const std::string& python, const std::function<void(Session&)>& work,
              const std::function<void(const Record&)>& show) const;

 private:
  SessionOptions session_;
  IdentityOptions identity_;
  Strings thresholds_;
};

}  // namespace trainbench
