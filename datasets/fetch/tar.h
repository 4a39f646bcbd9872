// Takes files out of a tar archive in memory.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace trainbench {

// The regular files of a plain or gzipped archive, by name without their folders.
// Throws InputError, starting with `name`.
std::map<std::string, std::string> read_tar(const std::string& name, std::string_view contents);

}  // namespace trainbench
