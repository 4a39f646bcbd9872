// Runs two commands in balanced alternation, keeps what they produce, and compares the pairs.
#pragma once

#include <optional>
#include <string>

#include "results/judge/compare.h"
#include "results/logs/import.h"

namespace trainbench {

struct AbOptions {
  std::string baseline;
  std::string candidate;
  Fields baseline_build;  // From the names of their images, if those are given.
  Fields candidate_build;
  int pairs = 6;
  std::string folder;                     // Empty for a new one in the working directory.
  std::optional<double> timeout_seconds;  // For each launch.
  ImportOptions reading;
  CompareOptions comparing;
};

Report empty_ab_report();

// Shows progress on standard error. After an interruption it judges the pairs that are complete.
Report run_ab(const AbOptions& options, const Expectations& expectations);

}  // namespace trainbench
