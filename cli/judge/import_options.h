// The options that say how to read a log and what it lacks, shared by `import` and `ab`.
#pragma once

#include "cli/command.h"
#include "results/logs/import.h"
#include "results/record/metrics.h"

namespace trainbench {

void declare_import_options(Command& command, ImportOptions& options);

// From NAME or NAME=REGEX, whose pattern it adds to `options`.
MetricChoice read_metric(const std::string& text, ImportOptions& options);

}  // namespace trainbench
