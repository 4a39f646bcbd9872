// Finds the mistakes in threshold tables that reading them does not.
#pragma once

#include <string>
#include <vector>

#include "thresholds/table.h"

namespace trainbench {

struct LintMessage {
  std::string place;  // "FILE:LINE".
  std::string code;
  std::string text;
  bool is_note = false;  // Often meant, so it does not fail the lint.
};

// `own_names` are the user's own metrics, keys and libraries, which are then not unknown.
std::vector<LintMessage> lint(const Thresholds& thresholds, const Strings& own_names);

// Whether a limit on `metric` under these conditions should name its hardware, and does not.
bool lacks_hardware(const std::string& metric, const Selector& when);

}  // namespace trainbench
