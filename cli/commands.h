// Every command of the program; each is defined in the file of its name.
#pragma once

#include "cli/command.h"

namespace trainbench {

Command check_command();
Command import_command();
Command run_command();
Command thresholds_command();

}  // namespace trainbench
