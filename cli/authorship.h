// Tells the files that trainbench wrote from everyone else's, by their contents.
#pragma once

#include <filesystem>

#include "cli/command.h"

namespace trainbench {

// Whether it is a regular file, and not an empty one.
bool has_contents(const std::filesystem::path& path);

// Whether the file is one record, one report or a derived table, as trainbench writes them.
// Anything that cannot be read is not.
bool is_own(const std::filesystem::path& path, Writes kind);

}  // namespace trainbench
