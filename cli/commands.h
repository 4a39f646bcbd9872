// Every command of the program; each is defined in the file of its name.
#pragma once

#include "cli/command.h"

namespace trainbench {

Command check_command();

}  // namespace trainbench
