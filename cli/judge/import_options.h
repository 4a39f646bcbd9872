// The options that say how to read a log and what it lacks, shared by `import` and `ab`.
#pragma once

#include "cli/command.h"
#include "results/logs/import.h"

namespace trainbench {

void declare_import_options(Command& command, ImportOptions& options);

}  // namespace trainbench
