// What a shell may offer next on a command line.
#pragma once

#include "cli/command.h"

namespace trainbench {

// `words` follow the program's name, and the last is the one being typed. Nothing means a file.
Strings complete(const Command& program, const Strings& words);

}  // namespace trainbench
