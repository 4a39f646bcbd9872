// One launch of a user's shell command that prints a record or a log, for `ab` and `bisect`.
#pragma once

#include "base/system/process.h"
#include "results/logs/import.h"

namespace trainbench {

struct Trial {
  std::string command;
  std::filesystem::path log;
  Fields placeholders;  // Such as "{build}". Their values reach the command as text alone.
  Fields build;         // What is being measured, if the caller knows.
  std::optional<double> timeout_seconds;
  std::string group;
  std::string pair;
};

// Stores the record beside the log. Nothing if it was interrupted; then only the log is kept.
std::optional<Record> run_trial(const Trial& trial, ImportOptions reading, Supervisor& supervisor);

}  // namespace trainbench
