// The options that say how to read a log and what it lacks, shared by `import` and `ab`.
#pragma once

#include "cli/command.h"
#include "results/import/import.h"

namespace trainbench {

void declare_import_options(Command& command, ImportOptions& options);
// --metric NAME=REGEX, under `option_name`, and --metric-definitions.
void declare_metric_patterns(Command& command, const std::string& option_name,
                             MetricPatterns& patterns);

}  // namespace trainbench
